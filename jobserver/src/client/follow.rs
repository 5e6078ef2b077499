//! Following jobs as they change. A server that restarts meanwhile is waited for.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal, Write};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::{list, print, warn};
use crate::job::{Id, State};
use crate::machine::Machine;
use crate::protocol::{ClientRequest, Listing, Ref, Selection, Tally};
use crate::time::{self, Millis};
use crate::transport::{Endpoint, NoAnswer};

const CANCELLATION_LIMIT: Duration = Duration::from_secs(20);
const RESTART_LIMIT: Duration = Duration::from_secs(600);
const QUIET_SPELL: Duration = Duration::from_secs(3);
const WATCHED_ROWS: u32 = 12;

/// The cancellation is on record already, so this only gives the processes time to end.
pub fn await_cancellation(server: &Endpoint, mut jobs: Vec<Id>) {
    time::poll(CANCELLATION_LIMIT, || {
        if !jobs.is_empty()
            && let Ok(under_way) = server.ask::<BTreeSet<Id>>(&ClientRequest::UnderWay)
        {
            jobs.retain(|job| under_way.contains(job));
        }
        jobs.is_empty()
    });
    if let Some(job) = jobs.iter().min() {
        warn(format!(
            "job {job} is still ending; `j job wait {job}` waits"
        ));
    }
}

pub fn wait(server: &Endpoint, mut jobs: Vec<Ref>, limit: Option<Millis>) -> Result<()> {
    let start = Instant::now();
    // `last` must not move on to a job that is added meanwhile.
    for job in jobs.iter_mut().filter(|job| matches!(job, Ref::Last)) {
        let last: Listing =
            server.ask(&ClientRequest::Jobs(Selection::new(vec![Ref::Last], false)))?;
        *job = last.jobs.first().map_or(Ref::Last, |last| Ref::Id(last.id));
    }
    let (request, mut stalls) = (ClientRequest::Tally(jobs), BTreeSet::new());
    let (mut tally, mut last_heard): (Tally, _) = (server.ask(&request)?, start);
    while !tally.keys().all(|state| state.is_final()) {
        ensure!(
            limit.is_none_or(|limit| start.elapsed() < time::duration(limit)),
            "timed out waiting, with {}",
            list::describe(&tally)
        );
        time::pause(start);
        if start.elapsed() > QUIET_SPELL {
            warn_of_stalls(server, &mut stalls);
        }
        match server.ask(&request) {
            Err(error) if error.is::<NoAnswer>() && last_heard.elapsed() < RESTART_LIMIT => {}
            answer => (tally, last_heard) = (answer?, Instant::now()),
        }
    }
    ensure!(
        tally.keys().all(|&state| state == State::Done),
        "not every job is done: {}; see `j job ls`",
        list::describe(&tally)
    );
    print(["OK"])
}

/// Warns of each stall once; `told` holds the warnings given so far.
fn warn_of_stalls(server: &Endpoint, told: &mut BTreeSet<String>) {
    let listing = server.ask(&ClientRequest::Rows(Selection::default(), 0));
    for stall in list::stalls(&listing.unwrap_or_default()) {
        if told.insert(stall.clone()) {
            warn(stall);
        }
    }
}

pub fn watch(server: &Endpoint, interval: Millis) -> Result<()> {
    let mut screen = overview(server)?;
    let mut shown = String::new();
    loop {
        if screen != shown {
            let mut stdout = io::stdout().lock();
            if stdout.is_terminal() {
                write!(stdout, "\x1b[H\x1b[J\x1b[?7l{screen}\x1b[?7h")?
            } else {
                writeln!(stdout, "{screen}")?
            }
            stdout.flush()?;
            shown = screen;
        }
        thread::sleep(time::duration(interval).max(time::SHORTEST_PAUSE));
        screen = overview(server).unwrap_or_else(|error| format!("{error:#}\n"));
    }
}

fn overview(server: &Endpoint) -> Result<String> {
    let rows = |selection, most| server.ask::<Listing>(&ClientRequest::Rows(selection, most));
    let tally = server.ask(&ClientRequest::Tally(Vec::new()))?;
    let machines: Vec<Machine> = server.ask(&ClientRequest::Machines)?;
    let mut listing = rows(Selection::default(), WATCHED_ROWS)?;
    let running = rows(Selection::new(Vec::new(), true), 0)?;
    (listing.jobs).retain(|job| running.jobs.iter().all(|other| other.id != job.id));
    listing.jobs.extend(running.jobs);
    listing.specs.extend(running.specs);

    let stalls = list::stalls(&listing).map(|stall| format!("warning: {stall}\n"));
    let (tally, stalls) = (list::describe(&tally), stalls.collect::<String>());
    let (machines, jobs) = (list::machine_table(&machines)?, list::job_table(&listing)?);
    Ok(format!("{tally}\n{stalls}\n{machines}\n{jobs}"))
}
