//! Runs the engine on a thread of its own, while the caller's thread waits without the GIL, passes on
//! its events, and hears Ctrl-C.

use echolith_engine::{Error, Event, Observer};
use pyo3::prelude::*;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

pyo3::import_exception!(echolith.errors, ComputeError);
pyo3::import_exception!(echolith.errors, InputError);
pyo3::import_exception!(echolith.errors, MemoryLimitError);

pub fn exception(error: Error) -> PyErr {
    match error {
        Error::BadInput(text) => InputError::new_err(text),
        Error::Memory { message, needed_bytes, .. } => {
            MemoryLimitError::new_err((message, needed_bytes))
        }
        other => ComputeError::new_err(other.to_string()),
    }
}

struct Relay {
    /// None ends the call.
    events: Sender<Option<Event>>,
    is_cancelled: AtomicBool,
}

impl Observer for Relay {
    fn notify(&self, event: Event) {
        let _ = self.events.send(Some(event));
    }

    fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Relaxed)
    }
}

/// Ends the call when it is dropped, by a panic too.
struct Running(Arc<Relay>);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.events.send(None);
    }
}

/// What becomes of work when its caller is interrupted.
#[derive(Clone, Copy, PartialEq)]
pub enum OnInterrupt {
    /// It is cancelled and waited for, since it has something to save or to finish. A second
    /// interrupt leaves it.
    Wait,
    /// It ends by itself, in the background.
    Leave,
}

fn tell(listener: &Bound<PyAny>, event: Event) -> PyResult<()> {
    match event {
        Event::Note(text) | Event::Info(text) => listener.call_method1("note", (text,)),
        Event::Warning(text) => listener.call_method1("warn", (text,)),
        Event::Progress(it) => {
            listener.call_method1("advance", (it.fraction, it.shots, it.shots_total))
        }
        _ => return Ok(()),
    }
    .map(drop)
}

/// An exception in the `listener` interrupts the work as Ctrl-C does.
pub fn call<T: Send + 'static>(
    listener: &Bound<PyAny>,
    on_interrupt: OnInterrupt,
    work: impl FnOnce(Arc<dyn Observer>) -> Result<T, Error> + Send + 'static,
) -> PyResult<T> {
    let (py, (events, mut heard)) = (listener.py(), mpsc::channel());
    let relay = Arc::new(Relay { events, is_cancelled: AtomicBool::new(false) });
    let running = Running(relay.clone());
    let thread = std::thread::Builder::new().spawn(move || {
        let running = running;
        work(running.0.clone())
    })?;
    let mut interruption = None;
    loop {
        let heard = &mut heard;
        let told = match py.detach(move || heard.recv_timeout(Duration::from_millis(50))) {
            Ok(Some(event)) if interruption.is_none() => tell(listener, event),
            Ok(Some(_)) | Err(RecvTimeoutError::Timeout) => Ok(()),
            Ok(None) | Err(RecvTimeoutError::Disconnected) => break,
        };
        if let Err(error) = told.and_then(|()| py.check_signals()) {
            relay.is_cancelled.store(true, Relaxed);
            if on_interrupt == OnInterrupt::Leave || interruption.is_some() {
                return Err(error);
            }
            interruption = Some(error);
        }
    }
    let ended = py.detach(|| thread.join());
    let result = ended.unwrap_or_else(|_| Err(Error::Failed("an internal error".into())));
    interruption.map_or_else(|| result.map_err(exception), Err)
}
