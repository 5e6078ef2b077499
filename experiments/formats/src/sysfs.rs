//! The folders of the kernel's settings that runs change.

pub const THP: &str = "/sys/kernel/mm/transparent_hugepage";
pub const MM_ECON: &str = "/sys/kernel/mm/mm_econ";
pub const ASYNCZERO: &str = "/sys/module/asynczero/parameters";
pub const KDAMONDS: &str = "/sys/kernel/mm/damon/admin/kdamonds";
