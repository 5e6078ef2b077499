//! Where tests get their labs. Setup takes minutes, so it is done once and its result is copied.

use std::fs::File;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Condvar, Mutex};
use std::{fs, thread};

use runner::kernel::{KernelOptions, Recipe};
use tempfile::TempDir;

use crate::lab::Lab;

const SCRATCH: &str = env!("CARGO_TARGET_TMPDIR");
/// A lab keeps one core busy.
const MOST_SHARED: usize = 2;
/// The settings that runs change, and the QEMUs that are running.
const HOST_STATE: &str = "cat /sys/kernel/mm/transparent_hugepage/enabled /proc/sys/vm/swappiness \
    /sys/module/kvm/parameters/tdp_mmu_free_tables /sys/module/kvm_*/parameters/[en]pt; \
    grep -l ^qemu /proc/[0-9]*/comm; true";

/// How many tests have a shared lab, and the labs that are up but that no test has.
static POOL: Mutex<(usize, Vec<Lease>)> = Mutex::new((0, Vec::new()));
static RETURNED: Condvar = Condvar::new();

/// A lab that is up, and goes from one test to the next.
pub struct Lease {
    state: PathBuf,
    as_found: String,
    /// Destroys the lab when its input closes. Nothing else can, since statics are never dropped.
    janitor: Child,
}

impl Lease {
    pub fn state(&self) -> &Path {
        &self.state
    }
}

impl Lab {
    /// A lab that does not exist yet.
    pub fn new() -> Self {
        Self {
            dir: TempDir::new_in(SCRATCH).unwrap(),
            program: env!("CARGO_BIN_EXE_runner").into(),
            lease: None,
            place: None,
        }
    }

    /// A new lab that is up and lacks QEMU, so that setup has a package to install, as on a server.
    pub fn bare(shape: &str) -> Self {
        let lab = Self::new();
        lab.succeed(&format!("lab up {shape}"));
        lab.shell("sudo dpkg --purge qemu-system-x86");
        lab
    }

    /// A lab of the test's own, with all but the store and the guest clock. It is down.
    pub fn unpatched() -> Self {
        Self::copy_of("unpatched-lab", || {
            thread::scope(|scope| {
                scope.spawn(|| Recipe::new(&KernelOptions::default())?.build());
                let lab = Self::bare("--memory 1G");
                lab.succeed("setup00000 lab sim --host_dep --swap --create_vm");
                lab
            })
        })
    }

    /// A lab of the test's own that is set up.
    pub fn patched() -> Self {
        Self::patched_as("--memory 1G")
    }

    pub fn patched_as(shape: &str) -> Self {
        let lab = Self::copy_of("patched-lab", || {
            let lab = Self::unpatched();
            lab.succeed("setup00000 lab sim");
            lab
        });
        lab.succeed(&format!("lab up {shape}"));
        // The modules may have changed since the copy was made.
        lab.succeed("setup00000 lab sim");
        lab
    }

    /// A lab that is set up, which the test must leave as it found it.
    pub fn shared() -> Self {
        let is_full = |(taken, _): &mut (usize, Vec<Lease>)| *taken == MOST_SHARED;
        let mut pool = RETURNED.wait_while(POOL.lock().unwrap(), is_full).unwrap();
        pool.0 += 1;
        let idle = pool.1.pop();
        drop(pool);

        let mut lab = Self::new();
        lab.place = Some(Place);
        lab.lease = Some(idle.unwrap_or_else(|| Self::patched().into_lease()));
        lab
    }

    fn into_lease(self) -> Lease {
        // sshd may answer before KVM's module is loaded.
        self.shell("sudo udevadm settle");
        let as_found = self.shell(HOST_STATE);
        let state = self.dir.path().to_owned();
        let mut janitor = Command::new("sh");
        janitor.args(["-c", r#"cat; "$0" lab destroy; rm -r "$XDG_STATE_HOME""#]);
        janitor.arg(&self.program).env("XDG_STATE_HOME", &state);
        let janitor = janitor
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let janitor = janitor.spawn().unwrap();
        std::mem::forget(self);
        Lease {
            state,
            as_found,
            janitor,
        }
    }

    fn copy_of(template: &str, make: impl FnOnce() -> Self) -> Self {
        let template = Path::new(SCRATCH).join(template);
        let lock = File::create(template.with_extension("lock")).unwrap();
        lock.lock().unwrap();
        if !template.exists() {
            let first = make();
            first.succeed("lab down");
            fs::rename(first.dir.path(), &template).unwrap();
        }
        let lab = Self::new();
        let copied = Command::new("cp")
            .arg("-aT")
            .args([&template, lab.dir.path()])
            .status();
        assert!(copied.unwrap().success());
        lab
    }

    /// Shows the console, and keeps the lab for whoever looks into the failure.
    fn keep_as_evidence(&mut self) {
        let console = fs::read(self.state().join("0sim/labs/default/console.log"));
        eprintln!("{}", String::from_utf8_lossy(&console.unwrap_or_default()));
        let (dir, state) = (self.dir.path().display(), self.state().display());
        eprintln!("The results are kept in {dir}, and the lab with XDG_STATE_HOME={state}");
        self.dir.disable_cleanup(true);
        if let Some(lease) = &mut self.lease {
            let _ = lease.janitor.kill();
        }
        let _ = self.runner().args(["lab", "down"]).status();
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        if thread::panicking() {
            return self.keep_as_evidence();
        }
        let Some(lease) = &self.lease else {
            let _ = self.runner().args(["lab", "destroy"]).status();
            return;
        };
        let check = AssertUnwindSafe(|| {
            assert_eq!(self.shell(HOST_STATE), lease.as_found);
            crate::kernel::the_kernel_logged_no_fault(self);
        });
        if let Err(failure) = panic::catch_unwind(check) {
            self.keep_as_evidence();
            panic::resume_unwind(failure);
        }
        POOL.lock().unwrap().1.extend(self.lease.take());
    }
}

/// The right to one of the shared labs. It is given back however the test ends.
pub struct Place;

impl Drop for Place {
    fn drop(&mut self) {
        POOL.lock().unwrap().0 -= 1;
        RETURNED.notify_one();
    }
}
