//! The flags of exp00010 and exp00012: where to run, under which policy, and what to collect.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use formats::Size;
use formats::job::Job;
use formats::monitor::{Monitor, Source};
use formats::policy::{self, App, Collector, KDAMONDS, Policy, Study};
use formats::workload::Workload;
use plotting::cbmm::HUGE_PAGE;
use plotting::cbmm::profile::Profile;
use serde::Serialize;

use super::settings::{self, HugeRanges};
use crate::error::Problem;
use crate::exp::workloads::interval;
use crate::harness::params::{in_gib, in_seconds};
use crate::harness::{self, Design, Name};
use crate::remote::{Cmd, Host};
use crate::run::{self, Copied};

const PERIOD: Duration = Duration::from_secs(10);
const MOST_RANGES: usize = 100;
const NUMA_BALANCING: &str = "/proc/sys/kernel/numa_balancing";

#[derive(Default, PartialEq, clap::Args, Serialize)]
#[command(next_help_heading = "Policy")]
pub struct Flags {
    /// Run in a guest of this size, and not on the host: GiB, or as in 512M, 64G or 1.5T.
    #[arg(long = "vm_size", value_name = "SIZE", value_parser = harness::vm_size, help_heading = "Guest")]
    #[serde(serialize_with = "in_gib", skip_serializing_if = "Option::is_none")]
    vm_size: Option<Size>,

    /// That guest's cores [default: 1].
    #[arg(short = 'C', long, value_name = "N", value_parser = harness::cores, help_heading = "Guest")]
    #[serde(skip_serializing_if = "Option::is_none")]
    cores: Option<u32>,

    /// Let CBMM's model decide on huge pages, eager paging and background work.
    #[arg(long = "mm_econ")]
    mm_econ: bool,

    /// The profile of the workload's chief process.
    #[arg(long = "mm_econ_benefit_file", value_name = "FILE")]
    mm_econ_benefit_file: Option<PathBuf>,

    /// The profile of any of its processes. May be repeated.
    #[arg(long = "mm_econ_benefits", value_names = ["NAME", "FILE"], num_args = 2)]
    mm_econ_benefits: Vec<String>,

    /// Clear huge pages in the background.
    #[arg(long)]
    asynczero: bool,

    /// Use our rendering of HawkEye's policy.
    #[arg(long)]
    hawkeye: bool,

    /// With that, split this process's mostly-zero huge pages every 2 minutes.
    #[arg(long = "hawkeye_debloat", value_name = "NAME")]
    hawkeye_debloat: Option<String>,

    /// Give huge pages only in these hexadecimal ranges, to the named process or the chief one.
    #[arg(long = "thp_huge_addr_ranges", value_name = "[NAME] START END", num_args = 2..)]
    thp_huge_addr_ranges: Vec<String>,

    /// Ends that list.
    #[arg(long)]
    #[serde(skip)]
    end: bool,

    /// First break up this percentage of free memory.
    #[arg(long, value_name = "PERCENT", value_parser = clap::value_parser!(u8).range(1..=100))]
    fragmentation: Option<u8>,

    /// Randomise addresses, though no profile will then fit.
    #[arg(long = "enable_aslr")]
    enable_aslr: bool,

    #[command(flatten)]
    #[serde(flatten)]
    collectors: Collectors,
}

#[derive(Default, PartialEq, clap::Args, Serialize)]
#[command(next_help_heading = "Collectors")]
struct Collectors {
    /// The process to watch [default: the chief one].
    #[arg(long, value_name = "NAME")]
    instrument: Option<String>,

    /// Save its smaps from time to time, and at the end.
    #[arg(long = "smaps_periodic")]
    smaps_periodic: bool,

    /// How often [default: 10s].
    #[arg(long = "smaps_interval", value_name = "TIME", value_parser = interval)]
    #[serde(serialize_with = "in_seconds")]
    smaps_interval: Option<Duration>,

    /// List the pages that it was seen to use, looking this often.
    #[arg(long, value_name = "TIME", value_parser = interval)]
    #[serde(serialize_with = "in_seconds")]
    eagerprofile: Option<Duration>,

    /// Count its page walks, cycles and faults.
    #[arg(long = "mmu_overhead")]
    mmu_overhead: bool,

    /// Save the kernel's histograms of latencies, and the model's counters.
    #[arg(long)]
    memstats: bool,

