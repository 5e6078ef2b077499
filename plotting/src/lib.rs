//! Reads results and draws figures, with no display and no fonts installed.
//!
//! A [`Figure`] turns result files into a [`Chart`], which saves itself as SVG, PNG or PDF.

mod cdf;
mod chart;
mod figures;
mod input;
mod png;
mod read;
mod render;

pub use cdf::{Distribution, Tail, cdfs};
pub use chart::{Axis, Chart, Mark, Scale, Series};
pub use figures::{Figure, insertion_times, touch_times};
pub use input::Input;
pub use read::Remarks;
pub use render::Output;
