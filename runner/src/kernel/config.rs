//! Kernel configuration fragments.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::KERNEL_PATCHES;
use crate::error::usage;

/// A distribution's whole configuration is a quarter of one MiB.
const FRAGMENT_LIMIT: u64 = 4 << 20;

/// Options and their values, in the order given: among the members of a choice, the last wins.
#[derive(Clone, Debug, Default)]
pub struct Config(Vec<(String, String)>);

impl Config {
    /// The project's fragments in order of name, then the user's.
    pub fn embedded_with(extra: &[PathBuf]) -> Result<Self> {
        let folder = KERNEL_PATCHES.get_dir("config");
        let mut files: Vec<_> = folder.context("no kernel configuration")?.files().collect();
        files.retain(|file| file.path().extension() == Some("config".as_ref()));
        files.sort_by_key(|file| file.path());

        let mut config = Self::default();
        for file in files {
            config.merge(str::from_utf8(file.contents())?)?;
        }
        config.with_files(extra)
    }

    pub fn with_files(mut self, paths: &[PathBuf]) -> Result<Self> {
        for path in paths {
            (self.merge_file(path))
                .map_err(|error| usage(format_args!("{}: {error:#}", path.display())))?;
        }
        Ok(self)
    }

    fn merge_file(&mut self, path: &Path) -> Result<()> {
        let mut text = String::new();
        let mut file = File::open(path)?.take(FRAGMENT_LIMIT);
        file.read_to_string(&mut text)?;
        ensure!(file.limit() > 0, "a fragment must be under 4 MiB");
        self.merge(&text)
    }

    pub fn merge(&mut self, fragment: &str) -> Result<()> {
        let lines = fragment.trim_start_matches('\u{feff}').split(['\n', '\r']);
        for line in lines.map(str::trim) {
            let unset = (line.strip_prefix("# ")).and_then(|l| l.strip_suffix(" is not set"));
            let (name, value) = match (unset, line.split_once('=')) {
                (Some(name), _) if name.starts_with("CONFIG_") => (name, "n"),
                _ if line.is_empty() || line.starts_with('#') => continue,
                (_, Some((name, value))) if name.starts_with("CONFIG_") => {
                    (name.trim(), value.trim())
                }
                _ => bail!("expected a line like CONFIG_NAME=y, found {line:.60}"),
            };
            self.0.retain(|(earlier, _)| earlier != name);
            self.0.push((name.into(), value.into()));
        }
        Ok(())
    }

    /// Refuses options that contradict the fragment `essential`.
    pub fn check_against(&self, essential: &str) -> Result<()> {
        let mut needed = Self::default();
        needed.merge(essential)?;
        for (name, value) in &needed.0 {
            if self.0.iter().any(|(n, v)| n == name && v != value) {
                return Err(usage(format_args!(
                    "a guest cannot boot without {name}={value}"
                )));
            }
        }
        Ok(())
    }

    /// Refuses a whole configuration that lacks an option of `essential`, even as a module.
    pub fn require_enabled(&self, essential: &str) -> Result<()> {
        let mut needed = Self::default();
        needed.merge(essential)?;
        for (name, _) in &needed.0 {
            let is_enabled = self.0.iter().any(|(n, v)| n == name && v != "n");
            ensure!(
                is_enabled,
                usage(format_args!("the kernel lacks {name}, which a guest needs"))
            );
        }
        Ok(())
    }

    /// Checks the finished `.config`, since Kconfig silently drops what it cannot grant.
    pub fn verify(&self, resolved: &str) -> Result<()> {
        let mut granted = Self::default();
        granted.merge(resolved)?;
        let value_of = |name| granted.0.iter().find(|(n, _)| n == name).map(|(_, v)| v);
        let refused: Vec<_> = (self.0.iter())
            .filter(|(name, value)| match value_of(name) {
                Some(granted) => granted != value,
                None => !matches!(&**value, "n" | r#""""#),
            })
            .map(|(name, value)| format!("{name}={value}"))
            .collect();
        if !refused.is_empty() {
            return Err(usage(format_args!(
                "these kernel options did not take effect: {}. Check their spelling, and add the \
                 options that they depend on",
                refused.join(", ")
            )));
        }
        Ok(())
    }
}

impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        (self.0.iter()).try_for_each(|(name, value)| writeln!(f, "{name}={value}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(text: &str) -> Result<Config> {
        let mut config = Config::default();
        config.merge(text).map(|()| config)
    }

    #[test]
    fn later_lines_win_however_the_file_was_saved() {
        let text = "\u{feff}CONFIG_A=y\r\n\r\n# a=b\r\n CONFIG_B = m \r# CONFIG_A is not set";
        assert_eq!(
            config(text).unwrap().to_string(),
            "CONFIG_B=m\nCONFIG_A=n\n"
        );
    }

    #[test]
    fn stray_text_is_refused() {
        assert!(config("My drivers\nCONFIG_A=y").is_err());
        assert!(config("config_a=y").is_err());
    }

    #[test]
    fn options_that_did_not_take_are_named() {
        let wanted =
            config("CONFIG_A=y\nCONFIG_B=y\nCONFIG_C=n\nCONFIG_D=y\nCONFIG_E=\"\"").unwrap();
        let error = wanted.verify("CONFIG_A=y\nCONFIG_B=m").unwrap_err();
        assert!(error.to_string().contains(": CONFIG_B=y, CONFIG_D=y."));
    }
}
