//! QEMU's command line.

use std::os::fd::RawFd;
use std::path::Path;

use formats::job::SWAP_SERIAL;
use formats::message::PORT;
use formats::node::Node;
use formats::paths::{GUEST_INITRAMFS, GUEST_KERNEL};
use formats::program::TERMINAL_PORT;
use formats::size::{MIB, TIB};
use formats::summary::Clock;

use crate::host::probe::Facts;
use crate::plan::{Backing, GuestPlan};
use crate::relay::socket_path;

/// Every guest has a disk of this size for the user's files, so that any can go on from a snapshot.
pub const INPUTS_BYTES: u64 = TIB;

/// What QEMU is given to write to and to map.
pub struct Files<'a> {
    pub console: &'a Path,
    pub agent: RawFd,
    pub qmp: RawFd,
    pub disk: &'a str,
    /// What a snapshot's guest had written to that disk.
    pub overlay: Option<RawFd>,
    /// One for each backend, if the store is used.
    pub windows: &'a [RawFd],
}

pub fn command(plan: &GuestPlan, host: &Facts, files: &Files) -> Vec<String> {
    let mut args =
        Vec::from([host.qemu, "-nodefaults", "-no-user-config", "-no-reboot"].map(String::from));
    let mut add = |flag: &str, value: &str| args.extend([flag.into(), value.into()]);

    add("-name", "0sim,debug-threads=on");
    add("-display", "none");
    // The HPET, the PIT and the VMware port would show the host's time. SMM doubles KVM's tables.
    add("-machine", "q35,hpet=off,pit=off,vmport=off,smm=off");
    add(
        "-machine",
        "sata=off,smbus=off,i8042=off,smbios-entry-point-type=64",
    );
    // Linux polls a missing PIT through 100,000 exits, unless its port reads other than 0xff.
    add("-chardev", "null,id=no_pit");
    add(
        "-device",
        "isa-debugcon,iobase=0x42,readback=0,chardev=no_pit",
    );
    match plan.shadow_table_bytes {
        Some(bytes) => add("-accel", &format!("kvm,kvm-shadow-mem={bytes}")),
        None => add("-accel", "kvm"),
    }
    add("-cpu", &cpu(plan, host));
    let nodes = &plan.outfit.nodes;
    match nodes.is_empty() {
        true => add("-smp", &plan.cores.to_string()),
        // Linux complains of a socket that spans nodes.
        false => add("-smp", &format!("{0},sockets={0}", plan.cores)),
    }

    add("-m", &format!("{}M", plan.ram / MIB));
    for (index, size) in plan.backends.iter().enumerate() {
        let backend = match plan.backing {
            Backing::Store(_) => {
                let window = files.windows[index];
                format!("memory-backend-file,mem-path=/proc/self/fd/{window},share=on,align=2M")
            }
            Backing::Stock => "memory-backend-ram,reserve=off".into(),
            Backing::Roomy => "memory-backend-ram,prealloc=on".into(),
        };
        add(
            "-object",
            &format!("{backend},id=ram{index},size={size},merge=off"),
        );
        match (plan.backends.len(), nodes.is_empty()) {
            (1, true) => add("-machine", "memory-backend=ram0"),
            _ => add(
                "-numa",
                &format!("node,memdev=ram{index}{}", cpus(nodes, index)),
            ),
        }
    }
    for (from, node) in nodes.iter().enumerate() {
        for (to, distance) in node.distances.iter().enumerate() {
            add("-numa", &format!("dist,src={from},dst={to},val={distance}"));
        }
    }

    add(
        "-kernel",
        plan.kernel.image.as_deref().unwrap_or(GUEST_KERNEL),
    );
    add("-initrd", GUEST_INITRAMFS);
    add("-append", &kernel_command_line(plan, host));
    add("-drive", &format!("id=root,if=none,{}", root_disk(files)));
    add("-device", "virtio-blk-pci,drive=root");
    let inputs = match &plan.outfit.inputs {
        Some(archive) => format!("file={archive},format=raw"),
        None => format!("driver=null-co,read-zeroes=on,size={INPUTS_BYTES}"),
    };
    add("-drive", &format!("id=inputs,if=none,readonly=on,{inputs}"));
    add("-device", "virtio-blk-pci,drive=inputs");
    if let Some(size) = plan.swap {
        let disk = format!("driver=null-co,read-zeroes=on,size={}", size.bytes());
        add("-drive", &format!("id=swap,{disk},if=none,snapshot=on"));
        add(
            "-device",
            &format!("virtio-blk-pci,drive=swap,serial={SWAP_SERIAL}"),
        );
    }
    add("-serial", &format!("file:{}", files.console.display()));
    add("-chardev", &format!("socket,id=agent,fd={}", files.agent));
    add("-device", "virtio-serial-pci,max_ports=3");
    add(
        "-device",
        &format!("virtserialport,chardev=agent,name={PORT}"),
    );
    let listening = |name| {
        format!(
            "socket,id={name},path={},server=on,wait=off",
            socket_path(name)
        )
    };
    add("-chardev", &listening("terminal"));
    add(
        "-device",
        &format!("virtserialport,chardev=terminal,name={TERMINAL_PORT}"),
    );
    if plan.outfit.gdb_port.is_some() {
        add("-chardev", &listening("debugger"));
        add("-gdb", "chardev:debugger");
    }
    add("-chardev", &format!("socket,id=qmp,fd={}", files.qmp));
    add("-mon", "chardev=qmp,mode=control");
    if plan.outfit.restore.is_some() {
        add("-incoming", "defer");
    }
    args
}

