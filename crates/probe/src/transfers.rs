//! Timed transfers: between a rank that leads and one that follows, or among many at once.

use crate::{FLOAT, median};
use anyhow::Result;
use echolith_farm::Rank;
use echolith_mpi::{Floats, Peers, Pending, Tag, thread_cpu_s};
use std::rc::Rc;
use std::time::{Duration, Instant};

/// Enough to hide the latency of the fastest links.
pub const MOST_BYTES: usize = 8 << 20;
/// A transfer of this long hides a shaper's burst, and the system's ticks.
const STEADY_S: f64 = 0.025;
/// A rank that sleeps this long between looks spends its processor time on the transfer alone.
const NAP: Duration = Duration::from_micros(300);

/// In each round the leader sends, and the follower answers when it has everything.
#[derive(Clone, Copy, Default)]
pub struct Transfer {
    pub bytes: usize,
    /// In flight at once.
    pub messages: usize,
    pub rounds: usize,
    /// The follower sends as much.
    pub both_ways: bool,
    pub naps: bool,
    /// How late the follower asks for the messages.
    pub late_s: f64,
    /// How long both leave the library alone, once they have started the transfers.
    pub away_s: f64,
    /// How long the leader leaves the link idle before each round.
    pub rest_s: f64,
}

/// Each is for one round.
pub struct Timing {
    pub seconds: f64,
    pub fastest_s: f64,
    /// But for one, which may be a hiccup.
    pub slowest_s: f64,
    /// To start the transfers.
    pub posting_s: f64,
    /// Until the leader's own are done, at the soonest.
    pub sent_s: f64,
    /// Of both ranks.
    pub cpu_s: f64,
}

impl Transfer {
    pub fn of(bytes: usize, rounds: usize) -> Self {
        Self { bytes, messages: 1, rounds, ..Self::default() }
    }

    fn floats(&self) -> usize {
        self.bytes / FLOAT
    }

    /// The counts are small enough for a float to hold.
    fn to_floats(self) -> Vec<f32> {
        let counts =
            [self.floats(), self.messages, self.rounds, self.both_ways.into(), self.naps.into()];
        counts.iter().map(|&n| n as f32).chain([self.late_s as f32, self.away_s as f32]).collect()
    }

    fn from_floats(floats: &[f32]) -> Self {
        Self {
            bytes: FLOAT * floats[0] as usize,
            messages: floats[1] as usize,
            rounds: floats[2] as usize,
            both_ways: floats[3] != 0.0,
            naps: floats[4] != 0.0,
            late_s: floats[5].into(),
            away_s: floats[6].into(),
            rest_s: 0.0,
        }
    }
}

/// This rank's end of a pair.
pub struct Partner<'a> {
    peers: Peers<'a>,
    other: Rank,
    outgoing: Floats,
    incoming: Vec<Vec<f32>>,
}

fn sleep(seconds: f64) {
    if seconds > 0.0 {
        std::thread::sleep(Duration::from_secs_f64(seconds));
    }
}

impl<'a> Partner<'a> {
    fn new(peers: Peers<'a>, other: Rank) -> Self {
        Self { peers, other, outgoing: Rc::default(), incoming: Vec::new() }
    }

    /// All ranks call this. The first of each pair runs `lead`, and all get the results in order.
    pub fn in_pairs<T: serde::Serialize + serde::de::DeserializeOwned>(
        peers: Peers<'a>,
        pairs: &[(Rank, Rank)],
        lead: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut result = None;
        if let Some(&(_, follower)) = pairs.iter().find(|pair| pair.0 == peers.rank) {
            let mut partner = Self::new(peers, follower);
            result = Some(lead(&mut partner)?);
            partner.tell(Transfer::default().to_floats())?;
        } else if let Some(&(leader, _)) = pairs.iter().find(|pair| pair.1 == peers.rank) {
            Self::new(peers, leader).follow()?;
        }
        let mut all = peers.share(&result)?;
        Ok(pairs.iter().filter_map(|pair| all[pair.0].take()).collect())
    }

    fn tell(&self, floats: Vec<f32>) -> Result<()> {
        let count = floats.len();
        self.peers.wait(self.peers.send(self.other, Tag::Control, Rc::new(floats), count)).map(drop)
    }

    fn listen(&self, count: usize) -> Pending {
        self.peers.receive(self.other, Tag::Control, vec![0.0; count], count)
    }

    fn make_room(&mut self, trial: &Transfer, sends: bool, receives: bool) {
        let floats = trial.floats();
        if sends && self.outgoing.len() < floats {
            self.outgoing = Rc::new(vec![1.0; floats]);
        }
        self.incoming.resize(if receives { trial.messages } else { 0 }, Vec::new());
        self.incoming.iter_mut().for_each(|buffer| buffer.resize(floats, 1.0));
    }

    fn send(&self, trial: &Transfer) -> Vec<Pending> {
        let send =
            |_| self.peers.send(self.other, Tag::Data, self.outgoing.clone(), trial.floats());
        (0..trial.messages).map(send).collect()
    }

    fn receive(&mut self, trial: &Transfer) -> Vec<Pending> {
        let receive = |buffer| self.peers.receive(self.other, Tag::Data, buffer, trial.floats());
        self.incoming.drain(..).map(receive).collect()
    }

