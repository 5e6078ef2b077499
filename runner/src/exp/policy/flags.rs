//! The flags of exp00010 and exp00012: where to run, under which policy, and what to collect.

use std::path::{Path, PathBuf};

use formats::app::App;
use formats::policy::{self, Collector, PolicySettings, UnderPolicy};
use formats::sysfs::KDAMONDS;
use plotting::cbmm::HUGE_PAGE;
use plotting::cbmm::profile::Profile;

use super::PERIOD;
use super::settings::{self, HugeRanges};
use crate::exp::prelude::*;
use crate::remote::Cmd;
use crate::spec::Requirement;
use crate::spec::inputs::Upload;

const MOST_RANGES: usize = 100;
const NUMA_BALANCING: &str = "/proc/sys/kernel/numa_balancing";

#[derive(Clone, Default, PartialEq, clap::Args, Serialize, Deserialize)]
#[command(next_help_heading = "Policy", rename_all = "snake_case")]
pub struct Flags {
    /// Let CBMM's model decide on huge pages, eager paging and background work.
    #[arg(long)]
    pub mm_econ: bool,

    /// The profile of the workload's chief process.
    #[arg(long, value_name = "FILE")]
    pub mm_econ_benefit_file: Option<PathBuf>,

    /// The profile of any of its processes. May be repeated.
    #[arg(long, value_names = ["NAME", "FILE"], num_args = 2)]
    pub mm_econ_benefits: Vec<String>,

    /// Clear huge pages in the background.
    #[arg(long)]
    pub asynczero: bool,

    /// Use our rendering of HawkEye's policy.
    #[arg(long)]
    pub hawkeye: bool,

    /// With that, split this process's mostly-zero huge pages every 2 minutes.
    #[arg(long, value_name = "NAME")]
    pub hawkeye_debloat: Option<String>,

    /// Give huge pages only in these hexadecimal ranges, to the named process or the chief one.
    #[arg(long, value_name = "[NAME] START END", num_args = 2..)]
    pub thp_huge_addr_ranges: Vec<String>,

    /// Ends that list.
    #[arg(long)]
    #[serde(skip)]
    pub end: bool,

    /// First break up this percentage of free memory.
    #[arg(long, value_name = "PERCENT", value_parser = clap::value_parser!(u8).range(1..=100))]
    pub fragmentation: Option<u8>,

    /// Randomise addresses, though no profile will then fit.
    #[arg(long)]
    pub enable_aslr: bool,

    #[command(flatten)]
    #[serde(flatten)]
    pub collectors: Collectors,

    #[command(flatten)]
    #[command(next_help_heading = "Guest (with none, the workload runs on the host)")]
    #[serde(flatten)]
    pub guest: GuestArgs,
}

#[derive(Clone, Default, PartialEq, clap::Args, Serialize, Deserialize)]
#[command(next_help_heading = "Collectors", rename_all = "snake_case")]
pub struct Collectors {
    /// The process to watch [default: the chief one].
    #[arg(long, value_name = "NAME")]
    pub instrument: Option<String>,

    /// Save its smaps from time to time, and at the end.
    #[arg(long)]
    pub smaps_periodic: bool,

    /// How often [default: 10s].
    #[arg(long, value_name = "TIME", value_parser = parse::interval)]
    #[serde(with = "seconds")]
    pub smaps_interval: Option<Duration>,

    /// List the pages that it was seen to use, looking this often.
    #[arg(long, value_name = "TIME", value_parser = parse::interval)]
    #[serde(with = "seconds")]
    pub eagerprofile: Option<Duration>,

    /// Count its page walks, cycles and faults.
    #[arg(long)]
    pub mmu_overhead: bool,

    /// Save the kernel's histograms of latencies, and the model's counters.
    #[arg(long)]
    pub memstats: bool,

    /// Save /proc/meminfo every 10 s.
    #[arg(long)]
    pub meminfo_periodic: bool,

    /// Trace slow page faults.
    #[arg(long)]
    pub pftrace: bool,

    /// How slow [default: 100000].
    #[arg(long, value_name = "CYCLES")]
    pub pftrace_threshold: Option<u64>,

    /// Save that trace as lines of nanoseconds instead, without file and swap faults.
    #[arg(long)]
    pub bpf_pftrace: bool,

    /// How slow [default: 38461].
    #[arg(long, value_name = "NS")]
    pub bpf_pftrace_threshold: Option<u64>,
}

impl Collectors {
    fn chosen(&self) -> Vec<Collector> {
        let cycles = self.pftrace_threshold.unwrap_or(100_000);
        let nanos = self.bpf_pftrace_threshold.unwrap_or(38_461);
        // The traces are first, so that they end before the others take their last samples.
        let all = [
            self.pftrace.then_some(Collector::Trace { cycles }),
            self.bpf_pftrace.then_some(Collector::Latencies { nanos }),
            self.mmu_overhead.then_some(Collector::PerfStat),
            self.memstats.then_some(Collector::Histograms(None)),
            (self.smaps_periodic)
                .then_some(Collector::Smaps(self.smaps_interval.unwrap_or(PERIOD))),
            self.eagerprofile.map(Collector::UsedPages),
        ];
        all.into_iter().flatten().collect()
    }
}

