//! Messages to a Slack-style webhook, sent from a thread of their own.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;
use std::{env, mem, thread};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::store::Store;
use crate::job::{JobRecord, Spec};
use crate::log;
use crate::time::{self, Millis};

pub const URL_VARIABLE: &str = "SLACK_API";
const USER_VARIABLE: &str = "SLACK_USER";
/// Past this many, news waits for nobody and is dropped.
const BACKLOG: usize = 10_000;
const MOST_LINES: usize = 50;
const LONGEST_COMMAND: usize = 300;
/// Slack takes one message a second.
const PAUSE: Duration = Duration::from_secs(1);
const CURL_ARGS: &str = "--disable --config - --silent --show-error --fail --globoff \
    --proto =http,https --max-time 15 --retry 2 --retry-max-time 30 \
    --header Content-Type:application/json";

#[derive(clap::Args)]
#[command(next_help_heading = "Notifications, to the webhook in `j var set SLACK_API URL`")]
#[group(id = "notifications")]
pub struct Options {
    /// How often to sum up what has happened; 0 is never.
    #[arg(long = "summary_interval", value_name = "MIN", default_value = "30")]
    #[arg(value_parser = time::minutes)]
    summary_interval: Millis,

    /// Tell of every job that starts.
    #[arg(long = "notify_running")]
    running: bool,

    /// Tell of every job that completes.
    #[arg(long = "notify_complete")]
    complete: bool,

    /// Tell of every job whose results have been copied.
    #[arg(long = "notify_copied")]
    copied: bool,

    /// Tell of every job that fails.
    #[arg(long = "notify_fail")]
    fail: bool,

    /// Tell of every machine that is taken out of its class.
    #[arg(long = "notify_machine_broken")]
    machine_broken: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum Event {
    #[strum(to_string = "started running")]
    Running,
    #[strum(to_string = "completed")]
    Completed,
    #[strum(to_string = "had results copied")]
    Copied,
    #[strum(to_string = "failed")]
    Failed,
    #[strum(to_string = "left a machine broken")]
    MachineBroken,
}

pub struct News {
    pub event: Event,
    pub text: String,
    /// Whether the job's own `--notify` asked for this message.
    pub is_asked_for: bool,
}

impl News {
    pub fn of_job(event: Event, job: &JobRecord, spec: &Spec) -> Self {
        let (id, command) = (job.id, spec.public_command(job.point));
        let machine = job.machine.as_deref().unwrap_or("Slurm");
        let mut text = format!("Job {id} {event} on {machine}: {command:.LONGEST_COMMAND$}");
        if let Some(error) = &job.error {
            text = format!("{text}: {error}");
        }
        Self {
            event,
            text,
            is_asked_for: spec.notify && event != Event::Running,
        }
    }
}

#[derive(Clone)]
struct Webhook {
    url: String,
    user: Option<String>,
}

pub struct Notifier(SyncSender<(Webhook, News)>);

impl Notifier {
    pub fn start(options: Options) -> Self {
        let (sender, inbox) = mpsc::sync_channel(BACKLOG);
        thread::spawn(move || deliver(&options, &inbox));
        Self(sender)
    }

    pub fn tell(&self, news: Vec<News>, store: &Store) -> Result<()> {
        if news.is_empty() {
            return Ok(());
        }
        let mut variables = store.variables()?;
        let mut setting = |name| {
            let value = variables.remove(name).or_else(|| env::var(name).ok());
            value.filter(|value| !value.is_empty())
        };
        let user = setting(USER_VARIABLE);
        let webhook = setting(URL_VARIABLE).map(|url| Webhook { url, user });
        for news in news {
            log::line(&news.text);
            if let Some(webhook) = &webhook {
                let _ = self.0.try_send((webhook.clone(), news));
            }
        }
        Ok(())
    }
}

fn deliver(options: &Options, inbox: &Receiver<(Webhook, News)>) {
    let mut counts = BTreeMap::<Event, u32>::new();
    let mut webhook = None;
    let mut summary_due = None;
    loop {
        let patience = summary_due.map_or(Duration::MAX, |due| time::duration(due - time::now()));
        let first = inbox.recv_timeout(patience).ok();
        let mut lines = Vec::new();
        for (latest, news) in first.into_iter().chain(inbox.try_iter()) {
            webhook = Some(latest);
            *counts.entry(news.event).or_default() += 1;
            if news.is_asked_for || options.tell_of(news.event) {
                lines.push(news.text);
            }
        }
        if lines.len() > MOST_LINES {
            let more = lines.split_off(MOST_LINES).len();
            lines.push(format!("... and {more} more; see the server's log"));
        }

        if summary_due.take_if(|due| *due <= time::now()).is_some() {
            let counts = mem::take(&mut counts).into_iter();
            let counts = counts.map(|(event, count)| format!("{count} {event}"));
            lines.push(format!("Summary of jobs: {}", counts.format(", ")));
        } else if options.summary_interval > 0 {
            summary_due.get_or_insert(time::now() + options.summary_interval);
        }

        if let Some(webhook) = webhook.as_ref().filter(|_| !lines.is_empty()) {
            if let Err(error) = webhook.post(&lines.join("\n")) {
                log::line(format_args!("Cannot notify {URL_VARIABLE}: {error:#}"));
            }
            thread::sleep(PAUSE);
        }
    }
}

impl Options {
    fn tell_of(&self, event: Event) -> bool {
        match event {
            Event::Running => self.running,
            Event::Completed => self.complete,
            Event::Copied => self.copied,
            Event::Failed => self.fail,
            Event::MachineBroken => self.machine_broken,
        }
    }
}

impl Webhook {
    fn post(&self, text: &str) -> Result<()> {
        // Slack would read `<!channel>` in a command as a call to everyone.
        let mut text = (text.replace('&', "&amp;").replace('<', "&lt;")).replace('>', "&gt;");
        if let Some(user) = &self.user {
            text = format!("<@{}> {text}", user.trim_start_matches('@'));
        }
        let body = serde_json::json!({ "text": text }).to_string();

        // The URL is a secret, and arguments are public. curl reads strings as JSON writes them.
        let [url, body] = [&self.url, &body].map(|text| serde_json::Value::from(text.as_str()));
        let output = duct::cmd("curl", CURL_ARGS.split(' '))
            .stdin_bytes(format!("url = {url}\ndata-raw = {body}\n"))
            .stdout_null()
            .stderr_capture()
            .unchecked()
            .run()
            .context("cannot run curl; install it")?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{}", complaint.trim());
        Ok(())
    }
}
