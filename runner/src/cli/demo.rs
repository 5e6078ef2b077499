//! `runner demo`: from nothing to a figure, in the lab.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use formats::Size;
use indicatif::HumanBytes;
use plotting::{Figure, Output, Run, Tail};

use crate::exec::{self, Audience};
use crate::exp::Experiment;
use crate::exp::exp00000::{Fill, Filling};
use crate::lab::{Lab, LabName, Shape};
use crate::results::{self, ResultsDir};
use crate::setup::{self, SetupOptions};
use crate::spec::{GuestArgs, Options};
use crate::target::Target;
use crate::ui;
use crate::workstation::{self, Need};

/// Small, so that memcached fills many times as much within minutes, even under emulation.
const LAB_MEMORY: Size = Size::gib(1);
const GUEST_MEMORY: Size = Size::gib(8);
/// A lab of its own, since the user's may have another shape or be busy.
const LAB: &str = "demo";

#[derive(clap::Args)]
pub struct Command {
    #[command(flatten)]
    results: ResultsDir,
}

impl Command {
    pub fn run(self) -> Result<()> {
        workstation::require(&[Need::Lab, Need::Disks, Need::Kernels])?;
        results::prepare_dir(&self.results.results_dir)?;
        let name: LabName = LAB.parse()?;
        let lab = Lab::named(&name)?;
        let setup = setup::Plan::new(&SetupOptions::default())?;
        let memory = LAB_MEMORY;
        setup.apply(lab.up_as(|shape| Shape { memory, ..shape })?)?;

        let options = Options {
            results: self.results,
            ..Options::default()
        };
        let guest = GuestArgs::new(GUEST_MEMORY, 1);
        let spec = Fill::new(guest, Filling::Memcached, None).spec(&options)?;
        let target = Target::lab(name);
        let started = exec::start(&target, &spec, Audience::Study)?;
        let files = spec.results_dir.join(started.stem());
        started.finish()?;
        let run = Run::of(&files)?;
        let figure = draw(&run)?;
        ui::note(format_args!(
            "The lab is still up, as `lab:{LAB}`; `runner lab down {LAB}` stops it"
        ));

        let summary = run.summary()?;
        let slowdown = (summary.slowdown()).context("the guest's clock did not run")?;
        let mut stdout = io::stdout();
        writeln!(stdout, "Figure:   {}", figure.display())?;
        writeln!(stdout, "Guest:    {}", HumanBytes(summary.guest_bytes))?;
        writeln!(stdout, "Host:     {}", HumanBytes(summary.host_bytes))?;
        let slowdown = format!("{slowdown:.2}x (wall time over guest time)");
        Ok(writeln!(stdout, "Slowdown: {slowdown}")?)
    }
}

fn draw(run: &Run) -> Result<PathBuf> {
    let [guest, host] = [GUEST_MEMORY, LAB_MEMORY].map(|size| HumanBytes(size.bytes()));
    let input = run.input(&format!("{guest} guest on a {host} host"), "out");
    let (chart, remarks) = Figure::MemcachedTimePerOp.draw(&[input], Tail::Linear)?;
    remarks.warnings.iter().for_each(ui::warn);
    let figure = run.file("png");
    chart.save(&Output::new(&figure)?)?;
    Ok(figure)
}
