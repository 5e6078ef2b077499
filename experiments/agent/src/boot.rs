//! From the initramfs to a system that can run a workload.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use rustix::io::Errno;
use rustix::mount::{MountFlags, mount_move, mount_remount};

use crate::apps::wrapper;
use crate::instruments::trap::launcher;
use crate::serve::PATH;
use crate::{devices, hotplug, huge_pages, layers, swap};

const NEW_ROOT: &str = "/root";
/// The modules that the kernel needs in order to reach its disks, in the order of their names.
const BOOT_MODULES: &str = "/modules";
pub const CGROUPS: &str = "/sys/fs/cgroup";
/// What a server has mounted. A kernel may lack any of these.
const OPTIONAL_MOUNTS: [(&str, &str); 5] = [
    (CGROUPS, "cgroup2"),
    ("/sys/kernel/tracing", "tracefs"),
    ("/sys/kernel/debug", "debugfs"),
    ("/sys/fs/bpf", "bpf"),
    ("/dev/hugepages", "hugetlbfs"),
];

pub fn start_guest() -> Result<()> {
    load_boot_modules()?;
    mount("dev", "/dev", "devtmpfs")?;
    mount("sys", "/sys", "sysfs")?;
    devices::require_drivers()?;
    mount_root()?;
    std::env::set_current_dir(NEW_ROOT)?;
    mount_move(".", "/")?;
    enter(".")?;

    mount("pts", "/dev/pts", "devpts")?;
    mount("shm", "/dev/shm", "tmpfs")?;
    mount_remount("/dev/shm", MountFlags::NOATIME, "size=100%")?;
    for (target, kind) in OPTIONAL_MOUNTS {
        let _ = mount(kind, target, kind);
    }
    // A kernel may lack the memory controller too.
    let _ = leave_root_cgroup();
    for tool in [launcher::PATH, wrapper::PATH, hotplug::PATH] {
        symlink("/proc/1/exe", tool)?;
    }
    symlink("/proc/self/fd", "/dev/fd")?;
    for (number, name) in ["stdin", "stdout", "stderr"].iter().enumerate() {
        symlink(format!("fd/{number}"), format!("/dev/{name}"))?;
    }

    layers::mount_modules()?;
    layers::mount_packages()?;
    if devices::has_balloon() && !Path::new("/sys/bus/virtio/drivers/virtio_balloon").exists() {
        run(&["modprobe", "virtio_balloon"]).context(devices::lacks("VIRTIO_BALLOON"))?;
    }
    // As in a real boot, a setting that this kernel refuses is passed over.
    let _ = run(&["sysctl", "--system", "--quiet", "--ignore"]);
    swap::enable()?;
    huge_pages::enable_in_small_guest()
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

/// Runs one of the disk's programs to success.
pub fn run(words: &[&str]) -> Result<()> {
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).env("PATH", PATH);
    let output = command.stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("cannot run {}", words[0]))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{words:?} failed: {complaint}");
    Ok(())
}

/// A server's programs are in such a group, where the kernel's own allocations are charged to them.
fn leave_root_cgroup() -> io::Result<()> {
    fs::write(format!("{CGROUPS}/cgroup.subtree_control"), "+memory")?;
    fs::create_dir(format!("{CGROUPS}/init.scope"))?;
    fs::write(format!("{CGROUPS}/init.scope/cgroup.procs"), "0")
}

fn load_boot_modules() -> Result<()> {
    let mut modules: Vec<_> = match fs::read_dir(BOOT_MODULES) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        entries => entries?.flatten().map(|entry| entry.path()).collect(),
    };
    modules.sort();
    for module in modules {
        match rustix::system::finit_module(File::open(&module)?, c"", 0) {
            // It is an accelerator that this processor cannot use.
            Err(Errno::NODEV) => {}
            loaded => loaded.with_context(|| format!("cannot load {}", module.display()))?,
        }
    }
    Ok(())
}

/// ext4 would read its bitmaps at a random moment in the first seconds, and preempt the workload.
fn mount_root() -> Result<()> {
    let (disk, option) = (devices::root_disk()?, c"no_prefetch_block_bitmaps");
    fs::create_dir_all(NEW_ROOT)?;
    // Linux before 5.13 neither does that nor knows the option.
    rustix::mount::mount(disk, NEW_ROOT, "ext4", MountFlags::NOATIME, option)
        .or_else(|_| mount(disk, NEW_ROOT, "ext4"))
}

fn mount(source: impl AsRef<Path>, target: &str, kind: &str) -> Result<()> {
    fs::create_dir_all(target)?;
    match rustix::mount::mount(source.as_ref(), target, kind, MountFlags::NOATIME, None) {
        Err(Errno::NODEV) => Err(devices::lacks(match kind {
            "devtmpfs" => "DEVTMPFS",
            "sysfs" => "SYSFS",
            "proc" => "PROC_FS",
            "ext4" => "EXT4_FS",
            "devpts" => "UNIX98_PTYS",
            _ => kind,
        })),
        mounted => mounted.with_context(|| format!("cannot mount {kind} on {target}")),
    }
}
