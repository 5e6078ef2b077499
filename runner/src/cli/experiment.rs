//! One run, as it was typed or as `rerun` finds it in earlier results.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use formats::paths::DEFAULT_KERNEL;
use plotting::Run;

use crate::error::usage;
use crate::exec::visit::Visit;
use crate::exec::{self, Audience, link};
use crate::exp::{self, Mode, Request};
use crate::kernel::debian;
use crate::results::ResultsDir;
use crate::spec::Options;
use crate::target::{HostName, Target};
use crate::{parse, ui};

pub fn run(Request { target, spec, mode }: &Request, print_results_path: bool) -> Result<()> {
    if mode.dry_run {
        let job = serde_json::to_value(spec.job_for(target)?.redacted())?;
        return Ok(writeln!(io::stdout(), "{job:#}")?);
    }
    if let Some(program) = spec.job.workload.program()
        && spec.may_join
        && !mode.detach
        && let Some(guest) = Visit::open(link::open(|| target.connect())?, "")
            .ok()
            .flatten()
    {
        ui::note(format_args!("Joining the guest of {}", guest.stem()));
        return guest.exec(program);
    }
    if !mode.detach {
        return exec::start(target, spec, Audience::User { print_results_path })?.finish();
    }
    if print_results_path {
        return Err(usage(
            "a detached run has no results yet, and a job server would take its host for idle; \
             leave out --detach or --print_results_path",
        ));
    }
    let stem = exec::detach(target, spec)?;
    let id = stem.rsplit('-').next().unwrap_or(&stem);
    ui::note(format_args!(
        "The run goes on. To watch it and get its results: runner attach {target} {id}"
    ));
    Ok(writeln!(io::stdout(), "{stem}")?)
}

#[derive(clap::Args)]
pub struct Rerun {
    /// The run's .params or .json.
    file: PathBuf,
    /// Another host than the one that it ran on.
    #[arg(requires = "user")]
    host: Option<HostName>,
    /// The account on that host.
    user: Option<String>,
    /// Another time limit.
    #[arg(long, value_name = "TIME", value_parser = parse::time)]
    timeout: Option<Duration>,
    /// Another label.
    #[arg(long, value_name = "TEXT")]
    label: Option<String>,
    #[command(flatten)]
    results: ResultsDir,
    #[command(flatten)]
    mode: Mode,
}

impl Rerun {
    pub fn request(&self) -> Result<Request> {
        let file = self.file.display();
        self.read()
            .with_context(|| format!("cannot repeat the run of {file}"))
            .map_err(usage)
    }

    fn read(&self) -> Result<Request> {
        let run = Run::of(&self.file)?;
        ensure!(
            run.params.contains_key("runner_version"),
            "there is no .params that this runner wrote"
        );
        let recorded = |name| {
            run.text(name)
                .with_context(|| format!("its .params has no {name}"))
        };
        let target = match self.host.clone().zip(self.user.clone()) {
            Some((host, user)) => Target { host, user },
            None => Target {
                host: recorded("host")?.parse()?,
                user: recorded("username")?.into(),
            },
        };
        let mut options: Options = serde_json::from_value(run.params.clone().into())?;
        options.timeout = self.timeout.or(options.timeout);
        options.label = self.label.clone().or(options.label);
        // The host's default may be a newer kernel by now.
        if let Some(summary) = &run.summary
            && options.guest.guest_kernel.as_deref() == Some(DEFAULT_KERNEL)
            && debian::is_release(&summary.machine.guest_kernel)
        {
            options.guest.guest_kernel =
                Some(debian::PREFIX.to_owned() + &summary.machine.guest_kernel);
        }
        options.results = self.results.clone();
        Ok(Request {
            target,
            spec: exp::recorded(&run.params, &options)?,
            mode: self.mode,
        })
    }
}
