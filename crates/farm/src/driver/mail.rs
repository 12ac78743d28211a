//! What running tasks say to each other, past the scheduler.
//!
//! A team's letters all arrive, in order. Of a rank's announcements only the latest counts, and the
//! next is sent only once the last has arrived, so a dead or slow neighbour never builds up a queue.

use crate::Rank;
use crate::message::Ticket;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// A message ends with its ticket or its round, and then with one of these.
const LETTER: u8 = 0;
const FAILURE: u8 = 1;
const ANNOUNCEMENT: u8 = 2;
const QUESTION: u8 = 3;
const ANSWER: u8 = 4;

/// Takes a message for the link; or None, so that the link is polled at once.
type Outbox = Box<dyn Fn(Option<(Rank, Vec<u8>)>) + Send + Sync>;

pub(super) struct Mailbox {
    outbox: Outbox,
    state: Mutex<State>,
    arrived: Condvar,
    waiting: AtomicUsize,
}

#[derive(Default)]
struct State {
    letters: BTreeMap<(Ticket, Rank), VecDeque<Vec<u8>>>,
    /// The first member that failed each task, and why.
    failures: BTreeMap<Ticket, (Rank, String)>,
    announcements: BTreeMap<Rank, (u64, Vec<u8>)>,
    unanswered: BTreeSet<Rank>,
    heard: BTreeMap<Rank, Instant>,
    silence_s: f64,
}

impl Mailbox {
    pub fn new(outbox: Outbox) -> Arc<Self> {
        let (state, arrived, waiting) = Default::default();
        Arc::new(Self { outbox, state, arrived, waiting })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn post(&self, to: Rank, mut bytes: Vec<u8>, number: u64, kind: u8) {
        bytes.extend(number.to_ne_bytes().into_iter().chain([kind]));
        (self.outbox)(Some((to, bytes)));
    }

    pub fn is_awaited(&self) -> bool {
        self.waiting.load(Relaxed) > 0
    }

    pub fn set_silence(&self, silence_s: f64) {
        self.state().silence_s = silence_s;
    }

    pub fn hear(&self, from: Rank) {
        self.state().heard.insert(from, Instant::now());
    }

    pub fn deliver(&self, from: Rank, mut bytes: Vec<u8>) {
        let Some((_, &[number @ .., kind])) = bytes.split_last_chunk::<9>() else { return };
        bytes.truncate(bytes.len() - 9);
        let (number, mut state) = (u64::from_ne_bytes(number), self.state());
        match kind {
            LETTER => state.letters.entry((number, from)).or_default().push_back(bytes),
            FAILURE => {
                _ = state
                    .failures
                    .entry(number)
                    .or_insert((from, format!("rank {from}: {}", String::from_utf8_lossy(&bytes))))
            }
            ANNOUNCEMENT => _ = state.announcements.insert(from, (number, bytes)),
            ANSWER => _ = state.unanswered.remove(&from),
            _ => {}
        }
        drop(state);
        self.arrived.notify_all();
        if let ANNOUNCEMENT | QUESTION = kind {
            self.post(from, Vec::new(), 0, ANSWER);
        }
    }
}

/// A rank's announcements in one round.
#[derive(Clone)]
pub struct Mail {
    pub(super) mailbox: Arc<Mailbox>,
    pub(super) round: u64,
}

impl Mail {
    /// Sends what `make` makes to those of the `neighbours` that have had the last.
    pub fn announce(&self, neighbours: &[Rank], make: impl FnOnce() -> Vec<u8>) {
        let is_ready = |rank: &&Rank| self.mailbox.state().unanswered.insert(**rank);
        let ready: Vec<_> = neighbours.iter().filter(is_ready).collect();
        if !ready.is_empty() {
            let bytes = make();
            ready
                .into_iter()
                .for_each(|&to| self.mailbox.post(to, bytes.clone(), self.round, ANNOUNCEMENT));
        }
    }

    /// The latest from each rank, since the last call.
    pub fn announcements(&self) -> Vec<Vec<u8>> {
        let all = std::mem::take(&mut self.mailbox.state().announcements).into_values();
        all.filter(|it| it.0 == self.round).map(|it| it.1).collect()
    }
}

/// The ranks that run one task together.
#[derive(Clone)]
pub struct TaskTeam {
    pub ranks: Vec<Rank>,
    pub(super) mailbox: Arc<Mailbox>,
    pub(super) ticket: Ticket,
    pub(super) cancelled: Arc<AtomicBool>,
}

impl TaskTeam {
    /// Returns at once.
    pub fn send(&self, to: Rank, bytes: Vec<u8>) {
        self.mailbox.post(to, bytes, self.ticket, LETTER);
    }

    /// Tells the first rank, whose failure the coordinator hears of. Returns any member that failed before.
    pub(super) fn fail(&self, reason: &str) -> Option<Rank> {
        self.mailbox.post(self.ranks[0], reason.into(), self.ticket, FAILURE);
        self.mailbox.state().failures.remove(&self.ticket).map(|it| it.0)
    }

    /// The next letter `from` a rank. That may be busy for any time, but its process must answer.
    pub fn receive(&self, from: Rank) -> Result<Vec<u8>, String> {
        let (mailbox, mut state) = (&*self.mailbox, self.mailbox.state());
        // A rank runs its tasks in the order of their tickets.
        state.letters = state.letters.split_off(&(self.ticket, 0));
        let (began, mut asked) = (Instant::now(), Instant::now());
        mailbox.waiting.fetch_add(1, Relaxed);
        let received = loop {
            let heard = state.heard.get(&from).map_or(began, |&it| it.max(began));
            let letter = state.letters.get_mut(&(self.ticket, from)).and_then(VecDeque::pop_front);
            if let Some(letter) = letter {
                break Ok(letter);
            } else if let Some((_, reason)) = state.failures.get(&self.ticket) {
                break Err(reason.clone());
            } else if self.cancelled.load(Relaxed) {
                break Err("cancelled".into());
            } else if heard.elapsed().as_secs_f64() > 3.0 * state.silence_s {
                let reason = format!("rank {from} cannot be reached from the rest of its team");
                state.failures.insert(self.ticket, (from, reason));
                continue;
            } else if asked.elapsed().as_secs_f64() > state.silence_s / 2.0 {
                asked = Instant::now();
                mailbox.post(from, Vec::new(), 0, QUESTION);
            }
            (mailbox.outbox)(None);
            let waited = mailbox.arrived.wait_timeout(state, Duration::from_millis(50));
            state = waited.unwrap_or_else(PoisonError::into_inner).0;
        };
        mailbox.waiting.fetch_sub(1, Relaxed);
        received
    }
}
