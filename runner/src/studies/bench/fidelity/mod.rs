//! How far a guest's timings can be trusted. Each check has a twin that shows it can fail.

mod counted;
mod real_time;

pub use counted::draw;

use anyhow::Result;

use super::row::{Row, Setting};

pub fn rows(setting: &Setting) -> Result<Vec<Row>> {
    let mut rows = counted::rows(setting)?;
    rows.extend(real_time::rows(setting)?);
    Ok(rows)
}
