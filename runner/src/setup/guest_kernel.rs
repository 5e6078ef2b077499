//! `setup00001` and `setup00002`: other kernels for the guest.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use formats::paths::{self, DEFAULT_KERNEL, GUEST_KERNEL_CHOICE};

use super::files::{self, HostFile};
use crate::error::usage;
use crate::kernel::{Kernel, Recipe, Revision, Source};
use crate::remote::{Cmd, Host, Target};
use crate::ui;

/// What the kernel with the guest series is called on a host.
pub const INSTRUMENTED: &str = "instrumented";

/// The original had a branch for each study, where one kernel serves them all.
const NAMES: [&str; 7] = [
    INSTRUMENTED,
    "markm_instrumented",
    "markm_instrument_thp_compaction",
    "markm_instrument_swap",
    "markm_instrument_ktask",
    "markm_instrument_mem_init",
    DEFAULT_KERNEL,
];

#[derive(clap::Args)]
pub struct Instrumented {
    #[command(flatten)]
    target: Target,

    /// `default` goes back to the kernel of setup00000. The others are all the same kernel.
    #[arg(value_parser = NAMES)]
    name: String,

    /// Linux 6.12 source, as a folder or tarball [default: Debian's linux-source-6.12].
    #[arg(long = "kernel_source", value_name = "PATH")]
    source: Option<PathBuf>,
}

impl Instrumented {
    pub fn run(self) -> Result<()> {
        let recipe = Recipe::instrumented(self.source.as_deref())?;
        let host = prepared(&self.target)?;
        if self.name == DEFAULT_KERNEL {
            return choose(&host, DEFAULT_KERNEL);
        }
        let host = install(host, &recipe.build()?, INSTRUMENTED)?;
        choose(&host, INSTRUMENTED)
    }
}

#[derive(clap::Args)]
#[command(
    override_usage = "runner setup00002 [OPTIONS] <HOST> <USER> <SOURCE> [BRANCH] [+CONFIG_X|-CONFIG_Y]..."
)]
pub struct Custom {
    #[command(flatten)]
    target: Target,

    /// A folder or tarball; or a git repository and its branch, tag or commit. Then the options to
    /// turn on (+CONFIG_X, or +CONFIG_X=VALUE) and off (-CONFIG_Y).
    #[arg(value_name = "SOURCE")]
    words: Vec<String>,

    /// clap reads `-CONFIG_Y` as this flag, with `ONFIG_Y` for its value.
    #[arg(short = 'C', hide = true)]
    turned_off: Vec<String>,

    /// The repository, in place of SOURCE.
    #[arg(long, value_name = "URL", conflicts_with = "ssh")]
    https: Option<String>,

    /// The same, as an SSH address.
    #[arg(long, value_name = "ADDR")]
    ssh: Option<String>,

    /// BRANCH is a tag.
    #[arg(long)]
    tag: bool,

    /// The user for a private repository over HTTPS.
    #[arg(long, requires = "secret")]
    username: Option<String>,

    /// That user's token. It stays on this machine.
    #[arg(long, value_name = "TOKEN")]
    secret: Option<String>,

    /// Apply the guest series too, which exp00006, exp00008 and --eager need.
    #[arg(long)]
    instrumented: bool,

    /// What --guest_kernel will call it.
    #[arg(long, default_value = "custom", value_parser = kernel_name)]
    name: String,
}

impl Custom {
    pub fn run(self) -> Result<()> {
        let options = self.options()?;
        let recipe = Recipe::custom(self.source()?, self.instrumented, &options)?;
        let host = prepared(&self.target)?;
        let host = install(host, &recipe.build()?, &self.name)?;
        choose(&host, &self.name)
    }

    fn source(&self) -> Result<Source> {
        let words = self.words.iter().filter(|word| !word.starts_with('+'));
        let words = Vec::from_iter(words.map(String::as_str));
        let flagged = self.https.as_deref().or(self.ssh.as_deref());
        let (repository, reference) = match (flagged, &words[..]) {
            (None, [path]) if Path::new(path).exists() => return Source::named(path.as_ref()),
            (None, [path]) => {
                return Err(usage(format_args!(
                    "there is no folder or tarball {path}; if it is a git repository, add its branch"
                )));
            }
            // The original also takes a name for the repository.
            (Some(repository), &[reference] | &[_, reference])
            | (None, &[repository, reference]) => (repository, reference),
            _ => {
                return Err(usage(
                    "name a folder, a tarball, or a git repository and its branch; write options \
                     as +CONFIG_X and -CONFIG_Y",
                ));
            }
        };
        let prefix = if self.tag { "refs/tags/" } else { "" };
        let user = self.username.as_deref().unwrap_or("git");
        let revision = Revision {
            repository: repository.into(),
            reference: format!("{prefix}{reference}"),
            login: self.secret.clone().map(|secret| (user.into(), secret)),
        };
        revision.fetch()
    }

