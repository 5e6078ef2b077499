//! The static programs that run away from the workstation.

/// Owns a run on the host.
pub static SUPERVISOR: &[u8] = include_bytes!(concat!(env!("PROGRAMS_DIR"), "/supervisor"));

/// The guest's init.
pub static AGENT: &[u8] = include_bytes!(concat!(env!("PROGRAMS_DIR"), "/agent"));
