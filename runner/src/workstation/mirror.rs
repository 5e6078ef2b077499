//! The way to Debian's archive: the workstation's own mirror and proxy, if it has them.

use std::process::Command;
use std::sync::OnceLock;

use anyhow::Result;

use super::tool::{Tool, command};
use super::{Need, cache, require};

#[derive(Debug, PartialEq)]
struct Mirrors {
    main: String,
    security: String,
}

impl Mirrors {
    /// Those from which `apt_get` has lists. Debian's own stand in for any that it lacks.
    fn of(mut apt_get: Command) -> Self {
        apt_get.args(["indextargets", "--format", "$(LABEL)|$(REPO_URI)"]);
        // Sources that are broken, or absent, are no concern of ours.
        let known = apt_get.run().unwrap_or_default();
        let find = |wanted, default| {
            let mut sources = known.lines().filter_map(|line| line.split_once('|'));
            let found = sources.find(|&(label, uri)| label == wanted && !uri.starts_with("cdrom:"));
            found
                .map_or(default, |(_, uri)| uri)
                .trim_end_matches('/')
                .into()
        };
        Self {
            main: find("Debian", "http://deb.debian.org/debian"),
            security: find("Debian-Security", "http://deb.debian.org/debian-security"),
        }
    }
}

/// A line of `sources.list` for each of `suites`, with these `options` for each.
pub fn sources(suites: &[&str], options: &str) -> Result<Vec<String>> {
    static MIRRORS: OnceLock<Mirrors> = OnceLock::new();

    require(&[Need::Archive])?;
    // Where apt keeps no index of its lists, as in a container, it would parse them all each time.
    let index = cache::entry("apt-lists", "workstation", |_| Ok(()))?.join("pkgcache.bin");
    let mut apt_get = command("apt-get");
    apt_get.arg(format!("-oDir::Cache::pkgcache={}", index.display()));
    let Mirrors { main, security } = MIRRORS.get_or_init(|| Mirrors::of(apt_get));
    let line = |suite: &&str| {
        let mirror = if suite.ends_with("-security") {
            security
        } else {
            main
        };
        match options {
            "" => format!("deb {mirror} {suite} main"),
            _ => format!("deb [{options}] {mirror} {suite} main"),
        }
    };
    Ok(suites.iter().map(line).collect())
}

pub fn proxy_settings() -> Result<String> {
    let dump = ["dump", "--no-empty", "Acquire::http", "Acquire::https"];
    command("apt-config").args(dump).run()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// What a real apt makes of lists with these hosts and labels.
    fn mirrors_among(sources: &[(&str, &str)]) -> Mirrors {
        require(&[Need::Archive]).unwrap();
        let root = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| fs::write(root.path().join(name), text).unwrap();
        let mut lines = String::new();
        for (host, label) in sources {
            lines += &format!("deb [trusted=yes arch=amd64] http://{host}/ s main\n");
            write(
                &format!("{host}_dists_s_Release"),
                &format!("Label: {label}\nComponents: main\n"),
            );
            write(&format!("{host}_dists_s_main_binary-amd64_Packages"), "");
        }
        write("sources.list", &lines);
        write("status", "");
        let settings = r#"Dir "@"; Dir::Etc "@"; Dir::Cache "@";
            Dir::State::lists "@"; Dir::State::status "@/status";"#;
        write(
            "settings",
            &settings.replace('@', &root.path().to_string_lossy()),
        );
        let mut apt_get = command("apt-get");
        apt_get.env("APT_CONFIG", root.path().join("settings"));
        Mirrors::of(apt_get)
    }

    #[test]
    fn backports_and_other_systems_are_not_taken_for_debians_mirror() {
        let others = [("b", "Debian Backports"), ("u", "Ubuntu")];
        let debian = [("s", "Debian-Security"), ("m", "Debian")];
        let Mirrors { main, security } = mirrors_among(&[others, debian].concat());
        assert_eq!([main, security], ["http://m", "http://s"]);
        assert_eq!(mirrors_among(&others).main, "http://deb.debian.org/debian");
    }
}