    /// Save /proc/meminfo every 10 s.
    #[arg(long = "meminfo_periodic")]
    meminfo_periodic: bool,

    /// Trace slow page faults.
    #[arg(long)]
    pftrace: bool,

    /// How slow [default: 100000].
    #[arg(long = "pftrace_threshold", value_name = "CYCLES")]
    pftrace_threshold: Option<u64>,

    /// Save that trace as lines of nanoseconds instead, without file and swap faults.
    #[arg(long = "bpf_pftrace")]
    bpf_pftrace: bool,

    /// How slow [default: 38461].
    #[arg(long = "bpf_pftrace_threshold", value_name = "NS")]
    bpf_pftrace_threshold: Option<u64>,
}

impl Collectors {
    fn chosen(&self) -> Vec<Collector> {
        let cycles = self.pftrace_threshold.unwrap_or(100_000);
        let nanos = self.bpf_pftrace_threshold.unwrap_or(38_461);
        // The traces are first, so that they end before the others take their last samples.
        let all = [
            self.pftrace.then_some(Collector::Trace { cycles }),
            self.bpf_pftrace.then_some(Collector::Latencies { nanos }),
            self.mmu_overhead.then_some(Collector::Counters),
            self.memstats.then_some(Collector::Histograms(None)),
            (self.smaps_periodic)
                .then_some(Collector::Smaps(self.smaps_interval.unwrap_or(PERIOD))),
            self.eagerprofile.map(Collector::UsedPages),
        ];
        all.into_iter().flatten().collect()
    }
}

impl Flags {
    pub fn design(&self, name: Name, app: App) -> Design {
        let profiled = self.profiles(&app).map(|(name, _)| name.into()).collect();
        let chief = app.processes()[0].into();
        let study = Study {
            policy: Policy {
                mm_econ: self.mm_econ,
                profiled,
                asynczero: self.asynczero,
                hawkeye: self.hawkeye,
                debloated: self.hawkeye_debloat.clone(),
            },
            fragmentation: self.fragmentation,
            watched: self.collectors.instrument.clone().unwrap_or(chief),
            collectors: self.collectors.chosen(),
            app,
        };
        let name = (name.size("vm_size", self.vm_size))
            .switch("mm_econ", self.mm_econ)
            .switch("hawkeye", self.hawkeye)
            .part("fragmentation", self.fragmentation);
        let workload = Workload::Policy(study);
        let mut design = match self.vm_size {
            Some(size) => Design::in_guest(size, self.cores.unwrap_or(1), name, workload),
            None => Design::on_host(name, workload),
        };
        let meminfo = Monitor::every(PERIOD, Source::file("/proc/meminfo"), "meminfo");
        (design.monitors).extend(self.collectors.meminfo_periodic.then_some(meminfo));
        design.set(
            "/proc/sys/kernel/randomize_va_space",
            2 * u8::from(self.enable_aslr),
        )
    }

    pub fn refine(&self, job: &mut Job) -> Result<()> {
        let study = super::study(job).clone();
        self.check_combination(job.huge_pages)?;
        let huge = self.huge_ranges(&study.app)?;

        let (known, profiled) = (study.app.processes(), &study.policy.profiled);
        let named = (profiled
            .iter()
            .chain([&study.watched])
            .chain(&study.policy.debloated))
        .chain(huge.as_ref().map(|huge| &huge.process));
        for name in named {
            let list = known.join(", ");
            ensure!(
                known.contains(&&**name),
                "the workload has no process `{name}`, only {list}"
            );
            let profiles = profiled.iter().filter(|other| *other == name);
            ensure!(
                profiles.count() <= 1,
                "{name} has two profiles; leave one out"
            );
        }
        (self.profiles(&study.app)).try_for_each(|(_, path)| Profile::load(path).map(drop))?;

        job.huge_pages &= huge.is_none();
        job.settings.extend(settings::of(&study, huge.as_ref()));
        super::refine(job)
    }

