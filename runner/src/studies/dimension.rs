//! What the runs of `scale` differ in.

use std::num::NonZeroU32;

use anyhow::{Context, Result};
use derive_more::Display;
use formats::Size;
use formats::size::MIB;
use plotting::{Axis, Run, Scale};

#[derive(Clone, Copy, Default, Display, PartialEq, Eq)]
pub enum Dimension {
    /// In bytes.
    #[default]
    #[display("size")]
    Size,
    #[display("cores")]
    Cores,
}

impl Dimension {
    pub fn of_template(words: &[String]) -> Self {
        let has = |it: Self| words.iter().any(|word| word.contains(it.blank()));
        if has(Self::Cores) && !has(Self::Size) {
            Self::Cores
        } else {
            Self::Size
        }
    }

    pub fn of_run(run: &Run) -> Self {
        (run.params.get(Self::Cores.param())).map_or(Self::Size, |_| Self::Cores)
    }

    pub fn blank(self) -> &'static str {
        match self {
            Self::Size => "{size}",
            Self::Cores => "{cores}",
        }
    }

    /// Where a run's `.params` has what stood for the blank.
    pub fn param(self) -> &'static str {
        match self {
            Self::Size => "scale_bytes",
            Self::Cores => "scale_cores",
        }
    }

    /// A run that `scale` did not make is placed by the size of its guest.
    pub fn value_in(self, run: &Run) -> u64 {
        let recorded = run.params.get(self.param()).and_then(|it| it.as_u64());
        let guest = run.summary.as_ref().map(|summary| summary.guest_bytes);
        recorded.or(guest).unwrap_or(0)
    }

    pub fn parse(self, text: &str) -> Result<u64> {
        Ok(match self {
            Self::Size => text.parse::<Size>()?.bytes(),
            Self::Cores => {
                let cores = text.trim().parse::<NonZeroU32>().ok();
                let advice = "{cores} stands for a whole number, such as 8";
                cores.context(advice)?.get().into()
            }
        })
    }

    pub fn spell(self, value: u64) -> String {
        match self {
            Self::Size => Size::mib(value / MIB).to_string(),
            Self::Cores => value.to_string(),
        }
    }

    pub fn axis(self) -> Axis {
        match self {
            Self::Size => Axis::new("Size", Scale::Sizes),
            Self::Cores => Axis::new("Cores", Scale::Doublings),
        }
    }
}
