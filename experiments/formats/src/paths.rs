//! Where things live on a host.

pub const ROOT: &str = "/var/lib/0sim";
pub const SUPERVISOR: &str = "/var/lib/0sim/bin/supervisor";
pub const AGENT: &str = "/var/lib/0sim/bin/agent";
pub const GUEST_KERNEL: &str = "/var/lib/0sim/guest/vmlinuz";
/// Holds the name of the kernel that guests boot unless their job says otherwise.
pub const GUEST_KERNEL_CHOICE: &str = "/var/lib/0sim/guest/kernel-choice";
/// The name of [`GUEST_KERNEL`].
pub const DEFAULT_KERNEL: &str = "default";
/// A raw ext4 file system. Guests write to an overlay, never to this.
pub const GUEST_DISK: &str = "/var/lib/0sim/guest/root.img";
/// Holds the agent as `/init`.
pub const GUEST_INITRAMFS: &str = "/var/lib/0sim/guest/initramfs.cpio";
/// Runs `make` with its arguments in a part of Linux that lies beside it, from a clean start.
pub const HOST_BUILD: &str = "/var/lib/0sim/linux/rebuild.sh";
/// A folder for each run, named by its stem: the job, its events and QEMU's logs.
pub const RUNS: &str = "/var/lib/0sim/runs";
/// Saved guests, by name.
pub const SNAPSHOTS: &str = "/var/lib/0sim/snapshots";
/// A hard link to each disk that a snapshot was made on, so that it outlasts a newer one.
pub const SNAPSHOT_DISKS: &str = "/var/lib/0sim/guest/snapshot-disks";
/// The volume that `--mapper_device` makes, and the pool under it.
pub const THIN_SWAP: &str = "/dev/mapper/0sim-swap";
pub const THIN_POOL: &str = "/dev/mapper/0sim-pool-tpool";
/// Where the RHEL family keeps QEMU. Others have it on the path.
pub const RED_HAT_QEMU: &str = "/usr/libexec/qemu-kvm";
/// Relative to the user's home.
pub const RESULTS: &str = "vm_shared/results";

/// The folder for what the runner sends for one run. It goes when the run ends.
pub fn uploads(stem: &str) -> String {
    format!("{ROOT}/uploads/{stem}")
}

/// The archive of files among them.
pub const UPLOADED_FILES: &str = "files.tar";

/// The image of the guest kernel that was installed as `name`.
pub fn guest_kernel(name: &str) -> String {
    match name {
        DEFAULT_KERNEL => GUEST_KERNEL.into(),
        _ => format!("{GUEST_KERNEL}-{name}"),
    }
}

/// The name that an image was installed under, if it is one of those.
pub fn guest_kernel_name(image: &str) -> Option<&str> {
    match image.strip_prefix(GUEST_KERNEL)? {
        "" => Some(DEFAULT_KERNEL),
        suffix => suffix.strip_prefix('-'),
    }
}

/// Where a kernel's `.config` is, if it has been kept.
pub fn config_of(image: &str) -> String {
    format!("{image}.config")
}

/// The part of the initramfs that has a kernel's modules for reaching its disks, if it has any.
pub fn initrd_of(image: &str) -> String {
    format!("{image}.initrd")
}

/// The file system that has all of a kernel's modules, if it has any.
pub fn modules_of(image: &str) -> String {
    format!("{image}.modules")
}

/// The file that says what a disk or a kernel was made from.
pub fn recipe_of(path: &str) -> String {
    format!("{path}.recipe")
}
