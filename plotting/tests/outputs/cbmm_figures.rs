//! From sheets and percentiles to CBMM's figures.

use std::fs;

use anyhow::Result;
use plotting::Output;
use plotting::cbmm::figures::{CbmmFigure, fault_cdf, fault_tails};
use plotting::cbmm::latency::{Percentiles, Spacing};

const RUNTIMES: &str = "Median,workload,kernel,fragmentation
10,mix,Linux,false
1.5,xz,Linux,false
80,mix,Linux,true
3,xz,Linux,true
5,mix,CBMM-tuned,false
20,mix,CBMM,false
12,xz,CBMM,false
99,thp-ubmk,Linux,true
";

/// The table as CSV, and the figure as SVG.
fn draw(figure: CbmmFigure, sheet: &str) -> Result<(String, String)> {
    let dir = crate::folder_of(&[("in.csv", sheet)]);
    let (input, output) = (dir.path().join("in.csv"), dir.path().join("out.svg"));
    let (chart, table, _) = figure.draw_from_args(&[input.display().to_string()], "", "")?;
    chart.save(&Output::new(&output)?)?;
    let table = String::from_utf8(table.unwrap().csv()?)?;
    Ok((table, fs::read_to_string(output)?))
}

#[test]
fn runtimes_are_normalized_and_a_tuned_mean_borrows_what_it_lacks() {
    let (table, svg) = draw(CbmmFigure::Perf, RUNTIMES).unwrap();
    assert_eq!(
        table,
        r#"Kernel,xz,dc-mix,geomean
Linux,1.000,1.000,1.000
CBMM,8.000,2.000,4.000
CBMM-tuned,,0.500,2.000
"Linux, fragmented",2.000,8.000,4.000
"#
    );
    assert_eq!(svg.matches(">8.00<").count(), 2);
}

#[test]
fn a_spreadsheets_habits_change_nothing() {
    let semicolons = RUNTIMES.replace(',', ";").replace('.', ",");
    for sheet in [
        format!(
            "\u{feff}Times;;;\r\n;;;\r\n{}",
            semicolons.replace('\n', ";;\r\n")
        ),
        RUNTIMES.replace(',', " \t ").to_uppercase(),
        format!("{RUNTIMES}\n,,,\n,mcf,HawkEye,true"),
    ] {
        let drawn = [&sheet, RUNTIMES].map(|sheet| draw(CbmmFigure::Perf, sheet).unwrap());
        assert_eq!(drawn[0], drawn[1], "{sheet}");
    }
}

#[test]
fn a_row_that_cannot_be_drawn_is_named() {
    for (row, cause) in [
        ("7,xz,linux,FALSE", "xz on Linux has two rows"),
        ("7,mcf,CBMM,false", "mcf has no unfragmented Linux"),
        ("0,xz,CBMM,true", "a runtime above zero"),
        ("7,xz,CBMM,maybe", "line 10: fragmentation"),
        ("7,,CBMM,true", "line 10: give the workload a name"),
    ] {
        let error = draw(CbmmFigure::Perf, &format!("{RUNTIMES}{row}")).unwrap_err();
        assert!(format!("{error:#}").contains(cause), "{error:#}");
    }
}

#[test]
fn efficiencies_are_percentages_under_the_users_own_names() {
    let sheet = "workload,kernel,fragmentation,Efficiency
=a,<$k$>,Unfragmented,0.25
=a,<$k$>,Fragmented,3%
b,Linux,Fragmented,
";
    let (table, svg) = draw(CbmmFigure::HpEfficiency, sheet).unwrap();
    assert_eq!(table, "Kernel,'=a\n<$k$>,25.0\n\"<$k$>, fragmented\",3.0\n");
    assert!(svg.contains("&lt;$k$&gt;"));
    assert!(draw(CbmmFigure::HpEfficiency, &sheet.replace('%', "")).is_err());
}

#[test]
fn a_tail_shows_the_time_between_slow_faults() {
    let curves = [Percentiles {
        label: "Linux".into(),
        values: (1..=101)
            .map(|point| f64::from(point) * 2000.0)
            .collect::<Vec<_>>(),
    }];
    let tails = |rates| fault_tails(&curves, Spacing::Tail(2.0), Some(2000.0), rates);
    let points = &tails(Some(&[5.0])).unwrap().series[0].points;
    assert_eq!([points[0], points[100]], [(1.0, 0.2), (101.0, 20.0)]);
    assert!(tails(Some(&[5.0, 5.0])).is_err());
    let cdf = fault_cdf(&curves, None).unwrap();
    assert_eq!(cdf.series[0].points[50], (102_000.0, 50.0));
}

#[test]
fn each_range_is_set_against_no_huge_pages() {
    let sheet = "Start,End,Runtime (s)\nnone,none,200\nthp,thp,100\n0x400000,0x600000,150\n\
                 0x200000,0x400000,190\n0x200000,0x400000,900\n0x200000,0x400000,180\n";
    let dir = crate::folder_of(&[("a.csv", sheet), ("b.csv", &sheet.replace("none", "thp"))]);
    let draw = |name| {
        let file = dir.path().join(name).display().to_string();
        CbmmFigure::HugeRanges.draw_from_args(&[file], "", "")
    };
    let (chart, ..) = draw("a.csv").unwrap();
    assert_eq!(chart.series[0].points, [(1.0, 5.0), (2.0, 25.0)]);
    assert!(format!("{:#}", draw("b.csv").unwrap_err()).contains("--disable_thp"));
}
