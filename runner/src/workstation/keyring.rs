//! The keys that sign Debian's archive. Wherever they come from, only those named here are kept.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::cache;
use super::tool::{Tool, command, script};

pub const PACKAGE: &str = "debian-archive-keyring";
const INSTALLED: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// The archive, security and release keys of Debian 12, then of 13. A suite is signed with the
/// keys of two releases, so these serve until Debian 15.
const FINGERPRINTS: [&str; 6] = [
    "B8B80B5B623EAB6AD8775C45B7C5D7D6350947F8",
    "05AB90340C0C5E797F44A8C8254CF3B5AEC0A8F0",
    "4D64FEC119C2029067D6E791F8D2585B8783D481",
    "04B54C3CDCA79751B16BC6B5225629DF75B188BD",
    "5E04A1E3223A19A20706E20F9904613D4CCE68C6",
    "41587F7DB8C774BCCF131416762F67A0B2C39DE4",
];

/// The package is not yet trusted, so tar writes no file of its choosing.
const EXTRACT: &str = r"dpkg-deb --fsys-tarfile ./*.deb |
    tar --extract --to-stdout --wildcards '*/keyrings/debian-archive-keyring.*' > keys";

/// Returns a folder for apt's `trustedparts`. If the workstation lacks any of the keys, `download`
/// is asked to put [`PACKAGE`] in an empty folder, and need not verify it.
pub fn folder(download: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    cache::entry("keyrings", &cache::fingerprint(FINGERPRINTS), |dir| {
        let keyring = dir.join("debian.gpg");
        if select(INSTALLED.as_ref(), &FINGERPRINTS, &keyring).is_ok() {
            return Ok(());
        }
        let scratch = tempfile::tempdir()?;
        download(scratch.path())?;
        script(EXTRACT).current_dir(&scratch).run()?;
        select(&scratch.path().join("keys"), &FINGERPRINTS, &keyring).with_context(|| {
            format!("the mirror's {PACKAGE} is not one that 0sim knows; try another mirror, or update 0sim")
        })
    })
}

/// Copies the keys with these fingerprints, all of which must be there.
fn select(from: &Path, fingerprints: &[&str], to: &Path) -> Result<()> {
    let home = tempfile::tempdir()?;
    let gpg = |action| {
        let mut gpg = command("gpg");
        gpg.args(["--batch", "--no-autostart", "--homedir"])
            .arg(home.path())
            .arg(action);
        gpg
    };
    gpg("--import").arg(from).run()?;
    let listing = gpg("--list-keys").arg("--with-colons").run()?;
    for fingerprint in fingerprints {
        let line = format!("fpr:::::::::{fingerprint}:");
        ensure!(
            listing.lines().any(|it| it == line),
            "it lacks the key {fingerprint}"
        );
    }
    let selected = home.path().join("selected");
    gpg("--export")
        .arg("--output")
        .arg(&selected)
        .args(fingerprints)
        .run()?;
    Ok(fs::write(to, fs::read(selected)?)?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workstation::{Need, require};

    #[test]
    fn only_the_named_keys_are_kept_and_none_may_be_absent() {
        require(&[Need::Archive]).unwrap();
        let dir = tempfile::tempdir().unwrap();
        let sh = |text: &str| {
            let mut sh = script(text);
            sh.env("GNUPGHOME", dir.path())
                .current_dir(&dir)
                .run()
                .unwrap()
        };
        let keys_in = |file| {
            sh(&format!(
                "gpg --with-colons --show-keys {file} | grep ^fpr | cut -d : -f 10"
            ))
        };
        sh("for name in debian stranger; do gpg --batch --passphrase '' --quick-gen-key $name ed25519; done
            gpg --export > both; gpgconf --kill gpg-agent");
        let both = keys_in("both");
        let debian = both.lines().next().unwrap();
        let [from, to] = ["both", "kept"].map(|name| dir.path().join(name));

        select(&from, &[debian], &to).unwrap();
        assert_eq!(keys_in("kept").trim(), debian);
        let refusal = select(&from, &[debian, FINGERPRINTS[0]], &to).unwrap_err();
        assert!(refusal.to_string().ends_with(FINGERPRINTS[0]));
    }
}
