//! Where a host is and how to log in, as OpenSSH's configuration has it.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::{Clock, Proxy};

/// Stands for the account that `ssh` would choose.
pub(super) const USUAL_USER: &str = "-";

#[derive(Clone, Debug)]
pub struct Endpoint {
    /// The host as the user named it.
    pub name: String,
    pub address: String,
    pub port: u16,
    pub user: String,
    pub proxy: Option<Proxy>,
    pub use_agent: bool,
    pub key_files: Vec<PathBuf>,
    pub known_hosts_files: Vec<PathBuf>,
    /// The name under which the host's key is filed, if not its address.
    pub host_key_alias: Option<String>,
    pub clock: Clock,
}

impl Endpoint {
    /// Asks `ssh -G`, so that aliases, `Match` and `Include` mean what they mean to `ssh`.
    pub fn resolve(name: &str, port: Option<u16>, user: &str) -> Result<Self> {
        let mut ssh = Command::new("ssh");
        ssh.arg("-G");
        ssh.args((user != USUAL_USER).then(|| format!("-l{user}")));
        ssh.args(port.map(|port| format!("-p{port}")));
        let output = (ssh.args(["--", name]).stdin(Stdio::null()).output())
            .context("cannot run ssh; install it with `sudo apt-get install openssh-client`")?;
        ensure!(
            output.status.success(),
            "ssh cannot work out how to reach {name}: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        );
        Self::from_settings(name, user, &String::from_utf8_lossy(&output.stdout))
    }

    fn from_settings(name: &str, user: &str, settings: &str) -> Result<Self> {
        let mut endpoint = Self {
            name: name.into(),
            address: name.into(),
            port: 22,
            user: user.into(),
            proxy: None,
            use_agent: true,
            key_files: Vec::new(),
            known_hosts_files: Vec::new(),
            host_key_alias: None,
            clock: Clock::Hardware,
        };
        for (key, value) in settings.lines().filter_map(|line| line.split_once(' ')) {
            match key {
                "hostname" => endpoint.address = value.into(),
                "user" => endpoint.user = value.into(),
                "port" => endpoint.port = value.parse()?,
                "identityfile" => endpoint.key_files.push(expand_home(value)),
                "hostkeyalias" => endpoint.host_key_alias = Some(value.into()),
                "userknownhostsfile" | "globalknownhostsfile" => {
                    let files = value.split(' ').map(expand_home);
                    endpoint.known_hosts_files.extend(files);
                }
                "proxyjump" => endpoint.proxy = Some(Proxy::Jump(value.into())),
                "proxycommand" => endpoint.proxy = Some(Proxy::Command(value.into())),
                _ => {}
            }
        }
        Ok(endpoint)
    }

    /// The host's name in a `known_hosts` file.
    pub(super) fn known_as(&self) -> String {
        match (&self.host_key_alias, self.port) {
            (Some(alias), _) => alias.clone(),
            (None, 22) => self.address.clone(),
            (None, port) => format!("[{}]:{port}", self.address),
        }
    }
}

fn expand_home(path: &str) -> PathBuf {
    match (path.strip_prefix("~/"), dirs::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_alias_leads_to_its_address_and_keys() {
        let settings = "hostname rack7.example\nport 2222\nidentityfile /keys/a b\n\
                        userknownhostsfile /one /two\n";
        let endpoint = Endpoint::from_settings("big", "ann", settings).unwrap();
        assert_eq!(endpoint.known_as(), "[rack7.example]:2222");
        assert_eq!(endpoint.key_files, [PathBuf::from("/keys/a b")]);
        assert_eq!(endpoint.known_hosts_files.len(), 2);
    }

    #[test]
    fn a_proxy_is_never_bypassed() {
        let endpoint = Endpoint::from_settings("big", "ann", "proxyjump gate\n").unwrap();
        assert_eq!(endpoint.proxy, Some(Proxy::Jump("gate".into())));
    }
}
