//! Fetches a round's input from the rank above, and passes each chunk on as it comes.

use super::Step;
use super::merge::WINDOW;
use crate::message::{Control, Payload};
use crate::{Chunk, Input, ROOT, Rank};
use std::collections::BTreeMap;

#[derive(Default)]
pub(super) struct Broadcast {
    pub round: u64,
    pub input: Input,
    chunks: usize,
    source: Rank,
    moved_s: f64,
    /// A child may ask before this rank has heard of the round.
    requests: BTreeMap<Rank, ChunkRequest>,
}

struct ChunkRequest {
    round: u64,
    next: usize,
    until: usize,
}

impl Broadcast {
    /// At the root, `input` is already whole.
    pub fn begin<S>(&mut self, round: u64, chunks: usize, source: Rank, step: &mut Step<S>) {
        (self.round, self.chunks) = (round, chunks);
        self.requests.retain(|_, want| want.round >= round);
        self.fetch_from(source, step);
    }

    pub fn is_whole(&self) -> bool {
        self.input.chunks.len() >= self.chunks
    }

    pub fn fetch_from<S>(&mut self, source: Rank, step: &mut Step<S>) {
        (self.source, self.moved_s) = (source, step.now_s);
        let next = self.input.chunks.len();
        if !self.is_whole() {
            step.send(source, Control::Fetch { round: self.round, next, until: next + WINDOW });
        }
    }

    /// The coordinator replaces a dead source. This is for a live one that cannot be reached.
    pub fn check_stall<S>(&mut self, patience_s: f64, step: &mut Step<S>) {
        if self.source != ROOT && step.now_s - self.moved_s > patience_s {
            self.fetch_from(ROOT, step);
        }
    }

    /// Returns whether this chunk made the input whole.
    pub fn receive<S>(
        &mut self,
        round: u64,
        index: usize,
        chunk: Chunk,
        step: &mut Step<S>,
    ) -> bool {
        // After a change of source, a chunk may come from both.
        if round != self.round || index != self.input.chunks.len() {
            return false;
        }
        self.input.chunks.push(chunk);
        self.moved_s = step.now_s;
        if (index + 1).is_multiple_of(WINDOW / 4) {
            self.fetch_from(self.source, step);
        }
        self.serve(step);
        self.is_whole()
    }

    pub fn want<S>(
        &mut self,
        child: Rank,
        round: u64,
        next: usize,
        until: usize,
        step: &mut Step<S>,
    ) {
        let sent =
            self.requests.get(&child).filter(|want| want.round == round).map_or(0, |w| w.next);
        self.requests.insert(child, ChunkRequest { round, next: next.max(sent), until });
        self.serve(step);
    }

    fn serve<S>(&mut self, step: &mut Step<S>) {
        for (&child, want) in self.requests.iter_mut().filter(|(_, want)| want.round == self.round)
        {
            while want.next < want.until.min(self.input.chunks.len()) {
                let chunk = self.input.chunks[want.next].clone();
                step.send(child, Payload::Chunk { round: self.round, index: want.next, chunk });
                want.next += 1;
            }
        }
    }
}
