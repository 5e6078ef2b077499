//! What the supervisor finds when it only looks at a host.

use serde::{Deserialize, Serialize};

use crate::Size;
use crate::summary::Clock;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Survey {
    pub patched: bool,
    pub phys_bits: u32,
    pub nested_paging: bool,
    pub clock: Clock,
    pub tsc_khz: u64,
    pub free_swap_bytes: u64,
    /// With the patched kernel, and the memory and swap that are free now.
    pub largest_guest: Option<Size>,
    pub largest_stock_guest: Option<Size>,
}
