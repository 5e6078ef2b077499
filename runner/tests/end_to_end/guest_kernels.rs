//! Kernels by name, and from packages.

use std::fs;
use std::process::Command;

use runner::kernel::debian;

use crate::lab::Lab;

#[test]
fn a_guest_can_have_the_kernel_of_a_run_with_no_guest() {
    let lab = Lab::shared();
    lab.succeed("exp00010 lab sim time_loop 100 --results_dir host");
    let run = "run lab sim -v 1 --kernel host --results_dir guest";
    assert!(
        lab.script(run, "cat /proc/cmdline")
            .contains("mitigations=off")
    );
    let [host, guest] = ["host", "guest"].map(|dir| lab.results(dir));
    assert_eq!(
        guest.summary.machine.guest_kernel,
        host.summary.machine.host_kernel
    );
    assert!(guest.read("params").contains("mitigations=off"));
}

#[test]
fn debians_newest_kernel_boots_and_is_recorded_exactly() {
    let lab = &Lab::shared();
    // The kernel asks for the file system's module by itself.
    let script = "mount -t xfs /dev/null /mnt || grep -q ^xfs /proc/modules; uname -r";
    let release = lab.script(
        "run lab sim -v 1 --kernel Debian:latest --results_dir latest",
        script,
    );
    let params: serde_json::Value = lab.results("latest").read("params").parse().unwrap();
    assert_eq!(params["guest_kernel"], format!("debian:{}", release.trim()));
    assert_eq!(release.trim(), debian::fetch("latest").unwrap().release());
}

#[test]
fn a_kernel_that_does_not_exist_is_refused_with_those_that_do() {
    let lab = &Lab::shared();
    let refused = |kernel| {
        lab.start(&format!("exp00000 lab sim 1 1 -z --kernel {kernel}"))
            .end()
    };
    refused("debian:2.6").expect(2, " 6.12, ");
    refused("mine").expect(2, "it has ").expect(2, "default");
}

#[test]
fn a_kernel_that_lacks_a_driver_is_refused_by_the_options_name() {
    let lab = &Lab::shared();
    let script = r#"
        mkdir -p deb/DEBIAN deb/boot
        tar -xf "$0" file file.config
        cp file deb/boot/vmlinuz-1
        grep -v CONFIG_VIRTIO_CONSOLE= file.config > deb/boot/config-1
        printf 'Package: linux\nVersion: 1\nArchitecture: amd64\n' > deb/DEBIAN/control
        dpkg-deb -Znone --build deb linux.deb
    "#;
    let bundle = debian::fetch(debian::STABLE).unwrap().0.archive();
    let mut sh = Command::new("sh");
    sh.args(["-ec", script]).arg(bundle).current_dir(&lab.dir);
    assert!(sh.output().unwrap().status.success());
    let run = |kernel| {
        lab.start(&format!("run lab sim -v 1 --kernel {kernel} -- true"))
            .end()
    };
    run("linux.deb").expect(2, "lacks CONFIG_VIRTIO_CONSOLE");
    run("./file").expect(1, "lacks CONFIG_VIRTIO_BLK");
}

#[test]
#[ignore = "slow"]
fn each_of_debians_kernels_has_its_perf_and_its_symbols() {
    let lab = Lab::patched();
    for version in ["6.1", "6.12", "latest"] {
        let line = format!("run lab sim -v 64 --perf --kernel debian:{version}");
        let out = lab.script(&line, "uname -r; perf version; perf stat true");
        let series: Vec<_> = out.splitn(3, ['.', '-']).take(2).collect();
        assert!(
            out.contains(&format!("perf version {}.", series.join("."))),
            "{out}"
        );
    }
    let ended = lab.succeed("run lab sim -v 1 --symbols -- true");
    let vmlinux = ended
        .stderr
        .lines()
        .find_map(|line| line.strip_prefix("The kernel's symbols are in "));
    assert!(fs::metadata(vmlinux.unwrap()).unwrap().len() > 100 << 20);
}
