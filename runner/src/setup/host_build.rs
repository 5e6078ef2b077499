//! What a host needs in order to build a kernel during a run.

use anyhow::{Context, Result};
use formats::paths::HOST_BUILD;

use super::files;
use super::packages::{Installer, Packages};
use crate::kernel::Sample;
use crate::remote::Cmd;

const TITLE: &str = "Installing a kernel for the host to build";
/// Under another compiler than the sample's, make builds modpost again, which needs the C library.
const PACKAGES: Packages = Packages {
    title: "Installing the host's compiler",
    apt: &["bc", "gcc", "libc6-dev", "make", "zstd"],
    dnf: &["bc", "gcc", "make", "zstd"],
};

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

pub fn install(installer: &Installer, sample: &Sample) -> Result<()> {
    installer.install(&PACKAGES)?;

    let (args, host) = ([HOST_BUILD, &sample.recipe], installer.host);
    let is_current = Cmd::script(r#"[ "$(cat "$(dirname "$1")/recipe")" = "$2" ]"#).args(args);
    let receive = Cmd::script(RECEIVE).args(args);
    files::unpack(host, TITLE, &sample.archive, &is_current, receive)
        .context("cannot unpack the kernel's source, which needs 200M free")
}
