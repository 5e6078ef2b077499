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
}

impl Order {
    pub fn signal(self) -> Signal {
        match self {
            Order::Cancel => Signal::TERM,
            Order::TimeOut => Signal::ALARM,
            Order::KillWorkload => Signal::USR1,
        }
    }
}

pub struct Orders([(Order, Arc<AtomicBool>); 3]);

impl Orders {
    pub fn listen() -> Result<Orders> {
        let flags = [Order::Cancel, Order::TimeOut, Order::KillWorkload]
            .map(|order| (order, Arc::<AtomicBool>::default()));
        for (order, flag) in &flags {
            signal_hook::flag::register(order.signal().as_raw(), flag.clone())?;
        }
        for signal in [Signal::INT, Signal::HUP] {
            signal_hook::flag::register(signal.as_raw(), flags[0].1.clone())?;
        }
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
