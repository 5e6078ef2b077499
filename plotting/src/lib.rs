//! Reads results and draws figures, with no display and no fonts installed.
//!
//! A [`Figure`] turns result files into a [`Chart`], which saves itself as SVG, PNG or PDF. A
//! [`Tabulation`] turns them into a [`Table`], and a [`Report`] puts both on one page.

pub mod cbmm;
mod cdf;
mod chart;
mod convert;
mod figures;
pub mod findings;
mod input;
mod kernels;
pub mod profile;
mod read;
mod render;
mod report;
mod run;
pub mod statistics;
pub mod sweeps;
mod table;
mod tables;
mod text;
mod thin;

pub use cdf::{Distribution, Tail, cdfs};
pub use chart::{Axis, Bars, Chart, Fill, Mark, Scale, Series};
pub use convert::Data;
pub use figures::{Figure, insertion_times, touch_times};
pub use input::Input;
pub use kernels::marks;
pub use read::{Remarks, caveat};
pub use render::{Output, Style};
pub use report::Report;
pub use run::Run;
pub use table::{Cell, Table};
pub use tables::Tabulation;
