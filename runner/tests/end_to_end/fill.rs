//! Filling a guest that is larger than its host.

use std::fs;

use formats::lines::{HistogramLine, InsertLine, TouchLine};
use formats::size::{GIB, PAGE, TIB};
use formats::summary::{Outcome, Summary};

use crate::lab::Lab;

#[test]
fn memcached_fills_a_guest_four_times_the_lab() {
    let lab = &Lab::shared();
    let ended = lab.succeed("--print_results_path exp00000 lab sim 4 1 -m --results_dir memcached");
    let run = lab.results("memcached");
    let Summary {
        workload, fidelity, ..
    } = &run.summary;
    assert_eq!(run.summary.outcome, Outcome::Completed);
    assert!(run.summary.guest_bytes >= 4 * run.summary.host_bytes);
    assert_eq!(run.summary.spilled_bytes_peak, 0);

    let items = workload["items_sent"].as_u64().unwrap();
    assert!(items * InsertLine::ITEM_BYTES > 3 * GIB);
    assert_eq!(workload["items_in_server"], items);
    assert_eq!(workload["values_read_back"], 32);
    assert!(
        run.lines::<InsertLine>("out")
            .iter()
            .map(|line| line.index)
            .eq((0..items).step_by(100))
    );

    assert!(
        0.0 < run.summary.guest_seconds && run.summary.guest_seconds < run.summary.wall_seconds
    );
    assert!(fidelity.hidden_seconds > 0.0);
    assert!(
        (0.99..1.05).contains(&fidelity.sleep_seconds.unwrap()),
        "{fidelity:?}"
    );

    let on_host = ended.stdout.trim_end().strip_prefix("RESULTS: ").unwrap();
    assert_eq!(lab.shell(&format!("cat {on_host}out")), run.read("out"));
    assert_eq!(lab.shell(&format!("stat -c %U {on_host}* | uniq")), "sim\n");
    assert!(run.read("time").contains("\nWorkload: "));
    assert_eq!(
        run.read("params").parse::<serde_json::Value>().unwrap()["app"],
        "Memcached"
    );

    let data = run
        .json
        .strip_prefix(&lab.dir)
        .unwrap()
        .with_extension("out");
    lab.succeed(&format!(
        "plot memcached_gen_data-time_per_op sim:{} -o figure.svg",
        data.display()
    ));
    assert!(
        fs::read_to_string(lab.dir.path().join("figure.svg"))
            .unwrap()
            .contains("<svg")
    );
}

#[test]
fn a_touch_times_every_page_under_shadow_paging() {
    let lab = &Lab::shared();
    lab.succeed("exp00000 lab sim 512M 1 -c -s 64M --disable_ept --results_dir touch");
    let run = lab.results("touch");
    assert!(run.summary.machine.shadow_paging);
    let pages = (64 << 20) / PAGE;
    let lines = run.lines("out");
    let [TouchLine::First(_), TouchLine::Last(last), ref samples @ ..] = lines[..] else {
        panic!("no header");
    };
    assert_eq!(
        (samples.len() as u64, samples.last()),
        (pages, Some(&TouchLine::Sample(last)))
    );
    assert_eq!(
        run.lines::<HistogramLine>("hist")
            .iter()
            .map(|line| line.count)
            .sum::<u64>(),
        pages
    );
}

#[test]
fn stock_mode_hides_nothing() {
    let lab = &Lab::shared();
    lab.succeed("exp00000 lab sim 1536M 1 -z --stock --results_dir stock");
    let summary = lab.results("stock").summary;
    assert_eq!(
        (summary.outcome, summary.fidelity.hidden_seconds),
        (Outcome::Completed, 0.0)
    );
    assert!(summary.stored_bytes_peak > 0);
}

#[test]
fn a_guest_that_cannot_fit_is_refused() {
    let lab = &Lab::shared();
    lab.start("exp00000 lab sim 32T 1 -z")
        .end()
        .expect(2, "The largest that would work is");
}

#[test]
fn stock_mode_needs_no_patched_kernel() {
    let lab = Lab::unpatched();
    lab.start("exp00000 lab sim 1 1 -z")
        .end()
        .expect(3, "or add --stock");
    lab.succeed("exp00000 lab sim 1 1 -z --stock --results_dir debian");
    let summary = lab.results("debian").summary;
    assert!(!summary.machine.host_kernel.contains("0sim"));
    assert!(summary.stored_bytes_peak > 0);
}

#[test]
fn patterns_come_back_and_cost_the_host_under_a_hundredth_of_their_size() {
    let lab = &Lab::shared();
    lab.start("stress lab sim 3 1 -s 2560M --data records=21 --results_dir records")
        .end()
        .expect(0, "would hold a fill of about");
    let summary = lab.results("records").summary;
    assert!(
        summary.growth_bytes_per_tib.unwrap() < TIB / 100,
        "{summary:?}"
    );
    assert!(
        summary.largest_fill_bytes.unwrap() > 64 * GIB,
        "{summary:?}"
    );
}

/// Firmware may leave the devices below 4 GiB, but Linux puts one that it finds later above memory.
#[test]
#[ignore = "slow"]
fn a_guest_that_is_wider_than_its_host_reaches_its_disks() {
    let lab = Lab::new();
    lab.succeed("lab up --memory 1G --debian 13 --phys_bits 36");
    lab.succeed("setup00000 lab sim");
    let script = "slot=$(realpath /sys/block/vdb/device/..)
        echo 1 > $slot/remove; echo 1 > /sys/bus/pci/rescan
        timeout 20 dd if=/dev/vdb of=/dev/null iflag=direct bs=4K count=100 status=none
        sed -n 5p $slot/resource";
    let doorbells = lab.script("run lab sim -v 96 --timeout 10m", script);
    let start = u64::from_str_radix(&doorbells[2..18], 16).unwrap();
    assert!(start >= 1 << 36, "{doorbells}");
    lab.succeed("stress lab sim 96 1 -s 256M --results_dir wide");
    assert!(lab.results("wide").summary.stored.vmalloc_bytes < 16 << 20);
}
