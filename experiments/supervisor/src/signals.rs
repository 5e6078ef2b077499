//! Orders to a running supervisor, which travel as signals.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use rustix::process::Signal;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Cancel,
    TimeOut,
    KillWorkload,
    /// Not from a runner: the host is shutting down, or its administrator has stepped in.
    Terminate,
}

impl Order {
    pub fn signal(self) -> Signal {
        match self {
            Order::Cancel => Signal::INT,
            Order::TimeOut => Signal::ALARM,
            Order::KillWorkload => Signal::USR1,
            Order::Terminate => Signal::TERM,
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the host was shut down, or its supervisor was told to stop; run it again")]
pub struct Terminated;

pub struct Orders([(Order, Arc<AtomicBool>); 4]);

impl Orders {
    pub fn listen() -> Result<Orders> {
        let flags = [
            Order::Cancel,
            Order::TimeOut,
            Order::KillWorkload,
            Order::Terminate,
        ]
        .map(|order| (order, Arc::<AtomicBool>::default()));
        for (order, flag) in &flags {
            signal_hook::flag::register(order.signal().as_raw(), flag.clone())?;
        }
        signal_hook::flag::register(Signal::HUP.as_raw(), flags[3].1.clone())?;
        Ok(Orders(flags))
    }

    pub fn take(&self) -> Option<Order> {
        let given = self
            .0
            .iter()
            .find(|(_, flag)| flag.swap(false, Ordering::Relaxed));
        given.map(|&(order, _)| order)
    }
}