    /// clap cannot do this for flags that may be on either side of the workload's name.
    fn check_combination(&self, has_huge_pages: bool) -> Result<()> {
        let collectors = &self.collectors;
        let has_profile = self.mm_econ_benefit_file.is_some() || !self.mm_econ_benefits.is_empty();
        let has_ranges = !self.thp_huge_addr_ranges.is_empty();
        for (is_given, what, is_met, needed) in [
            (
                self.cores.is_some(),
                "--cores",
                self.vm_size.is_some(),
                "vm_size",
            ),
            (has_profile, "a profile", self.mm_econ, "mm_econ"),
            (
                self.hawkeye_debloat.is_some(),
                "--hawkeye_debloat",
                self.hawkeye,
                "hawkeye",
            ),
            (
                collectors.smaps_interval.is_some(),
                "its interval",
                collectors.smaps_periodic,
                "smaps_periodic",
            ),
            (
                collectors.pftrace_threshold.is_some(),
                "its threshold",
                collectors.pftrace,
                "pftrace",
            ),
            (
                collectors.bpf_pftrace_threshold.is_some(),
                "its threshold",
                collectors.bpf_pftrace,
                "bpf_pftrace",
            ),
        ] {
            ensure!(!is_given || is_met, "add --{needed}, or leave out {what}");
        }
        for (are_both, one, other) in [
            (self.hawkeye && self.mm_econ, "hawkeye", "mm_econ"),
            (self.hawkeye && !has_huge_pages, "hawkeye", "disable_thp"),
            (
                self.hawkeye && has_ranges,
                "hawkeye",
                "thp_huge_addr_ranges",
            ),
            (
                collectors.pftrace && collectors.bpf_pftrace,
                "pftrace",
                "bpf_pftrace",
            ),
        ] {
            ensure!(
                !are_both,
                "--{one} and --{other} do not go together; leave one out"
            );
        }
        Ok(())
    }

    /// Each process that has one, and its file.
    fn profiles<'a>(&'a self, app: &'a App) -> impl Iterator<Item = (&'a str, &'a Path)> {
        let chief = self
            .mm_econ_benefit_file
            .as_deref()
            .map(|path| (app.processes()[0], path));
        let (pairs, _) = self.mm_econ_benefits.as_chunks();
        (chief.into_iter()).chain(pairs.iter().map(|[name, path]| (&**name, Path::new(path))))
    }

    fn huge_ranges(&self, app: &App) -> Result<Option<HugeRanges>> {
        const FORM: &str =
            "write --thp_huge_addr_ranges START END... --end, in multiples of 0x200000";
        let (name, pairs) = self.thp_huge_addr_ranges.as_rchunks();
        ensure!(
            pairs.len() <= MOST_RANGES,
            "there are over {MOST_RANGES} ranges; merge some"
        );
        let ranges = pairs.iter().map(|[start, end]| {
            let range = plotting::cbmm::addresses(start, end).context(FORM)?;
            let is_aligned = (range.start | range.end).is_multiple_of(HUGE_PAGE);
            ensure!(is_aligned, "{start} {end} is not whole huge pages; {FORM}");
            Ok(range)
        });
        let huge = HugeRanges {
            process: name
                .first()
                .map_or(app.processes()[0], String::as_str)
                .into(),
            ranges: ranges.collect::<Result<_>>()?,
        };
        Ok((!pairs.is_empty()).then_some(huge))
    }

    /// Sends `files`, and the profiles as the kernel takes them.
    pub fn supply(&self, mut files: Vec<Copied>, host: &Host, job: &mut Job) -> Result<()> {
        super::require_kernel(host, job)?;
        if job.guest.is_none() && host.test(&Cmd::new("test").args(["-e", NUMA_BALANCING]))? {
            job.settings.push((NUMA_BALANCING.into(), "0".into()));
        }
        if job.guest.is_none() && self.hawkeye {
            let count = host.run(
                &Cmd::new("cat")
                    .arg(format!("{KDAMONDS}/nr_kdamonds"))
                    .sudo(),
            )?;
            let remedy = format!("stop it and write 0 to {KDAMONDS}/nr_kdamonds, or add --vm_size");
            ensure!(
                count.trim() == "0",
                Problem::new("the host's DAMON is in use", remedy)
            );
        }
        let cleaned = tempfile::tempdir()?;
        for (name, path) in self.profiles(&super::study(job).app) {
            let copy = cleaned.path().join(name);
            fs::write(&copy, Profile::load(path)?.to_string())?;
            files.push(Copied::new(&copy, Some(&policy::profile_path(name)))?);
        }
        run::send(&files, host, job)
    }
}
