//! Turns what CBMM's experiments record into profiles and percentiles.
//!
//! ```text
//! .smaps ─▶ smaps ─▶ slices ─▶ a run for each ─▶ .mmu ─▶ mapper ─▶ benefit ─▶ profile
//!                                                   .eagerprofile ─▶ eager ─┘
//! .pftrace ─▶ pftrace ─▶ latency ◀─ bpf
//! ```

pub mod benefit;
mod bpf;
pub mod eager;
pub mod figures;
pub mod latency;
pub mod mapper;
pub mod mmu;
pub(crate) mod number;
pub mod pftrace;
pub mod profile;
mod sheet;
pub mod slices;
pub mod smaps;
mod tool;

pub use number::addresses;
pub use tool::Tool;

pub const HUGE_PAGE: u64 = 2 << 20;

/// Virtual addresses, without the end.
pub type Addresses = std::ops::Range<u64>;
