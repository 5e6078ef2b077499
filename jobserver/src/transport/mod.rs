//! One request and its answer, as lines of JSON on a Unix or TCP socket.
//!
//! The server greets; the client sends a salt and a request; the server answers. Only its owner
//! can reach the Unix socket. Over TCP the request and the answer are encrypted with the secret.

mod address;
mod secret;

use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::log;
use crate::protocol::{Reply, Request};
pub use address::{Address, Endpoint};
use address::{Listener, Stream};
use secret::{Cipher, Message, Secret};

const VERSION: u32 = 2;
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
#[derive(Debug)]
pub struct NoAnswer(String);

impl std::fmt::Display for NoAnswer {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl Endpoint {
    pub fn ask<T: DeserializeOwned>(&self, request: &Request) -> Result<T> {
        let mut request = serde_json::to_vec(request)?;
        ensure!(request.len() <= LARGEST_REQUEST, too_large());
        let address = self.address()?;
        let absent = || {
            NoAnswer(format!(
                "no job server answers at {address}; start expjobserver, or give its --address"
            ))
        };
        let mut link = Link::new(address.connect().with_context(absent)?, ANSWER_LIMIT);
        let greeting = link.receive(LARGEST_PREAMBLE).with_context(absent)?;
        let greeting = serde_json::from_slice::<Greeting>(&greeting).ok();
        let Greeting { challenge, .. } = (greeting.filter(|greeting| greeting.version == VERSION))
            .with_context(|| {
                format!(
                    "what answers at {address} is not this release's server; restart expjobserver"
                )
            })?;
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
            .context(NoAnswer(
                "the server did not answer, so this may or may not have been done; see `j job ls`"
                    .into(),
            ))?;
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
        log::line(format_args!("Listening at {listener}"));
        Ok(Door { listener, secret })
    }
}

pub struct Door {
    listener: Listener,
    secret: Option<Secret>,
}

impl Door {
    /// Gives each connection a thread, so that an idle one holds up no other.
    pub fn serve(self, handle: impl Fn(Request) -> Result<Reply> + Send + Sync + 'static) -> ! {
        let shared = Arc::new((self, handle));
        loop {
            let served = shared.0.listener.accept().and_then(|stream| {
                let shared = Arc::clone(&shared);
                thread::Builder::new().spawn(move || shared.0.converse(stream, &shared.1))
            });
            if let Err(error) = served {
                log::line(format_args!("Cannot take a connection: {error}"));
                thread::sleep(Duration::from_millis(100));
            }
        }
    }

    fn converse(&self, stream: Stream, handle: impl Fn(Request) -> Result<Reply>) -> Result<()> {
        let mut link = Link::new(stream, REQUEST_LIMIT);
        let challenge = secret::random()?;
        link.send(serde_json::to_vec(&Greeting {
            version: VERSION,
            challenge,
        })?)?;
        let salt: Vec<u8> = serde_json::from_slice(&link.receive(LARGEST_PREAMBLE)?)?;
        let cipher = self
            .secret
            .as_ref()
            .map(|secret| secret.cipher(&challenge, &salt));
        let answer = read_request(&mut link, cipher.as_ref()).and_then(handle);
        let mut answer = serde_json::to_vec(&answer.map_err(|error| format!("{error:#}")))?;
        if let Some(cipher) = &cipher {
            answer = cipher.seal(Message::Answer, &answer);
        }
        link.0.get_mut().deadline = Instant::now() + ANSWER_LIMIT;
        Ok(link.send(answer)?)
    }
}

fn read_request(link: &mut Link, cipher: Option<&Cipher>) -> Result<Request> {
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
    fn new(stream: Stream, limit: Duration) -> Self {
        let deadline = Instant::now() + limit;
        Self(BufReader::new(Timed { stream, deadline }))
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
    stream: Stream,
    deadline: Instant,
}

impl Timed {
    fn ready(&mut self) -> io::Result<&mut Stream> {
        match self.deadline.saturating_duration_since(Instant::now()) {
            Duration::ZERO => Err(io::ErrorKind::TimedOut.into()),
            left => self.stream.set_timeout(left).map(|()| &mut self.stream),
        }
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