    /// As a configuration fragment.
    fn options(&self) -> Result<String> {
        let on = self.words.iter().filter_map(|word| word.strip_prefix('+'));
        let on = on.map(|word| word.split_once('=').unwrap_or((word, "y")));
        let off = Vec::from_iter(self.turned_off.iter().map(|rest| format!("C{rest}")));
        let options = Vec::from_iter(on.chain(off.iter().map(|name| (&**name, "n"))));

        let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let mut fragment = String::new();
        for (name, value) in &options {
            if !name.starts_with("CONFIG_") || !name.chars().all(is_plain) {
                return Err(usage(format_args!(
                    "{name} is not a kernel option; write +CONFIG_X or -CONFIG_Y"
                )));
            }
            if (options.iter()).any(|other| other.0 == *name && other.1 != *value) {
                return Err(usage(format_args!("{name} is given two values")));
            }
            fragment += &format!("{name}={value}\n");
        }
        Ok(fragment)
    }
}

fn kernel_name(text: &str) -> Result<String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
    ensure!(
        (1..=64).contains(&text.len()) && text.chars().all(is_plain),
        "a name is up to 64 letters, digits, `-` and `_`"
    );
    ensure!(!NAMES.contains(&text), "that name is one of setup00001's");
    Ok(text.into())
}

/// Finds out before a long build whether the host could use its result.
fn prepared(target: &Target) -> Result<Host> {
    let host = target.connect()?;
    ensure!(
        host.test(&Cmd::new("test").args(["-e", paths::GUEST_DISK]))?,
        "{} has no guest yet; run `runner setup00000 {} {}` first",
        host.name(),
        target.host,
        target.user
    );
    Ok(host)
}

/// Puts `kernel` where `--guest_kernel NAME` finds it.
pub fn install(host: Host, kernel: &Kernel, name: &str) -> Result<Host> {
    // A firewall may have dropped the idle link during a long build.
    let host = host.refreshed()?;
    let image = paths::guest_kernel(name);
    let config = paths::config_of(&image);
    ui::step(
        format_args!("Installing the guest kernel {}", kernel.release),
        |_| {
            let contents = [fs::read(kernel.image())?, fs::read(kernel.config())?];
            let files =
                [(&image, &contents[0]), (&config, &contents[1])].map(|(path, contents)| {
                    HostFile {
                        path,
                        contents,
                        mode: 0o644,
                    }
                });
            files::install(&host, &files)
        },
    )?;
    Ok(host)
}

fn choose(host: &Host, name: &str) -> Result<()> {
    host.write_as_root(GUEST_KERNEL_CHOICE, format!("{name}\n").as_bytes(), 0o644)?;
    ui::note(format_args!(
        "Guests on {} now boot the kernel `{name}`",
        host.name()
    ));
    Ok(())
}

#[cfg(test)]
mod tests {
    use clap::{Args, FromArgMatches};

    use super::*;

    fn options(line: &str) -> Result<String> {
        let command = Custom::augment_args(clap::Command::new("setup00002"));
        let matches = command.try_get_matches_from(format!("setup00002 lab sim {line}").split(' '));
        Custom::from_arg_matches(&matches?)?.options()
    }

    #[test]
    fn options_mix_with_flags() {
        assert_eq!(
            options("repo v1 -CONFIG_A +CONFIG_B --tag -CONFIG_C +CONFIG_D=64").unwrap(),
            "CONFIG_B=y\nCONFIG_D=64\nCONFIG_A=n\nCONFIG_C=n\n"
        );
        for line in [
            "src +A",
            "src +CONFIG_A -CONFIG_A",
            "src -CA",
            "src -CONFIG_A=y",
        ] {
            assert!(options(line).is_err(), "{line}");
        }
    }
}
