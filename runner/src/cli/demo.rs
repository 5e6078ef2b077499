//! `runner demo`: from nothing to a figure and a terabyte, in the lab.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use formats::Size;
use indicatif::HumanBytes;
use plotting::{Figure, Output, Run, Tail};

use crate::exec::{self, Audience};
use crate::exp::exp00000::{Fill, Filling};
use crate::exp::{self, Experiment};
use crate::lab::{Lab, LabName, Shape, Status};
use crate::remote::{Cmd, Shell};
use crate::results::{self, ResultsDir};
use crate::setup::{self, SetupOptions};
use crate::spec::{GuestArgs, Options, RunSpec};
use crate::target::Target;
use crate::ui;
use crate::workstation::{self, Need};

/// Small, so that a guest touches many times as much within seconds, even under emulation.
const LAB_MEMORY: Size = Size::gib(1);
const FILLED_GUEST: Size = Size::gib(8);
const HUGE_GUEST: Size = Size::gib(1024);
const FREE: [&str; 2] = ["free", "-h"];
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
        let lab = prepare_lab()?;
        let options = Options {
            results: self.results,
            ..Options::default()
        };
        let mut without_hiding = options.clone();
        without_hiding.guest.disable_tsc = true;

        let fill = Fill::new(GuestArgs::new(FILLED_GUEST, 1), Filling::Zeros, None);
        ui::note("\nRun 1 of 3: a guest touches all of its memory, with the host's time hidden");
        let hidden = perform(&lab, &fill.spec(&options)?)?;
        ui::note("\nRun 2 of 3: the same, with nothing hidden");
        let shown = perform(&lab, &fill.spec(&without_hiding)?)?;
        let figure = draw(&hidden, &shown)?;

        ui::note("\nRun 3 of 3: a guest with a terabyte of memory");
        let free = exp::run::Run::new(GuestArgs::new(HUGE_GUEST, 1), &FREE);
        let huge = perform(&lab, &free.spec(&options)?)?;
        let on_host = lab.connect()?.run(&Cmd::new(FREE[0]).arg(FREE[1]))?;
        ui::note(format_args!(
            "The lab is still up, as `lab:{LAB}`; `runner lab down {LAB}` stops it\n"
        ));

        print_fill(&hidden, &figure)?;
        print_memory(&huge, &on_host)
    }
}

fn prepare_lab() -> Result<Target> {
    let name: LabName = LAB.parse()?;
    let setup = setup::Plan::new(&SetupOptions::default())?;
    let (lab, memory) = (Lab::named(&name)?, LAB_MEMORY);
    let start = || lab.up_as(|shape| Shape { memory, ..shape });
    match lab.status()? {
        Status::Absent => setup.apply_to_new_lab(Shape::default().debian.suite(), start)?,
        _ => setup.apply(start()?)?,
    };
    Ok(Target::lab(name))
}

fn perform(target: &Target, spec: &RunSpec) -> Result<Run> {
    let started = exec::start(target, spec, Audience::Study)?;
    let files = spec.results_dir.join(started.stem());
    started.finish()?;
    Run::of(&files)
}

fn draw(hidden: &Run, shown: &Run) -> Result<PathBuf> {
    let inputs = [
        hidden.input("Host's time hidden", "out"),
        shown.input("Not hidden", "out"),
    ];
    let (mut chart, _) = Figure::TouchTimeElapsed.draw(&inputs, Tail::Linear)?;
    // The paper's runs take many minutes, and these take a fraction of one.
    chart.y.label = "Guest time (seconds)".into();
    let points = chart.series.iter_mut().flat_map(|it| &mut it.points);
    points.for_each(|(_, time)| *time *= 60.0);
    let figure = hidden.file("png");
    chart.save(&Output::new(&figure)?)?;
    Ok(figure)
}

fn print_fill(run: &Run, figure: &Path) -> Result<()> {
    let summary = run.summary()?;
    let slowdown = (summary.slowdown()).context("the guest's clock did not run")?;
    let mut stdout = io::stdout();
    writeln!(stdout, "Figure:   {}", figure.display())?;
    writeln!(stdout, "Guest:    {}", HumanBytes(summary.guest_bytes))?;
    writeln!(stdout, "Host:     {}", HumanBytes(summary.host_bytes))?;
    let slowdown = format!("{slowdown:.2}x (wall time over guest time)");
    Ok(writeln!(stdout, "Slowdown: {slowdown}")?)
}

fn print_memory(run: &Run, on_host: &str) -> Result<()> {
    let in_guest = fs::read_to_string(run.file("out"))?;
    let stored = HumanBytes(run.summary()?.stored_bytes_peak);
    let mut stdout = io::stdout();
    writeln!(stdout, "\n`free -h` on the host:\n{}", on_host.trim_end())?;
    writeln!(
        stdout,
        "\n`free -h` in its last guest, which it stored in {stored}:"
    )?;
    Ok(writeln!(stdout, "{}", in_guest.trim_end())?)
}
