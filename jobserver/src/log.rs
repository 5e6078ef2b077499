//! The server's log, on stderr. A reader that stalls loses lines, and does not stall the queue.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::LazyLock;
use std::sync::mpsc::{self, SyncSender};
use std::thread;

use crate::time;

const BACKLOG: usize = 4096;

static LINES: LazyLock<SyncSender<String>> = LazyLock::new(|| {
    let (sender, lines) = mpsc::sync_channel::<String>(BACKLOG);
    thread::spawn(move || {
        for line in lines {
            let _ = io::stderr().write_all(line.as_bytes());
        }
    });
    sender
});

pub fn line(message: impl Display) {
    let _ = LINES.try_send(format!("{} {message:#}\n", time::iso(time::now())));
}
