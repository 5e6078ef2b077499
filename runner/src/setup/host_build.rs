//! What a host needs in order to build a kernel during a run.

use anyhow::{Context, Result};
use formats::paths::HOST_BUILD;

use super::{files, packages};
use crate::kernel::Sample;
use crate::remote::{Cmd, Host};

const TITLE: &str = "Installing a kernel for the host to build";
const PACKAGES: &[&str] = &["bc", "gcc", "make", "zstd"];

/// Replaces the folder of the script `$1`, and records its recipe `$2` there.
const RECEIVE: &str = r#"
    dir=$(dirname "$1")
    rm -rf "$dir.new"
    mkdir -p "$dir.new"
    tar --extract --zstd --no-same-owner --no-same-permissions --directory "$dir.new"
    echo "$2" > "$dir.new/recipe"
    sync --file-system "$dir.new"
    rm -rf "$dir"
    mv "$dir.new" "$dir"
"#;

pub fn install(host: &Host, suite: &str, sample: &Sample) -> Result<()> {
    packages::install(host, suite, "Installing the host's compiler", PACKAGES)?;

    let args = [HOST_BUILD, &sample.recipe];
    let is_current = Cmd::script(r#"[ "$(cat "$(dirname "$1")/recipe")" = "$2" ]"#);
    let receive = Cmd::script(RECEIVE).args(args);
    files::unpack(
        host,
        TITLE,
        &sample.archive,
        &is_current.args(args),
        receive,
    )
    .context("cannot unpack the kernel's source, which needs 200M free")
}
