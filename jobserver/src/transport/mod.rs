//! One request and its answer, as lines of JSON on a Unix or TCP socket.
//!
//! The server greets; the client sends a salt and a request; the server answers. Only its owner
//! can reach the Unix socket. Over TCP the request and the answer are encrypted with the secret.

mod address;
mod secret;

use std::io::{self, BufRead, BufReader, Read, Write};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use socket2::Socket;

use crate::log;
use crate::protocol::{ClientRequest, Reply};
pub use address::{Address, Endpoint};
use secret::{Cipher, Message, Secret};

const VERSION: u32 = 3;
const LARGEST_REQUEST: usize = 4 << 20;
const LARGEST_PREAMBLE: usize = 1 << 10;
const REQUEST_LIMIT: Duration = Duration::from_secs(30);
const ANSWER_LIMIT: Duration = Duration::from_secs(120);

#[derive(Serialize, Deserialize)]
struct Greeting {
    version: u32,
    challenge: [u8; 16],
}

/// The server did not answer, which unlike a refusal may pass.
#[derive(Debug, thiserror::Error)]
pub enum NoAnswer {
    #[error("no job server answers at {0}; start expjobserver, or give its --address")]
    Absent(String),
    #[error("the server did not answer, so this may or may not have been done; see `j job ls`")]
    Lost,
}

impl Endpoint {
    pub fn ask<T: DeserializeOwned>(&self, request: &ClientRequest) -> Result<T> {
        let mut request = serde_json::to_vec(request)?;
        ensure!(request.len() <= LARGEST_REQUEST, too_large());
        let address = self.address()?;
        let absent = || NoAnswer::Absent(address.to_string());
        let mut link = Link::new(address.connect().with_context(absent)?, ANSWER_LIMIT);
        let greeting = link.receive(LARGEST_PREAMBLE).with_context(absent)?;
        let greeting = serde_json::from_slice::<Greeting>(&greeting).ok();
        let Some(Greeting { challenge, .. }) = greeting.filter(|it| it.version == VERSION) else {
            bail!("what answers at {address} is not this release's server; restart expjobserver");
        };
        let salt = secret::random()?;
        let cipher = match address {
            Address::Socket(_) => None,
            Address::Tcp(_) => Some(Secret::read(&self.secret_file()?)?.cipher(&challenge, &salt)),
        };
        if let Some(cipher) = &cipher {
            request = cipher.seal(Message::Request, &request);
        }

        let mut answer = (link.send(serde_json::to_vec(&salt)?))
            .and_then(|()| link.send(request))
            .and_then(|()| link.receive(usize::MAX))
            .context(NoAnswer::Lost)?;
        if let Some(cipher) = &cipher {
            answer = cipher.open(Message::Answer, &answer)?;
        }
        serde_json::from_slice::<Result<T, String>>(&answer)?.map_err(|refusal| anyhow!(refusal))
    }

    /// Call this before there are other threads: it changes the umask for a moment.
    pub fn listen(&self) -> Result<Door> {
        let address = self.address()?;
        let secret = match address {
            Address::Socket(_) => None,
            Address::Tcp(_) => Some(Secret::read_or_make(&self.secret_file()?)?),
        };
        let listener = (address.listen()).with_context(|| format!("cannot listen at {address}"))?;
        // The system may have chosen the port.
        let bound = listener.local_addr()?.as_socket();
        let bound = bound.map_or(address, |bound| Address::Tcp(bound.to_string()));
        log::line(format_args!("Listening at {bound}"));
        Ok(Door { listener, secret })
    }
}

pub struct Door {
    listener: Socket,
    secret: Option<Secret>,
}

impl Door {
    /// Gives each connection a thread, so that an idle one holds up no other.
    pub fn serve(self, handle: impl Fn(ClientRequest) -> Result<Reply> + Sync) -> ! {
        thread::scope(|scope| {
            loop {
                let served = self.listener.accept().and_then(|(socket, _)| {
                    thread::Builder::new().spawn_scoped(scope, || self.converse(socket, &handle))
                });
                if let Err(error) = served {
                    log::line(format_args!("Cannot take a connection: {error}"));
                    thread::sleep(Duration::from_millis(100));
                }
            }
        })
    }

    fn converse(
        &self,
        socket: Socket,
        handle: impl Fn(ClientRequest) -> Result<Reply>,
    ) -> Result<()> {
        let mut link = Link::new(socket, REQUEST_LIMIT);
        let (version, challenge) = (VERSION, secret::random()?);
        link.send(serde_json::to_vec(&Greeting { version, challenge })?)?;
        let salt: Vec<u8> = serde_json::from_slice(&link.receive(LARGEST_PREAMBLE)?)?;
        let cipher = self.secret.as_ref().map(|it| it.cipher(&challenge, &salt));
        let answer = read_request(&mut link, cipher.as_ref()).and_then(handle);
        let mut answer = serde_json::to_vec(&answer.map_err(|error| format!("{error:#}")))?;
        if let Some(cipher) = &cipher {
            answer = cipher.seal(Message::Answer, &answer);
        }
        link.0.get_mut().deadline = Instant::now() + ANSWER_LIMIT;
        Ok(link.send(answer)?)
    }
}

fn read_request(link: &mut Link, cipher: Option<&Cipher>) -> Result<ClientRequest> {
    let request = match cipher {
        // Sealing makes a request a third longer.
        Some(cipher) => cipher.open(Message::Request, &link.receive(LARGEST_REQUEST / 2 * 3)?)?,
        None => link.receive(LARGEST_REQUEST)?,
    };
    serde_json::from_slice(&request).context("the server does not know this request")
}

fn too_large() -> String {
    let limit = LARGEST_REQUEST >> 20;
    format!("the request is over the limit of {limit} MiB; split it")
}

struct Link(BufReader<Timed>);

impl Link {
    fn new(socket: Socket, limit: Duration) -> Self {
        let deadline = Instant::now() + limit;
        Self(BufReader::new(Timed { socket, deadline }))
    }

    fn send(&mut self, mut line: Vec<u8>) -> io::Result<()> {
        line.push(b'\n');
        self.0.get_mut().write_all(&line)
    }

    fn receive(&mut self, largest: usize) -> io::Result<Vec<u8>> {
        let mut line = Vec::new();
        let mut bounded = (&mut self.0).take((largest as u64).saturating_add(1));
        bounded.read_until(b'\n', &mut line)?;
        match line.pop() {
            Some(b'\n') => Ok(line),
            _ if line.len() == largest => Err(io::Error::other(too_large())),
            _ => Err(io::ErrorKind::UnexpectedEof.into()),
        }
    }
}

/// A stream with one deadline for all its traffic, so that a trickle cannot keep it open.
struct Timed {
    socket: Socket,
    deadline: Instant,
}

impl Timed {
    fn ready(&mut self) -> io::Result<&mut Socket> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        // A socket's timeout is in microseconds, and zero is none.
        if left.as_micros() == 0 {
            return Err(io::ErrorKind::TimedOut.into());
        }
        self.socket.set_read_timeout(Some(left))?;
        self.socket.set_write_timeout(Some(left))?;
        Ok(&mut self.socket)
    }
}

impl Read for Timed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.ready()?.read(buffer)
    }
}

impl Write for Timed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.ready()?.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
