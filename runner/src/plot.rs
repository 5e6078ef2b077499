//! `runner plot`.

use anyhow::Result;
use plotting::{Figure, Output};

use crate::error::usage;
use crate::ui;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  \
    runner plot memcached_gen_data-time_per_op '1 TiB:big.out' '64 GiB:small.out' -o figure.pdf")]
pub struct Command {
    /// The figure.
    #[arg(ignore_case = true)]
    name: Figure,

    /// LABEL:FILE[:FILE2][:FREQ] for each curve, after `linear` or `close_to_one` for a CDF.
    ///
    /// FREQ is the cycle counter's rate in kHz, and is not needed if the run's .json is beside
    /// FILE. With FILE2, the curves are LABEL-local and LABEL-nonlocal.
    #[arg(required = true)]
    args: Vec<String>,

    /// Where to draw: a .svg, .png or .pdf file.
    #[arg(short, long, value_name = "FILE", value_parser = |path: &str| Output::new(path))]
    output: Output,
}

impl Command {
    /// No host takes part, so whatever goes wrong lies in the request or its files.
    pub fn run(self) -> Result<()> {
        let (chart, remarks) = self.name.draw_from_args(&self.args).map_err(usage)?;
        remarks.warnings.iter().for_each(ui::warn);
        chart.save(&self.output).map_err(usage)
    }
}
