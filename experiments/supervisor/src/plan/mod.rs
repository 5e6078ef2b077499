//! From a job and the facts about a host to a plan or a refusal. Nothing here touches the host.

mod layout;
mod memory;
mod tuning;

use std::time::Duration;

use formats::Size;
use formats::job::{Hiding, Job, Memory};
use formats::size::{GIB, MIB, TIB};
use formats::summary::{Blame, Clock, Failure};

pub use self::memory::Backing;
use crate::clock::Drift;
use crate::host::knobs::Setting;
use crate::host::probe::Facts;
use crate::store::FRAME_BYTES;

#[derive(Clone, Debug)]
pub struct Plan {
    pub ram: u64,
    pub backends: Vec<u64>,
    pub backing: Backing,
    /// The guest's address width, which only shadow paging lets exceed the host's.
    pub phys_bits: u32,
    /// The cap on shadow page tables, if they are used.
    pub shadow_table_bytes: Option<u64>,
    /// `None` if time is not hidden.
    pub drift: Option<Drift>,
    pub settings: Vec<Setting>,
    pub warning: Option<String>,
    pub boot_limit: Duration,
    /// How long a guest may go without a word. Prefaulting all of it is one silent step.
    pub silence_limit: Duration,
}

impl Plan {
    pub fn new(job: &Job, host: &Facts) -> Result<Plan, Failure> {
        let uses_store = matches!(job.memory, Memory::Store { .. });
        if (uses_store || job.hiding.is_some()) && !host.patched {
            return Err(Blame::Host.because(format!(
                "the host's kernel, {}, is not 0sim's; run `runner setup00000`, or add --stock",
                host.kernel
            )));
        }
        if matches!(job.memory, Memory::Stock { .. }) && host.strict_overcommit {
            return Err(
                Blame::Host.because("--stock needs vm.overcommit_memory to be 0 or 1, not 2")
            );
        }

        let size = job.guest.size;
        Plan::fit(job, size.bytes().next_multiple_of(FRAME_BYTES), host).map_err(|shortage| {
            let remedy = match largest_below(size.bytes(), |ram| Plan::fit(job, ram, host).is_ok())
            {
                Some(largest) => format!("The largest that would work is {largest}"),
                None => "No guest would; free some of the host's memory".into(),
            };
            Blame::Request.because(format!(
                "a guest of {size} does not fit: {shortage}. {remedy}"
            ))
        })
    }

    fn fit(job: &Job, ram: u64, host: &Facts) -> Result<Plan, String> {
        let bits = layout::address_bits(ram, host.vendor);
        let linux_bits = if host.five_level_paging { 52 } else { 46 };
        if bits > linux_bits {
            return Err(format!(
                "it needs {bits} address bits and Linux can use {linux_bits} here"
            ));
        }
        let shadow_paging = job.guest.shadow_paging || !host.nested_paging || bits > host.phys_bits;
        let backing = memory::back(job, ram, shadow_paging, host).map_err(|shortage| {
            let cause = if shadow_paging {
                "under shadow paging, "
            } else {
                ""
            };
            format!("{cause}{shortage}")
        })?;

        let pace = if host.clock == Clock::Hardware { 1 } else { 3 };
        let minutes =
            |fixed: u64, per_tib: u64| Duration::from_secs(60 * fixed + 60 * per_tib * ram / TIB);
        Ok(Plan {
            ram,
            backends: layout::backends(ram),
            backing,
            phys_bits: bits.max(host.phys_bits),
            shadow_table_bytes: shadow_paging.then(|| memory::shadow_table_bytes(host)),
            drift: job
                .hiding
                .map(|hiding| drift(hiding, job.guest.cores, host)),
            settings: tuning::settings(job.memory, shadow_paging, host),
            warning: memory::swap_warning(job, ram, host),
            boot_limit: minutes(2 + u64::from(job.guest.cores) / 4, 20) * pace,
            silence_limit: minutes(10, 300) * pace,
        })
    }
}

fn drift(hiding: Hiding, cores: u32, host: &Facts) -> Drift {
    const SPIN_NS: u64 = 10_000;

    // An emulated exit alone can take 100 µs.
    let micros = if host.clock == Clock::Emulated {
        1000
    } else {
        100
    };
    let limit_cycles = hiding.drift_cycles.unwrap_or(host.tsc_khz * micros / 1000);
    Drift {
        limit_cycles: if cores > 1 { limit_cycles } else { 0 },
        spin_ns: hiding.spin_ns.unwrap_or(SPIN_NS),
    }
}

/// The largest round size under `limit` that fits.
fn largest_below(limit: u64, fits: impl Fn(u64) -> bool) -> Option<Size> {
    let small = (1..32).map(|count| count * 128 * MIB);
    let sizes = small.chain((4..).map(|count| count * GIB));
    let sizes = Vec::from_iter(sizes.take_while(|&size| size < limit));
    let fitting = &sizes[..sizes.partition_point(|&size| fits(size))];
    fitting.last().map(|size| Size::mib(size / MIB))
}

