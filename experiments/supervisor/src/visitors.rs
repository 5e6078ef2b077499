//! Letting `runner exec` and further shells into a guest.

use std::os::unix::net::UnixListener;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;

use formats::channel::Channels;

#[derive(Default)]
struct Door {
    is_open: bool,
    has_been_used: bool,
}

/// Callers wait until they are admitted, and then each gets a channel to the agent.
pub struct Visitors {
    channels: Channels,
    door: Arc<(Mutex<Door>, Condvar)>,
}

impl Visitors {
    pub fn new(listener: UnixListener, channels: Channels) -> Self {
        let door = Arc::<(Mutex<Door>, Condvar)>::default();
        let (shared, link) = (door.clone(), channels.clone());
        thread::spawn(move || {
            for visitor in listener.incoming().flatten() {
                let (door, opened) = &*shared;
                let door = opened.wait_while(lock(door), |door| !door.is_open);
                let mut door = door.expect("its holders do not panic");
                door.has_been_used = true;
                // If the guest does not take it, the visitor is dropped and so learns that.
                let _ = link.open(visitor);
            }
        });
        Self { channels, door }
    }

    pub fn admit(&self) {
        lock(&self.door.0).is_open = true;
        self.door.1.notify_one();
    }

    /// Ends the commands of those who are in, and makes others wait.
    pub fn dismiss(&self) {
        lock(&self.door.0).is_open = false;
        self.channels.close_all();
    }

    pub fn have_come(&self) -> bool {
        lock(&self.door.0).has_been_used
    }
}

fn lock(door: &Mutex<Door>) -> MutexGuard<'_, Door> {
    door.lock().expect("its holders do not panic")
}