    fn wait(&self, trial: &Transfer, pending: Pending) -> Result<Floats> {
        self.peers.wait_napping(pending, if trial.naps { NAP } else { Duration::ZERO })
    }

    fn finish(
        &mut self,
        trial: &Transfer,
        sends: Vec<Pending>,
        receives: Vec<Pending>,
    ) -> Result<()> {
        sleep(trial.away_s);
        for pending in receives {
            self.incoming.push(Rc::unwrap_or_clone(self.wait(trial, pending)?));
        }
        sends.into_iter().try_for_each(|pending| self.wait(trial, pending).map(drop))
    }

    fn follow(mut self) -> Result<()> {
        loop {
            let order = self.peers.wait(self.listen(Transfer::default().to_floats().len()))?;
            let trial = Transfer::from_floats(&order);
            if trial.rounds == 0 {
                return Ok(());
            }
            self.make_room(&trial, trial.both_ways, true);
            let cpu_s = thread_cpu_s();
            for _ in 0..trial.rounds {
                let early = (trial.late_s == 0.0).then(|| self.receive(&trial));
                self.tell(vec![0.0])?;
                let sends = if trial.both_ways { self.send(&trial) } else { Vec::new() };
                sleep(trial.late_s);
                let receives = early.unwrap_or_else(|| self.receive(&trial));
                self.finish(&trial, sends, receives)?;
            }
            self.tell(vec![(thread_cpu_s() - cpu_s) as f32])?;
        }
    }

    pub fn time(&mut self, trial: Transfer) -> Result<Timing> {
        self.make_room(&trial, true, trial.both_ways);
        self.tell(trial.to_floats())?;
        let mut answer = self.peers.wait(self.listen(1))?;
        let (cpu_s, mut rounds) = (thread_cpu_s(), Vec::new());
        for _ in 0..trial.rounds {
            let (receives, awaited) = (self.receive(&trial), self.listen(1));
            sleep(trial.rest_s);
            let started = Instant::now();
            let sends = self.send(&trial);
            let posting_s = started.elapsed().as_secs_f64();
            self.finish(&trial, sends, receives)?;
            let sent_s = started.elapsed().as_secs_f64();
            answer = self.wait(&trial, awaited)?;
            rounds.push([started.elapsed().as_secs_f64(), posting_s, sent_s]);
        }
        let [seconds, posting_s] = [0, 1].map(|index| median(rounds.iter().map(|r| r[index])));
        let [fastest_s, sent_s] =
            [0, 2].map(|index| rounds.iter().map(|r| r[index]).fold(f64::MAX, f64::min));
        let cpu_s = (thread_cpu_s() - cpu_s + f64::from(answer[0])) / trial.rounds as f64;
        rounds.sort_by(|a, b| b[0].total_cmp(&a[0]));
        let slowest_s = rounds[1.min(rounds.len() - 1)][0];
        Ok(Timing { seconds, fastest_s, slowest_s, posting_s, sent_s, cpu_s })
    }

    /// A size that takes long enough to tell the link's rate, and its time.
    pub fn steady_transfer(&mut self) -> Result<(usize, f64)> {
        let mut bytes = 16 << 10;
        loop {
            let is_last = bytes >= MOST_BYTES;
            if self.time(Transfer::of(bytes, 1))?.seconds >= STEADY_S || is_last {
                // Unless that was a hiccup.
                let seconds = self.time(Transfer::of(bytes, 3))?.seconds;
                if seconds >= STEADY_S / 2.0 || is_last {
                    return Ok((bytes, seconds));
                }
            }
            bytes *= 2;
        }
    }
}

/// All ranks call this. Sends `bytes` along each of `flows` at once, and gives their rate together.
/// No rank both sends and receives, and none sends twice.
pub fn time_flows(peers: Peers, flows: &[(Rank, Rank)], bytes: usize) -> Result<f64> {
    const ROUNDS: usize = 4;
    let floats = bytes / FLOAT;
    let sources: Vec<Rank> = flows.iter().filter(|f| f.1 == peers.rank).map(|f| f.0).collect();
    let target = flows.iter().find(|flow| flow.0 == peers.rank).map(|flow| flow.1);
    let mut incoming = vec![vec![1.0; floats]; sources.len()];
    let outgoing = Rc::new(vec![1.0; target.map_or(0, |_| floats)]);
    peers.meet()?;
    // The first round opens the connections, and uses up any burst.
    let mut started = Instant::now();
    for round in 0..ROUNDS {
        if round == 1 {
            peers.meet()?;
            started = Instant::now();
        }
        if let Some(target) = target {
            peers.wait(peers.receive(target, Tag::Control, Vec::new(), 0))?;
            peers.wait(peers.send(target, Tag::Data, outgoing.clone(), floats))?;
        }
        let mut pending = Vec::new();
        for (&source, buffer) in sources.iter().zip(incoming.drain(..)) {
            pending.push(peers.receive(source, Tag::Data, buffer, floats));
            peers.wait(peers.send(source, Tag::Control, Rc::default(), 0))?;
        }
        for pending in pending {
            incoming.push(Rc::unwrap_or_clone(peers.wait(pending)?));
        }
    }
    let own_s = if sources.is_empty() { 0.0 } else { started.elapsed().as_secs_f64() };
    let seconds = peers.share(&own_s)?.into_iter().fold(0.0, f64::max);
    Ok(((ROUNDS - 1) * flows.len() * bytes) as f64 / seconds)
}
