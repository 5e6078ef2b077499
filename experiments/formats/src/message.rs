//! The conversation between the supervisor and the agent, and between the agent and a workload.
//!
//! A frame is two little-endian 32-bit lengths, a JSON message, and a payload of raw bytes.

use std::io::{self, Read, Write};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::channel::Packet;
use crate::monitor::Monitor;
use crate::sampling::{KernelMap, Observed, UserStack};
use crate::workload::Workload;

/// The name of the virtio-serial port.
pub const PORT: &str = "org.0sim.agent";

/// Where a restored guest's new agent is written, in the guest.
pub const REPLACEMENT: &str = "/run/agent";
/// The agent's verb for taking the place of one that predates [`Request::Replace`].
pub const REPLACE_INIT: &str = "replace-init";
/// Begins the line that the agent leaves on the console if it has to give up.
pub const LAST_WORDS: &str = "0sim agent: ";

/// The limit on a message and on its payload, so that a sick guest cannot exhaust its host.
const MAX_PART: usize = 64 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Request {
    /// Answered by [`Reply::State`].
    Describe,
    /// Answered by [`Reply::ExitTimes`].
    TimeExits,
    /// Answered by [`Reply::Slept`].
    SleepOneSecond,
    /// Answered by any number of [`Reply::Output`] and [`Reply::Sample`], then
    /// [`Reply::Finished`].
    Run(Box<Run>),
    /// Starts to note what the host's samples cannot show. Answered by [`Reply::Kernel`].
    Observe { tsc_khz: u64 },
    /// Ends that. Answered by [`Reply::Observed`].
    Name(Vec<UserStack>),
    /// Answers [`Output::Progress`].
    Resume,
    /// Answered by [`Reply::Pong`], whatever else is going on.
    Ping,
    /// Sends SIGKILL to the workload.
    Kill,
    /// On a channel that the supervisor opens, the agent runs a further command.
    Channel(Packet),
    /// Makes the agent execute the payload, which answers with [`Reply::Ready`].
    ///
    /// A snapshot holds the agent of the release that saved it, so the framing, this request and
    /// its answer must never change. The rest of the conversation may.
    Replace,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub workload: Workload,
    pub tsc_khz: u64,
    pub monitors: Vec<Monitor>,
    /// Files to write first, and their values.
    pub settings: Vec<(String, String)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reply {
    /// Sent once, unasked, when the guest has booted.
    Ready,
    Pong,
    /// A channel that the agent opens asks for the next DIMM. The answer is a `Result<Size, String>`.
    Channel(Packet),
    State(GuestState),
    ExitTimes(ExitTimes),
    Slept {
        cycles: u64,
    },
    Kernel(KernelMap),
    Observed(Observed),
    Output(Output),
    /// A monitor's payload goes at the end of a result file.
    Sample {
        extension: String,
    },
    Finished {
        cycles: u64,
        error: Option<String>,
    },
}

/// What a workload produces.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Output {
    /// The payload goes at the end of a result file.
    Append {
        extension: String,
    },
    /// The payload goes at the top of a result file, in place of any earlier header.
    Header {
        extension: String,
    },
    /// An entry for the summary's `workload` section.
    Fact {
        name: String,
        value: serde_json::Value,
    },
    /// The workload waits for [`Request::Resume`], so no I/O is in flight when timing goes on.
    Progress {
        filled_bytes: u64,
        total_bytes: u64,
    },
    Warning(String),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GuestState {
    pub kernel: String,
    pub command_line: String,
    pub clock_source: String,
    pub meminfo: String,
    pub dmesg: String,
    /// The bits of `/proc/sys/kernel/tainted`.
    pub taint: u64,
    /// The mode of transparent huge pages; `None` if the kernel has none.
    pub huge_pages: Option<String>,
    /// The parameters on the kernel's command line that it shows no sign of having taken.
    pub unused_parameters: Vec<String>,
    /// Those of the guest's file systems that have no room left.
    pub full_file_systems: Vec<String>,
}

/// Cycles between two reads of the TSC, with and without a `cpuid` between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExitTimes {
    pub exit: Spread,
    pub empty: Spread,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spread {
    pub min: u64,
    pub median: u64,
}

impl Spread {
    pub fn of(mut cycles: Vec<u64>) -> Self {
        cycles.sort_unstable();
        Self {
            min: cycles[0],
            median: cycles[cycles.len() / 2],
        }
    }
}

/// Sends a frame with one write, since each write to a virtio port is an exit.
pub fn send(mut to: impl Write, message: &impl Serialize, payload: &[u8]) -> io::Result<()> {
    let message = serde_json::to_vec(message)?;
    let length = |part: &[u8]| u32::try_from(part.len()).map_err(io::Error::other);
    let lengths = [
        length(&message)?.to_le_bytes(),
        length(payload)?.to_le_bytes(),
    ];
    to.write_all(&[lengths.as_flattened(), &message, payload].concat())
}

/// Receives a frame. A peer that is gone, even halfway through one, gives `UnexpectedEof`.
pub fn receive<T: DeserializeOwned>(mut from: impl Read) -> io::Result<(T, Vec<u8>)> {
    let mut lengths = [[0; 4]; 2];
    from.read_exact(lengths.as_flattened_mut())?;
    let mut read_part = |length| {
        let length = u32::from_le_bytes(length) as usize;
        if length > MAX_PART {
            return Err(io::Error::other(format!(
                "a frame of {length} bytes is too long"
            )));
        }
        let mut part = vec![0; length];
        from.read_exact(&mut part).map(|()| part)
    };
    let message = serde_json::from_slice(&read_part(lengths[0])?)?;
    Ok((message, read_part(lengths[1])?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_arrives_whole_or_not_at_all() {
        let message = Output::Append {
            extension: "out".into(),
        };
        let mut wire = Vec::new();
        send(&mut wire, &message, b"\n\0\xff").unwrap();
        assert_eq!(receive(&wire[..]).unwrap(), (message, b"\n\0\xff".to_vec()));
        for cut in 0..wire.len() {
            let error = receive::<Output>(&wire[..cut]).unwrap_err();
            assert_eq!(error.kind(), io::ErrorKind::UnexpectedEof);
        }
    }

    #[test]
    fn an_absurd_length_is_refused() {
        let error = receive::<Output>(&[0xff; 8][..]).unwrap_err();
        assert!(error.to_string().contains("too long"));
    }
}
