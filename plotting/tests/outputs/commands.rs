//! Reports of runs of a user's own command.

use plotting::{Report, Run};

const PARAMS: &str = r#"{"workload": "run", "command": ["sh", "-c", "echo <b>"], "scale_bytes": 1, "scale_template": "x"}"#;

fn page(files: &[(&str, &str)]) -> String {
    let summary = r#"{"outcome": "completed", "fidelity": {"marks": ["forced"]}}"#;
    let dir = crate::folder_of(&[&[("a.params", PARAMS), ("a.json", summary)], files].concat());
    let runs = [Run::of(&dir.path().join("a")).unwrap()];
    Report {
        title: "t",
        findings: &[],
        runs: &runs,
    }
    .html()
}

#[test]
fn the_command_and_both_ends_of_its_output_are_shown_as_text() {
    let long = format!("first <i>\0\n{}last\n", "middle\n".repeat(100_000));
    let page = page(&[("a.out", &long), ("a.err", "sorry\n")]);
    for words in [
        "sh -c 'echo &lt;b&gt;'",
        "first &lt;i&gt;\u{fffd}\n",
        "[691824 bytes are left out]",
        "\nlast\n</pre>",
        "<pre>sorry\n</pre>",
    ] {
        assert!(page.contains(words), "{words}");
    }
    assert!(page.len() < 20_000 && !page.contains("scale_"));
}

#[test]
fn monitors_are_drawn_if_their_samples_have_a_known_form() {
    let page = page(&[
        (
            "a.meminfo",
            "MemFree: 4194304 kB\nSlab: 9000 kB\nMemFree: 1048576 kB\nSlab: 90000 kB\n",
        ),
        ("a.meminfo_times", "0.000 2\n600.000 2\n"),
        (
            "a.vmstat",
            "pgfault 10\npswpout 7\npgfault 500\npswpout 7\npgfault 9000\npswpout 7\n",
        ),
        ("a.vmstat_times", "0.000 2\n1.000 2\n2.000 2\n"),
        (
            "a.buddyinfo",
            "Node 0, zone DMA 1000 2000\nNode 0, zone DMA 3000 4000\n",
        ),
        ("a.buddyinfo_times", "0.000 1\n1.000 1\n"),
        ("a.balance", "-40\n\n25.5\n"),
        ("a.balance_times", "0.000 1\n1.000 1\n2.000 1\n"),
        ("a.prose", "3\nwords\n"),
        ("a.prose_times", "0.000 1\n1.000 1\n"),
        ("ab.other", "1\n"),
        ("ab.other_times", "0.000 1\n"),
    ]);
    let figures: Vec<_> = page.split("<svg").skip(1).collect();
    let wanted = [
        [">balance<", ">-40<"],
        [">order 1<", "(seconds)"],
        [">MemFree<", "(minutes)"],
        [">pgfault<", ">1000<"],
    ];
    assert_eq!(figures.len(), wanted.len());
    for (figure, words) in figures.iter().zip(wanted) {
        assert!(words.iter().all(|word| figure.contains(word)), "{words:?}");
        assert!(figure.contains("marked timings"), "{words:?}");
    }
    assert!(page.contains("The monitor prose is not drawn") && !page.contains("pswpout"));
}
