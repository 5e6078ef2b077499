//! What the user asked for, by flag or by file, and the job that it comes to.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use formats::Size;
use formats::job::Job;
use formats::monitor::{Monitor, Source};
use formats::node::Node;
use formats::program::{PID_FILE, Prepare, Program, Words};
use formats::workload::Workload;
use serde::Serialize;

use super::inputs::{self, Copied};
use super::variable::Variable;
use crate::harness::params::in_gib;
use crate::harness::{self, Design, Name};

const DEFAULT_SIZE: Size = Size::gib(16);
pub const DEFAULT_INTERVAL: Duration = Duration::from_secs(1);
/// A workload's description is one argument in the guest, where Linux allows 128 KiB.
const MOST_TEXT_BYTES: usize = 100 << 10;

#[derive(Clone, Debug, Default, clap::Args, Serialize)]
pub struct Settings {
    /// The guest's memory: GiB, or as in 512M, 64G or 1.5T [default: 16].
    #[arg(short, long = "vm_size", value_name = "SIZE", value_parser = harness::vm_size)]
    #[serde(serialize_with = "in_gib")]
    pub vm_size: Option<Size>,

    /// The guest's cores [default: 1].
    #[arg(short = 'C', long, value_name = "N", value_parser = harness::cores)]
    pub cores: Option<u32>,

    /// A NUMA node, in place of the two above; one with 0 cores is memory alone. May be repeated.
    #[arg(long = "node", value_name = "SIZE:CORES[:DISTANCE,...]")]
    pub nodes: Vec<Node>,

    /// The guest's kernel: a bzImage, or a source tree to build.
    #[arg(long, value_name = "PATH", value_parser = inputs::kernel)]
    #[arg(conflicts_with_all = ["guest_kernel", "restore"], help_heading = "Kernel")]
    pub kernel: Option<PathBuf>,

    /// More options for that tree, as `CONFIG_NAME=y` or `=m` lines.
    #[arg(long = "kernel_config", value_name = "FILE", help_heading = "Kernel")]
    pub kernel_config: Option<PathBuf>,

    /// Stop the guest before the command, for a debugger on this port of 127.0.0.1.
    #[arg(long, value_name = "PORT", help_heading = "Kernel")]
    #[arg(num_args = 0..=1, default_missing_value = "1234")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    pub gdb: Option<u16>,

    /// A Debian package to have in the guest. May be repeated.
    #[arg(long = "package", value_name = "NAME", value_parser = inputs::package)]
    #[arg(value_delimiter = ',', conflicts_with = "restore")]
    pub packages: Vec<String>,

    /// A file or folder to copy into the guest's /root, or to TO. May be repeated.
    #[arg(long, value_name = "FROM[:TO]")]
    pub copy: Vec<Copied>,

    /// A variable for the command; with no value, ours. May be repeated.
    #[arg(long, value_name = "NAME[=VALUE]")]
    pub env: Vec<Variable>,

    /// A file or folder to bring home from the guest. May be repeated.
    #[arg(long, value_name = "PATH", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub collect: Vec<String>,

    /// Sample meminfo, vmstat, buddyinfo or smaps, each second of guest time. May be repeated.
    #[arg(long = "monitor", value_name = "NAME[:INTERVAL]", value_parser = monitor)]
    pub monitors: Vec<Monitor>,

    #[arg(skip)]
    #[serde(skip)]
    pub append: Vec<String>,
    #[arg(skip)]
    #[serde(skip)]
    pub prepare: Prepare,
    #[arg(skip)]
    #[serde(skip)]
    pub command: Words,
    #[arg(skip)]
    #[serde(skip)]
    pub terminal: bool,
}

impl Settings {
    /// These settings, with `file`'s beneath them.
    pub fn over(self, file: Self) -> Self {
        let or_file = |ours: Vec<_>, theirs| if ours.is_empty() { theirs } else { ours };
        Self {
            vm_size: self
                .vm_size
                .or(file.vm_size.filter(|_| self.nodes.is_empty())),
            cores: self.cores.or(file.cores.filter(|_| self.nodes.is_empty())),
            nodes: if self.nodes.is_empty() {
                file.nodes
            } else {
                self.nodes
            },
            kernel: self.kernel.or(file.kernel),
            kernel_config: self.kernel_config.or(file.kernel_config),
            packages: [file.packages, self.packages].concat(),
            copy: [file.copy, self.copy].concat(),
            env: [file.env, self.env].concat(),
            collect: [file.collect, self.collect].concat(),
            monitors: [file.monitors, self.monitors].concat(),
            command: or_file(self.command, file.command),
            append: file.append,
            prepare: file.prepare,
            ..self
        }
    }

