//! What Linux reads and writes: its image, its command line, its settings and its log.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// The longest command line that x86 takes. It silently drops the rest.
pub const COMMAND_LINE_BYTES: usize = 2047;

/// Whether a file is a bzImage.
pub fn is_image(path: &Path) -> bool {
    const MAGIC_OFFSET: u64 = 0x202;

    let mut magic = [0; 4];
    let read = File::open(path).and_then(|file| file.read_exact_at(&mut magic, MAGIC_OFFSET));
    read.is_ok() && magic == *b"HdrS"
}

/// The parameters of a kernel's command line, less their quotes. What follows `--` is init's.
pub fn parameters(command_line: &str) -> Vec<String> {
    let mut is_quoted = false;
    command_line
        .split(|c: char| {
            is_quoted ^= c == '"';
            c.is_whitespace() && !is_quoted
        })
        .filter(|word| !word.is_empty())
        .take_while(|&word| word != "--")
        .map(|word| word.replace('"', ""))
        .collect()
}

pub fn parameter_name(parameter: &str) -> &str {
    parameter
        .split_once('=')
        .map_or(parameter, |(name, _)| name)
}

/// The mode of transparent huge pages that a command line asks for. The last mention wins.
pub fn huge_page_mode(command_line: &str) -> Option<String> {
    let mode = |parameter: &String| Some(parameter.strip_prefix("transparent_hugepage=")?.into());
    parameters(command_line).iter().rev().find_map(mode)
}

/// The value in a file under `/sys` or `/proc/sys`, where a choice reads `always [madvise] never`.
pub fn setting_value(text: &str) -> &str {
    text.split(['[', ']']).nth(1).unwrap_or(text).trim()
}

/// Whether a file that reads as `text` has taken the value `wanted`.
pub fn setting_holds(text: &str, wanted: &str) -> bool {
    let plain = |word| match word {
        "Y" => "1",
        "N" => "0",
        word => word,
    };
    let found = setting_value(text).split_whitespace().map(plain);
    found.eq(wanted.split_whitespace().map(plain))
}

/// How the reports begin that can bring a kernel down.
const OOPSES: [&str; 8] = [
    "BUG: ",
    "kernel BUG at ",
    "Oops: ",
    "general protection fault",
    "invalid opcode: ",
    "int3: ",
    "PANIC: double fault",
    "Watchdog detected hard LOCKUP",
];
const PANIC: &str = "Kernel panic";
/// How the other reports of a fault begin. Lockdep's are warnings, and KASAN's are bugs.
const WARNINGS: [&str; 9] = [
    "WARNING: ",
    "BUG ",
    "UBSAN: ",
    "INFO: task ",
    "INFO: rcu_",
    "INFO: possible ",
    "INFO: trying to register non-static key",
    "list_add corruption",
    "list_del corruption",
];

/// A line of the log, less its time and the name of a subsystem that reports others' faults.
fn message(line: &str) -> &str {
    let stamped = line
        .strip_prefix('[')
        .and_then(|line| line.split_once("] "));
    let message = stamped.map_or(line, |(_, message)| message);
    let reporters = ["watchdog: ", "NMI watchdog: ", "rcu: ", "traps: "];
    let unprefixed = reporters.iter().find_map(|name| message.strip_prefix(name));
    unprefixed.unwrap_or(message)
}

fn begins(line: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| message(line).starts_with(start))
}

/// Whether a line of the log opens the report of a fault in the kernel.
pub fn is_report(line: &str) -> bool {
    let is_leak = message(line).starts_with("kmemleak: ") && line.contains("new suspected");
    begins(line, &OOPSES) || begins(line, &WARNINGS) || begins(line, &[PANIC]) || is_leak
}

/// The time of the line with which the kernel starts init.
pub fn boot_seconds(log: &str) -> Option<f64> {
    let line = log.lines().find(|line| begins(line, &["Run /init"]))?;
    let (time, _) = line.strip_prefix('[')?.split_once(']')?;
    time.trim().parse().ok()
}

pub fn has_panicked(log: &str) -> bool {
    log.lines().any(|line| begins(line, &[PANIC]))
}

