//! MongoDB's server, which Debian does not have.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::cache;
use super::tool::{Tool, command, script};
use crate::ui;

/// Of the paper's time. From 5.0 the server needs AVX.
const PACKAGE: &str = "mongodb=4.2";

/// Keeps only the server and those of its libraries that came with it.
const TRIM: &str = r#"
    mkdir bin lib
    cp env/bin/mongod bin
    ldd env/bin/mongod | awk '$3 ~ /\/env\/bin\/\.\.\// { print $1 }' |
        xargs -I NAME cp --dereference env/lib/NAME lib
    rm -rf env
"#;

/// Returns a folder with `bin/mongod`.
pub fn fetch() -> Result<PathBuf> {
    cache::entry("programs", &cache::fingerprint([PACKAGE, TRIM]), |dir| {
        ui::step("Fetching MongoDB from conda-forge", |step| {
            command("micromamba")
                .args([
                    "create",
                    "--yes",
                    "--override-channels",
                    "--channel",
                    "conda-forge",
                ])
                .arg("--prefix")
                .arg(dir.join("env"))
                .arg(PACKAGE)
                .run_logged(&cache::shelf("logs")?.join("micromamba.log"), step)
                .context("cannot fetch MongoDB, which needs micromamba on this machine's PATH")?;
            script(TRIM).current_dir(dir).run().map(drop)
        })
    })
}
