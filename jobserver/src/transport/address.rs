//! Where the server listens.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::net::{TcpListener, TcpStream, ToSocketAddrs};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::{self, Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::Mode;
use rustix::process::{geteuid, umask};
use socket2::Socket;

use crate::private;

const DIAL_LIMIT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, clap::Args)]
pub struct Endpoint {
    /// A socket's path, or IP:PORT [default: ~/.local/state/0sim/jobserver/socket].
    #[arg(long, global = true, env = "EXPJOBSERVER_ADDRESS")]
    address: Option<String>,

    /// The secret that IP:PORT needs, in a file that only you can read [default:
    /// ~/.local/state/0sim/jobserver/secret].
    #[arg(long = "secret_file", global = true, value_name = "FILE")]
    secret_file: Option<PathBuf>,
}

impl Endpoint {
    pub fn address(&self) -> Result<Address> {
        Ok(match self.address.clone() {
            Some(text) if text.contains(':') && !text.contains('/') => Address::Tcp(text),
            Some(path) => Address::Socket(path::absolute(path).context("the address is empty")?),
            None => Address::Socket(state_dir()?.join("socket")),
        })
    }

    pub(super) fn secret_file(&self) -> Result<PathBuf> {
        Ok(match &self.secret_file {
            Some(file) => path::absolute(file)?,
            None => state_dir()?.join("secret"),
        })
    }
}

fn state_dir() -> Result<PathBuf> {
    let state = dirs::state_dir().context("no state folder; set HOME or XDG_STATE_HOME")?;
    Ok(state.join("0sim/jobserver"))
}

pub(super) fn make_parent(file: &Path) -> io::Result<&Path> {
    let parent = file.parent().unwrap_or(file);
    private::create_dir_all(parent).map(|()| parent)
}

pub enum Address {
    Socket(PathBuf),
    Tcp(String),
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Socket(path) => path.display().fmt(f),
            Self::Tcp(address) => address.fmt(f),
        }
    }
}

impl Address {
    pub(super) fn connect(&self) -> io::Result<Socket> {
        match self {
            Self::Socket(path) => {
                // In a shared folder anyone could listen, and would be sent our variables.
                if ![0, geteuid().as_raw()].contains(&path.metadata()?.uid()) {
                    return Err(io::Error::other("the socket belongs to another account"));
                }
                shortened(path, |short| UnixStream::connect(short)).map(Socket::from)
            }
            Self::Tcp(address) => {
                let mut addresses = address.to_socket_addrs()?;
                let mut stream = Err(ErrorKind::AddrNotAvailable.into());
                while let (Err(_), Some(address)) = (&stream, addresses.next()) {
                    stream = TcpStream::connect_timeout(&address, DIAL_LIMIT);
                }
                stream.map(Socket::from).and_then(prompt)
            }
        }
    }

    pub(super) fn listen(&self) -> Result<Socket> {
        let path = match self {
            Self::Socket(path) => path,
            Self::Tcp(address) => return Ok(prompt(TcpListener::bind(address)?.into())?),
        };
        make_parent(path)?;
        if let Ok(found) = fs::symlink_metadata(path) {
            ensure!(found.file_type().is_socket(), "it is not a socket");
            match self.connect() {
                Err(error) if error.kind() == ErrorKind::ConnectionRefused => {
                    fs::remove_file(path)?;
                }
                _ => bail!("another server is there; give this one its own --address"),
            }
        }
        let usual = umask(Mode::from_raw_mode(0o177));
        let listener = shortened(path, |short| UnixListener::bind(short));
        umask(usual);
        Ok(listener?.into())
    }
}

/// A socket's path may have only 107 bytes, so a longer one is reached through its folder.
fn shortened<T>(path: &Path, open: impl Fn(&Path) -> io::Result<T>) -> io::Result<T> {
    let parts = path.parent().zip(path.file_name());
    match (SocketAddr::from_pathname(path), parts) {
        (Err(_), Some((dir, name))) => {
            let dir = File::open(dir)?;
            open(&Path::new(&format!("/proc/self/fd/{}", dir.as_raw_fd())).join(name))
        }
        _ => open(path),
    }
}

/// Has TCP send each message at once. A listener passes this on to its connections.
fn prompt(socket: Socket) -> io::Result<Socket> {
    socket.set_tcp_nodelay(true).map(|()| socket)
}
