//! Answering the supervisor.

use std::fs::File;
use std::io;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use formats::channel::Channels;
use formats::message::{self, Reply, Request};

use crate::child::Child;
use crate::describe::describe;
use crate::observe::{self, Observer};
use crate::workloads::program::exec;
use crate::{calibrate, hotplug, replace, tsc};

pub const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// The sending half of the port, which threads share without mixing their frames.
#[derive(Clone)]
pub struct Replies(Arc<Mutex<File>>);

impl Replies {
    pub fn send(&self, reply: &Reply, payload: &[u8]) -> Result<()> {
        let port = self.0.lock().expect("a panic ends the agent");
        message::send(&*port, reply, payload).context("cannot write to the host")
    }
}

/// Returns only on failure: the supervisor ends it by killing it, or its guest.
pub fn serve(port: File) -> Result<()> {
    let replies = Replies(Arc::new(Mutex::new(port.try_clone()?)));
    let mut workload: Option<Child> = None;
    let mut observer: Option<Observer> = None;
    let link = replies.clone();
    let channels = Channels::new(move |packet, payload| {
        link.send(&Reply::Channel(packet), payload)
            .map_err(io::Error::other)
    });
    hotplug::listen(channels.clone())?;

    // Reads give end-of-file until the host has connected, whereas this write waits for it.
    replies.send(&Reply::Ready, &[])?;
    loop {
        let (request, payload) = message::receive(&port).context("cannot read from the host")?;
        match request {
            Request::Describe => replies.send(&Reply::State(describe()), &[])?,
            Request::TimeExits => replies.send(&Reply::ExitTimes(calibrate::time_exits()?), &[])?,
            Request::SleepOneSecond => {
                let start = tsc::now();
                thread::sleep(Duration::from_secs(1));
                replies.send(
                    &Reply::Slept {
                        cycles: tsc::since(start),
                    },
                    &[],
                )?;
            }
            Request::Run(run) => match Child::start(&run, replies.clone()) {
                Ok(child) => workload = Some(child),
                Err(error) => {
                    let error = Some(format!("{error:#}"));
                    replies.send(&Reply::Finished { cycles: 0, error }, &[])?;
                }
            },
            Request::Observe { tsc_khz } => {
                let kernel = observe::kernel_map();
                observer = Some(Observer::start(tsc_khz)?);
                replies.send(&Reply::Kernel(kernel), &[])?;
            }
            Request::Name(stacks) => {
                let observed = observer.take().map(|observer| observer.finish(&stacks));
                replies.send(&Reply::Observed(observed.unwrap_or_default()), &[])?;
            }
            Request::Ping => replies.send(&Reply::Pong, &[])?,
            Request::Resume => workload.iter().for_each(Child::resume),
            Request::Kill => workload.iter().for_each(Child::kill),
            Request::Channel(packet) => {
                // A guest that is out of processes drops the stream, which tells the user.
                if let Ok(Some(stream)) = channels.receive(packet, payload) {
                    let _ = exec::start(stream);
                }
            }
            Request::Replace => replace::this_process(&payload)?,
        }
    }
}
