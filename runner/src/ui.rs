//! Everything the runner tells the user on stderr: bars on a terminal, plain lines elsewhere.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::Result;
use chrono::{DateTime, Local};
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// How often a log gets a line about a step that is still going.
const LOG_INTERVAL: Duration = Duration::from_secs(15);
const SPINNER: &str = "{spinner} {prefix} [{elapsed}] {wide_msg}";
const BAR: &str = "{spinner} {prefix} [{elapsed}] {bar:24} {percent:>3}% {wide_msg}";

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

pub fn note(message: impl Display) {
    // A closed stderr is no reason to abandon a run.
    let _ = BARS.suspend(|| writeln!(io::stderr(), "{message}"));
}

pub fn warn(message: impl Display) {
    note(format_args!("warning: {message}"));
}

pub fn error(error: &anyhow::Error) {
    note(format_args!("error: {error:#}"));
}

/// Whether stdout or stderr is a pipe that nobody reads any more.
pub fn has_lost_a_reader() -> bool {
    let (stdout, stderr) = (io::stdout(), io::stderr());
    let mut streams = [stdout.as_fd(), stderr.as_fd()]
        .map(|stream| PollFd::from_borrowed_fd(stream, PollFlags::empty()));
    // With no events asked for, only an error or a hang-up counts.
    poll(&mut streams, Some(&Timespec::default())).is_ok_and(|broken| broken > 0)
}

/// A time in seconds since 1970, to the minute.
pub fn local_time(seconds: u64) -> String {
    let time = UNIX_EPOCH + Duration::from_secs(seconds);
    DateTime::<Local>::from(time).format("%F %R").to_string()
}

/// Asks a yes-or-no question. Returns `None` when there is no terminal to ask on.
pub fn confirm(question: impl Display) -> Result<Option<bool>> {
    if !can_ask() {
        return Ok(None);
    }
    BARS.suspend(|| {
        write!(io::stderr(), "{question} [y/N] ")?;
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        Ok(Some(matches!(&*answer.trim().to_lowercase(), "y" | "yes")))
    })
}

/// Asks for a line that is not echoed. Returns `None` when there is no terminal to ask on.
pub fn ask_unseen(question: &str) -> Result<Option<String>> {
    let ask = || {
        write!(io::stderr(), "{question}")?;
        console::Term::stderr().read_secure_line()
    };
    Ok(can_ask().then(|| BARS.suspend(ask)).transpose()?)
}

fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Shows `title` while `work` runs, then how long it took.
pub fn step<T>(title: impl Display, work: impl FnOnce(&Step) -> Result<T>) -> Result<T> {
    let step = Step::start(title);
    let value = work(&step)?;
    step.finish();
    Ok(value)
}

/// Work in progress. Dropping it unfinished removes it from the screen.
pub struct Step {
    bar: ProgressBar,
    last_logged: Mutex<Instant>,
}

impl Step {
    pub fn start(title: impl Display) -> Self {
        let bar = ProgressBar::no_length()
            .with_style(style(SPINNER))
            .with_prefix(title.to_string());
        let bar = BARS.add(bar);
        if bar.is_hidden() {
            note(format_args!("{title}..."));
        } else {
            bar.enable_steady_tick(Duration::from_millis(200));
        }
        let last_logged = Mutex::new(Instant::now());
        Self { bar, last_logged }
    }

    /// Says what is happening now. It may be called often.
    pub fn status(&self, message: impl Display) {
        self.bar.set_message(message.to_string());
        let mut last_logged = self.last_logged.lock().expect("printing does not panic");
        if self.bar.is_hidden() && last_logged.elapsed() >= LOG_INTERVAL {
            *last_logged = Instant::now();
            note(format_args!("{}: {message}", self.bar.prefix()));
        }
    }

    /// Like [`Step::status`], with a bar filled to `done` of `total`.
    pub fn progress(&self, done: u64, total: u64, message: impl Display) {
        if self.bar.length().is_none() {
            self.bar.set_style(style(BAR));
        }
        self.bar.set_length(total);
        self.bar.set_position(done);
        self.status(message);
    }

    pub fn finish(self) {
        self.bar.finish_and_clear();
        let (title, seconds) = (self.bar.prefix(), self.bar.elapsed().as_secs_f64());
        note(format_args!("{title}: done in {seconds:.1} s"));
    }
}

impl Drop for Step {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
        BARS.remove(&self.bar);
    }
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the templates are valid")
}
