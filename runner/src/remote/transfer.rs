//! Moving files, through `cat`: libssh2's SFTP waits on every few packets. A file appears at its
//! destination whole or not at all.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};

use super::{Cmd, Host, Shell, Unreachable};
use crate::error::usage;
use crate::workstation::draft::Draft;

/// Generous, because a link that has died is noticed long before.
const TRANSFER_LIMIT: Duration = Duration::from_secs(6 * 3600);

/// The length is checked because a dropped link looks like the end of the input.
const RECEIVE: &str = r#"
    mkdir -p -- "$(dirname -- "$1")"
    part=$(mktemp -- "$1.XXXXXX")
    trap 'rm -f -- "$part"' EXIT
    cat > "$part"
    [ "$(stat -c %s -- "$part")" = "$3" ]
    chmod "$2" -- "$part"
    mv -fT -- "$part" "$1"
"#;

/// A run on the host itself unpacks its files beside the upload, so the folder is closed too.
const PRIVATE_FOLDER: &str = r#"
    dir=$(dirname -- "$1")
    [ -d "$dir" ] || install -d -m 700 -o "$SUDO_UID" -- "$dir"
"#;

impl Host {
    /// Writes a file as the user who logged in. A relative path starts at their home.
    pub fn write(&self, remote: &str, contents: &[u8], mode: u32) -> Result<()> {
        let receive = receive(remote, mode, contents.len() as u64);
        self.send(&receive, contents, remote)
    }

    /// Copies a local file to the host, where only root may read it. If its folder is new, only
    /// the user who logged in may enter that.
    pub fn upload_as_root(&self, local: &Path, remote: &str) -> Result<()> {
        let file = File::open(local).with_context(|| format!("cannot read {}", local.display()))?;
        self.make_private_folder_for(remote)?;
        let receive = receive(remote, 0o600, file.metadata()?.len()).sudo();
        self.send(&receive, file, remote)
    }

    pub fn make_private_folder_for(&self, remote: &str) -> Result<()> {
        self.run(&Cmd::script(PRIVATE_FOLDER).arg(remote).sudo())
            .map(drop)
    }

    /// Copies a file from the host into a local directory that exists.
    pub fn download(&self, remote: &str, local: &Path) -> Result<()> {
        let cannot_write = |cause: io::Error| {
            usage(format_args!(
                "cannot write {} on this machine: {cause}; make room, or choose another \
                 --results_dir",
                local.display()
            ))
        };
        let mut draft = Draft::of(local).map_err(cannot_write)?;
        let cat = Cmd::new("cat")
            .args(["--", remote])
            .deadline(TRANSFER_LIMIT);
        match self.pipe(&cat, &mut io::empty(), &mut draft.file) {
            Ok(()) => draft.finish().map_err(cannot_write),
            Err(error) if error.is::<Unreachable>() => Err(error),
            Err(error) => Err(error.downcast().map_or_else(|other| other, cannot_write)),
        }
    }

    /// The regular files whose paths begin with `prefix`, and go no deeper.
    pub fn files_starting(&self, prefix: &str) -> Result<Vec<String>> {
        let list = r#"for file in "$1"*; do [ ! -f "$file" ] || printf '%s\0' "$file"; done"#;
        let files = self.run(&Cmd::script(list).arg(prefix))?;
        Ok(files.split_terminator('\0').map(String::from).collect())
    }

    pub(super) fn send(&self, receive: &Cmd, mut contents: impl Read, remote: &str) -> Result<()> {
        self.pipe(receive, &mut contents, &mut io::sink())
            .with_context(|| format!("cannot write {remote}"))
    }
}

pub(super) fn receive(remote: &str, mode: u32, length: u64) -> Cmd {
    Cmd::script(RECEIVE)
        .args([remote, &format!("{mode:o}"), &length.to_string()])
        .deadline(TRANSFER_LIMIT)
}
