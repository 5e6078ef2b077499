//! QEMU's command line.

use std::os::fd::RawFd;

use formats::size::TIB;

use super::departures::kernel_command_line;
use super::hardware::Hardware;
use crate::host::probe::Facts;
use crate::plan::{Backing, GuestPlan};

/// Every guest has a disk of this size for the user's files, so that any can go on from a snapshot.
pub const INPUTS_BYTES: u64 = TIB;

const SANDBOX: &str = "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny";

/// The descriptors that QEMU inherits. Its account could open few of these files by name.
#[derive(Default)]
pub struct Files {
    pub kernel: RawFd,
    pub initramfs: RawFd,
    pub disk: RawFd,
    /// What a snapshot's guest had written to that disk.
    pub overlay: Option<RawFd>,
    pub inputs: Option<RawFd>,
    /// One for each of the hardware's read-only disks.
    pub read_only_disks: Vec<RawFd>,
    /// One for each backend, if the store is used.
    pub windows: Vec<RawFd>,
    pub console: RawFd,
    pub agent: RawFd,
    pub qmp: RawFd,
    /// The listening sockets.
    pub terminal: RawFd,
    pub debugger: Option<RawFd>,
}

pub fn command(plan: &GuestPlan, hardware: &Hardware, host: &Facts, files: &Files) -> Vec<String> {
    let mut args = Vec::from(
        [
            host.qemu,
            "-nodefaults",
            "-no-user-config",
            "-no-reboot",
            "-S",
        ]
        .map(String::from),
    );
    if plan.vm.keep.is_some() {
        args.push("-no-shutdown".into());
    }
    let mut add = |flag: &str, value: &str| args.extend([flag.into(), value.into()]);

    add("-name", "0sim,debug-threads=on");
    add("-display", "none");
    add("-sandbox", SANDBOX);
    match plan.shadow_table_bytes {
        Some(bytes) => add("-accel", &format!("kvm,kvm-shadow-mem={bytes}")),
        None => add("-accel", "kvm"),
    }
    add("-machine", &hardware.machine);
    for (flag, value) in &hardware.options {
        add(flag, value);
    }

    let mut host_nodes = plan.host_nodes_of_backends();
    for (index, size) in hardware.backends.iter().enumerate() {
        let mut backend = match plan.backing {
            Backing::Store(_) => {
                let window = path(files.windows[index]);
                format!("memory-backend-file,mem-path={window},share=on,align=2M")
            }
            Backing::Stock => "memory-backend-ram,reserve=off".into(),
            Backing::Roomy => "memory-backend-ram,prealloc=on".into(),
        };
        if let Some(node) = host_nodes.next().flatten() {
            backend += &format!(",policy=bind,host-nodes={node}");
        }
        add(
            "-object",
            &format!("{backend},id=ram{index},size={size},merge=off"),
        );
    }

    add("-kernel", &path(files.kernel));
    add("-initrd", &path(files.initramfs));
    add("-append", &kernel_command_line(plan, host));
    add("-drive", &format!("id=root,if=none,{}", root_disk(files)));
    let inputs = match files.inputs {
        Some(archive) => format!("file={},format=raw", path(archive)),
        None => format!("driver=null-co,read-zeroes=on,size={INPUTS_BYTES}"),
    };
    add("-drive", &format!("id=inputs,if=none,readonly=on,{inputs}"));
    for (index, &disk) in files.read_only_disks.iter().enumerate() {
        let disk = format!("file={},format=raw", path(disk));
        add(
            "-drive",
            &format!("id=readonly{index},if=none,readonly=on,{disk}"),
        );
    }
    if let Some(size) = plan.swap {
        let disk = format!("driver=null-co,read-zeroes=on,size={}", size.bytes());
        add("-drive", &format!("id=swap,{disk},if=none,snapshot=on"));
    }

    let listening = |id, fd| format!("socket,id={id},fd={fd},server=on,wait=off");
    add("-chardev", "null,id=no_pit");
    add(
        "-chardev",
        &format!("file,id=console,path={}", path(files.console)),
    );
    add("-chardev", &format!("socket,id=agent,fd={}", files.agent));
    add("-chardev", &listening("terminal", files.terminal));
    if let Some(debugger) = files.debugger {
        add("-chardev", &listening("debugger", debugger));
        add("-gdb", "chardev:debugger");
    }
    add("-chardev", &format!("socket,id=qmp,fd={}", files.qmp));
    add("-qmp", "chardev:qmp");
    if plan.vm.restore.is_some() {
        add("-incoming", "defer");
    }
    args
}

pub fn path(fd: RawFd) -> String {
    format!("/proc/self/fd/{fd}")
}

fn root_disk(files: &Files) -> String {
    let disk = path(files.disk);
    match files.overlay.map(path) {
        None => format!("file={disk},format=raw,snapshot=on"),
        Some(overlay) => format!(
            "file={overlay},format=qcow2,cache=unsafe,\
             backing.driver=raw,backing.file.filename={disk}"
        ),
    }
}

#[cfg(test)]
mod tests {
    use formats::summary::Clock;

    use super::*;
    use crate::plan::tests::{guest_plan, job};

    fn line(size: &str, host: &Facts) -> String {
        let plan = guest_plan(&job(size), host);
        let files = Files {
            windows: vec![4, 5, 6],
            ..Files::default()
        };
        command(&plan, &Hardware::new(&plan, host), host, &files).join(" ")
    }

    #[test]
    fn only_real_processors_get_a_paravirtual_eoi() {
        for clock in [
            Clock::Hardware,
            Clock::Nested,
            Clock::Emulated,
            Clock::Counted,
        ] {
            let host = Facts {
                clock,
                ..Facts::example(2)
            };
            assert_eq!(
                line("4", &host).contains("-kvm-pv-eoi"),
                matches!(clock, Clock::Emulated | Clock::Counted)
            );
        }
    }

    #[test]
    fn several_backends_are_hidden_from_the_guest() {
        let split = line("9T", &Facts::example(16));
        assert_eq!(split.matches("-numa node").count(), 3);
        assert!(split.contains("fd/6,share=on,align=2M,id=ram2,size=1099511627776"));
        assert!(split.contains("numa=off"));
        assert!(!line("7T", &Facts::example(16)).contains("numa"));
    }

    #[test]
    fn the_hosts_width_is_exceeded_only_with_shadow_paging() {
        let host = Facts {
            phys_bits: 39,
            ..Facts::example(16)
        };
        let (small, large) = (line("64", &host), line("512", &host));
        assert!(small.contains("host-phys-bits=on") && !small.contains("kvm-shadow-mem"));
        assert!(large.contains("phys-bits=40") && large.contains("kvm-shadow-mem"));
    }
}
