//! `runner plot` and `runner report`. No host takes part, so whatever goes wrong lies in the
//! request or its files.

use std::env;
use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use clap::builder::{PossibleValue, PossibleValuesParser};
use plotting::cbmm::figures::CbmmFigure;
use plotting::sweeps::Sweep;
use plotting::{Data, Figure, Output, Remarks, Report, Run, Style, Tabulation};

use crate::error::usage;
use crate::results::{DEFAULT_DIR, has_extension, report_name, save, save_report};
use crate::ui;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub struct Command {
    /// The figure or table.
    #[arg(required = true, ignore_case = true, value_parser = names())]
    name: Option<String>,

    /// LABEL:FILE[:FILE2][:FREQ] for each curve, after `linear` or `close_to_one` for a CDF.
    ///
    /// FREQ is the cycle counter's rate in kHz, and is not needed if the run's .json is beside
    /// FILE. With FILE2, the curves are LABEL-local and LABEL-nonlocal. The tables and `overhead`
    /// also take folders, and by default `results`.
    ///
    /// `perf` and `hp-efficiency` take one CSV file. `cdf` takes what `read-pftrace --cli-only`
    /// prints, and `tail-cdf` takes K before it. The `far_memory` figures take `local`, `latency`
    /// or `bandwidth` before their runs.
    args: Vec<String>,

    /// A .svg, .png or .pdf file for a figure [default: figure.pdf]; a .txt or .csv file for a
    /// table [default: stdout].
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    #[command(subcommand)]
    converter: Option<Converter>,
}

fn names() -> PossibleValuesParser {
    fn of<T: ValueEnum + 'static>() -> impl Iterator<Item = PossibleValue> {
        T::value_variants().iter().flat_map(T::to_possible_value)
    }
    let of_0sim = of::<Figure>().chain(of::<Tabulation>());
    PossibleValuesParser::new(of_0sim.chain(of::<Sweep>()).chain(of::<CbmmFigure>()))
}

/// As CBMM's scripts choose it, if they are given a name.
fn default_figure() -> PathBuf {
    match (env::var("OUTFNAME"), env::var_os("PDF")) {
        (Ok(name), None) => name + ".png",
        (Ok(name), Some(_)) => name + ".pdf",
        _ => "figure.pdf".into(),
    }
    .into()
}

/// The size of a figure, as the original's scripts choose it.
fn style() -> Style {
    match (env::var("SLIDE_PLOT"), env::var_os("SMALL_PLOT")) {
        (Ok(title), _) => Style::Slide { title },
        (_, Some(_)) => Style::Small,
        _ => Style::Column,
    }
}

impl Command {
    pub fn run(self) -> Result<()> {
        let remarks = match &self.converter {
            Some(Converter::Csv(csv)) => csv.run(),
            None => self.draw(),
        };
        remarks.map_err(usage)?.warnings.iter().for_each(ui::warn);
        Ok(())
    }

    fn draw(&self) -> Result<Remarks> {
        let name = self.name.as_deref().unwrap_or_default();
        let folder = [DEFAULT_DIR.to_owned()];
        let runs = if self.args.is_empty() {
            &folder[..]
        } else {
            &self.args
        };
        if let Ok(table) = Tabulation::from_str(name, true) {
            return self.tabulate(table, runs);
        }

        let path = self.output.clone().unwrap_or_else(default_figure);
        let output = Output::new(&path)?.styled(style());
        let variable = |name| env::var(name).unwrap_or_default();
        let (chart, table, mut remarks) = if let Ok(figure) = Figure::from_str(name, true) {
            let (chart, remarks) = figure.draw_from_args(&self.args)?;
            (chart, None, remarks)
        } else if let Ok(sweep) = Sweep::from_str(name, true) {
            sweep.draw_from_args(runs)?
        } else {
            let figure = CbmmFigure::from_str(name, true).map_err(anyhow::Error::msg)?;
            figure.draw_from_args(&self.args, &variable("FREQ"), &variable("SCALE"))?
        };
        remarks.warnings.extend(chart.save(&output)?);
        if let Some(table) = table {
            write!(io::stdout(), "{table}")?;
        }
        if self.output.is_none() {
            ui::note(format_args!("Figure: {}", path.display()));
        }
        Ok(remarks)
    }

