//! Tells the user of a job on standard error: messages, and a bar on a terminal or else a line now
//! and then.

use echolith_engine::{Event, Observer, Progress};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

const STEPS: u64 = 1_000_000;
const LINE_EVERY: Duration = Duration::from_secs(60);

pub struct Terminal {
    bar: OnceLock<ProgressBar>,
    last_line: Mutex<Instant>,
}

impl Terminal {
    pub fn new() -> Self {
        Self { bar: OnceLock::new(), last_line: Mutex::new(Instant::now()) }
    }

    fn show(&self, progress: Progress) {
        let text = format!("{}/{} shots", progress.shots, progress.shots_total);
        let position = (progress.fraction * STEPS as f64) as u64;
        let bar = self.bar.get_or_init(|| {
            let style = ProgressStyle::with_template("{wide_bar} {msg}, {eta} left");
            let bar = ProgressBar::new(STEPS).with_style(style.expect("the template is valid"));
            // Resumed shots took no time in this run.
            bar.set_position(position);
            bar.reset_eta();
            bar.with_finish(ProgressFinish::AndClear)
        });
        bar.set_message(text.clone());
        bar.set_position(position);
        let mut last_line = self.last_line.lock().unwrap_or_else(PoisonError::into_inner);
        if bar.is_hidden() && last_line.elapsed() >= LINE_EVERY {
            *last_line = Instant::now();
            self.print(&text);
        }
    }

    pub fn suspend(&self, write: impl FnOnce()) {
        match self.bar.get() {
            Some(bar) => bar.suspend(write),
            None => write(),
        }
    }

    pub fn print(&self, line: &str) {
        self.suspend(|| eprintln!("{line}"));
    }

    pub fn warn(&self, text: &str) {
        self.print(&format!("warning: {text}"));
    }

    pub fn clear_bar(&self) {
        self.bar.get().inspect(|bar| bar.finish_and_clear());
    }
}

impl Observer for Terminal {
    fn notify(&self, event: Event) {
        match event {
            Event::Note(text) => self.print(&format!("note: {text}")),
            Event::Warning(text) => self.warn(&text),
            Event::Info(text) => self.print(&text),
            Event::Progress(progress) => self.show(progress),
            _ => {}
        }
    }
}
