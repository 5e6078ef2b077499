//! What a user's command is given, by flag or by file: its guest, files and variables.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use formats::monitor::Monitor;
use formats::node::Node;
use formats::program::{Prepare, Program, Words};
use formats::workload::Workload;
use serde::{Deserialize, Serialize};

use super::variable::Variable;
use crate::parse;
use crate::spec::inputs::{self, Copied, Inputs, Upload};
use crate::spec::{GuestArgs, Name, Options, RunSpec};

#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[serde(default)]
pub struct CommandArgs {
    #[command(flatten)]
    #[serde(flatten)]
    pub shape: GuestArgs,

    /// A NUMA node, in place of the two above, which default to 16 GiB and one core. A node with 0
    /// cores is memory alone. May be repeated.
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

    // The rest have no flags here.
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
            kernel: self.kernel.or(file.kernel),
            kernel_config: self.kernel_config.or(file.kernel_config),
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
        ensure!(
            self.kernel_config.is_none() || self.kernel.as_ref().is_some_and(|path| path.is_dir()),
            "kernel_config is for a kernel that is a source tree; leave it out"
        );
        let inherited = self.env.iter().filter(|variable| variable.is_inherited);
        let inherited_env = inherited.map(|variable| variable.name.clone()).collect();
        let size = Variable::given("GUEST_BYTES", shape.size().bytes());
        let variables = [size].into_iter().chain(self.env);
        let program = Program {
            words: self.command.clone(),
            env: variables
                .map(|variable| (variable.name, variable.value))
                .collect(),
            terminal: false,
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
            .with_guest(|guest| (guest.vm.nodes, guest.vm.gdb_port) = (self.nodes, self.gdb));
        spec.job.monitors = self.monitors;
        spec.job.inherited_env = inherited_env;
        spec.inputs = Inputs {
            packages: self.packages,
            kernel: self.kernel,
            kernel_config: self.kernel_config,
            files: self.copy.into_iter().map(Upload::Copy).collect(),
        };
        spec.record(shape)?
            .record(serde_json::json!({ "command": self.command }))
    }
}
