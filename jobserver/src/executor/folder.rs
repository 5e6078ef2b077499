//! The files through which the server and a step's step runner talk. Each appears whole.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use formats::receipt::Receipt;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::time::{self, Millis};

const ORDER: &str = "order";
const CLAIM: &str = "claim";
const STOP: &str = "stop";
const EXIT: &str = "exit";
const RECEIPT: &str = "receipt";
const LOCK: &str = "lock";

#[derive(Debug, Serialize, Deserialize)]
pub struct Order {
    pub program: PathBuf,
    /// A `{MACHINE}` left in the arguments stands for the node that Slurm chooses.
    pub args: Vec<String>,
    pub dir: PathBuf,
    /// Takes stdout; stderr goes to the same name plus `.err`.
    pub log: PathBuf,
    pub limit: Option<Millis>,
    /// A first try at copying the results, while Slurm still reserves the node.
    pub fetch: Option<Fetch>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Fetch {
    pub program: PathBuf,
    pub results_dir: String,
}

impl Fetch {
    pub const LIMIT: Millis = 60 * time::MINUTE;

    /// `login` is `USER@HOST`.
    pub fn args(&self, login: &str, results: &str) -> Vec<String> {
        let (user, host) = login.rsplit_once('@').unwrap_or(("-", login));
        // Without a slash, the path would be taken for a run's name.
        let here = if results.contains('/') { "" } else { "./" };
        let (dir, prefix) = (&self.results_dir, format!("{here}{results}"));
        let args = ["fetch", "--results_dir", dir, "--", host, user, &prefix];
        args.map(String::from).into()
    }

    /// A runner that leaves no receipt is taken to use the account that `ssh` would.
    pub fn login(receipt: Option<&Receipt>, machine: &str) -> String {
        receipt.map_or(machine.into(), |receipt| {
            format!("{}@{}", receipt.user, receipt.host)
        })
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Claim {
    /// The server made the claim, so that no step runner can.
    pub withdrawn: bool,
    pub at: Option<Millis>,
    pub node: Option<String>,
    /// The Slurm job's id, as `squeue` spells it.
    pub slurm_job: Option<String>,
}

/// Written once every process of the step has ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Exit {
    pub at: Millis,
    pub status: Status,
    /// The last line of stderr.
    pub complaint: String,
    /// The path in the last `RESULTS:` line of stdout.
    pub results: Option<String>,
    pub copied: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    Code(i32),
    Signal(i32),
    /// The step runner was told to stop, or the order's limit ran out.
    Stopped,
    /// Slurm ended the step at its own time limit.
    OutOfTime,
    /// The step runner died, or could not start the program.
    Lost(String),
}

impl Exit {
    pub fn now(status: Status) -> Self {
        Self {
            at: time::now(),
            status,
            complaint: String::new(),
            results: None,
            copied: false,
        }
    }
}

pub enum Progress {
    Unclaimed,
    Withdrawn,
    Running(Claim),
    Ended(Claim, Exit),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Folder(pub PathBuf);

impl Folder {
    pub fn name(&self) -> String {
        let name = self.0.file_name().unwrap_or_default();
        name.to_string_lossy().into()
    }

    pub fn place(&self, order: &Order) -> io::Result<()> {
        fs::create_dir_all(&self.0)?;
        self.write(ORDER, order)
    }

    pub fn order(&self) -> io::Result<Option<Order>> {
        self.read(ORDER)
    }

    /// Claims the step, and returns whether this claim is the first.
    pub fn claim(&self, claim: &Claim) -> io::Result<bool> {
        self.write_once(CLAIM, claim)
    }

    /// Makes sure that the step never starts, unless it has.
    pub fn withdraw(&self) -> io::Result<bool> {
        fs::create_dir_all(&self.0)?;
        self.claim(&Claim {
            withdrawn: true,
            ..Claim::default()
        })
    }

    pub fn stop(&self) -> io::Result<()> {
        if self.stopping_for().is_none() && !self.withdraw()? {
            File::create(self.0.join(STOP))?;
        }
        Ok(())
    }

    pub fn stopping_for(&self) -> Option<Duration> {
        let asked = fs::metadata(self.0.join(STOP)).and_then(|stop| stop.modified());
        Some(asked.ok()?.elapsed().unwrap_or_default())
    }

    /// The first record stands.
    pub fn record(&self, exit: &Exit) -> io::Result<()> {
        self.write_once(EXIT, exit).map(drop)
    }

    pub fn progress(&self) -> io::Result<Progress> {
        let damaged = || Exit::now(Status::Lost("its exit record is damaged".into()));
        let exit = self.read_or(EXIT, damaged)?;
        let claim = self.read_or(CLAIM, Claim::default)?;
        Ok(match (claim, exit) {
            (Some(claim), _) if claim.withdrawn => Progress::Withdrawn,
            (claim, Some(exit)) => Progress::Ended(claim.unwrap_or_default(), exit),
            (Some(claim), None) => Progress::Running(claim),
            (None, None) => Progress::Unclaimed,
        })
    }

    pub fn receipt_path(&self) -> PathBuf {
        self.0.join(RECEIPT)
    }

    pub fn receipt(&self) -> Option<Receipt> {
        self.read(RECEIPT).ok()?
    }

    /// Waits until no local step runner lives. A new one inherits the lock.
    pub fn lock(&self) -> io::Result<File> {
        let file = File::create(self.0.join(LOCK))?;
        file.lock().map(|()| file)
    }

    pub fn remove(&self) -> io::Result<()> {
        // The order goes first: a late step runner may claim the folder again, but finds no work.
        match fs::remove_file(self.0.join(ORDER)) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
            _ => fs::remove_dir_all(&self.0),
        }
    }

    pub(super) fn read<T: DeserializeOwned>(&self, name: &str) -> io::Result<Option<T>> {
        match fs::read(self.0.join(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            bytes => Ok(Some(serde_json::from_slice(&bytes?)?)),
        }
    }

    /// A loss of power can leave a file empty. That it exists is then all that is known.
    fn read_or<T: DeserializeOwned>(
        &self,
        name: &str,
        stand_in: fn() -> T,
    ) -> io::Result<Option<T>> {
        self.read(name).or_else(|error| match error.kind() {
            ErrorKind::UnexpectedEof | ErrorKind::InvalidData => Ok(Some(stand_in())),
            _ => Err(error),
        })
    }

    pub(super) fn write(&self, name: &str, value: &impl Serialize) -> io::Result<()> {
        draft(&self.0, value)?.persist(self.0.join(name))?;
        Ok(())
    }

    fn write_once(&self, name: &str, value: &impl Serialize) -> io::Result<bool> {
        match draft(&self.0, value)?.persist_noclobber(self.0.join(name)) {
            Ok(_) => Ok(true),
            Err(refusal) if refusal.error.kind() == ErrorKind::AlreadyExists => Ok(false),
            Err(refusal) => Err(refusal.error),
        }
    }
}

fn draft(dir: &Path, value: &impl Serialize) -> io::Result<NamedTempFile> {
    let mut draft = NamedTempFile::new_in(dir)?;
    draft.write_all(&serde_json::to_vec(value)?)?;
    Ok(draft)
}