/// What went wrong in a kernel that crashed or hung: its first oops and where, then its panic.
///
/// The panic alone seldom explains anything, since most say only "Fatal exception".
pub fn crash(log: &str) -> Option<String> {
    let mut from_oops = log.lines().skip_while(|line| !begins(line, &OOPSES));
    let oops = from_oops.next();
    let place = from_oops.find(|line| begins(line, &["RIP: "]));
    let panic = log.lines().find(|line| begins(line, &[PANIC]));
    let lines: Vec<&str> = [oops, place, panic]
        .into_iter()
        .flatten()
        .map(message)
        .collect();
    (!lines.is_empty()).then(|| lines.join("; "))
}

/// The letters that the kernel prints for these bits of `/proc/sys/kernel/tainted`.
pub fn taint_flags(taint: u64) -> String {
    let flags = "PFSRMBUDAWCIOELKXTNJ".chars().enumerate();
    let set = flags.filter(|(bit, _)| taint >> bit & 1 == 1);
    set.map(|(_, flag)| flag).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_line_is_split_as_the_kernel_splits_it() {
        assert_eq!(
            parameters(r#" quiet  dyndbg="file a.c +p" x=1 -- single"#),
            ["quiet", "dyndbg=file a.c +p", "x=1"]
        );
        let line = "transparent_hugepage=always quiet transparent_hugepage=madvise";
        assert_eq!(huge_page_mode(line).unwrap(), "madvise");
    }

    #[test]
    fn a_setting_holds_however_the_kernel_spells_it() {
        assert!(setting_holds("always [madvise] never\n", "madvise"));
        assert!(setting_holds("Y\n", "1") && setting_holds("4\t4\n", "4 4"));
        assert!(!setting_holds("always madvise [never]\n", "always"));
        assert!(!setting_holds("100\n", "1000") && !setting_holds("N\n", "1"));
    }

    #[test]
    fn only_the_kernels_own_faults_are_reports() {
        for line in [
            "[    0.01] WARNING: CPU: 0 PID: 0 at kernel/rcu/tree.c:5359 rcu_init_geometry+0x1",
            "[    9.00] WARNING: possible circular locking dependency detected",
            "[    9.00][    T1] BUG: KASAN: slab-use-after-free in f+0x1/0x2",
            "[    9.00] BUG kmalloc-64 (Not tainted): Right Redzone overwritten",
            "[    9.00] UBSAN: shift-out-of-bounds in mm/a.c:1:2",
            "[   30.00] watchdog: BUG: soft lockup - CPU#0 stuck for 22s! [a:1]",
            "[   30.00] rcu: INFO: rcu_sched self-detected stall on CPU",
            "[   30.00] kmemleak: 2 new suspected memory leaks (see /sys/kernel/debug/kmemleak)",
        ] {
            assert!(is_report(line), "{line}");
        }
        for line in [
            "[    0.10] RETBleed: WARNING: Spectre v2 mitigation leaves CPU vulnerable",
            "[    5.00] traps: a[9] general protection fault ip:1 sp:2 error:0 in a[1+2]",
            "[    5.00] DEBUG: x",
            "[    5.00] kmemleak: Automatic memory scanning thread started",
        ] {
            assert!(!is_report(line), "{line}");
        }
    }

    #[test]
    fn a_crash_is_explained_by_its_first_oops() {
        let log = "[ 1.0] RIP: 0010:earlier_warning+0x1/0x2\n\
            [ 2.0] BUG: kernel NULL pointer dereference, address: 0000000000000008\n\
            [ 2.0] Oops: Oops: 0000 [#1] SMP\n\
            [ 2.0] RIP: 0010:try_to_unmap+0x10/0x20\n\
            [ 2.1] Kernel panic - not syncing: Fatal exception\n\
            [ 2.1] Kernel Offset: disabled\n";
        assert_eq!(
            crash(log).unwrap(),
            "BUG: kernel NULL pointer dereference, address: 0000000000000008; \
             RIP: 0010:try_to_unmap+0x10/0x20; Kernel panic - not syncing: Fatal exception"
        );
        assert_eq!(crash("[ 1.0] reboot: Power down"), None);
        assert_eq!(taint_flags(1 << 9 | 1 << 12), "WO");
    }
}
