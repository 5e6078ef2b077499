//! The `HOST USER` pair that most commands start with.

use std::fmt;
use std::net::Ipv6Addr;
use std::num::NonZeroU16;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use derive_more::Display;

use crate::error::usage;
use crate::lab::{self, Lab, LabName};
use crate::remote::{Endpoint, Host, USUAL_USER};

#[derive(Clone, Debug, clap::Args, Display)]
#[display("{host} {user}")]
pub struct Target {
    /// NAME, NAME:PORT, an alias from ~/.ssh/config, `lab` or `lab:NAME`.
    pub host: HostName,

    /// The account on the host, which needs sudo. A lab's is `sim`.
    /// `-` is the account that ssh would choose.
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub user: String,
}

impl Target {
    pub fn lab(name: LabName) -> Self {
        Self {
            host: HostName::Lab(name),
            user: lab::USER.into(),
        }
    }

    /// Logs in. A lab is created and started first if need be.
    pub fn connect(&self) -> Result<Host> {
        match &self.host {
            HostName::Lab(_) if ![lab::USER, USUAL_USER].contains(&&*self.user) => Err(usage(
                format_args!("a lab's user is {}, not {}", lab::USER, self.user),
            )),
            HostName::Lab(name) => Lab::named(name)?.up(),
            HostName::Machine { name, port } => {
                Host::connect(Endpoint::resolve(name, *port, &self.user)?)
            }
        }
    }

    /// Logs in to look for something, which a new lab would not have.
    pub fn connect_existing(&self) -> Result<Host> {
        if let HostName::Lab(name) = &self.host
            && Lab::named(name)?.status()? == lab::Status::Absent
        {
            return Err(usage(format_args!(
                "there is no {}; `runner lab status` lists the labs",
                self.host
            )));
        }
        self.connect()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HostName {
    Lab(LabName),
    Machine { name: String, port: Option<u16> },
}

impl FromStr for HostName {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        if text == "lab" || text.starts_with("lab:") {
            return text.parse().map(Self::Lab);
        }
        let bare = text.trim_start_matches('[').trim_end_matches(']');
        let (name, suffix) = match text.rsplit_once(':') {
            Some((name, suffix)) if bare.parse::<Ipv6Addr>().is_err() => (name, Some(suffix)),
            _ => (text, None),
        };
        let name = name.trim_start_matches('[').trim_end_matches(']');
        ensure!(
            !name.is_empty() && !name.contains(|c: char| c.is_whitespace() || c == '@'),
            "expected a host's name, with the user as the next argument"
        );
        let port = (suffix.map(str::parse::<NonZeroU16>).transpose())
            .context("the port must be a number from 1 to 65535")?;
        Ok(Self::Machine {
            name: name.into(),
            port: port.map(NonZeroU16::get),
        })
    }
}

impl fmt::Display for HostName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Lab(name) => f.write_str(&name.as_host()),
            Self::Machine { name, port } => match port {
                Some(port) if name.contains(':') => write!(f, "[{name}]:{port}"),
                Some(port) => write!(f, "{name}:{port}"),
                None => f.write_str(name),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosts_read_back_as_typed() {
        for text in ["rack7", "rack7:2222", "::1", "[::1]:22", "lab", "lab:big"] {
            assert_eq!(text.parse::<HostName>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn malformed_hosts_are_refused() {
        for text in [
            "", ":22", "a:", "a:0", "a:65536", "ann@a", "lab:", "lab:../x",
        ] {
            assert!(text.parse::<HostName>().is_err(), "{text}");
        }
    }
}
