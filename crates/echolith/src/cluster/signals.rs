//! Signals that ask the job to stop.

use anyhow::Result;
use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::flag;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

/// A flag that SIGTERM or Ctrl-C sets. A second Ctrl-C ends the process at once; a second SIGTERM
/// does not, since a batch system and a launcher may each send one.
pub fn interrupt_flag() -> Result<Arc<AtomicBool>> {
    let interrupt = Arc::<AtomicBool>::default();
    flag::register_conditional_shutdown(SIGINT, 1, interrupt.clone())?;
    flag::register(SIGINT, interrupt.clone())?;
    flag::register(SIGTERM, interrupt.clone())?;
    // A limit on file sizes is then an error from `write`, like a full disk.
    flag::register(SIGXFSZ, Arc::default())?;
    Ok(interrupt)
}
