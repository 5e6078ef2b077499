//! Debian's `perf` for a kernel, as a layer over the guest's disk.

use std::fs;

use anyhow::{Context, Result};

use super::debian::{self, Archive};
use super::guest;
use crate::ui;
use crate::workstation::bundle::{self, Bundle, MAIN};
use crate::workstation::tool::{Tool, script};
use crate::workstation::{apt, cache};

/// A newer Debian's perf needs that Debian's libraries, so it brings them and their loader.
const TRIM: &str = r#"
    libraries=root/usr/lib/x86_64-linux-gnu:root/lib/x86_64-linux-gnu
    loader=$(find root -type f -name ld-linux-x86-64.so.2)
    mkdir -p layer/opt/perf layer/usr/local/bin
    "$loader" --library-path "$libraries" --list root/usr/bin/perf | sed -n 's/.* => \(.*\) (0x.*/\1/p' |
        xargs -d '\n' cp --dereference -t layer/opt/perf
    cp "$loader" root/usr/bin/perf layer/opt/perf
    printf '#!/bin/sh\nexec /opt/perf/%s --library-path /opt/perf /opt/perf/perf "$@"\n' \
        ld-linux-x86-64.so.2 > layer/usr/local/bin/perf
    chmod -R a+rx layer
"#;

/// The newest perf of the kernel's own series, or else the newest of all.
pub fn layer(release: &str) -> Result<Bundle> {
    let series = debian::series(release);
    let key = cache::fingerprint([&series, TRIM]);
    Bundle::cached("guest-disks", &key, |dir| {
        ui::step(format_args!("Fetching perf for Linux {series}"), |step| {
            let Archive(apt) = Archive::open(release, step)?;
            let mut versions = apt.search("^linux-perf$")?;
            versions.sort_by(debian::by_version);
            let matching = versions
                .iter()
                .rfind(|it| debian::series(&it.version) == series);
            let perf = matching.or(versions.last()).context("Debian has no perf")?;

            let debs = apt.download(&[&format!("linux-perf={}", perf.version)], step)?;
            let scratch = tempfile::tempdir()?;
            fs::create_dir(scratch.path().join("root"))?;
            guest::unpack(&apt::debs_in(&debs)?, &scratch.path().join("root"))?;
            script(TRIM).current_dir(&scratch).run()?;
            bundle::make_image(&scratch.path().join("layer"), &dir.join(MAIN))
        })?;
        Ok(key.clone())
    })
}
