//! During a run, the first Ctrl-C or SIGTERM asks to cancel it. Any other ends the runner as usual.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Once};

use anyhow::Result;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// Clear only while a run is waiting for its first signal.
static FATAL: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

pub struct Interrupt(());

impl Interrupt {
    pub fn catch() -> Result<Self> {
        static REGISTERED: Once = Once::new();

        let mut result = Ok(());
        REGISTERED.call_once(|| {
            result = [SIGINT, SIGTERM].into_iter().try_for_each(|signal| {
                flag::register_conditional_default(signal, FATAL.clone())?;
                flag::register(signal, FATAL.clone()).map(drop)
            });
        });
        FATAL.store(false, Ordering::Relaxed);
        Ok(result.map(|()| Self(()))?)
    }

    pub fn has_come(&self) -> bool {
        FATAL.load(Ordering::Relaxed)
    }
}

impl Drop for Interrupt {
    fn drop(&mut self) {
        FATAL.store(true, Ordering::Relaxed);
    }
}
