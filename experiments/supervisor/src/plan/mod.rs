//! From a job and the facts about a host to a plan or a refusal. Nothing here touches the host.

mod layout;
mod memory;
mod survey;
mod tuning;

use std::iter;
use std::time::Duration;

use formats::Size;
use formats::job::{ClockConfig, Guest, Job, Kernel, Memory, Sampling, VmConfig};
use formats::kernel::COMMAND_LINE_BYTES;
use formats::node::Node;
use formats::size::{GIB, MIB, TIB};
use formats::summary::{Blame, Clock, Failure};

pub use self::memory::{Backing, IDLE_PER_TIB};
pub use self::survey::survey;
pub use self::tuning::limits;
use crate::clock::Drift;
use crate::host::knobs::Setting;
use crate::host::probe::Facts;
use crate::qemu::departures;
use crate::store::FRAME_BYTES;

/// How long a guest may stand at a breakpoint.
const DEBUGGING_LIMIT: Duration = Duration::from_secs(48 * 3600);

#[derive(Clone, Debug)]
pub struct Plan {
    /// `None` if the workload runs on the host itself.
    pub guest: Option<GuestPlan>,
    /// How many compilers keep the host busy, if any do.
    pub build_jobs: Option<u64>,
    pub settings: Vec<Setting>,
    pub warnings: Vec<String>,
    pub boot_limit: Duration,
    /// How long a guest may go without a word. Prefaulting all of it is one silent step.
    pub silence_limit: Duration,
    /// How long it may leave a ping unanswered.
    pub hang_limit: Duration,
}

#[derive(Clone, Debug)]
pub struct GuestPlan {
    pub ram: u64,
    pub cores: u32,
    pub huge_pages: bool,
    /// The sizes of the pieces of memory: those of the boot, then the DIMMs.
    pub backends: Vec<u64>,
    pub backing: Backing,
    pub merges_bitmaps: bool,
    /// The guest's address width, which only shadow paging lets exceed the host's.
    pub phys_bits: u32,
    /// The cap on shadow page tables, if they are used.
    pub shadow_table_bytes: Option<u64>,
    /// `None` if time is not hidden.
    pub drift: Option<Drift>,
    pub boot_drift: Option<Drift>,
    /// The period of the samples for a flame graph.
    pub sample_cycles: Option<u64>,
    pub kernel: Kernel,
    pub swap: Option<Size>,
    pub vm: VmConfig,
}

impl GuestPlan {
    /// For the first of the backends, or all of them.
    pub fn host_nodes_of_backends(&self) -> impl Iterator<Item = Option<u8>> {
        let VmConfig { nodes, dimms, .. } = &self.vm;
        let order = Node::linux_order(nodes);
        let plugged = (dimms.iter())
            .filter_map(move |dimm| Some(&nodes[*order.get(usize::from(dimm.node))?]));
        (nodes.iter().filter(|node| node.has_memory()).chain(plugged)).map(|node| node.host_node)
    }

    pub fn host_nodes_of_cores(&self) -> Vec<Option<usize>> {
        let of_node =
            |node: &Node| iter::repeat_n(node.host_node.map(usize::from), node.cores.into());
        let all = self
            .vm
            .nodes
            .iter()
            .flat_map(of_node)
            .chain(iter::repeat(None));
        all.take(self.cores as usize).collect()
    }
}

impl Plan {
    pub fn new(job: &Job, host: &Facts) -> Result<Plan, Failure> {
        if job.busy_host && !host.can_build {
            return Err(Blame::Host.because(
                "the host has no kernel to build; run `runner setup00000 HOST USER --host_bmks`",
            ));
        }
        let (build_jobs, rest) = job.busy_host.then(|| memory::less_build(host)).unzip();
        let host = rest.as_ref().unwrap_or(host);
        let plan = match &job.guest {
            Some(guest) => Plan::with_guest(job, guest, host)?,
            None => Plan::without_guest(job, host)?,
        };
        if let Some(guest) = &plan.guest
            && let length = departures::kernel_command_line(guest, host).len()
            && length > COMMAND_LINE_BYTES
        {
            return Err(Blame::Request.because(format!(
                "the kernel's command line comes to {length} bytes, and Linux takes \
                 {COMMAND_LINE_BYTES}; shorten --append"
            )));
        }
        Ok(Plan { build_jobs, ..plan })
    }

