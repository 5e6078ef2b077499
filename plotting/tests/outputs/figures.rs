//! From result files to figures.

use std::fs;

use plotting::sweeps::Sweep;
use plotting::{Axis, Chart, Figure, Mark, Output, Remarks, Scale, Series};
use tempfile::TempDir;

const INSERTIONS: &str = "DONE 0 Duration { secs: 0, nanos: 1000 } 0
DONE 2048 Duration { secs: 0, nanos: 250000000 } 0
DONE 4096 Duration { secs: 1, nanos: 0 } 0
";
const TOUCHES: &str = "First: 1000\nLast: 5000\n2000\n3000\n5000\n";
const SUMMARY: &str = r#"{"outcome": "completed", "tsc_khz": 1000000, "clock": "counted"}"#;

/// Draws `arg`, in which `@` stands for a folder that holds `files`.
fn draw(figure: Figure, files: &[(&str, &str)], arg: &str) -> anyhow::Result<(Chart, Remarks)> {
    let dir = crate::folder_of(files);
    figure.draw_from_args(&[arg.replace('@', dir.path().to_str().unwrap())])
}

/// The top of each step of a CDF, as "time@percent".
fn steps(chart: &Chart) -> String {
    let tops = chart.series[0].points.iter().skip(1).step_by(2);
    tops.map(|(time, percent)| format!("{time:.2}@{percent:.0}"))
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn insertions_are_placed_by_memory_filled_however_the_file_was_saved() {
    for (text, warnings) in [
        (INSERTIONS.to_owned(), 0),
        (
            format!("\u{feff}{}", INSERTIONS.replace('\n', "\r\n\r\n")),
            0,
        ),
        (INSERTIONS.replace('\n', "\r"), 0),
        (format!("My run\n{INSERTIONS}DONE 4196 Dura"), 1),
    ] {
        let drawn = draw(Figure::MemcachedTimePerOp, &[("a.out", &text)], "x:@/a.out");
        let (chart, remarks) = drawn.unwrap();
        assert_eq!(chart.series[0].points, [(1.0, 250.0), (2.0, 1000.0)]);
        assert_eq!(remarks.warnings.len(), warnings);
    }
}

#[test]
fn an_insertion_time_of_zero_is_left_out() {
    let text = format!("{INSERTIONS}DONE 6144 Duration {{ secs: 0, nanos: 0 }} 0\n");
    let (chart, _) = draw(Figure::MemcachedTimePerOp, &[("a.out", &text)], "x:@/a.out").unwrap();
    assert_eq!(chart.series[0].points, [(1.0, 250.0), (2.0, 1000.0)]);
}

#[test]
fn the_clock_rate_comes_from_the_argument_or_else_the_summary() {
    let files = [("a.out", TOUCHES), ("a.json", SUMMARY)];
    let chart = |arg| draw(Figure::TouchCdf, &files, arg).unwrap().0;
    assert_eq!(steps(&chart("x:@/a.out")), "1.00@67 2.00@100");
    assert_eq!(steps(&chart("x:@/a.out:2000000")), "0.50@67 1.00@100");
    assert_eq!(chart("x:@/a.out").caveat.unwrap(), "counted clock");

    let error = draw(Figure::TouchCdf, &files[..1], "x:@/a.out").unwrap_err();
    assert!(error.to_string().contains("FREQ"));
}

#[test]
fn a_sampled_touch_is_drawn_from_its_histogram_or_says_that_it_is_not() {
    let files = [
        ("a.out", "First: 0\nStride: 2\n3000\n"),
        ("a.hist", "1000 1\n2000 1\n"),
    ];
    let chart = |files| draw(Figure::TouchCdf, files, "x:@/a.out:1e6").unwrap().0;
    assert_eq!(steps(&chart(&files)), "1.00@50 2.00@100");
    assert_eq!(steps(&chart(&files[..1])), "1.50@100");
    assert!(chart(&files[..1]).caveat.is_some());
}

#[test]
fn latencies_are_never_differenced() {
    let files = [("a.out", "1000\n1500\n"), ("a.local", "1000\n1500\n")];
    let steps = |figure, arg| steps(&draw(figure, &files, arg).unwrap().0);
    assert_eq!(steps(Figure::DerivCyclesCdf, "x:@/a.out:1e6"), "0.50@100");
    assert_eq!(
        steps(Figure::CyclesCdf, "x:@/a.out:1e6"),
        "1.00@50 1.50@100"
    );
    assert_eq!(
        steps(Figure::DerivCyclesCdf, "x:@/a.local:1e6"),
        "1.00@50 1.50@100"
    );
}

#[test]
fn files_with_nothing_to_draw_name_the_cause() {
    for (text, cause) in [
        ("", "no data"),
        (TOUCHES, "no data"),
        ("D\0O\0N\0E\0", "UTF-16"),
        (&"9".repeat(2 << 20), "1 MiB"),
        (INSERTIONS.lines().next().unwrap(), "100th"),
    ] {
        let error = draw(Figure::MemcachedCdf, &[("a.out", text)], "x:@/a.out").unwrap_err();
        assert!(format!("{error:#}").contains(cause), "{error:#}");
    }
}

#[test]
fn every_format_is_written_and_labels_stay_as_typed() {
    let arg = r"$a_1$ \$ <b>&:@/a.out";
    let (chart, _) = draw(Figure::MemcachedCdf, &[("a.out", INSERTIONS)], arg).unwrap();
    let dir = TempDir::new().unwrap();
    let save = |name| {
        let path = dir.path().join(name);
        chart.save(&Output::new(&path).unwrap()).unwrap();
        fs::read(path).unwrap()
    };
    assert!(save("new/f.PNG").starts_with(b"\x89PNG"));
    assert!(save("f.pdf").starts_with(b"%PDF"));
    let svg = String::from_utf8(save("f.svg")).unwrap();
    assert!(svg.contains(r">$a_1$ \$ &lt;b&gt;&amp;<"), "{svg}");
    assert!(Output::new("f.jpg").is_err());
}

#[test]
fn a_character_that_no_font_has_is_named() {
    let dir = TempDir::new().unwrap();
    let warning = |label: &str, name: &str| {
        let arg = format!("{label}:@/a.out");
        let (chart, _) = draw(Figure::MemcachedCdf, &[("a.out", INSERTIONS)], &arg).unwrap();
        chart
            .save(&Output::new(dir.path().join(name)).unwrap())
            .unwrap()
    };
    // Unicode has not assigned this one.
    let label = "Память \u{50000}";
    for name in ["f.png", "f.pdf"] {
        assert!(warning(label, name).unwrap().contains("`\u{50000}`"));
    }
    assert_eq!(warning(label, "f.svg"), None);
    assert_eq!(warning("Память", "f.pdf"), None);
}

#[test]
fn a_touch_is_placed_by_the_pages_that_it_has_reached() {
    let files = [(
        "a.out",
        "First: 1000\nLast: 9\nStride: 262144\n262145000\n786433000\n",
    )];
    let chart = |figure, arg| draw(figure, &files, arg).unwrap().0;
    assert_eq!(
        chart(Figure::TouchTimePerOp, "x:@/a.out:1e6").series[0].points,
        [(1.0, 0.001), (2.0, 0.002)]
    );
    let elapsed = chart(Figure::TouchTimeElapsed, "x:@/a.out");
    assert_eq!(
        elapsed.series[0].points[1],
        (2.0, 786_432_000.0 / 3.5e9 / 60.0)
    );
    assert!(elapsed.caveat.unwrap().contains("3.5 GHz"));
}

#[test]
fn a_run_stands_for_its_data() {
    let files = [
        ("a.json", SUMMARY),
        ("a.out", "7 0\nNEXT!\n"),
        ("a.memcached_latency", "1000\nNEXT!\n2000\n"),
        ("b.json", SUMMARY),
        ("b.local", "10\n"),
        ("b.nonlocal", "500\n"),
    ];
    let (chart, remarks) = draw(Figure::CyclesCdf, &files, "x:@/a.out::1e6").unwrap();
    assert_eq!(
        (&*steps(&chart), remarks.warnings.len()),
        ("1.00@50 2.00@100", 0)
    );
    let (chart, _) = draw(Figure::DerivCyclesCdf, &files, "x:@/b").unwrap();
    assert_eq!(chart.series[1].label, "x-nonlocal");
}

#[test]
fn free_memory_is_summed_over_any_zones_and_nodes() {
    let sample = |blocks| {
        format!(
            "Node 0, zone  DMA32  262144 0\nNode 0, zone Normal 0 {blocks}\nNode 1, zone Normal 0 {blocks}\n"
        )
    };
    let text = sample(65536) + &sample(131_072) + "Node 0, zone DMA32 1 1\n";
    let files = [
        ("a.out", &*text),
        ("a.params", "stats_interval:10 workload:\"fragmentation\""),
        ("a.out_times", "0.000 3\n12.500 3\n"),
    ];
    for (known, seconds) in [(1, 30.0), (2, 10.0), (3, 12.5)] {
        let (chart, remarks) = draw(Figure::Buddyinfo, &files[..known], "@/a.out").unwrap();
        assert_eq!(chart.series[0].points, [(0.0, 1.0), (seconds, 1.0)]);
        assert_eq!(chart.series[1].points, [(0.0, 1.0), (seconds, 2.0)]);
        assert!(remarks.warnings[0].contains("not whole"));
    }
}

#[test]
fn one_sample_of_many_is_not_thinned_away() {
    let line = |at| {
        format!(
            "Node 0, zone Normal {} 8\n",
            if at == 7001 { 262_144 } else { 1 }
        )
    };
    let text: String = (0..20_000).map(line).collect();
    let (chart, _) = draw(Figure::Buddyinfo, &[("a.out", &text)], "@/a.out").unwrap();
    let points = &chart.series[0].points;
    assert!(points.len() < 5000 && points.contains(&(7001.0 * 30.0 / 3600.0, 1.0)));
}

#[test]
fn overhead_comes_from_our_runs_and_the_originals() {
    let params = |cores| format!(r#"workload:"bmk" app:"Memcached" cores:{cores} host:"h""#);
    let files = [
        ("a.params", &*params(1)),
        (
            "a.json",
            r#"{"outcome": "completed", "wall_seconds": 60, "guest_seconds": 20}"#,
        ),
        ("b.params", &params(2)),
        ("b.time", "Start VM: 9.5s\nWorkload: 100.0s\n\n"),
        (
            "b.sim",
            "Simulation Stats (Host)\n=====\n80000000000 70000000000 0\n\nSimulation Stats (Guest)\n",
        ),
        ("c.params", r#"workload:"time_loop""#),
    ];
    let dir = crate::folder_of(&files);
    let args = [format!("x:{}:1e6", dir.path().display())];
    let (chart, ..) = Sweep::Overhead.draw_from_args(&args).unwrap();
    assert_eq!(chart.series[0].points, [(1.0, 60.0), (2.0, 100.0)]);
    let Mark::BarsAndLines { lines, .. } = chart.mark else {
        panic!()
    };
    assert_eq!(lines[0].points, [(1.0, 3.0), (2.0, 5.0)]);
}

#[test]
fn an_axis_of_sizes_is_labelled_at_the_data_where_there_is_room() {
    let series = |label: &str, factor: f64| Series {
        label: label.into(),
        points: [0.5, 3.0, 64.0, 1000.0, 1024.0]
            .map(|gib| (gib * 2f64.powi(30), factor * gib))
            .into(),
    };
    let chart = Chart {
        x: Axis::new("Size", Scale::Sizes),
        y: Axis::new("Time (s)", Scale::Log),
        mark: Mark::LinesAndPoints,
        series: vec![series("a", 1.0), series("b", 3.0)],
        caveat: Some("nested host".into()),
    };
    let dir = TempDir::new().unwrap();
    let path = dir.path().join("sizes.svg");
    chart.save(&Output::new(&path).unwrap()).unwrap();
    let svg = fs::read_to_string(path).unwrap();
    let texts = svg
        .split("</text>")
        .filter_map(|text| text.rsplit('>').next());
    let sizes: Vec<_> = texts
        .filter(|text| text.ends_with(['M', 'G', 'T']))
        .collect();
    assert_eq!(sizes, ["1T", "64G", "3G", "512M"]);
    assert!(svg.matches("<circle").count() >= 4);
}
