//! `runner demo`: from nothing to a figure, in the lab.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use formats::Size;
use indicatif::HumanBytes;
use plotting::{Figure, Input, Output, Tail};

use crate::exp::exp00000::Fill;
use crate::harness::{self, Completed, Options, Request};
use crate::lab::{self, Lab, LabName, ShapeOptions};
use crate::remote::{HostName, Target};
use crate::setup::{self, SetupOptions};
use crate::ui;

/// Small, so that memcached fills many times as much within minutes, even under emulation.
const LAB_MEMORY: Size = Size::gib(1);
const GUEST_MEMORY: Size = Size::gib(8);
/// A lab of its own, since the user's may have another shape or be busy.
const LAB: &str = "demo";

#[derive(clap::Args)]
pub struct Command {
    /// Where to put the results and the figure.
    #[arg(long = "results_dir", value_name = "DIR", default_value = "results")]
    results_dir: PathBuf,
}

impl Command {
    pub fn run(self) -> Result<()> {
        harness::prepare_results_dir(&self.results_dir)?;
        let name: LabName = LAB.parse()?;
        let lab = Lab::named(&name)?;
        let setup = setup::Plan::new(&SetupOptions::default())?;
        let shape = ShapeOptions {
            memory: Some(LAB_MEMORY),
            ..ShapeOptions::default()
        };
        setup.apply(lab.up(&shape)?)?;

        let experiment = harness::Command {
            target: Target {
                host: HostName::Lab(name),
                user: lab::USER.into(),
            },
            experiment: Fill::memcached(GUEST_MEMORY),
            options: Options::plain(self.results_dir),
        };
        let run = experiment.execute()?;
        let figure = draw(&run)?;
        ui::note(format_args!(
            "The lab is still up, as `lab:{LAB}`; `runner lab down {LAB}` stops it"
        ));

        let slowdown = run
            .summary
            .slowdown()
            .context("the guest's clock did not run")?;
        let mut stdout = io::stdout();
        writeln!(stdout, "Figure:   {}", figure.display())?;
        writeln!(stdout, "Guest:    {}", HumanBytes(run.summary.guest_bytes))?;
        writeln!(stdout, "Host:     {}", HumanBytes(run.summary.host_bytes))?;
        Ok(writeln!(
            stdout,
            "Slowdown: {slowdown:.2}x (wall time over guest time)"
        )?)
    }
}

fn draw(run: &Completed) -> Result<PathBuf> {
    let label = format!(
        "{} guest on a {} host",
        HumanBytes(GUEST_MEMORY.bytes()),
        HumanBytes(LAB_MEMORY.bytes())
    );
    let input = Input::new(label, run.file("out"));
    let (chart, remarks) = Figure::MemcachedTimePerOp.draw(&[input], Tail::Linear)?;
    remarks.warnings.iter().for_each(ui::warn);
    let figure = run.file("png");
    chart.save(&Output::new(&figure)?)?;
    Ok(figure)
}
