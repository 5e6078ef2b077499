//! Host settings that a run changes. Each old value is on disk before the new one is set, so
//! even a supervisor that was killed can be cleaned up after.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use formats::kernel;
use serde::{Deserialize, Serialize};

use super::lock::{HostLock, RUNTIME_DIR};

const FORMAT: u32 = 1;
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Knob {
    File(PathBuf),
    /// A parameter that can be set only as its module is loaded.
    Module {
        name: String,
        parameter: String,
    },
}

pub type Setting = (Knob, String);

impl Knob {
    pub fn path(&self) -> PathBuf {
        match self {
            Knob::File(path) => path.clone(),
            Knob::Module { name, parameter } => {
                format!("/sys/module/{name}/parameters/{parameter}").into()
            }
        }
    }

    pub fn read(&self) -> Result<String> {
        let path = self.path();
        let text = fs::read_to_string(&path)
            .with_context(|| format!("the host's kernel lacks {}", path.display()))?;
        Ok(kernel::setting_value(&text).into())
    }

    fn write(&self, value: &str) -> Result<()> {
        match self {
            Knob::File(path) => write_once_free(path, value),
            Knob::Module { name, parameter } => reload(name, &format!("{parameter}={value}")),
        }
        .with_context(|| format!("cannot set {} to {value}", self.path().display()))
    }
}

/// A setting may be in use by a workload that has been killed, until that is gone.
fn write_once_free(path: &Path, value: &str) -> Result<()> {
    let start = Instant::now();
    loop {
        // Without its newline, an empty value would be no write at all.
        match fs::write(path, format!("{value}\n")) {
            Err(error) if error.kind() == ErrorKind::ResourceBusy && start.elapsed() < PATIENCE => {
                thread::sleep(Duration::from_millis(100));
            }
            result => return Ok(result?),
        }
    }
}

fn reload(module: &str, parameter: &str) -> Result<()> {
    if Path::new("/sys/module").join(module).exists() {
        super::run("rmmod", &[module]).context("stop the host's other virtual machines first")?;
    }
    super::run("modprobe", &[module, parameter]).map(drop)
}

#[derive(Serialize, Deserialize)]
struct Saved {
    format: u32,
    settings: Vec<Setting>,
}

/// The right to change the host's settings, and the file that remembers the old ones.
pub struct Knobs {
    saved: PathBuf,
}

impl Knobs {
    pub fn new(_held: &HostLock) -> Knobs {
        Knobs {
            saved: Path::new(RUNTIME_DIR).join("knobs.json"),
        }
    }

    pub fn set(&self, settings: &[Setting]) -> Result<()> {
        let mut old = self.load()?;
        for (knob, value) in settings {
            let current = knob.read()?;
            // Even one that is right is remembered, since a workload may go on to change it.
            old.push((knob.clone(), current.clone()));
            self.save(&old)?;
            if current != *value {
                knob.write(value)?;
                let now = knob.read()?;
                ensure!(
                    kernel::setting_holds(&now, value),
                    "{} was set to {value}, but is {now}",
                    knob.path().display()
                );
            }
        }
        Ok(())
    }

    /// Puts back all that it can. What it cannot stays on file for the next attempt.
    pub fn restore(&self) -> Result<()> {
        let mut result = Ok(());
        let mut stuck = Vec::new();
        for (knob, value) in self.load()?.into_iter().rev() {
            if knob.read().is_ok_and(|current| current == value) {
                continue;
            }
            if let Err(error) = knob.write(&value) {
                stuck.insert(0, (knob, value));
                result = Err(error);
            }
        }
        self.save(&stuck).and(result)
    }

    fn load(&self) -> Result<Vec<Setting>> {
        match fs::read(&self.saved) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            bytes => Ok(serde_json::from_slice::<Saved>(&bytes?)?.settings),
        }
    }

    fn save(&self, settings: &[Setting]) -> Result<()> {
        let saved = Saved {
            format: FORMAT,
            settings: settings.into(),
        };
        let draft = self.saved.with_extension("new");
        fs::write(&draft, serde_json::to_vec(&saved)?)?;
        Ok(fs::rename(draft, &self.saved)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_process_can_restore_after_a_failure_halfway() {
        let dir = tempfile::tempdir().unwrap();
        let knobs = || Knobs {
            saved: dir.path().join("saved"),
        };
        let knob = |name| Knob::File(dir.path().join(name));
        fs::write(knob("thp").path(), "always [madvise] never\n").unwrap();

        let settings = [(knob("thp"), "always".into()), (knob("absent"), "1".into())];
        assert!(
            knobs()
                .set(&settings)
                .unwrap_err()
                .to_string()
                .contains("absent")
        );
        assert_eq!(knob("thp").read().unwrap(), "always");

        knobs().restore().unwrap();
        assert_eq!(knob("thp").read().unwrap(), "madvise");
        assert_eq!(knobs().load().unwrap(), []);
    }
}
