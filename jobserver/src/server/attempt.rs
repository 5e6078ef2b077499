//! A job's way from its start to its end, step by step. Its machine is reserved throughout.

use formats::paths::RESULTS;
use formats::receipt::{Receipt, RunOutcome, UNKNOWN_HOST_KEY};
use formats::summary::Blame;
use serde::{Deserialize, Serialize};

use crate::executor::{Exit, Status};
use crate::job::Id;
use crate::time::{Millis, SECOND};

/// The pauses between tries.
const COPY_PAUSES: [Millis; 3] = [SECOND, 5 * SECOND, 15 * SECOND];
const ABORT_PAUSES: [Millis; 2] = [SECOND, 5 * SECOND];

#[derive(Clone, Debug, Serialize, Deserialize, derive_new::new)]
pub struct Attempt {
    /// New for each step, and never used again.
    #[new(default)]
    pub id: i64,
    pub job: Id,
    pub step: Step,
    #[new(default)]
    pub not_before: Millis,
    pub on_slurm: bool,
    /// How the job is to end, if it has been cancelled or has timed out.
    #[new(default)]
    pub stop: Option<Ending>,
    /// The job's record is to be erased when it ends.
    #[new(default)]
    pub forget: bool,
    /// The run that the current command has started.
    #[new(default)]
    pub receipt: Option<Receipt>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Step {
    Run {
        command: usize,
    },
    /// The runner has gone, but its run may not have. `failure` stands if the run cannot be found.
    Rejoin {
        command: usize,
        failure: Failure,
    },
    /// Makes sure that the run on the host is over.
    Abort {
        tries: usize,
        ending: Ending,
    },
    Copy {
        tries: usize,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Ending {
    Done,
    Cancelled,
    Failed(Failure),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub culprit: Culprit,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Culprit {
    /// The command is wrong, or too long for Slurm, and would be again.
    Command,
    Job,
    Host,
    UnknownHostKey,
    /// The server's own host, or Slurm.
    Neither,
}

#[derive(Debug, PartialEq)]
pub enum Next {
    Step(Step, Millis),
    /// The last command has succeeded, perhaps leaving results.
    Harvest(Option<String>),
    End(Ending),
}

impl Attempt {
    /// The job's time limit applies.
    pub fn is_running(&self) -> bool {
        matches!(self.step, Step::Run { .. } | Step::Rejoin { .. })
    }

    /// What follows the current step, for a job with this many commands.
    pub fn after(&self, exit: &Exit, commands: usize) -> Next {
        let outcome = self.receipt.as_ref().map(|receipt| receipt.outcome);
        let is_open = outcome == Some(RunOutcome::Open);
        let end = |ending| {
            if is_open {
                Next::Step(Step::Abort { tries: 0, ending }, 0)
            } else {
                Next::End(ending)
            }
        };
        let succeeded = exit.status == Status::Code(0);
        let was_stopped = matches!(exit.status, Status::Stopped | Status::OutOfTime);

        match (&self.step, &self.stop) {
            (Step::Abort { tries, ending }, stop) => {
                let (ending, tries) = (stop.as_ref().unwrap_or(ending).clone(), tries + 1);
                // Status 2 means that the host has no such run.
                let is_over = matches!(exit.status, Status::Code(0 | 2));
                match ABORT_PAUSES.get(tries - 1).filter(|_| !is_over) {
                    Some(&pause) => Next::Step(Step::Abort { tries, ending }, pause),
                    None => Next::End(ending),
                }
            }
            (_, Some(ending)) => end(ending.clone()),

            (Step::Copy { .. }, None) if succeeded => Next::End(Ending::Done),
            (Step::Copy { tries }, None) => {
                let failure = Failure::of(exit, None);
                let is_futile = failure.culprit == Culprit::UnknownHostKey;
                match COPY_PAUSES.get(*tries).filter(|_| !is_futile) {
                    Some(&pause) => Next::Step(Step::Copy { tries: tries + 1 }, pause),
                    None => Next::End(Ending::Failed(failure)),
                }
            }

            (Step::Run { command } | Step::Rejoin { command, .. }, None)
                if succeeded || outcome == Some(RunOutcome::Completed) =>
            {
                let of_run = |receipt: &Receipt| format!("{RESULTS}/{}.", receipt.stem);
                let of_run = self.receipt.as_ref().filter(|_| !succeeded).map(of_run);
                match command + 1 {
                    command if command < commands => Next::Step(Step::Run { command }, 0),
                    _ => Next::Harvest(of_run.or(exit.results.clone())),
                }
            }
            (&Step::Run { command }, None) if is_open && !was_stopped => {
                let failure = Failure::of(exit, outcome);
                Next::Step(Step::Rejoin { command, failure }, 0)
            }
            (Step::Rejoin { failure, .. }, None) if is_open => end(Ending::Failed(failure.clone())),
            (_, None) => end(Ending::Failed(Failure::of(exit, outcome))),
        }
    }
}

impl Failure {
    fn of(exit: &Exit, outcome: Option<RunOutcome>) -> Self {
        // `runner run` passes on any status of its command's, so the receipt knows better.
        let culprit = match (outcome, &exit.status) {
            (_, Status::OutOfTime) => Culprit::Command,
            (Some(RunOutcome::Failed(Blame::Workload)), _) => Culprit::Job,
            (Some(RunOutcome::Failed(Blame::Host)), _) => Culprit::Host,
            (_, Status::Code(2)) => Culprit::Command,
            (_, Status::Code(3)) if exit.complaint.contains(UNKNOWN_HOST_KEY) => {
                Culprit::UnknownHostKey
            }
            (_, Status::Code(3)) => Culprit::Host,
            (_, Status::Code(_) | Status::Signal(_)) => Culprit::Job,
            (_, Status::Stopped | Status::Lost(_)) => Culprit::Neither,
        };
        let mut message = match &exit.status {
            Status::Code(3) if culprit != Culprit::Job => "Host fault (exit status 3)".into(),
            Status::Code(code) => format!("Exit status {code}"),
            Status::Signal(signal) => format!("Killed by signal {signal}"),
            Status::Stopped => "Stopped by Slurm, a signal or a limit".into(),
            Status::OutOfTime => "Reached Slurm's time limit; give it a longer --timeout, or a \
                                  partition that allows more"
                .into(),
            Status::Lost(cause) => format!("Lost: {cause}"),
        };
        if !exit.complaint.is_empty() {
            message = message + ": " + exit.complaint.trim_start_matches("error: ");
        }
        Self { culprit, message }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RUN: Step = Step::Run { command: 0 };

    fn next(step: Step, outcome: Option<RunOutcome>, status: Status) -> Next {
        let mut attempt = Attempt::new(0, step, false);
        attempt.receipt = outcome.map(|outcome| Receipt {
            host: "m".into(),
            user: "u".into(),
            stem: "stem".into(),
            outcome,
        });
        attempt.after(&Exit::now(status), 1)
    }

    #[test]
    fn the_receipt_outweighs_the_status() {
        let outcome = Some(RunOutcome::Failed(Blame::Workload));
        let Next::End(Ending::Failed(failure)) = next(RUN, outcome, Status::Code(3)) else {
            panic!("the job goes on");
        };
        assert_eq!(failure.culprit, Culprit::Job);
    }

    #[test]
    fn a_completed_run_is_not_repeated_for_the_runners_own_copy() {
        assert_eq!(
            next(RUN, Some(RunOutcome::Completed), Status::Code(3)),
            Next::Harvest(Some("vm_shared/results/stem.".into()))
        );
    }

    #[test]
    fn a_run_that_cannot_be_rejoined_is_cancelled_and_then_given_up() {
        let mut steps = vec![RUN];
        let ending = loop {
            match next(
                steps.last().unwrap().clone(),
                Some(RunOutcome::Open),
                Status::Code(3),
            ) {
                Next::Step(step, _) => steps.push(step),
                end => break end,
            }
        };
        use Step::{Abort, Rejoin, Run};
        assert!(matches!(
            steps[..],
            [
                Run { .. },
                Rejoin { .. },
                Abort { .. },
                Abort { .. },
                Abort { .. }
            ]
        ));
        assert!(matches!(ending, Next::End(Ending::Failed(it)) if it.culprit == Culprit::Host));
    }
}
