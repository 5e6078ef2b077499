//! From result files to tables, verdicts and reports.

use plotting::{Data, Remarks, Report, Run, Tabulation};

use crate::folder_of;

const FILES: [(&str, &str); 9] = [
    (
        "kv.params",
        r#"{"workload": "bmk", "app": "Redis", "cores": 1, "host": "<script>"}"#,
    ),
    (
        "kv.json",
        r#"{"outcome": "completed", "host_bytes": 2147483648, "guest_bytes": 8589934592, "compression_ratio": 180.25}"#,
    ),
    ("kv.out", "DONE 100 Duration { secs: 1, nanos: 5 } 0\n"),
    ("swap.params", r#"{"workload": "swap_memhog", "factor": 2}"#),
    (
        "swap.out",
        "0 0 0 0 0 0\r\n8000000 9000 4000 6000000 2500 2000\r\n",
    ),
    (
        "boot.params",
        r#"{"workload": "boot_mem_init", "cores": 8, "vm_size": 64, "no_ktask": true}"#,
    ),
    (
        "boot.out",
        "threads 1\nchunks 2\npages 9\ninit_ns 300\nfree_ns 100\nelapsed_ns 2000000000\n",
    ),
    (
        "lost.params",
        r#"{"workload": "fragmentation", "cores": 1}"#,
    ),
    (
        "lost.json",
        r#"{"outcome": "failed", "failure": {"blame": "workload", "message": "a < b"}}"#,
    ),
];

fn rows(table: Tabulation, arg: &str) -> String {
    let dir = folder_of(&FILES);
    let args = [arg.replace('@', dir.path().to_str().unwrap())];
    let csv = table.make_from_args(&args).unwrap().0.csv().unwrap();
    String::from_utf8(csv)
        .unwrap()
        .split_once('\n')
        .unwrap()
        .1
        .into()
}

#[test]
fn each_table_picks_its_runs_from_a_folder() {
    assert_eq!(
        rows(Tabulation::Table2, "@"),
        "redis,2.0,8.0,180.2,160,1024,231,\n"
    );
    assert_eq!(
        rows(Tabulation::Table3, "@"),
        "memhog 4x,Idle,0.008,9000,4000,2.00\nmemhog 4x,Direct,0.006,2500,2000,3.00\n"
    );
    assert_eq!(
        rows(Tabulation::Table4, "@"),
        "no ktask,8,1,64.0,2,1.500,0.500\n"
    );
}

#[test]
fn a_damaged_run_in_a_folder_is_skipped_with_a_warning() {
    let [redis, swap, boot] = [FILES[0].1, FILES[3].1, FILES[5].1];
    let cut = r#"{"outcome": "comp"#;
    for (table, damaged) in [
        (Tabulation::Table2, [("z.params", redis), ("z.json", cut)]),
        (Tabulation::Table2, [("z.params", cut), ("z.out", "")]),
        (Tabulation::Table2, [("z.params", redis), ("z.out", "")]),
        (Tabulation::Table3, [("z.params", swap), ("z.out", "")]),
        (
            Tabulation::Table4,
            [("z.params", boot), ("z.out", "threads 1\n")],
        ),
    ] {
        let dir = folder_of(&[&FILES[..], &damaged].concat());
        let folder = dir.path().display().to_string();
        let (made, remarks) = table.make_from_args(std::slice::from_ref(&folder)).unwrap();
        assert_eq!(made.rows.len(), rows(table, "@").lines().count());
        let [warning] = &remarks.warnings[..] else {
            panic!("{remarks:?}");
        };
        assert!(
            warning.starts_with("skipped a run") && warning.contains('z'),
            "{warning}"
        );

        let by_name = [folder.clone(), format!("named:{folder}/z.out")];
        assert!(table.make_from_args(&by_name).is_err());
    }
}

#[test]
fn a_folder_with_only_damaged_runs_gives_the_cause() {
    let dir = folder_of(&[("z.params", "{")]);
    let error = Run::find(&[dir.path().into()], &mut Remarks::default()).unwrap_err();
    assert!(
        error
            .to_string()
            .contains("z.params is not a run's settings")
    );
}

#[test]
fn a_label_stays_text_in_a_spreadsheet() {
    assert!(rows(Tabulation::Table4, "=SUM(1,2):@/boot.out").starts_with("\"'=SUM(1,2)\",8,"));
}

#[test]
fn data_becomes_csv() {
    for (data, text, csv) in [
        (
            Data::TimeMmapTouch,
            "First: 10\nLast: 30\nStride: 2\n20\n30\n",
            "page,tsc\n0,10\n2,20\n4,30\n",
        ),
        (Data::TimeElapsed, "7\n9\n", "reading,tsc\n1,7\n2,9\n"),
        (Data::Locality, "38\n", "access,cycles\n1,38\n"),
        (
            Data::ThpOpsPerPage,
            "5 1\nNEXT!\n8 2\nDONE!\n",
            "sample,operations,undone\n1,5,1\n2,8,2\n",
        ),
        (
            Data::Memcached,
            FILES[2].1,
            "insertion,nanoseconds\n100,1000000005\n",
        ),
        (
            Data::Buddyinfo,
            "Node 0, zone DMA 1 2\nNode 0, zone DMA 3 4\n",
            "sample,node,zone,order0,order1\n0,0,DMA,1,2\n1,0,DMA,3,4\n",
        ),
    ] {
        let (dir, mut written) = (folder_of(&[("in", text)]), Vec::new());
        data.convert(&dir.path().join("in"), &mut written).unwrap();
        assert_eq!(String::from_utf8(written).unwrap(), csv);
    }
}

#[test]
fn a_report_shows_every_run_and_keeps_their_text_as_text() {
    let dir = folder_of(&FILES);
    let runs = Run::find(
        &[dir.path().into(), dir.path().join("kv.out")],
        &mut Remarks::default(),
    )
    .unwrap();
    let page = Report {
        title: "t",
        findings: &[],
        runs: &runs,
    }
    .html();
    assert_eq!(
        (
            page.matches("<section").count(),
            page.matches("<svg").count()
        ),
        (4, 2)
    );
    for words in ["&lt;script&gt;", "a &lt; b", "lost.out", "memhog 4x"] {
        assert!(page.contains(words), "{words}");
    }
    assert!(!page.contains("<script"));
}
