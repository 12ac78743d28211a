//! Keeps the status file fresh, on a thread of its own, so that its age tells whether the job lives.

use crate::observer::Observer;
use crate::outputs::write_whole;
use anyhow::Result;
use echolith_view::published::{self, Event, Map, State, Status};
use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

/// The status is written at the first rate early in a job, and slows to the second.
const PERIOD_S: [f64; 2] = [0.25, 5.0];
const MOST_EVENTS: usize = 100;

/// What a run has from the one before it in the same folder.
#[derive(Clone, Copy, PartialEq)]
pub enum EarlierRun {
    Ignored,
    NothingSaved,
    Resumed,
}

pub struct StatusWriter {
    /// Warns of the first failure only.
    pub warn_once: Arc<dyn Fn(Result<()>) + Send + Sync>,
    page: Arc<Mutex<Page>>,
    /// Dropping the sender has the thread write once more, and end.
    thread: Option<(Sender<()>, JoinHandle<()>)>,
    /// The files of the run before that this one replaces.
    replaced: Vec<(PathBuf, Vec<u8>)>,
    is_withdrawn: Cell<bool>,
}

struct Page {
    status: Status,
    started: Instant,
    /// When this run first told its progress, and what that was; earlier runs' work took no time.
    first: Option<(f64, f64)>,
    /// Like the above, in seconds from the start.
    expected_end_s: Option<f64>,
}

/// To hundredths, which keeps the JSON short.
pub fn rounded(value: f64) -> f64 {
    (value * 100.0).round() / 100.0
}

fn unix_s() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0.0, |time| rounded(time.as_secs_f64()))
}

/// Not synced: that would load a shared file system, for a file that is soon out of date.
fn replace(path: &Path, contents: &impl serde::Serialize) -> Result<()> {
    let temporary = path.with_extension("tmp");
    fs::write(&temporary, serde_json::to_vec(contents)?)?;
    Ok(fs::rename(temporary, path)?)
}

fn lock(page: &Mutex<Page>) -> MutexGuard<'_, Page> {
    page.lock().unwrap_or_else(PoisonError::into_inner)
}

impl StatusWriter {
    /// Replaces what an earlier run left in `folder`.
    pub fn start(
        folder: &Path,
        mut status: Status,
        map: &Map,
        start: EarlierRun,
        observer: Arc<dyn Observer>,
    ) -> Self {
        let warned = Once::new();
        let warn_once = Arc::new(move |result: Result<()>| {
            let Err(error) = result else { return };
            let text = format!("cannot publish progress for `echolith view`: {error:#}");
            warned.call_once(|| observer.warn(text));
        });
        let path = folder.join(published::STATUS);
        let own =
            [published::STATUS, published::MAP, published::VELOCITY].map(|it| folder.join(it));
        let replaced = own.iter().filter(|_| start != EarlierRun::Ignored);
        let replaced = replaced.filter_map(|path| Some((path.clone(), fs::read(path).ok()?)));
        let replaced = replaced.collect();
        let earlier = fs::read(&path).ok().and_then(|json| serde_json::from_slice(&json).ok());
        let earlier = earlier.filter(|earlier: &Status| {
            start != EarlierRun::Ignored && earlier.command == status.command
        });
        status.earlier =
            earlier.as_ref().filter(|_| start == EarlierRun::Resumed).map(Status::totals);
        let earlier = earlier.filter(|earlier| earlier.state != State::Done);
        if let Some(earlier) = earlier.as_ref().filter(|_| start == EarlierRun::Resumed) {
            status.shots.previewed = earlier.shots.previewed;
            status.job_since_unix_ms = Some(earlier.job_since_unix_ms());
        } else {
            let _ = fs::remove_dir_all(folder);
        }
        if let Some(Status { events, state, detail, .. }) = earlier {
            let why = if state == State::Stopped { detail } else { "killed or crashed".into() };
            status.events = events;
            let text = format!("the job is taken up again; the run before ended: {why}");
            status.events.push(Event { unix_s: unix_s(), text });
        }
        (status.version, status.started_unix_s) = (published::VERSION, unix_s());
        let made = fs::create_dir_all(folder).map_err(Into::into);
        warn_once(made.and_then(|()| replace(&folder.join(published::MAP), map)));
        // A file server's clock may differ from this host's.
        let written = folder.join(published::MAP).metadata().ok();
        status.job_since_unix_ms =
            status.job_since_unix_ms.or(written.as_ref().map(published::modified_unix_ms));

        let page = Page { status, started: Instant::now(), first: None, expected_end_s: None };
        let page = Arc::new(Mutex::new(page));
        let (shared, (alive, ended)) = (page.clone(), mpsc::channel());
        let warn = warn_once.clone();
        let write = move || {
            let mut goes_on = true;
            while goes_on {
                let elapsed_s = lock(&shared).started.elapsed().as_secs_f64();
                let period_s = (elapsed_s / 200.0).clamp(PERIOD_S[0], PERIOD_S[1]);
                let waited = ended.recv_timeout(Duration::from_secs_f64(period_s));
                goes_on = waited == Err(RecvTimeoutError::Timeout);
                let status = lock(&shared).now();
                warn(replace(&path, &status));
            }
        };
        let thread = std::thread::Builder::new().spawn(write);
        let thread = thread.map_err(|error| warn_once(Err(error.into()))).ok();
        let thread = thread.map(|thread| (alive, thread));
        Self { warn_once, page, thread, replaced, is_withdrawn: Cell::new(false) }
    }

    /// A run that is refused before it has done anything gives the page back to the one before.
    pub fn withdraw(&self) {
        self.is_withdrawn.set(lock(&self.page).expected_end_s.is_none());
    }

    pub fn edit<T>(&self, change: impl FnOnce(&mut Status) -> T) -> T {
        change(&mut lock(&self.page).status)
    }

    pub fn tell(&self, text: &str) {
        self.edit(|Status { events, .. }| {
            events.push(Event { unix_s: unix_s(), text: text.into() });
            events.drain(..events.len().saturating_sub(MOST_EVENTS));
        });
    }

    /// The estimate of the end moves only with `fraction`, so the time left counts down between shots.
    pub fn advance(&self, fraction: f64) {
        let mut page = lock(&self.page);
        let now_s = page.started.elapsed().as_secs_f64();
        let fraction = if fraction.is_finite() { fraction.clamp(0.0, 1.0) } else { 0.0 };
        let (first_s, first) = *page.first.get_or_insert((now_s, fraction));
        if fraction != page.status.fraction && fraction > first {
            let pace_s = (now_s - first_s) / (fraction - first);
            page.expected_end_s = Some(now_s + pace_s * (1.0 - fraction));
        }
        page.status.fraction = fraction;
    }
}

impl Page {
    fn now(&self) -> Status {
        let elapsed_s = self.started.elapsed().as_secs_f64();
        let end_s = self.expected_end_s.filter(|_| self.status.state == State::Running);
        let left_s = end_s.map(|end_s| rounded((end_s - elapsed_s).max(0.0)));
        Status { elapsed_s: rounded(elapsed_s), left_s, ..self.status.clone() }
    }
}

impl Drop for StatusWriter {
    fn drop(&mut self) {
        self.edit(|status| {
            if status.state == State::Running {
                status.state = State::Stopped;
            }
        });
        if let Some((alive, thread)) = self.thread.take() {
            drop(alive);
            let _ = thread.join();
        }
        for (path, bytes) in self.replaced.iter().filter(|_| self.is_withdrawn.get()) {
            (self.warn_once)(write_whole(path, bytes));
        }
    }
}
