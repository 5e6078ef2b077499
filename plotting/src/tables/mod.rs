//! The paper's tables, from runs.

pub(crate) mod compression;
pub(crate) mod mem_init;
pub(crate) mod reclaim;

use anyhow::Result;

use crate::run::{DataKind, NamedRun};
use crate::{Cell, Remarks, Run, Table};

/// Each cell comes with its column's heading.
type HeadedCells = Vec<(&'static str, Cell)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Tabulation {
    /// Compression ratios beside the paper's, from exp00000 and exp00005.
    Table2,
    /// Idle and direct reclaim, from exp00008.
    Table3,
    /// The initialisation of struct pages, from exp00006.
    Table4,
}

impl Tabulation {
    /// Makes the table from arguments as typed: `LABEL:FILE`, `FILE` or `FOLDER`.
    pub fn make_from_args(self, args: &[String]) -> Result<(Table, Remarks)> {
        let mut remarks = Remarks::default();
        let runs = NamedRun::all(args, |run| self.takes(run), &mut remarks)?;
        Ok((self.make(&runs, &mut remarks)?, remarks))
    }

    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::Table2 => "Compression, beside the paper's Table 2",
            Self::Table3 => "Reclaim, as in Table 3",
            Self::Table4 => "Initialising struct pages, as in Table 4",
        }
    }

    pub(crate) fn takes(self, run: &Run) -> bool {
        match self {
            Self::Table2 => compression::in_paper(run).is_some(),
            Self::Table3 => run.data_kind() == DataKind::Reclaim,
            Self::Table4 => run.data_kind() == DataKind::MemInit,
        }
    }

    pub(crate) fn make(self, runs: &[NamedRun], remarks: &mut Remarks) -> Result<Table> {
        let rows = match self {
            Self::Table2 => compression::rows,
            Self::Table3 => reclaim::rows,
            Self::Table4 => mem_init::rows,
        };
        let mut table = Table::of(NamedRun::read_each(runs, remarks, rows)?.concat());
        table.caveat = remarks.caveat();
        Ok(table)
    }
}