#[cfg(test)]
pub mod tests {
    use formats::job::{Compression, Guest};
    use formats::workload::{Memcached, Workload};

    use super::*;
    use crate::store;

    const HALF: Compression = Compression::PoolPercent(50);

    pub fn job(size: &str) -> Job {
        let size = size.parse().unwrap();
        Job {
            format: 1,
            stem: "test".into(),
            guest: Guest {
                size,
                cores: 1,
                huge_pages: true,
                shadow_paging: false,
            },
            memory: Memory::Store { compression: HALF },
            hiding: Some(Hiding {
                drift_cycles: None,
                spin_ns: None,
            }),
            warmup: None,
            workload: Workload::Memcached(Memcached { size: None }),
            timeout: None,
            params: ().into(),
        }
    }

    #[test]
    fn terabytes_fit_in_gigabytes() {
        for (guest, host) in [("1T", 2), ("4T", 4), ("9T", 8)] {
            let host = Facts::example(host);
            let plan = Plan::new(&job(guest), &host).unwrap();
            let Backing::Store(config) = plan.backing else {
                panic!("{plan:?}")
            };
            assert!(config.budget < host.available_bytes);
            assert!(config.pool_limit <= config.budget - store::MIN_BUDGET);
            assert_eq!(plan.shadow_table_bytes, None);
        }
    }

    #[test]
    fn a_narrow_host_gets_shadow_paging() {
        let host = Facts {
            phys_bits: 39,
            ..Facts::example(8)
        };
        assert_eq!(
            Plan::new(&job("478"), &host).unwrap().shadow_table_bytes,
            None
        );
        let plan = Plan::new(&job("1T"), &host).unwrap();
        assert_eq!(plan.phys_bits, 42);
        assert_eq!(plan.settings[0], (host.vendor.nested_paging(), "N".into()));
    }

    #[test]
    fn a_refusal_names_the_largest_size_that_works() {
        let store = job("1").memory;
        let verbatim = Memory::Store {
            compression: Compression::Off,
        };
        let stock = Memory::Stock { compression: HALF };
        let small = Facts {
            free_swap_bytes: 8 * GIB,
            ..Facts::example(2)
        };
        for (memory, host, cause) in [
            (store, &small, "available memory"),
            (
                store,
                &Facts {
                    phys_bits: 39,
                    ..small.clone()
                },
                "shadow paging",
            ),
            (verbatim, &Facts::example(64), "free swap"),
            (stock, &Facts::example(512), "free swap"),
            (Memory::Roomy, &small, "available memory"),
        ] {
            let plan = |size: &str| {
                Plan::new(
                    &Job {
                        memory,
                        ..job(size)
                    },
                    host,
                )
            };
            let refusal = plan("32T").unwrap_err();
            assert_eq!(refusal.blame, Blame::Request);
            assert!(refusal.message.contains(cause), "{refusal}");
            let largest: Size = refusal.message.rsplit(' ').next().unwrap().parse().unwrap();
            assert!(plan(&largest.to_string()).is_ok());
            assert!(plan(&format!("{}M", largest.bytes() / MIB + 1024)).is_err());
        }
    }

    #[test]
    fn swap_does_not_make_a_small_host_large() {
        let host = Facts {
            free_swap_bytes: TIB,
            ..Facts::example(1)
        };
        assert!(Plan::new(&job("4T"), &host).is_err());
    }

    #[test]
    fn linux_limits_the_address_width() {
        let refusal = Plan::new(&job("64T"), &Facts::example(512)).unwrap_err();
        assert!(refusal.message.contains("47 address bits"), "{refusal}");
    }

    #[test]
    fn only_stock_mode_runs_on_an_unpatched_kernel() {
        let host = Facts {
            patched: false,
            ..Facts::example(2)
        };
        assert_eq!(Plan::new(&job("1"), &host).unwrap_err().blame, Blame::Host);
        let stock = Job {
            memory: Memory::Stock { compression: HALF },
            hiding: None,
            ..job("1")
        };
        assert_eq!(Plan::new(&stock, &host).unwrap().backing, Backing::Stock);
    }

    #[test]
    fn stock_mode_warns_of_too_little_swap() {
        let host = Facts {
            free_swap_bytes: 8 * GIB,
            ..Facts::example(2)
        };
        let memory = Memory::Stock { compression: HALF };
        let warns = |size| {
            Plan::new(
                &Job {
                    memory,
                    ..job(size)
                },
                &host,
            )
            .unwrap()
            .warning
            .is_some()
        };
        assert_eq!([warns("8"), warns("12")], [false, true]);
    }

    #[test]
    fn drift_is_limited_only_between_vcpus() {
        let hiding = job("1").hiding.unwrap();
        let limit = |cores, clock| {
            drift(
                hiding,
                cores,
                &Facts {
                    clock,
                    ..Facts::example(2)
                },
            )
            .limit_cycles
        };
        assert_eq!(limit(1, Clock::Hardware), 0);
        assert_eq!(limit(8, Clock::Hardware), 200_000);
        assert_eq!(limit(8, Clock::Emulated), 2_000_000);
    }
}
