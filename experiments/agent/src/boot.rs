//! From the initramfs to a system that can run a workload.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::mount::{MountFlags, mount_move, mount_remount};

use crate::apps::wrapper;
use crate::instruments::trap::launcher;

const DISK: &str = "/dev/vda";
const NEW_ROOT: &str = "/root";
const DEVICE_PATIENCE: Duration = Duration::from_secs(60);

pub fn enter_root_disk() -> Result<()> {
    mount("dev", "/dev", "devtmpfs")?;
    wait_for(DISK, || Path::new(DISK).exists().then_some(()))?;
    mount(DISK, NEW_ROOT, "ext4")?;
    std::env::set_current_dir(NEW_ROOT)?;
    mount_move(".", "/")?;
    enter(".")?;
    mount("pts", "/dev/pts", "devpts")?;
    mount("shm", "/dev/shm", "tmpfs")?;
    mount_remount("/dev/shm", MountFlags::NOATIME, "size=100%")?;
    symlink("/proc/1/exe", launcher::PATH)?;
    symlink("/proc/1/exe", wrapper::PATH)?;
    symlink("/proc/self/fd", "/dev/fd")?;
    for (number, name) in ["stdin", "stdout", "stderr"].iter().enumerate() {
        symlink(format!("fd/{number}"), format!("/dev/{name}"))?;
    }
    Ok(())
}

/// Makes `root` the root, and mounts there what workloads need.
pub fn enter(root: &str) -> Result<()> {
    rustix::process::chroot(root)?;
    std::env::set_current_dir("/")?;
    mount("dev", "/dev", "devtmpfs")?;
    mount("proc", "/proc", "proc")?;
    mount("sys", "/sys", "sysfs")?;
    mount("run", "/run", "tmpfs")
}

pub fn open_port(name: &str) -> Result<File> {
    // The host names its ports some time after the driver has found them.
    let device = wait_for(name, || {
        let mut ports = fs::read_dir("/sys/class/virtio-ports").ok()?.flatten();
        let is_ours = |found: String| found.trim() == name;
        ports.find(|port| fs::read_to_string(port.path().join("name")).is_ok_and(is_ours))
    })?;
    let path = Path::new("/dev").join(device.file_name());
    let port = File::options().read(true).write(true).open(&path);
    port.with_context(|| format!("cannot open {}", path.display()))
}

fn mount(source: &str, target: &str, kind: &str) -> Result<()> {
    fs::create_dir_all(target)?;
    rustix::mount::mount(source, target, kind, MountFlags::NOATIME, None)
        .with_context(|| format!("cannot mount {kind} on {target}"))
}

fn wait_for<T>(device: &str, mut find: impl FnMut() -> Option<T>) -> Result<T> {
    let start = Instant::now();
    loop {
        match find() {
            None if start.elapsed() < DEVICE_PATIENCE => thread::sleep(Duration::from_millis(10)),
            found => {
                return found.with_context(|| {
                    format!("{device} did not appear; the guest's kernel needs virtio built in")
                });
            }
        }
    }
}
