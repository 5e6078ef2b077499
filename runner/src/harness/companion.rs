//! What goes on beside the watching of a user's own program: its output, its terminal, a debugger.
//! Each has a connection of its own, so that none holds up the run's events.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result};
use formats::event::Phase;
use formats::program::COLLECTED;

use super::{output, supervisor, terminal};
use crate::remote::{Endpoint, Host};
use crate::ui;
use crate::workstation::tool::{Tool, command};

#[derive(Default)]
pub struct Companion {
    /// Leaves the program's output in its files alone.
    pub silent: bool,
    thread: Option<JoinHandle<Result<bool>>>,
}

impl Companion {
    pub fn notice(&mut self, phase: Phase, host: &Host, stem: &str) {
        let (endpoint, stem) = (host.endpoint().clone(), stem.to_owned());
        match phase {
            Phase::Debugger(port) => {
                if let Err(error) = serve_debugger(port, endpoint) {
                    ui::warn(format_args!("{error:#}"));
                }
            }
            Phase::Program if !self.silent => {
                self.thread = Some(thread::spawn(move || output::echo(endpoint, &stem)));
            }
            Phase::Terminal if !self.silent => {
                self.thread = Some(thread::spawn(|| terminal::attach(endpoint).map(|()| false)));
            }
            _ => {}
        }
    }

    /// Waits until all of the program's output is shown. Returns whether it ends within a line.
    pub fn finish(&mut self) -> Result<bool> {
        let thread = self.thread.take();
        thread.map_or(Ok(false), |thread| {
            thread.join().expect("it does not panic")
        })
    }
}

fn serve_debugger(port: u16, endpoint: Endpoint) -> Result<()> {
    let serve = move |listener: TcpListener| {
        for debugger in listener.incoming() {
            let debugger = debugger?;
            debugger.set_nodelay(true)?;
            let host = Host::connect(endpoint.clone())?;
            // Its leaving is no error, and another may come.
            let _ = host.converse(&supervisor::connect("debugger"), &debugger, &mut &debugger);
        }
        anyhow::Ok(())
    };
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .with_context(|| format!("cannot listen on port {port}; free it, then `runner attach`"))?;
    thread::spawn(move || serve(listener).inspect_err(ui::error));
    ui::note(format_args!(
        "In gdb, `target remote 127.0.0.1:{port}`, then `continue` starts the command"
    ));
    Ok(())
}

/// Unpacks what a run collected, if anything, into a folder beside its summary.
pub fn unpack_collected(summary: &Path) -> Result<()> {
    let archive = summary.with_extension(COLLECTED);
    if !archive.exists() {
        return Ok(());
    }
    let dir = summary.with_extension("collected");
    fs::create_dir_all(&dir)?;
    command("tar")
        .args([
            "--extract",
            "--no-same-owner",
            "--no-same-permissions",
            "--touch",
        ])
        .stdin(fs::File::open(archive)?)
        .current_dir(&dir)
        .run()?;
    ui::note(format_args!("Collected: {}", dir.display()));
    Ok(())
}