    fn without_guest(job: &Job, host: &Facts) -> Result<Plan, Failure> {
        memory::check_without_guest(&job.workload, host).map_err(|shortage| {
            Blame::Request.because(format!(
                "with no guest the workload does not fit: {shortage}"
            ))
        })?;
        Ok(Plan {
            guest: None,
            build_jobs: None,
            settings: tuning::without_guest(job, host),
            warnings: Vec::new(),
            boot_limit: limit(2, 0, 0, host),
            silence_limit: limit(10, 300, host.total_bytes, host),
            hang_limit: limit(1, 0, 0, host),
        })
    }

    fn with_guest(job: &Job, guest: &Guest, host: &Facts) -> Result<Plan, Failure> {
        let uses_store = matches!(guest.memory, Memory::Store { .. });
        if (uses_store || guest.hiding.is_some()) && !host.patched {
            return Err(Blame::Host.because(format!(
                "the host's kernel, {}, lacks 0sim's modules, as it will after each upgrade; run \
                 `runner setup00000`, or add --stock",
                host.kernel
            )));
        }
        if matches!(guest.memory, Memory::Stock { .. }) && host.strict_overcommit {
            return Err(
                Blame::Host.because("--stock needs vm.overcommit_memory to be 0 or 1, not 2")
            );
        }

        let host = &memory::within_bound_nodes(guest, host)
            .map_err(|cause| Blame::Request.because(cause))?;
        let size = guest.size;
        Plan::fit(job, guest, size.bytes().next_multiple_of(FRAME_BYTES), host).map_err(
            |shortage| {
                let remedy = match largest_below(size.bytes(), |ram| {
                    Plan::fit(job, guest, ram, host).is_ok()
                }) {
                    Some(largest) => format!("The largest that would work is {largest}"),
                    None => "No guest would; free some of the host's memory".into(),
                };
                Blame::Request.because(format!(
                    "a guest of {size} does not fit: {shortage}. {remedy}"
                ))
            },
        )
    }

    fn fit(job: &Job, guest: &Guest, ram: u64, host: &Facts) -> Result<Plan, String> {
        let vm = &guest.vm;
        let dimms: Vec<u64> = vm.dimms.iter().map(|dimm| dimm.size.bytes()).collect();
        let most_ram = ram + dimms.iter().sum::<u64>();
        // QEMU sets aside a GiB of addresses for aligning each DIMM.
        let bits = layout::address_bits(most_ram + dimms.len() as u64 * GIB, host.vendor);
        let linux_bits = if host.five_level_paging { 52 } else { 46 };
        if bits > linux_bits {
            return Err(format!(
                "it needs {bits} address bits and Linux can use {linux_bits} here"
            ));
        }
        let shadow_paging = guest.shadow_paging || !host.nested_paging || bits > host.phys_bits;
        let merges_bitmaps = memory::merges_bitmaps(guest, most_ram, host);
        let backing =
            memory::back(job, guest, most_ram, shadow_paging, host).map_err(|shortage| {
                let cause = if shadow_paging {
                    "under shadow paging, "
                } else {
                    ""
                };
                format!("{cause}{shortage}")
            })?;

        let limit = |minutes, minutes_per_tib| match vm.gdb_port {
            Some(_) => DEBUGGING_LIMIT,
            None => limit(minutes, minutes_per_tib, ram, host),
        };
        Ok(Plan {
            guest: Some(GuestPlan {
                ram,
                cores: guest.cores,
                huge_pages: job.huge_pages,
                backends: [layout::backends(ram, &vm.nodes), dimms].concat(),
                backing,
                merges_bitmaps,
                phys_bits: bits.max(host.phys_bits),
                shadow_table_bytes: shadow_paging.then(|| memory::shadow_table_bytes(host)),
                drift: guest.hiding.map(|hiding| drift(hiding, guest.cores, host)),
                boot_drift: guest
                    .hiding
                    .map(|hiding| boot_drift(hiding, guest.cores, host)),
                sample_cycles: (guest.hiding.and_then(|hiding| hiding.sampling))
                    .map(|sampling| sample_cycles(sampling, host)),
                kernel: guest.kernel.clone(),
                swap: guest.swap,
                vm: vm.clone(),
            }),
            build_jobs: None,
            settings: tuning::settings(guest.memory, shadow_paging, merges_bitmaps, host),
            warnings: [
                memory::swap_warning(job, guest, ram, host),
                crowding_warning(guest.cores, host),
            ]
            .into_iter()
            .flatten()
            .collect(),
            boot_limit: limit(2 + u64::from(guest.cores) / 4, 20)
                + 3 * crowded_boot_time(guest.cores, host),
            silence_limit: limit(10, 300),
            hang_limit: limit(1, 1) / 2,
        })
    }
}

