//! Finding the guest's virtio disks and ports, with no udev.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, anyhow, ensure};

const ROOT_DISK: &str = "/dev/vda";
const PATIENCE: Duration = Duration::from_secs(60);
/// Each driver's folder under `/sys/bus`, and its option.
const DRIVERS: [(&str, &str); 3] = [
    ("pci/drivers/virtio-pci", "VIRTIO_PCI"),
    ("virtio/drivers/virtio_blk", "VIRTIO_BLK"),
    ("virtio/drivers/virtio_console", "VIRTIO_CONSOLE"),
];

pub fn require_drivers() -> Result<()> {
    for (driver, option) in DRIVERS {
        ensure!(Path::new("/sys/bus").join(driver).exists(), lacks(option));
    }
    Ok(())
}

pub fn lacks(option: &str) -> Error {
    anyhow!(
        "its kernel lacks CONFIG_{}; build that in, or give --kernel the .deb that has the modules",
        option.to_uppercase()
    )
}

pub fn root_disk() -> Result<&'static Path> {
    wait_for(ROOT_DISK, || {
        Some(Path::new(ROOT_DISK)).filter(|disk| disk.exists())
    })
}

/// The disk with this serial number, if the host has attached one.
pub fn disk(serial: &str) -> Option<PathBuf> {
    find("/sys/block", "serial", serial)
}

pub fn has_balloon() -> bool {
    find("/sys/bus/virtio/devices", "device", "0x0005").is_some()
}

pub fn open_port(name: &str) -> Result<File> {
    // The host names its ports some time after the driver has found them.
    let path = wait_for(name, || find("/sys/class/virtio-ports", "name", name))?;
    let port = File::options().read(true).write(true).open(&path);
    port.with_context(|| format!("cannot open {}", path.display()))
}

/// The device in the sysfs folder `class` whose `attribute` has this value.
fn find(class: &str, attribute: &str, value: &str) -> Option<PathBuf> {
    let device = fs::read_dir(class).ok()?.flatten().find(|device| {
        fs::read_to_string(device.path().join(attribute)).is_ok_and(|found| found.trim() == value)
    })?;
    Some(Path::new("/dev").join(device.file_name()))
}

pub fn wait_for<T>(device: &str, mut find: impl FnMut() -> Option<T>) -> Result<T> {
    let start = Instant::now();
    loop {
        match find() {
            None if start.elapsed() < PATIENCE => thread::sleep(Duration::from_millis(10)),
            found => return found.with_context(|| format!("{device} did not appear")),
        }
    }
}
