//! A kernel's source and options, as `setup00002` and `setup00003` take them.

use std::path::Path;

use anyhow::Result;

use crate::error::usage;
use crate::kernel::{Revision, Source};

#[derive(clap::Args)]
pub struct KernelSourceArgs {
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
}

impl KernelSourceArgs {
    pub fn names_a_source(&self) -> bool {
        let has_word = self.words.iter().any(|word| !word.starts_with('+'));
        has_word || self.https.is_some() || self.ssh.is_some()
    }

    /// Whether the source is the repository of CBMM's authors.
    pub fn names_original_cbmm(&self) -> bool {
        let mut places = self.words.iter().chain(&self.https).chain(&self.ssh);
        places.any(|it| it.trim_end_matches(".git").ends_with("multifacet/cbmm"))
    }

    pub fn source(&self) -> Result<Source> {
        let words = self.words.iter().filter(|word| !word.starts_with('+'));
        let words: Vec<_> = words.map(String::as_str).collect();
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
    pub fn options(&self) -> Result<String> {
        let on = self.words.iter().filter_map(|word| word.strip_prefix('+'));
        let on = on.map(|word| word.split_once('=').unwrap_or((word, "y")));
        let off = self
            .turned_off
            .iter()
            .map(|rest| format!("C{rest}"))
            .collect::<Vec<_>>();
        let options: Vec<_> = on.chain(off.iter().map(|name| (&**name, "n"))).collect();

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

#[cfg(test)]
mod tests {
    use clap::{Args, FromArgMatches};

    use super::*;

    fn options(line: &str) -> Result<String> {
        let command = KernelSourceArgs::augment_args(clap::Command::new("setup00002"));
        let matches = command.try_get_matches_from(format!("setup00002 {line}").split(' '));
        KernelSourceArgs::from_arg_matches(&matches?)?.options()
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