    fn tabulate(&self, table: Tabulation, runs: &[String]) -> Result<Remarks> {
        let (table, remarks) = table.make_from_args(runs)?;
        match &self.output {
            None => write!(io::stdout(), "{table}")?,
            Some(path) if has_extension(path, "txt") => {
                save(path, |file| Ok(write!(file, "{table}")?))?
            }
            Some(path) if has_extension(path, "csv") => {
                save(path, |file| Ok(file.write_all(&table.csv()?)?))?
            }
            Some(path) => bail!("the name {} must end in .txt or .csv", path.display()),
        }
        Ok(remarks)
    }
}

#[derive(clap::Subcommand)]
enum Converter {
    /// Turn a data file into CSV.
    #[command(name = "data-converter")]
    Csv(Csv),
}

#[derive(clap::Args)]
#[command(rename_all = "snake_case")]
#[command(group = clap::ArgGroup::new("data").required(true))]
#[command(group = clap::ArgGroup::new("to").required(true))]
struct Csv {
    #[arg(value_name = "IN")]
    input: PathBuf,
    #[arg(group = "to")]
    out: Option<PathBuf>,
    /// The same as OUT.
    #[arg(short, long, value_name = "FILE", group = "to")]
    output: Option<PathBuf>,
    /// IN is a touch's .out.
    #[arg(long, group = "data")]
    time_mmap_touch: bool,
    /// IN is a time loop's .out.
    #[arg(long, group = "data")]
    time_elapsed: bool,
    /// IN is a .local, a .nonlocal or a .memcached_latency.
    #[arg(long, group = "data")]
    locality: bool,
    /// IN is the .out of exp00003 or exp00004.
    #[arg(long, group = "data")]
    thp_ops_per_page: bool,
    /// IN is the .out of memcached or redis.
    #[arg(long, group = "data")]
    memcached: bool,
    /// IN is the .out of exp00007.
    #[arg(long, group = "data")]
    buddyinfo: bool,
}

impl Csv {
    fn run(&self) -> Result<Remarks> {
        let data = match self {
            _ if self.time_mmap_touch => Data::TimeMmapTouch,
            _ if self.time_elapsed => Data::TimeElapsed,
            _ if self.locality => Data::Locality,
            _ if self.thp_ops_per_page => Data::ThpOpsPerPage,
            _ if self.memcached => Data::Memcached,
            _ => Data::Buddyinfo,
        };
        let path = self.out.as_ref().or(self.output.as_ref());
        let path = path.context("name a file for the CSV")?;
        let real = |path| fs::canonicalize(path).ok();
        ensure!(
            real(path).is_none() || real(path) != real(&self.input),
            "the CSV would replace its own input; name another file"
        );
        save(path, |file| data.convert(&self.input, file))
    }
}

#[derive(clap::Args)]
pub struct ReportCommand {
    /// Folders of results, or any file of each run.
    #[arg(required = true)]
    results: Vec<PathBuf>,

    /// The page to write.
    #[arg(short, long, value_name = "FILE", default_value = "report.html", value_parser = report_name)]
    output: PathBuf,
}

impl ReportCommand {
    pub fn run(self) -> Result<()> {
        let mut remarks = Remarks::default();
        let runs = Run::find(&self.results, &mut remarks).map_err(usage)?;
        remarks.warnings.iter().for_each(ui::warn);
        let report = Report {
            title: "0sim results",
            findings: &[],
            runs: &runs,
        };
        save_report(&report.html(), &self.output)
    }
}
