//! The output folder, which one job at a time may use.

mod lock;

use crate::error::{Error, bad_input};
use crate::observer::{Event, Observer};
use crate::team::Team;
use anyhow::{Context, Result, anyhow};
use echolith_formats::PendingFile;
use lock::{Lock, Refusal};
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

const LOCK: &str = ".lock";
/// How long a relaunch waits for the last launch's rank 0, which may still be saving on its host.
const RELAUNCH_PATIENCE: Duration = Duration::from_secs(60);

pub struct Folder {
    pub path: PathBuf,
    lock: Lock,
}

impl Folder {
    /// Another host may take the folder once this process has been silent for `timeout_s`. The
    /// observer then hears of it as soon as this process runs again.
    pub fn lock(
        path: &Path,
        timeout_s: f64,
        team: &Team,
        observer: &Arc<dyn Observer>,
    ) -> Result<Self> {
        let unusable = |error| bad_input(anyhow!("cannot write in {}: {error}", path.display()));
        fs::create_dir_all(path).map_err(unusable)?;
        let started = Instant::now();
        let is_patient = || {
            team.is_relaunched && started.elapsed() < RELAUNCH_PATIENCE && !observer.is_cancelled()
        };
        let lock = loop {
            let (text, own) = (lost(path), observer.clone());
            let on_loss = move || own.notify(Event::FolderLost(text));
            match Lock::take(&path.join(LOCK), timeout_s, &**observer, on_loss) {
                Ok(lock) => break lock,
                Err(Refusal::Held(_)) if is_patient() => sleep(Duration::from_millis(100)),
                Err(Refusal::Held(holder)) => {
                    let who = holder.map(|it| format!(" (process {} on {})", it.pid, it.host));
                    return Err(bad_input(anyhow!(
                        "another job is using {}{}; wait for it, or set output.dir",
                        path.display(),
                        who.unwrap_or_default()
                    )));
                }
                Err(Refusal::Interrupted) => return Err(Error::Cancelled.into()),
                Err(Refusal::Failed(error)) => return Err(unusable(error)),
            }
        };
        PendingFile::remove_abandoned(path);
        Ok(Self { path: path.to_owned(), lock })
    }

    pub fn ensure_held(&self) -> Result<()> {
        if self.lock.is_lost() { Err(anyhow!(lost(&self.path))) } else { Ok(()) }
    }

    /// Removes a file if it is there.
    pub fn remove(&self, file: &Path) -> Result<()> {
        self.ensure_held()?;
        match fs::remove_file(file) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed.with_context(|| format!("cannot remove {}", file.display())),
        }
    }
}

fn lost(folder: &Path) -> String {
    format!(
        "this job has lost its lock on {}, and writes no more there: another job took the folder \
         while this one was suspended or cut off, or {LOCK} was removed",
        folder.display()
    )
}
