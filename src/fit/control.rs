//! How a long fit is watched and stopped from another thread.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use crate::error::{Error, Result};

#[derive(Default)]
pub struct Control {
    stopped: AtomicBool,
    passes: AtomicUsize,
}

impl Control {
    pub fn stop(&self) {
        self.stopped.store(true, Relaxed);
    }

    pub fn check(&self) -> Result<()> {
        if self.stopped.load(Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }

    pub fn note_pass(&self) {
        self.passes.fetch_add(1, Relaxed);
    }

    /// The passes over the data that have ended so far.
    pub fn passes(&self) -> usize {
        self.passes.load(Relaxed)
    }
}
