//! Where a host is and how to log in, as OpenSSH's configuration has it.

use std::env;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::{Clock, Proxy, tokens};
use crate::ui;

/// Stands for the account that `ssh` would choose.
pub const USUAL_USER: &str = "-";

#[derive(Clone, Debug, Default)]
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
    pub options: SshOptions,
}

/// The settings that most hosts do without.
#[derive(Clone, Debug, Default)]
pub struct SshOptions {
    /// The agent's socket, if not `$SSH_AUTH_SOCK`.
    pub agent: Option<PathBuf>,
    /// Of the agent's keys, only those in the key files are offered.
    pub identities_only: bool,
    pub certificates: Vec<PathBuf>,
    pub known_hosts_command: Option<String>,
    /// `ssh` stores no host key, as with `UserKnownHostsFile /dev/null`.
    pub forgets_hosts: bool,
    /// `ssh` accepts a new host's key without asking.
    pub trusts_new_hosts: bool,
    /// `ssh` may trust a host's key because DNS has it, which the runner cannot.
    pub trusts_dns: bool,
    /// Settings that may let `ssh` in, and that the runner cannot use.
    pub unsupported: Vec<&'static str>,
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

    /// `settings` is the output of `ssh -G`.
    pub fn from_settings(name: &str, user: &str, settings: &str) -> Result<Self> {
        let mut endpoint = Self {
            name: name.into(),
            address: name.into(),
            port: 22,
            user: user.into(),
            use_agent: true,
            ..Self::default()
        };
        let (mut keys, mut certificates) = (Vec::new(), Vec::new());
        let options = &mut endpoint.options;
        for (key, value) in settings.lines().filter_map(|line| line.split_once(' ')) {
            match key {
                "hostname" => endpoint.address = value.into(),
                "user" => endpoint.user = value.into(),
                "port" => endpoint.port = value.parse()?,
                "identityfile" => keys.push(value),
                "certificatefile" => certificates.push(value),
                "identitiesonly" => options.identities_only = value == "yes",
                "identityagent" => {
                    options.agent = agent_socket(value);
                    endpoint.use_agent = options.agent.is_some();
                }
                "knownhostscommand" => options.known_hosts_command = Some(value.into()),
                "stricthostkeychecking" => {
                    options.trusts_new_hosts = matches!(value, "false" | "accept-new");
                }
                "verifyhostkeydns" => options.trusts_dns = value == "true",
                "controlpath" => options.unsupported.push("ControlMaster"),
                "pkcs11provider" => options.unsupported.push("PKCS11Provider"),
                "hostbasedauthentication" if value == "yes" => {
                    options.unsupported.push("HostbasedAuthentication");
                }
                "hostkeyalias" => endpoint.host_key_alias = Some(value.into()),
                "userknownhostsfile" | "globalknownhostsfile" => {
                    if key == "userknownhostsfile" {
                        options.forgets_hosts = matches!(value, "/dev/null" | "none");
                    }
                    let files = value.split(' ').filter(|_| value != "none");
                    endpoint.known_hosts_files.extend(files.map(expand_home));
                }
                "proxyjump" => endpoint.proxy = Some(Proxy::Jump(value.into())),
                "proxycommand" => endpoint.proxy = Some(Proxy::Command(value.into())),
                _ => {}
            }
        }
        endpoint.key_files = endpoint.paths("IdentityFile", &keys);
        endpoint.options.certificates = endpoint.paths("CertificateFile", &certificates);
        Ok(endpoint)
    }

    /// Leaves out, with a warning, those that cannot be worked out. Another key may yet serve.
    fn paths(&self, setting: &str, values: &[&str]) -> Vec<PathBuf> {
        let paths = (values.iter()).map(|value| tokens::expand(setting, value, self, &[]));
        let paths = paths.filter_map(|path| path.map_err(ui::warn).ok());
        paths.map(PathBuf::from).collect()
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

fn agent_socket(value: &str) -> Option<PathBuf> {
    match (value, value.strip_prefix('$')) {
        ("none", _) => None,
        ("SSH_AUTH_SOCK", _) => env::var_os(value).map(PathBuf::from),
        (_, Some(variable)) => env::var_os(variable).map(PathBuf::from),
        (path, None) => Some(expand_home(path)),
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
