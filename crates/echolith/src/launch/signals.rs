//! Signals that ask the job to stop.

use anyhow::Result;
use echolith_mpi::{STOP_SIGNALS, is_ignored, unblock_stop_signals};
use signal_hook::consts::{SIGHUP, SIGINT, SIGXFSZ};
use signal_hook::flag;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

/// A flag that Ctrl-C or any of the stop signals sets. A second Ctrl-C ends the process at once; a
/// second SIGTERM does not, since a batch system and a launcher may each send one.
pub fn interrupt_flag() -> Result<Arc<AtomicBool>> {
    let interrupt = Arc::<AtomicBool>::default();
    flag::register_conditional_shutdown(SIGINT, 1, interrupt.clone())?;
    flag::register(SIGINT, interrupt.clone())?;
    for signal in STOP_SIGNALS {
        // A job under `nohup` is meant to outlive its terminal.
        if !(signal == SIGHUP && is_ignored(signal)) {
            flag::register(signal, interrupt.clone())?;
        }
    }
    unblock_stop_signals();
    // A limit on file sizes is then an error from `write`, like a full disk.
    flag::register(SIGXFSZ, Arc::default())?;
    Ok(interrupt)
}
