//! Any number of byte streams over the one link between the supervisor and the agent.
//!
//! Each chunk is acknowledged before the next is sent, so a stream that nobody reads holds up
//! neither the other streams nor the link.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

const CHUNK_BYTES: usize = 32 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Packet {
    channel: u64,
    kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Kind {
    Open,
    /// The payload is the next chunk.
    Data,
    Ack,
    Close,
}

type Transmit = dyn Fn(Packet, &[u8]) -> io::Result<()> + Send + Sync;

struct Channel {
    chunks: SyncSender<Vec<u8>>,
    acks: SyncSender<()>,
}

/// One end of the link. Either end may open a channel.
#[derive(Clone)]
pub struct Channels {
    transmit: Arc<Transmit>,
    open: Arc<Mutex<HashMap<u64, Channel>>>,
}

impl Channels {
    pub fn new(transmit: impl Fn(Packet, &[u8]) -> io::Result<()> + Send + Sync + 'static) -> Self {
        Self {
            transmit: Arc::new(transmit),
            open: Arc::default(),
        }
    }

    /// Joins `stream` to a new stream at the other end.
    pub fn open(&self, stream: UnixStream) -> io::Result<()> {
        // A counter would meet the numbers of channels that were open in a snapshot.
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let channel = now.as_secs() << 32 | u64::from(now.subsec_nanos());
        self.attach(channel, stream, Some(Kind::Open))
    }

    /// Acts on a packet from the other end. If it opens a channel, returns the new stream.
    pub fn receive(&self, packet: Packet, payload: Vec<u8>) -> io::Result<Option<UnixStream>> {
        if packet.kind == Kind::Open {
            let (ours, new) = UnixStream::pair()?;
            return self.attach(packet.channel, ours, None).map(|()| Some(new));
        }
        let mut open = self.lock();
        let is_alive = open
            .get(&packet.channel)
            .is_some_and(|it| match packet.kind {
                Kind::Data => it.chunks.try_send(payload).is_ok(),
                Kind::Ack => it.acks.try_send(()).is_ok(),
                Kind::Open | Kind::Close => false,
            });
        if !is_alive {
            open.remove(&packet.channel);
        }
        Ok(None)
    }

    /// Ends every stream. The other end has been told by the time that this returns.
    pub fn close_all(&self) {
        let open = std::mem::take(&mut *self.lock());
        for channel in open.into_keys() {
            // The other end may be what has failed.
            let _ = (self.transmit)(
                Packet {
                    channel,
                    kind: Kind::Close,
                },
                &[],
            );
        }
    }

    fn attach(&self, channel: u64, stream: UnixStream, first: Option<Kind>) -> io::Result<()> {
        let (chunks, inbound) = mpsc::sync_channel::<Vec<u8>>(1);
        let (acks, acknowledged) = mpsc::sync_channel(1);
        self.lock().insert(channel, Channel { chunks, acks });
        let this = self.clone();
        let send = move |kind, payload: &[u8]| (this.transmit)(Packet { channel, kind }, payload);
        first.map_or(Ok(()), |kind| send(kind, &[]))?;

        let (mut writer, acknowledge) = (stream.try_clone()?, send.clone());
        thread::spawn(move || {
            for chunk in inbound {
                // If the stream or the link has gone, the other thread closes the channel.
                let _ = writer.write_all(&chunk);
                let _ = acknowledge(Kind::Ack, &[]);
            }
            writer.shutdown(Shutdown::Both)
        });
        let this = self.clone();
        thread::spawn(move || {
            let mut chunk = vec![0; CHUNK_BYTES];
            while let Ok(length @ 1..) = (&stream).read(&mut chunk)
                && send(Kind::Data, &chunk[..length]).is_ok()
                && acknowledged.recv().is_ok()
            {}
            this.lock().remove(&channel);
            send(Kind::Close, &[])
        });
        Ok(())
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<u64, Channel>> {
        self.open.lock().expect("its holders do not panic")
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// One end of a link, and the streams that open at the other.
    fn link() -> (Channels, mpsc::Receiver<UnixStream>) {
        let (opened, streams) = mpsc::channel();
        let [(near, from_near), (far, from_far)] = [(); 2].map(|()| {
            let (wire, packets) = mpsc::channel();
            let transmit = move |packet, bytes: &[u8]| {
                wire.send((packet, bytes.to_vec()))
                    .map_err(io::Error::other)
            };
            (Channels::new(transmit), packets)
        });
        for (end, packets) in [(far, from_near), (near.clone(), from_far)] {
            let opened = opened.clone();
            thread::spawn(move || {
                for (packet, bytes) in packets {
                    if let Some(stream) = end.receive(packet, bytes).unwrap() {
                        opened.send(stream).unwrap();
                    }
                }
            });
        }
        (near, streams)
    }

    #[test]
    fn a_stream_that_nobody_reads_holds_up_no_other_and_loses_nothing() {
        let (channels, streams) = link();
        let bytes: Vec<u8> = (0..=250).cycle().take(4 << 20).collect();
        let [stalled, busy] = [(); 2].map(|()| {
            let (mut ours, theirs) = UnixStream::pair().unwrap();
            channels.open(theirs).unwrap();
            let bytes = bytes.clone();
            thread::spawn(move || ours.write_all(&bytes));
            streams.recv().unwrap()
        });
        for mut stream in [busy, stalled] {
            let mut received = Vec::new();
            stream
                .set_read_timeout(Some(Duration::from_secs(60)))
                .unwrap();
            stream.read_to_end(&mut received).unwrap();
            assert!(received == bytes);
        }
    }
}
