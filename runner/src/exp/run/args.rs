//! What a user's command is given, by flag or by file: its guest, files and variables.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use formats::job::Guest;
use formats::monitor::Monitor;
use formats::node::{Dimm, Node};
use formats::program::{GUEST_BYTES, Input, LOAD_BYTES, Prepare, Program, Words};
use formats::workload::Workload;
use serde::{Deserialize, Serialize};

use super::variable::Variable;
use crate::parse;
use crate::spec::inputs::{self, Copied, Inputs, Upload};
use crate::spec::units::seconds;
use crate::spec::{GuestArgs, KernelChoice, Name, Options, RunSpec};

const USUAL_KEEP: Duration = Duration::from_secs(2 * 3600);

#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[serde(default)]
pub struct CommandArgs {
    #[command(flatten)]
    #[serde(flatten)]
    pub shape: GuestArgs,

    /// A NUMA node, in place of the two above, which default to 16 GiB and one core. One with 0
    /// cores is a slower tier, and may end in a latency and a bandwidth, as in 1T:0:250ns:50GiB/s.
    /// One of size 0 is cores alone. :host=N keeps it on that node of the host. May be repeated.
    #[arg(long = "node", value_name = "SIZE:CORES[:DISTANCE,...]")]
    pub nodes: Vec<Node>,

    /// Memory that `plug-dimm`, in the guest, adds while it runs. May be repeated.
    #[arg(long = "dimm", value_name = "SIZE[:NODE]")]
    pub dimms: Vec<Dimm>,

    /// Leave the guest running after the command, or paused if it crashes.
    #[arg(long)]
    pub keep: bool,

    /// The same, for this long in place of two hours.
    #[arg(long = "keep_for", value_name = "TIME", value_parser = parse::time)]
    #[serde(with = "seconds")]
    pub keep_for: Option<Duration>,

    /// Have `perf` in the guest, in the version of its kernel.
    #[arg(long, conflicts_with = "restore", help_heading = "Kernel")]
    pub perf: bool,

    /// Fetch the `vmlinux` of a Debian kernel, for a debugger.
    #[arg(long, conflicts_with = "restore", help_heading = "Kernel")]
    pub symbols: bool,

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

    // The rest have no flags here.
    #[arg(skip)]
    #[serde(skip)]
    pub kernel: Option<KernelChoice>,
    #[arg(skip)]
    #[serde(skip)]
    pub kernel_config: Option<PathBuf>,
    #[arg(skip)]
    #[serde(skip)]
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
}

impl CommandArgs {
    /// These flags, with an experiment file's values beneath them.
    pub fn over(self, file: Self) -> Self {
        let (shape, nodes) = if self.nodes.is_empty() {
            let shape = GuestArgs {
                vm_size: self.shape.vm_size.or(file.shape.vm_size),
                cores: self.shape.cores.or(file.shape.cores),
            };
            (shape, file.nodes)
        } else {
            (self.shape, self.nodes)
        };
        Self {
            shape,
            nodes,
            dimms: [file.dimms, self.dimms].concat(),
            keep: self.keep,
            keep_for: self.keep_for,
            perf: self.perf || file.perf,
            symbols: self.symbols,
            kernel: file.kernel,
            kernel_config: file.kernel_config,
            gdb: self.gdb,
            packages: [file.packages, self.packages].concat(),
            copy: [file.copy, self.copy].concat(),
            env: [file.env, self.env].concat(),
            collect: [file.collect, self.collect].concat(),
            monitors: file.monitors,
            append: file.append,
            prepare: file.prepare,
            command: if self.command.is_empty() {
                file.command
            } else {
                self.command
            },
        }
    }

    /// The guest's size and cores, whether they were given as such or as nodes.
    pub fn total_shape(&self) -> Result<GuestArgs> {
        if self.nodes.is_empty() {
            return Ok(GuestArgs::new(self.shape.size(), self.shape.cores()));
        }
        let (size, cores) = Node::total(&self.nodes).map_err(anyhow::Error::msg)?;
        ensure!(
            self.shape.vm_size.is_none_or(|asked| asked == size)
                && self.shape.cores.is_none_or(|asked| asked == cores),
            "the nodes come to {size} and {cores} cores; leave out vm_size and cores"
        );
        Ok(GuestArgs::new(
            parse::check_vm_size(size)?,
            parse::check_cores(cores)?,
        ))
    }

    /// `workload` says how the command is run.
    pub fn describe(
        self,
        name: Name,
        options: &Options,
        workload: impl FnOnce(Program) -> Workload,
    ) -> Result<RunSpec> {
        let shape = self.total_shape()?;
        Dimm::check(&self.dimms, &self.nodes).map_err(anyhow::Error::msg)?;
        ensure!(
            self.dimms.is_empty() || !options.guest.uses_snapshots(),
            "a snapshot cannot hold DIMMs; leave out those, or --save and --restore"
        );
        let inherited = self.env.iter().filter(|variable| variable.is_inherited);
        let inherited_env = inherited.map(|variable| variable.name.clone()).collect();
        let sizes =
            [GUEST_BYTES, LOAD_BYTES].map(|name| Variable::given(name, shape.size().bytes()));
        let variables = sizes.into_iter().chain(self.env);
        let program = Program {
            words: self.command.clone(),
            env: variables
                .map(|variable| (variable.name, variable.value))
                .collect(),
            input: Input::None,
            collect: self.collect,
        };
        // A snapshot has the effects of its preparation, and its services are running.
        let prepare = match options.guest.restore {
            Some(_) => Prepare::default(),
            None => Prepare {
                env: program.env.clone(),
                ..self.prepare
            },
        };

        let name = name
            .size("vm_size", shape.vm_size)
            .part("cores", shape.several_cores());
        let mut spec = RunSpec::in_guest(options, shape, name, workload(program))
            .warmup(Some(Workload::Prepare(prepare)))
            .kernel_args(self.append)
            .with_guest(|Guest { vm, .. }| {
                (vm.nodes, vm.dimms, vm.gdb_port) = (self.nodes, self.dimms, self.gdb);
                vm.keep = self.keep_for.or(self.keep.then_some(USUAL_KEEP));
            });
        spec.job.monitors = self.monitors;
        spec.job.inherited_env = inherited_env;
        spec.inputs = Inputs {
            packages: self.packages,
            kernel: self.kernel,
            kernel_config: self.kernel_config,
            needs_new_kernel: false,
            perf: self.perf,
            symbols: self.symbols,
            files: self.copy.into_iter().map(Upload::Copy).collect(),
        };
        spec.record(shape)?
            .record(serde_json::json!({ "command": self.command }))
    }
}
