//! The problems of the NAS CG benchmark.

use serde::{Deserialize, Serialize};

use crate::Size;
use crate::size::GIB;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, derive_more::FromStr, Serialize, Deserialize,
)]
#[from_str(error(UnknownClass, |_| UnknownClass))]
pub enum CgClass {
    S,
    W,
    A,
    B,
    C,
    D,
    E,
}

pub struct Problem {
    pub rows: u32,
    /// Random entries in each of the vectors that the matrix is made of.
    pub entries: usize,
    pub iterations: u64,
    pub shift: f64,
    /// The published answer.
    pub zeta: f64,
}

#[derive(Debug, thiserror::Error)]
#[error("the classes are S, W, A, B, C, D and E")]
pub struct UnknownClass;

impl CgClass {
    /// From the paper's E at 500 GiB down to classes that an emulator ends in a minute.
    pub fn for_guest(size: Size) -> Self {
        match size.bytes() / GIB {
            0 => Self::S,
            1 => Self::W,
            2..16 => Self::A,
            16..32 => Self::B,
            32..128 => Self::C,
            128..500 => Self::D,
            500.. => Self::E,
        }
    }

    /// The largest whose matrix takes at most `size`, or else the smallest.
    pub fn within(size: Size) -> Self {
        let classes = [Self::E, Self::D, Self::C, Self::B, Self::A, Self::W];
        let fits = |class: &Self| class.bytes() <= size.bytes();
        classes.into_iter().find(fits).unwrap_or(Self::S)
    }

    pub fn problem(self) -> Problem {
        let (rows, entries, iterations, shift, zeta) = match self {
            Self::S => (1_400, 7, 15, 10.0, 8.5971775078648),
            Self::W => (7_000, 8, 15, 12.0, 10.362595087124),
            Self::A => (14_000, 11, 15, 20.0, 17.130235054029),
            Self::B => (75_000, 13, 75, 60.0, 22.712745482631),
            Self::C => (150_000, 15, 75, 110.0, 28.973605592845),
            Self::D => (1_500_000, 21, 100, 500.0, 52.514532105794),
            Self::E => (9_000_000, 26, 100, 1500.0, 77.522164599383),
        };
        Problem {
            rows,
            entries,
            iterations,
            shift,
            zeta,
        }
    }

    /// The most that its matrix can take, at 12 bytes an element.
    pub fn bytes(self) -> u64 {
        let Problem { rows, entries, .. } = self.problem();
        u64::from(rows) * (entries as u64 + 1).pow(2) * 12
    }
}
