//! What the farm needs of a network.

use crate::{Channel, Rank};
use std::sync::mpsc::{self, Receiver, Sender};

/// Carries messages of any size, in order on each channel between two ranks. No call blocks, and
/// none reports a dead peer: silence does.
pub trait Link {
    fn rank(&self) -> Rank;

    /// The name of each rank's host.
    fn hosts(&self) -> &[String];

    fn send(&mut self, to: Rank, channel: Channel, bytes: Vec<u8>);

    /// Moves transfers along, and returns whether any moved.
    fn poll(&mut self, arrivals: &mut Vec<Arrival>) -> bool;

    /// Sends nothing more to a rank that was given up.
    fn forget(&mut self, rank: Rank);
}

pub enum Arrival {
    Whole(Rank, Channel, Vec<u8>),
    /// Some of a long message.
    Part(Rank),
}

/// Ranks that are threads of one process. A job without MPI is a single one of these.
pub struct ThreadLink {
    rank: Rank,
    hosts: Vec<String>,
    peers: Vec<Option<Sender<Arrival>>>,
    inbox: Receiver<Arrival>,
}

impl ThreadLink {
    /// A link for each name in `hosts`.
    pub fn mesh(hosts: &[String]) -> Vec<Self> {
        let (peers, inboxes): (Vec<_>, Vec<_>) =
            hosts.iter().map(|_| mpsc::channel()).map(|(peer, inbox)| (Some(peer), inbox)).unzip();
        let link =
            |(rank, inbox)| Self { rank, hosts: hosts.to_vec(), peers: peers.clone(), inbox };
        inboxes.into_iter().enumerate().map(link).collect()
    }
}

impl Link for ThreadLink {
    fn rank(&self) -> Rank {
        self.rank
    }

    fn hosts(&self) -> &[String] {
        &self.hosts
    }

    fn send(&mut self, to: Rank, channel: Channel, bytes: Vec<u8>) {
        if let Some(peer) = &self.peers[to] {
            let _ = peer.send(Arrival::Whole(self.rank, channel, bytes));
        }
    }

    fn poll(&mut self, arrivals: &mut Vec<Arrival>) -> bool {
        arrivals.extend(self.inbox.try_iter());
        !arrivals.is_empty()
    }

    fn forget(&mut self, rank: Rank) {
        self.peers[rank] = None;
    }
}
