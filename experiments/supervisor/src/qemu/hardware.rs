//! The machine that a guest sees. A snapshot records it, so that later releases can build the same.

use formats::job::{SWAP_SERIAL, VmConfig};
use formats::message::PORT;
use formats::program::TERMINAL_PORT;
use formats::size::MIB;
use serde::{Deserialize, Serialize};

use super::numa;
use crate::host::probe::Facts;
use crate::plan::GuestPlan;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hardware {
    /// QEMU's machine type. In a snapshot it has a version, as in `pc-q35-7.2`.
    pub machine: String,
    /// The sizes of the memory backends `ram0` and onwards.
    pub backends: Vec<u64>,
    /// QEMU's flags and their values. They refer by id to the drives and character devices that
    /// [`super::args`] supplies, so an id that a release has used must stay.
    pub options: Vec<(String, String)>,
}

impl Hardware {
    pub fn new(plan: &GuestPlan, host: &Facts) -> Self {
        // No `..`, so that the compiler asks whether a new setting is part of the hardware.
        let VmConfig {
            nodes,
            dimms,
            counters,
            free_page_reporting,
            layers: _,
            inputs: _,
            gdb_port: _,
            restore: _,
            save: _,
            evict_at_end: _,
            keep: _,
        } = &plan.vm;
        let mut options = Vec::new();
        let mut add = |flag: &str, value: &str| options.push((flag.into(), value.into()));

        // The HPET, the PIT and the VMware port would show the host's time. SMM doubles KVM's tables.
        add("-machine", "hpet=off,pit=off,vmport=off,smm=off");
        add(
            "-machine",
            "sata=off,smbus=off,i8042=off,smbios-entry-point-type=64",
        );
        // Linux polls a missing PIT through 100,000 exits, unless its port reads other than 0xff.
        add(
            "-device",
            "isa-debugcon,iobase=0x42,readback=0,chardev=no_pit",
        );
        add("-cpu", &cpu(plan, *counters, host));
        if nodes.is_empty() {
            add("-smp", &plan.cores.to_string());
        } else {
            // Linux complains of a socket that spans nodes.
            add("-smp", &format!("{0},sockets={0}", plan.cores));
        }

        let mut memory = format!("{}M", plan.ram / MIB);
        if !dimms.is_empty() {
            let most: u64 = plan.backends.iter().sum();
            memory += &format!(",slots={},maxmem={}M", dimms.len(), most / MIB);
        }
        add("-m", &memory);
        if numa::has_hmat(nodes) {
            add("-machine", "hmat=on");
        }
        match plan.backends.len() - dimms.len() {
            _ if !nodes.is_empty() => numa::options(nodes).iter().for_each(|it| add("-numa", it)),
            // QEMU gives a machine with slots a node of its own making, unless it has one.
            1 if dimms.is_empty() => add("-machine", "memory-backend=ram0"),
            pieces => (0..pieces).for_each(|nth| add("-numa", &format!("node,memdev=ram{nth}"))),
        }

        add("-device", "virtio-blk-pci,drive=root");
        add("-device", "virtio-blk-pci,drive=inputs");
        if plan.swap.is_some() {
            add(
                "-device",
                &format!("virtio-blk-pci,drive=swap,serial={SWAP_SERIAL}"),
            );
        }
        if *free_page_reporting {
            add("-device", "virtio-balloon-pci,free-page-reporting=on");
        }
        add("-serial", "chardev:console");
        add("-device", "virtio-serial-pci,max_ports=3");
        for (id, name) in [("agent", PORT), ("terminal", TERMINAL_PORT)] {
            add(
                "-device",
                &format!("virtserialport,chardev={id},name={name}"),
            );
        }
        Self {
            machine: "q35".into(),
            backends: plan.backends.clone(),
            options,
        }
    }

    /// Adds the read-only disk `readonly{index}`, which the agent finds by its serial number.
    pub fn add_disk(&mut self, index: usize, serial: &str) {
        let device = format!("virtio-blk-pci,drive=readonly{index},serial={serial}");
        self.options.push(("-device".into(), device));
    }
}

fn cpu(plan: &GuestPlan, counters: bool, host: &Facts) -> String {
    let width = match plan.phys_bits {
        bits if bits > host.phys_bits => format!("host-phys-bits=off,phys-bits={bits}"),
        _ => "host-phys-bits=on".into(),
    };
    let is_emulated = host.clock.is_emulated();
    // Unless the host's kernel is ours, the emulator may deliver an injected interrupt again
    // until the guest next exits. A real EOI is an exit, and comes early in the handler.
    let eoi = if is_emulated { ",-kvm-pv-eoi" } else { "" };
    // KVM would leave it out anyway. Saying so puts it among the departures.
    let cx16 = if host.cmpxchg16b { "" } else { ",-cx16" };
    let pmu = if counters && !is_emulated {
        "on"
    } else {
        "off"
    };
    // Told nothing, Linux on AMD spends 80 ms timing a delay loop on each further core. QEMU saves
    // such a machine only if it knows the rate, and the emulator does not offer the feature.
    let mut tsc = String::new();
    if plan.cores > 1 {
        let force = if is_emulated {
            ",x-force-features=on"
        } else {
            ""
        };
        tsc = format!(",+invtsc,tsc-frequency={}{force}", host.tsc_khz * 1000);
    }
    // The paravirtual features reveal the host's time or its faults. Nested virtualization
    // would make KVM allocate reverse maps.
    format!(
        "host,{width},pmu={pmu},-kvmclock,-kvm-asyncpf,-kvm-asyncpf-int,-kvm-steal-time,-svm,-vmx{eoi}{cx16}{tsc}"
    )
}