fn cpus(nodes: &[Node], index: usize) -> String {
    let before = |end| {
        nodes
            .iter()
            .take(end)
            .map(|node| u32::from(node.cores))
            .sum::<u32>()
    };
    match (before(index), before(index + 1)) {
        (first, end) if first < end => format!(",cpus={first}-{}", end - 1),
        _ => String::new(),
    }
}

fn root_disk(files: &Files) -> String {
    let disk = files.disk;
    match files.overlay {
        None => format!("file={disk},format=raw,snapshot=on"),
        Some(fd) => format!(
            "file=/proc/self/fd/{fd},format=qcow2,cache=unsafe,\
             backing.driver=raw,backing.file.filename={disk}"
        ),
    }
}

fn cpu(plan: &GuestPlan, host: &Facts) -> String {
    let width = match plan.phys_bits {
        bits if bits > host.phys_bits => format!("host-phys-bits=off,phys-bits={bits}"),
        _ => "host-phys-bits=on".into(),
    };
    // Unless the host's kernel is ours, the emulator may deliver an injected interrupt again
    // until the guest next exits. A real EOI is an exit, and comes early in the handler.
    let eoi = match host.clock {
        Clock::Counted | Clock::Emulated => ",-kvm-pv-eoi",
        Clock::Hardware => "",
    };
    let pmu = match host.clock {
        Clock::Hardware if plan.outfit.counters => "on",
        _ => "off",
    };
    // The paravirtual features reveal the host's time or its faults. Nested virtualization
    // would make KVM allocate reverse maps.
    format!(
        "host,{width},pmu={pmu},-kvmclock,-kvm-asyncpf,-kvm-asyncpf-int,-kvm-steal-time,-svm,-vmx{eoi}"
    )
}

fn kernel_command_line(plan: &GuestPlan, host: &Facts) -> String {
    let huge_pages = if plan.huge_pages { "always" } else { "never" };
    // Backends are nodes only because QEMU has no other way to join them.
    let numa = if plan.backends.len() > 1 && plan.outfit.nodes.is_empty() {
        " numa=off"
    } else {
        ""
    };
    // QEMU's emulator does not tell KVM when a guest sets XCR0, so XSAVE fails its self-check.
    let xsave = if host.clock == Clock::Hardware {
        ""
    } else {
        " noxsave"
    };
    // A debugger's symbols must be where the image says.
    let kaslr = plan.outfit.gdb_port.map_or("", |_| " nokaslr");
    let asked = String::from_iter(plan.kernel.args.iter().flat_map(|arg| [" ", arg]));
    format!(
        "console=ttyS0 quiet panic=-1 tsc=reliable tsc_early_khz={} pmtmr=0 no_timer_check \
         transparent_hugepage={huge_pages} sysctl.vm.max_map_count=1000000000{numa}{xsave}{kaslr}{asked}",
        host.tsc_khz
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::tests::{guest_plan, job};

    fn line(size: &str, host: &Facts) -> String {
        let job = job(size);
        let files = Files {
            console: "console".as_ref(),
            agent: 3,
            qmp: 7,
            disk: "root.img",
            overlay: None,
            windows: &[4, 5, 6],
        };
        command(&guest_plan(&job, host), host, &files).join(" ")
    }

    #[test]
    fn only_real_processors_get_a_paravirtual_eoi() {
        for clock in [Clock::Hardware, Clock::Emulated, Clock::Counted] {
            let host = Facts {
                clock,
                ..Facts::example(2)
            };
            assert_eq!(
                line("4", &host).contains("-kvm-pv-eoi"),
                clock != Clock::Hardware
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