    fn shape(&self) -> (Size, u32) {
        match Node::total(&self.nodes) {
            Ok(total) if !self.nodes.is_empty() => total,
            _ => (
                self.vm_size.unwrap_or(DEFAULT_SIZE),
                self.cores.unwrap_or(1),
            ),
        }
    }

    pub fn design(self) -> Design {
        let (size, cores) = self.shape();
        let name = Name::workload(if self.terminal { "shell" } else { "run" })
            .size("vm_size", Some(size))
            .part("cores", (cores > 1).then_some(cores));
        let size_variable = Variable::given("GUEST_BYTES", size.bytes());
        let variables = [size_variable].into_iter().chain(self.env);
        let prepare = Prepare {
            env: variables.map(|it| (it.name, it.value)).collect(),
            ..self.prepare
        };
        let program = Workload::Program(Program {
            words: self.command,
            env: prepare.env.clone(),
            terminal: self.terminal,
            collect: self.collect,
        });
        let mut design = Design::in_guest(size, cores, name, program);
        design.monitors = self.monitors;
        design.kernel.args = self.append;
        design.warmup(Some(Workload::Prepare(prepare)))
    }

    /// Checks what no single flag can, and adds what a [`Design`] has no place for.
    pub fn refine(self, job: &mut Job) -> Result<()> {
        Node::total(&self.nodes).map_err(anyhow::Error::msg)?;
        let (size, cores) = self.shape();
        ensure!(
            self.vm_size.is_none_or(|asked| asked == size)
                && self.cores.is_none_or(|asked| asked == cores),
            "the nodes come to {size} and {cores} cores; leave out vm_size and cores"
        );
        ensure!(
            self.kernel_config.is_none() || self.kernel.as_ref().is_some_and(|path| path.is_dir()),
            "kernel_config is for a kernel that is a source tree; leave it out"
        );
        harness::vm_size(&size.to_string()).and(harness::cores(&cores.to_string()))?;
        for (index, monitor) in self.monitors.iter().enumerate() {
            let name = &monitor.extension;
            let is_repeated = self.monitors[..index].iter().any(|m| m.extension == *name);
            ensure!(!is_repeated, "two monitors are named {name}; leave one out");
        }
        let text = serde_json::to_vec(&(&job.warmup, &job.workload, &job.monitors))?;
        ensure!(
            text.len() <= MOST_TEXT_BYTES,
            "the commands and variables come to over 100 KiB; put them in a script, and --copy it"
        );

        let guest = job.guest.as_mut().expect("the design has a guest");
        guest.outfit.nodes = self.nodes;
        guest.outfit.gdb_port = self.gdb;
        if guest.outfit.restore.is_some() {
            // The snapshot has their effects, and its services are running.
            job.warmup = Some(Workload::Prepare(Prepare::default()));
        }
        let inherited = self.env.into_iter().filter(|it| it.is_inherited);
        job.inherited_env = inherited.map(|it| it.name).collect();
        job.params["vm_size"] = in_gib(&size, serde_json::value::Serializer)?;
        job.params["cores"] = cores.into();
        job.params["command"] = self.command.into();
        Ok(())
    }
}

fn monitor(text: &str) -> Result<Monitor> {
    let (name, interval) = match text.split_once(':') {
        Some((name, time)) => (name, harness::time(time).map_err(anyhow::Error::msg)?),
        None => (text, DEFAULT_INTERVAL),
    };
    let name = name.to_lowercase();
    Ok(Monitor::every(interval, built_in_source(&name)?, &name))
}

pub const BUILT_IN_MONITORS: [&str; 4] = ["meminfo", "vmstat", "buddyinfo", "smaps"];

/// Of a process and its descendants, since a command is often a shell. Any may just have ended.
const SMAPS: &str = r#"
    of() { tail -vn +1 "/proc/$1/smaps"; for child in $(pgrep -P "$1"); do of "$child"; done; }
    [ ! -e "$1" ] || of "$(cat "$1")"
    true
"#;

pub fn built_in_source(name: &str) -> Result<Source> {
    match name {
        "smaps" => Ok(Source::Command(
            ["sh", "-c", SMAPS, "sh", PID_FILE].map(Into::into).into(),
        )),
        _ if BUILT_IN_MONITORS.contains(&name) => Ok(Source::File(format!("/proc/{name}"))),
        _ => bail!(
            "no monitor is named `{name}`, only `{}`; an experiment file can monitor any command",
            BUILT_IN_MONITORS.join("`, `")
        ),
    }
}
