//! Which distribution a host runs, and the names that differ with it.

use anyhow::{Context, Result};
use itertools::Itertools;

use super::boot_loader::BootLoader;
use super::grub::Grub;
use super::grubby::Grubby;
use crate::error::Problem;
use crate::remote::{Cmd, Host, Shell};

const DESCRIBE: &str = r#"
    . /etc/os-release
    printf '%s\n' "$(uname -m)" "$ID" "${ID_LIKE:-}" "${VERSION_ID:-}" "${VERSION_CODENAME:-}"
"#;

#[derive(Debug, PartialEq, Eq)]
pub enum Family {
    Debian { suite: String },
    Ubuntu,
    RedHat,
}

#[derive(Debug)]
pub struct System {
    pub name: String,
    pub family: Family,
}

impl System {
    pub fn of(host: &Host) -> Result<Self> {
        let description = host.output(&Cmd::script(DESCRIBE))?.stdout;
        Self::parse(&description).with_context(|| {
            let (name, words) = (host.name(), description.split_whitespace().join(" "));
            Problem::new(
                format!("{name} runs a system that 0sim does not know ({words})"),
                "use Debian 12, Ubuntu 24.04, the RHEL family's 9 or a later release, on x86_64",
            )
        })
    }

    /// Earlier releases have a QEMU that cannot describe a guest of terabytes. Debian backports one.
    fn parse(description: &str) -> Option<Self> {
        let ["x86_64", id, like, version, codename] = description.lines().collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let major = version.split('.').next()?.parse::<u32>().ok();
        let is_rhel = id == "rhel" || like.split(' ').any(|id| id == "rhel");
        let family = match (id, major) {
            ("debian", _) => Family::Debian {
                suite: codename.into(),
            },
            ("ubuntu", Some(24..)) => Family::Ubuntu,
            (_, Some(9..)) if is_rhel => Family::RedHat,
            _ => return None,
        };
        let name = format!("{id} {version}").trim().into();
        Some(Self { name, family })
    }

    pub fn boot_loader(&self) -> &'static dyn BootLoader {
        match self.family {
            Family::RedHat => &Grubby,
            Family::Debian { .. } | Family::Ubuntu => &Grub,
        }
    }

    pub fn initramfs(&self, release: &str) -> String {
        match self.family {
            Family::RedHat => format!("/boot/initramfs-{release}.img"),
            Family::Debian { .. } | Family::Ubuntu => format!("/boot/initrd.img-{release}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn family(fields: &str) -> Option<Family> {
        System::parse(&(fields.replace('|', "\n") + "\n")).map(|system| system.family)
    }

    #[test]
    fn known_systems_get_their_family() {
        let debian = |suite: &str| Family::Debian {
            suite: suite.into(),
        };
        for (fields, wanted) in [
            ("x86_64|debian||11|bullseye", debian("bullseye")),
            ("x86_64|debian|||sid", debian("sid")),
            ("x86_64|ubuntu|debian|24.04|noble", Family::Ubuntu),
            ("x86_64|rhel|fedora|9.4|", Family::RedHat),
            ("x86_64|rocky|rhel centos fedora|10.0|", Family::RedHat),
        ] {
            assert_eq!(family(fields), Some(wanted));
        }
    }

    #[test]
    fn old_and_foreign_ones_get_none() {
        for fields in [
            "",
            "aarch64|debian||12|bookworm",
            "x86_64|ubuntu|debian|22.04|jammy",
            "x86_64|centos|rhel fedora|7|",
            "x86_64|arch|||",
        ] {
            assert_eq!(family(fields), None, "{fields}");
        }
    }
}
