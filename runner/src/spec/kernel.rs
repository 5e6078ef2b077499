//! What `--kernel` names.

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Result, anyhow, bail, ensure};
use formats::job::{OwnKernel, is_plain_name};
use formats::paths::DEFAULT_KERNEL;
use serde::{Deserialize, Serialize};

use super::inputs::require_plain;
use crate::kernel::debian;

/// The name for whichever kernel the host itself is running.
pub const HOSTS_KERNEL: &str = "host";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum KernelChoice {
    /// What follows `debian:`.
    Debian(String),
    /// The name of one that is on the host, or one of our own.
    Installed(String),
    Deb(PathBuf),
    Image(PathBuf),
    Tree(PathBuf),
}

impl KernelChoice {
    /// A path starts at `dir`. A word is a path if there is such a file.
    pub fn parse_in(dir: &Path, text: &str) -> Result<Self> {
        let path = match fs::canonicalize(dir.join(text)) {
            Ok(path) if !text.is_empty() => path,
            _ if text.contains(':') || is_plain_name(text) => return Self::named(text),
            Ok(_) => bail!("name a kernel"),
            Err(error) => {
                bail!("cannot read {text}: {error}; Debian's kernels are named as in debian:6.12")
            }
        };
        require_plain(&path)?;
        if path.join("Kbuild").exists() {
            Ok(Self::Tree(path))
        } else if formats::kernel::is_image(&path) {
            Ok(Self::Image(path))
        } else if path
            .extension()
            .is_some_and(|it| it.eq_ignore_ascii_case("deb"))
        {
            Ok(Self::Deb(path))
        } else if [DEFAULT_KERNEL, HOSTS_KERNEL].contains(&text) || OwnKernel::named(text).is_some()
        {
            Self::named(text)
        } else {
            Err(anyhow!(
                "{text} is neither a bzImage, such as arch/x86/boot/bzImage, nor a .deb, nor the top \
                 of a source tree"
            ))
        }
    }

    /// A kernel that is not a file of the workstation's.
    pub fn named(text: &str) -> Result<Self> {
        let lower = text.trim().to_lowercase();
        let Some(version) = lower.strip_prefix(debian::PREFIX).map(str::trim) else {
            ensure!(
                is_plain_name(text),
                "{text} names no kernel; write debian:VERSION, a name or a path"
            );
            return Ok(Self::Installed(text.into()));
        };
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || ".+-~".contains(c);
        ensure!(
            version.len() <= 100
                && version.starts_with(|c: char| c.is_ascii_alphanumeric())
                && version.chars().all(is_allowed),
            "after debian: write stable, latest, or a version such as 6.12"
        );
        Ok(Self::Debian(version.into()))
    }
}

impl FromStr for KernelChoice {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse_in(".".as_ref(), text)
    }
}

impl fmt::Display for KernelChoice {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Debian(version) => write!(f, "{}{version}", debian::PREFIX),
            Self::Installed(name) => name.fmt(f),
            Self::Deb(path) | Self::Image(path) | Self::Tree(path) => path.display().fmt(f),
        }
    }
}

impl From<KernelChoice> for String {
    fn from(choice: KernelChoice) -> Self {
        choice.to_string()
    }
}

/// In `.params`, a path is absolute.
impl TryFrom<String> for KernelChoice {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        if text.starts_with('/') {
            text.parse()
        } else {
            Self::named(&text)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_checkout_does_not_hide_the_kernel_of_its_name() {
        let dir = tempfile::tempdir().unwrap();
        for folder in ["0sim", "linux"] {
            fs::create_dir(dir.path().join(folder)).unwrap();
        }
        let parse = |text| KernelChoice::parse_in(dir.path(), text);
        assert_eq!(
            parse("0sim").unwrap(),
            KernelChoice::Installed("0sim".into())
        );
        assert_eq!(
            parse(" Debian: 6.1").unwrap(),
            KernelChoice::Debian("6.1".into())
        );
        for wrong in [
            "linux",
            "",
            "debian:",
            "debian:../x",
            "ubuntu:6.8",
            "a/b.deb",
        ] {
            assert!(parse(wrong).is_err(), "{wrong}");
        }
    }
}
