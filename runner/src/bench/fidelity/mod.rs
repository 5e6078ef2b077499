//! How far a guest's timings can be trusted. Each check has a twin that shows it can fail.

mod counted;
mod real_time;

pub use counted::draw;

use super::row::Row;

pub fn rows() -> Vec<Row> {
    Vec::from_iter(counted::rows().into_iter().chain(real_time::rows()))
}
