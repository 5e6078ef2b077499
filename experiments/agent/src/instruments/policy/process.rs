//! Looking at another process's memory, and advising the kernel about it.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;

use anyhow::{Context, Result};
use linux_raw_sys::general::{
    PAGE_IS_FILE, PAGE_IS_HUGE, PAGE_IS_PFNZERO, PAGE_IS_PRESENT, PAGE_IS_SWAPPED, pm_scan_arg,
};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

const PAGEMAP_SCAN: libc::Ioctl = 0xc060_6610;
const END_OF_USER_SPACE: u64 = 0x7fff_ffff_f000;

#[derive(Clone, Copy)]
pub struct Process(pub u32);

#[derive(Clone, Copy)]
pub enum Pages {
    /// In memory or in swap.
    Used,
    SmallAnonymous,
    HugeAnonymous,
}

impl Process {
    pub fn file(self, name: &str) -> String {
        format!("/proc/{}/{name}", self.0)
    }

    /// A failure of `look` is no error if the process has ended.
    pub fn unless_gone<T>(self, look: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
        let result = look();
        match fs::read_to_string(self.file("statm")) {
            Ok(sizes) if !sizes.starts_with("0 ") => result.map(Some),
            _ => Ok(None),
        }
    }

    pub fn ranges(self, pages: Pages) -> Result<Vec<Range<u64>>> {
        let not_own = PAGE_IS_FILE | PAGE_IS_PFNZERO;
        let (none_of, all_of, any_of) = match pages {
            Pages::Used => (0, 0, PAGE_IS_PRESENT | PAGE_IS_SWAPPED),
            Pages::SmallAnonymous => (not_own | PAGE_IS_HUGE, PAGE_IS_PRESENT, 0),
            Pages::HugeAnonymous => (not_own, PAGE_IS_PRESENT | PAGE_IS_HUGE, 0),
        };
        let pagemap = File::open(self.file("pagemap"))?;
        let (mut ranges, mut found) = (Vec::new(), vec![[0u64; 3]; 4096]);
        let mut scan = pm_scan_arg {
            size: size_of::<pm_scan_arg>() as u64,
            flags: 0,
            start: 0,
            end: END_OF_USER_SPACE,
            walk_end: 0,
            vec: found.as_mut_ptr().expose_provenance() as u64,
            vec_len: found.len() as u64,
            max_pages: 0,
            category_inverted: none_of.into(),
            category_mask: (none_of | all_of).into(),
            category_anyof_mask: any_of.into(),
            return_mask: 0,
        };
        while scan.start < scan.end {
            // SAFETY: the call writes to `scan`, and to no more of `found` than there is room for.
            let count = unsafe { libc::ioctl(pagemap.as_raw_fd(), PAGEMAP_SCAN, &raw mut scan) };
            let count = usize::try_from(count).map_err(|_| io::Error::last_os_error());
            let count = count.context("cannot scan a process's pages, which needs Linux 6.7")?;
            ranges.extend(found[..count].iter().map(|&[start, end, _]| start..end));
            scan.start = scan.walk_end;
        }
        Ok(ranges)
    }

    pub fn advise(self, range: Range<u64>, advice: libc::c_int) -> io::Result<()> {
        let pid = Pid::from_raw(self.0.cast_signed()).expect("it is a child's");
        let process = pidfd_open(pid, PidfdFlags::empty())?;
        let (fd, iovec) = (process.as_raw_fd(), [range.start, range.end - range.start]);
        let iovec = &raw const iovec;
        // SAFETY: the call only reads one `iovec`, whose addresses are the other process's.
        match unsafe { libc::syscall(libc::SYS_process_madvise, fd, iovec, 1, advice, 0) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }
}
