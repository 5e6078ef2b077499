//! Threads, one on each core, that start and end a piece of work together.

use std::hint::spin_loop;
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use anyhow::Result;

use crate::{cores, tsc};

pub struct Team {
    pub threads: usize,
    limit_cycles: u64,
    gave_up: AtomicBool,
}

pub struct Member<'a> {
    pub index: usize,
    team: &'a Team,
    start: u64,
}

impl Team {
    pub fn new(threads: usize, limit_cycles: u64) -> Self {
        Self {
            threads,
            limit_cycles,
            gave_up: AtomicBool::new(false),
        }
    }

    pub fn gave_up(&self) -> bool {
        self.gave_up.load(Ordering::Relaxed)
    }

    /// Gives up if work that began at `start` has gone on too long.
    pub fn check_time(&self, start: u64) {
        if tsc::since(start) > self.limit_cycles {
            self.gave_up.store(true, Ordering::Relaxed);
        }
    }

    pub fn spin_until(&self, counter: &AtomicUsize, value: usize, relax: impl Fn()) {
        while counter.load(Ordering::Acquire) != value && !self.gave_up() {
            relax();
        }
    }

    /// The cycles from the first start to the last end of `work`.
    pub fn time(&self, work: impl Fn(&Member) -> Result<()> + Sync) -> Result<u64> {
        let meet = |arrived: &AtomicUsize| {
            arrived.fetch_add(1, Ordering::AcqRel);
            self.spin_until(arrived, self.threads, spin_loop);
        };
        let asleep = Barrier::new(self.threads);
        let (awake, finished) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let spans = cores::in_parallel(0..self.threads, |index| {
            asleep.wait();
            meet(&awake);
            let (team, start) = (self, tsc::now());
            let outcome = work(&Member { index, team, start });
            let end = tsc::now();
            // A thread that exits would interrupt the others to flush their TLBs.
            meet(&finished);
            outcome.map(|()| (start, end))
        })?;
        Ok(whole_span(&spans))
    }
}

/// From the first start to the last end.
pub fn whole_span(spans: &[(u64, u64)]) -> u64 {
    let start = spans.iter().map(|span| span.0).min().unwrap_or(0);
    let end = spans.iter().map(|span| span.1).max().unwrap_or(0);
    end - start
}

impl Member<'_> {
    /// Which of `count` rounds fall to this thread, until the team gives up.
    pub fn share(&self, count: usize) -> impl Iterator<Item = usize> {
        let rounds = (self.index..count).step_by(self.team.threads);
        rounds.take_while(|_| !self.team.gave_up())
    }

    pub fn check_time(&self) {
        self.team.check_time(self.start);
    }
}
