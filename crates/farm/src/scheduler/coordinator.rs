//! The root's view of the whole job: who lives, which round is on, and how it all ends.

use super::peer::Peer;
use super::rounds::{Counters, ProgressSnapshot, RoundState};
use super::{Action, BEATS, Event, Exit, Step};
use crate::message::{Control, Message, Order, Report};
use crate::{Ending, Notice, ROOT, Rank, Round, Sum};

pub(super) struct Coordinator<S> {
    hosts: Vec<usize>,
    silence_s: f64,
    beat_s: f64,
    peers: Vec<Peer>,
    counters: Counters,
    current: Option<RoundState<S>>,
    interrupted: bool,
    ending: bool,
}

impl<S: Sum> Coordinator<S> {
    pub fn new(hosts: Vec<usize>, silence_s: f64) -> Self {
        Self {
            peers: hosts.iter().map(|_| Peer::default()).collect(),
            hosts,
            silence_s,
            beat_s: f64::NEG_INFINITY,
            counters: Counters::default(),
            current: None,
            interrupted: false,
            ending: false,
        }
    }

    /// Notes a sign of life, and returns whether the rank still counts.
    pub fn hear(&mut self, rank: Rank, now_s: f64) -> bool {
        self.peers[rank].heard_s = now_s;
        !self.peers[rank].lost
    }

    pub fn has_lost(&self, rank: Rank) -> bool {
        self.peers[rank].lost
    }

    pub fn snapshot(&self, now_s: f64) -> Option<ProgressSnapshot> {
        Some(self.current.as_ref()?.snapshot(&self.peers, now_s))
    }

    pub fn begin(&mut self, round: Round, unchanged: usize, step: &mut Step<S>) {
        let mut current =
            RoundState::begin(round, unchanged, &self.hosts, &self.peers, self.counters, step);
        if self.interrupted {
            current.halt(Ending::Interrupted, step);
        }
        self.current = Some(current);
        self.advance(step);
    }

    pub fn handle(&mut self, event: Event<S>, step: &mut Step<S>) {
        match event {
            Event::Tick => self.tick(step),
            Event::Interrupt => {
                self.interrupted = true;
                self.current.iter_mut().for_each(|round| round.halt(Ending::Interrupted, step));
            }
            Event::End => {
                self.ending = true;
                self.current = None;
                self.living().for_each(|rank| step.send(rank, Order::End));
            }
            Event::Message(from, Message::Control(Control::Report(Report::Bye(usage)))) => {
                self.peers[from].report.usage = Some(usage);
            }
            Event::Message(from, Message::Control(Control::Report(Report::Beat(usage)))) => {
                self.peers[from].usage = usage;
            }
            Event::Message(from, Message::Control(Control::Report(Report::Leaving))) => {
                self.peers[from].leaving = true;
                // When the whole job is told to stop, each rank says so. That is no news.
                if !self.interrupted {
                    step.act(Action::Notice(Notice::Leaving { rank: from }));
                }
                self.current.iter_mut().for_each(|round| round.release(from, step));
            }
            event => {
                if let Some(round) = &mut self.current {
                    round.handle(event, &mut self.peers, step);
                }
            }
        }
        self.advance(step);
    }

    fn living(&self) -> impl Iterator<Item = Rank> + '_ {
        (0..self.peers.len()).filter(|&rank| !self.peers[rank].lost)
    }

    fn tick(&mut self, step: &mut Step<S>) {
        let silent = |&rank: &Rank| {
            let peer = &self.peers[rank];
            peer.is_expected() && step.now_s - peer.heard_s > self.silence_s
        };
        let silent: Vec<Rank> = (1..self.peers.len()).filter(silent).collect();
        for &rank in &silent {
            self.peers[rank].lost = true;
            step.act(Action::Forget(rank));
        }
        for rank in silent {
            let tasks = self.current.as_mut().map_or(0, |round| round.lose(rank, step));
            step.act(Action::Notice(Notice::Lost { rank, tasks }));
        }
        if step.now_s - self.beat_s >= self.silence_s / BEATS {
            self.beat_s = step.now_s;
            let silence_s = self.silence_s;
            self.living().skip(1).for_each(|rank| step.send(rank, Order::Beat { silence_s }));
        }
        if let Some(round) = &mut self.current {
            round.tick(2.0 * self.silence_s, &self.peers, step);
        }
    }

    fn advance(&mut self, step: &mut Step<S>) {
        if let Some(round) = &mut self.current
            && let Some(ending) = round.advance(&self.peers, step)
        {
            self.counters = round.close(&mut self.peers, step);
            self.current = None;
            self.living().for_each(|rank| step.send(rank, Order::Rest));
            step.act(Action::RoundOver(ending));
        }
        if self.ending && !self.peers.iter().any(Peer::is_expected) {
            self.ending = false;
            let all_present = self.living().count() == self.peers.len();
            let others = self.living().filter(|&rank| rank != ROOT);
            others.for_each(|rank| step.send(rank, Order::Leave { all_present }));
            let reports = self.peers.iter().map(|peer| peer.report.clone()).collect();
            step.act(Action::Exit(Exit::Dismissed { all_present, reports }));
        }
    }
}
