//! A lock file that holds across hosts, and lapses when its holder's host dies.
//!
//! `flock` alone does neither. It is local to a host on GPFS and on some Lustre mounts, and an NFS
//! server may keep a dead host's for ever. So the file is created exclusively, and its holder keeps
//! rewriting it. Another host takes it over once it has stayed the same for a while, which needs no
//! agreement between clocks. `flock` only gives a quick answer on the holder's own host.

use crate::observer::Observer;
use crate::resources::host_name;
use crate::team::process_exists;
use serde::{Deserialize, Serialize};
use std::fs::{self, File, TryLockError};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

const RENEWAL: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_millis(100);
/// The least and the most that a lock outlasts its last renewal.
const LAPSE_S: [f64; 2] = [3.0, 60.0];

/// What the file holds, as JSON. Fields may be added, but none may change its meaning.
#[derive(Clone, Serialize, Deserialize)]
pub struct Holder {
    pub host: String,
    pub pid: u32,
    /// Tells a host from itself before a restart, and from others of its name.
    boot_id: String,
    /// Random, and so different for each lock.
    id: u64,
    lapse_s: f64,
    renewals: u64,
}

impl Holder {
    fn this_process(lapse_s: f64) -> Self {
        let pid = std::process::id();
        Self {
            host: host_name(),
            pid,
            boot_id: fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default(),
            id: RandomState::new().hash_one(pid),
            lapse_s,
            renewals: 0,
        }
    }

    /// The text never shrinks, so it is written in place, which a full disk allows.
    fn write(&self, file: &File) -> io::Result<()> {
        file.write_all_at(&serde_json::to_vec(self)?, 0)?;
        // NFS shows other hosts only what has been flushed.
        file.sync_data()
    }
}

pub enum Refusal {
    /// By whom, if the file says.
    Held(Option<Holder>),
    Interrupted,
    Failed(io::Error),
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Self::Failed(error)
    }
}

pub struct Lock {
    path: PathBuf,
    id: u64,
    /// Dropping the sender ends the thread.
    renewer: Option<(Sender<()>, JoinHandle<File>)>,
}

impl Lock {
    /// Takes the lock, which lapses `lapse_s` after this process falls silent. If that happens and
    /// another takes it, `on_loss` is called as soon as this process runs again.
    pub fn take(
        path: &Path,
        lapse_s: f64,
        observer: &dyn Observer,
        on_loss: impl FnOnce() + Send + 'static,
    ) -> Result<Self, Refusal> {
        let mut own = Holder::this_process(lapse_s);
        let file = acquire(path, &own, observer)?;
        let (path, id) = (path.to_owned(), own.id);
        let (stop, stopped) = mpsc::channel();
        let watched = path.clone();
        let renew = move || {
            while stopped.recv_timeout(RENEWAL) == Err(RecvTimeoutError::Timeout) {
                if is_lost(&watched, id) {
                    on_loss();
                    break;
                }
                own.renewals += 1;
                // The next renewal may succeed, and a lapse is noticed above.
                let _ = own.write(&file);
            }
            file
        };
        Ok(Self { path, id, renewer: Some((stop, thread::spawn(renew))) })
    }

    pub fn is_lost(&self) -> bool {
        is_lost(&self.path, self.id)
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let file = self.renewer.take().map(|(stop, thread)| {
            drop(stop);
            thread.join()
        });
        if !self.is_lost() {
            let _ = fs::remove_file(&self.path);
        }
        drop(file);
    }
}

/// None if there is no such file. It is opened anew each time, as NFS caches an open file.
fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if is_gone(&error) => Ok(None),
        bytes => bytes.map(Some),
    }
}

fn is_gone(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::StaleNetworkFileHandle)
}

fn parse(bytes: &[u8]) -> Option<Holder> {
    serde_json::from_slice(bytes).ok()
}

/// A file that cannot be read just now is no proof of a loss.
fn is_lost(path: &Path, id: u64) -> bool {
    let is_another = |bytes: Vec<u8>| parse(&bytes).is_some_and(|holder| holder.id != id);
    read(path).is_ok_and(|bytes| bytes.is_none_or(is_another))
}

/// Makes `path` a new file that names `own`.
fn acquire(path: &Path, own: &Holder, observer: &dyn Observer) -> Result<File, Refusal> {
    loop {
        match File::create_new(path) {
            Ok(file) => {
                // Where the file system has no `flock`, the renewals alone protect the lock.
                let _ = file.try_lock();
                own.write(&file).inspect_err(|_| drop(fs::remove_file(path)))?;
                return Ok(file);
            }
            Err(error) if error.kind() == ErrorKind::AlreadyExists && !path.is_symlink() => {}
            Err(error) => return Err(error.into()),
        }
        let Some(abandoned) = wait_until_abandoned(path, own, observer)? else { continue };
        // Several jobs may find it abandoned at once. A second lock lets only one replace it.
        let mut next = path.as_os_str().to_owned();
        next.push(".next");
        let file = acquire(next.as_ref(), own, observer)?;
        if read(path)? == Some(abandoned) {
            fs::rename(&next, path)?;
            return Ok(file);
        }
        fs::remove_file(&next)?;
    }
}

/// What the file holds, once its holder is known to be gone. None if it is released meanwhile.
fn wait_until_abandoned(
    path: &Path,
    own: &Holder,
    observer: &dyn Observer,
) -> Result<Option<Vec<u8>>, Refusal> {
    let Some(first) = read(path)? else { return Ok(None) };
    let holder = parse(&first);
    if let Some(holder) = &holder
        && (&holder.host, &holder.boot_id) == (&own.host, &own.boot_id)
    {
        match File::open(path).map(|file| file.try_lock_shared()) {
            Ok(Err(TryLockError::WouldBlock)) => return Err(Refusal::Held(Some(holder.clone()))),
            Ok(Ok(())) if !process_exists(holder.pid) => return Ok(Some(first)),
            _ => {}
        }
    }
    let lapse_s = holder.as_ref().unwrap_or(own).lapse_s.clamp(LAPSE_S[0], LAPSE_S[1]);
    // Counted in polls, so that a stalled file system is not held against the holder.
    for poll in 0..(lapse_s / POLL.as_secs_f64()).ceil() as u32 {
        if POLL * poll == 3 * RENEWAL {
            let host = holder.as_ref().map_or("an unknown host", |holder| &holder.host);
            observer.info(format!(
                "{} is from a job on {host} that is silent; it lapses within {lapse_s} s",
                path.display()
            ));
        }
        thread::sleep(POLL);
        if observer.is_cancelled() {
            return Err(Refusal::Interrupted);
        }
        match read(path)? {
            None => return Ok(None),
            Some(bytes) if bytes != first => return Err(Refusal::Held(parse(&bytes))),
            Some(_) => {}
        }
    }
    Ok(Some(first))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_of_many_takes_over_a_dead_hosts_lock() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(".lock");
        let dead = r#"{"host":"gone","pid":1,"boot_id":"","id":7,"lapse_s":3.0,"renewals":12}"#;
        assert_eq!(parse(dead.as_bytes()).unwrap().host, "gone");
        fs::write(&path, dead).unwrap();
        let take = || Lock::take(&path, 3.0, &(), || ());
        let results = thread::scope(|scope| {
            [(); 8].map(|()| scope.spawn(take)).map(|thread| thread.join().unwrap())
        });
        let refused = results.iter().filter(|result| matches!(result, Err(Refusal::Held(_))));
        assert_eq!(refused.count(), 7);
        assert_eq!(results.iter().flatten().filter(|lock| !lock.is_lost()).count(), 1);
        drop(results);
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}
