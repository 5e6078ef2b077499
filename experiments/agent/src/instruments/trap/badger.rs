//! Counting data-TLB misses, through `/proc/badger_trap`.

use std::process;

use anyhow::Result;
use formats::translation::{Method, Misses, PageSize, Tlb};

use super::{Control, TrapOnExec, pid_list};
use crate::memory::{self, Mapping, PAGE_BYTES};
use crate::procfs::Stats;

const PATH: &str = "/proc/badger_trap";
const TLBS: [&str; 3] = ["tlb_4k", "tlb_2m", "tlb_1g"];

/// Dropping a session lets its processes go.
pub struct Session(Control);

impl Session {
    pub fn new(method: Method, segment: Option<(u64, u64)>) -> Result<Self> {
        let control = Control::open(PATH)?;
        if method == Method::Poison {
            control.tell("method=poison")?;
        }
        if let Some((start, end)) = segment {
            control.tell(&format!("segment={start:x}-{end:x}"))?;
        }
        Ok(Self(control))
    }

    pub fn shape(&self, tlbs: [Tlb; 3]) -> Result<()> {
        (TLBS.iter().zip(tlbs)).try_for_each(|(key, tlb)| self.0.tell(&format!("{key}={tlb}")))
    }

    pub fn admit(&self, pids: &[u32]) -> Result<()> {
        self.0.tell(&format!("pid={}", pid_list(pids)))
    }

    pub fn trap_on_exec(&self) -> Result<TrapOnExec> {
        self.0.tell_on_exec("pid=0")
    }

    pub fn counters(&self) -> Result<Stats> {
        Ok(Stats::new(PATH, self.0.read()?))
    }

    pub fn misses(&self, page_size: PageSize) -> Result<Misses> {
        let (counters, tlb) = (self.counters()?, TLBS[page_size as usize]);
        Ok(Misses {
            inside: counters.get(&format!("{tlb}_inside"))?,
            outside: counters.get(&format!("{tlb}_outside"))?,
        })
    }
}

/// Poison is the better method only if hits go unseen and walks do not.
pub fn self_check() -> Result<Method> {
    const ROUNDS: u64 = 500;
    /// Several times the largest TLB.
    const PAGES: usize = 16384;

    let mut memory = Mapping::new((PAGES * PAGE_BYTES) as u64, false)?;
    let memory = memory.bytes();
    let start = memory.as_ptr().addr() as u64;
    let session = Session::new(Method::Poison, Some((start, start + memory.len() as u64)))?;
    session.admit(&[process::id()])?;
    let mut misses_after = |rounds: u64, pages: usize| {
        (0..rounds).for_each(|_| memory::touch(&mut memory[..pages * PAGE_BYTES], 0));
        anyhow::Ok(session.misses(PageSize::Small)?.inside)
    };
    let works =
        misses_after(ROUNDS, 2)? < ROUNDS / 10 && misses_after(2, PAGES)? > PAGES as u64 * 3 / 2;
    Ok(if works { Method::Poison } else { Method::Model })
}
