//! The pool under thin swap. Swap looks free while the pool fills, so it is watched apart.

use std::path::Path;

use anyhow::{Context, Result};
use formats::paths::{THIN_POOL, THIN_SWAP};
use formats::summary::Blame;

/// Leaves room for what is written between two looks.
const MOST_USED: f64 = 0.9;
const MOST_LEFT_OVER: f64 = 0.2;

/// Gives the pool back what earlier runs wrote. On a disk that spins, Linux discards swap only as
/// it is turned on.
pub fn reclaim() -> Result<()> {
    if pool_use()? > MOST_LEFT_OVER {
        // It may be off already, which is for `swapon` to find out.
        let _ = super::run("swapoff", &[THIN_SWAP]);
        super::run("swapon", &["--discard", THIN_SWAP])?;
    }
    Ok(())
}

/// Fails if the host has a pool, and it is nearly full.
pub fn check_room() -> Result<()> {
    if pool_use()? < MOST_USED {
        return Ok(());
    }
    let message = "the host ran out of room for the guest's memory: the device under its thin swap \
                   is nearly full; give --mapper_device a larger one, or fill less memory";
    Err(Blame::Workload.because(message).into())
}

fn pool_use() -> Result<f64> {
    if !Path::new(THIN_POOL).exists() {
        return Ok(0.0);
    }
    let status = super::run("dmsetup", &["status", "--noflush", THIN_POOL])?;
    share_used(&status).with_context(|| format!("the thin pool says {status}"))
}

/// Of metadata or of data, whichever is fuller.
fn share_used(status: &str) -> Option<f64> {
    let share = |index| {
        let (used, total) = status.split(' ').nth(index)?.split_once('/')?;
        Some(used.parse::<f64>().ok()? / total.parse::<f64>().ok()?)
    };
    Some(share(4)?.max(share(5)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn either_kind_of_block_can_run_out() {
        assert_eq!(share_used("0 8 thin-pool 1 1/10 2/4 - rw"), Some(0.5));
        assert_eq!(share_used("0 8 thin-pool 1 9/10 2/4 - rw"), Some(0.9));
        assert_eq!(share_used("0 8 thin-pool Fail"), None);
    }
}