/// Some minutes and some more for each TiB, and longer on a host that is itself virtual.
fn limit(minutes: u64, minutes_per_tib: u64, bytes: u64, host: &Facts) -> Duration {
    let pace = if host.clock == Clock::Hardware { 1 } else { 3 };
    Duration::from_secs(60 * minutes + 60 * minutes_per_tib * bytes / TIB) * pace
}

/// About how long a boot takes because vCPUs have to share the host's processors.
fn crowded_boot_time(cores: u32, host: &Facts) -> Duration {
    let sharing = cores.saturating_sub(host.processors);
    Duration::from_millis(if host.clock.is_emulated() { 1500 } else { 50 }) * sharing
}

fn crowding_warning(cores: u32, host: &Facts) -> Option<String> {
    let minutes = crowded_boot_time(cores, host).as_secs() / 60;
    (minutes >= 2).then(|| {
        format!(
            "{cores} vCPUs take turns on the host's {}, so the boot alone may take about {minutes} \
             minutes; fewer --cores, or a host with more, would be quicker",
            host.processors
        )
    })
}

fn drift(hiding: ClockConfig, cores: u32, host: &Facts) -> Drift {
    const SPIN_NS: u64 = 10_000;

    if cores == 1 {
        return Drift::default();
    }
    // A turn must be long beside what its exit leaves, which under emulation can be 100 µs.
    // The longest must be long beside the wall time of a handoff, which there is nearly 1 ms.
    let (quantum_micros, limit_micros) = match host.clock {
        Clock::Counted => (1, 100),
        Clock::Hardware => (5, 100),
        Clock::Nested => (25, 100),
        Clock::Emulated => (1000, 8000),
    };
    let cycles = |ns: u64| (host.tsc_khz * ns).div_ceil(1_000_000);
    let quantum = cycles(hiding.quantum_ns.unwrap_or(quantum_micros * 1000));
    let usual_limit = cycles(limit_micros * 1000).max(2 * quantum);
    let limit_cycles = hiding.drift_cycles.unwrap_or(usual_limit);
    Drift {
        limit_cycles,
        quantum_cycles: quantum.min(limit_cycles.div_ceil(2)),
        max_running: host.processors,
        spin_ns: hiding.spin_ns.unwrap_or(SPIN_NS),
        overtime: false,
    }
}

/// In turns as long as these, the threads that set up the `struct page`s would spend minutes in a
/// convoy on the zone's lock.
fn boot_drift(hiding: ClockConfig, cores: u32, host: &Facts) -> Drift {
    let quantum_ns = hiding.boot_quantum_ns.or(hiding.quantum_ns);
    Drift {
        overtime: cores > 1 && (hiding.boot_quantum_ns.is_some() || host.clock == Clock::Emulated),
        ..drift(
            ClockConfig {
                quantum_ns,
                ..hiding
            },
            cores,
            host,
        )
    }
}

/// The usual periods are prime, so as not to fall in step with the guest's timers.
fn sample_cycles(sampling: Sampling, host: &Facts) -> u64 {
    let usual_micros = if host.clock == Clock::Counted {
        101
    } else {
        1009
    };
    (host.tsc_khz * sampling.period_ns.unwrap_or(usual_micros * 1000)).div_ceil(1_000_000)
}

/// The largest round size under `limit` that fits.
fn largest_below(limit: u64, fits: impl Fn(u64) -> bool) -> Option<Size> {
    let small = (1..32).map(|count| count * 128 * MIB);
    let sizes = small.chain((4..).map(|count| count * GIB));
    let sizes: Vec<_> = sizes.take_while(|&size| size < limit).collect();
    let fitting = &sizes[..sizes.partition_point(|&size| fits(size))];
    fitting.last().map(|size| Size::mib(size / MIB))
}

#[cfg(test)]
pub mod tests;