impl Flags {
    /// `label` and `size` are the application's, for the run's name.
    pub fn describe(
        &self,
        label: &str,
        size: Option<Size>,
        app: App,
        options: &Options,
    ) -> Result<RunSpec> {
        self.check_combination(options)?;
        let huge = self.huge_ranges(&app)?;
        let profiles = self.profiles(&app).map(|(name, path)| Upload::Converted {
            from: path.into(),
            convert: |path| Ok(Profile::load(path)?.to_string()),
            to: policy::profile_path(name),
        });
        let profiles: Vec<Upload> = profiles.collect();
        let run = self.workload(app);
        check_names(&run, huge.as_ref())?;

        let name = Name::workload("cbmm")
            .label("app", label)
            .size("size", size)
            .size("vm_size", self.guest.vm_size)
            .switch("mm_econ", self.mm_econ)
            .switch("hawkeye", self.hawkeye)
            .part("fragmentation", self.fragmentation);
        let aslr = 2 * u8::from(self.enable_aslr);
        let mut spec = super::describe(&run, huge.is_some(), self.guest, name, options)?
            .set("/proc/sys/kernel/randomize_va_space", aslr);
        spec.job.huge_pages &= huge.is_none();
        spec.job.settings.extend(settings::of(&run, huge.as_ref()));
        spec.inputs.files = profiles;
        if spec.job.guest.is_none() {
            spec.optional_settings = vec![(NUMA_BALANCING.into(), "0".into())];
            let count = format!("{KDAMONDS}/nr_kdamonds");
            spec.requirements.extend(self.hawkeye.then(|| Requirement {
                test: Cmd::new("grep").args(["-qx", "0", &count]).sudo(),
                cause: "the host's DAMON is in use",
                remedy: |_| {
                    format!("stop it and write 0 to {KDAMONDS}/nr_kdamonds, or add --vm_size")
                },
            }));
        }
        Ok(super::with_meminfo(spec, self.collectors.meminfo_periodic))
    }

    fn workload(&self, app: App) -> UnderPolicy {
        let chief = app.processes()[0].into();
        UnderPolicy {
            policy: PolicySettings {
                mm_econ: self.mm_econ,
                profiled: self.profiles(&app).map(|(name, _)| name.into()).collect(),
                asynczero: self.asynczero,
                hawkeye: self.hawkeye,
                debloated: self.hawkeye_debloat.clone(),
            },
            fragmentation: self.fragmentation,
            watched: self.collectors.instrument.clone().unwrap_or(chief),
            collectors: self.collectors.chosen(),
            app,
        }
    }

    /// clap cannot do this for flags that may be on either side of the workload's name.
    fn check_combination(&self, options: &Options) -> Result<()> {
        let needs = |is_given: bool, what: &str, is_met: bool, needed: &str| {
            ensure!(!is_given || is_met, "add --{needed}, or leave out {what}");
            Ok(())
        };
        let excludes = |are_both: bool, one: &str, other: &str| {
            ensure!(
                !are_both,
                "--{one} and --{other} do not go together; leave one out"
            );
            Ok(())
        };
        let (hawkeye, collectors) = (self.hawkeye, &self.collectors);
        let smaps = collectors.smaps_periodic;
        let (pftrace, bpf_pftrace) = (collectors.pftrace, collectors.bpf_pftrace);
        let (has_size, has_cores) = (self.guest.vm_size.is_some(), self.guest.cores.is_some());
        let has_profile = self.mm_econ_benefit_file.is_some() || !self.mm_econ_benefits.is_empty();
        let has_ranges = !self.thp_huge_addr_ranges.is_empty();
        let has_debloat = self.hawkeye_debloat.is_some();
        let has_interval = collectors.smaps_interval.is_some();
        let has_cycles = collectors.pftrace_threshold.is_some();
        let has_nanos = collectors.bpf_pftrace_threshold.is_some();
        let monitors_smaps = options.monitors.iter().any(|it| it.extension == "smaps");

        needs(has_cores, "--cores", has_size, "vm_size")?;
        needs(has_profile, "a profile", self.mm_econ, "mm_econ")?;
        needs(has_debloat, "--hawkeye_debloat", hawkeye, "hawkeye")?;
        needs(has_interval, "its interval", smaps, "smaps_periodic")?;
        needs(has_cycles, "its threshold", pftrace, "pftrace")?;
        needs(has_nanos, "its threshold", bpf_pftrace, "bpf_pftrace")?;
        excludes(hawkeye && self.mm_econ, "hawkeye", "mm_econ")?;
        excludes(hawkeye && options.disable_thp, "hawkeye", "disable_thp")?;
        excludes(hawkeye && has_ranges, "hawkeye", "thp_huge_addr_ranges")?;
        excludes(pftrace && bpf_pftrace, "pftrace", "bpf_pftrace")?;
        excludes(smaps && monitors_smaps, "smaps_periodic", "monitor smaps")
    }

    /// Each process that has one, and its file.
    fn profiles<'a>(&'a self, app: &'a App) -> impl Iterator<Item = (&'a str, &'a Path)> {
        let chief = Some(app.processes()[0]).zip(self.mm_econ_benefit_file.as_deref());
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
        let ranges = ranges.collect::<Result<_>>()?;
        let process = name.first().cloned().unwrap_or(app.processes()[0].into());
        Ok((!pairs.is_empty()).then_some(HugeRanges { process, ranges }))
    }
}

/// Each process that a flag names must be one of the workload's.
fn check_names(run: &UnderPolicy, huge: Option<&HugeRanges>) -> Result<()> {
    let (known, profiled) = (run.app.processes(), &run.policy.profiled);
    let others = run
        .policy
        .debloated
        .iter()
        .chain(huge.map(|it| &it.process));
    for name in profiled.iter().chain([&run.watched]).chain(others) {
        ensure!(
            known.contains(&name.as_str()),
            "the workload has no process `{name}`, only {}",
            known.join(", ")
        );
        let profiles = profiled.iter().filter(|other| *other == name).count();
        ensure!(profiles <= 1, "{name} has two profiles; leave one out");
    }
    Ok(())
}
