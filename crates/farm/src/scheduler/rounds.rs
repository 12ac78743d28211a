//! The coordinator's side of one round: where each result is, and how it reaches the total.

mod collecting;
mod snapshot;
mod teaming;

pub use snapshot::ProgressSnapshot;

use super::collection::Collection;
use super::host_sums::HostSums;
use super::peer::Peer;
use super::queue::{Failure, TaskQueue};
use super::teams::Teams;
use super::{Action, Event, Step, stragglers};
use crate::message::{Control, Message, Order, Payload, Report, Roster, Ticket};
use crate::sum::Partial;
use crate::tree::{Location, Tree};
use crate::{Collect, Ending, Notice, Progress, ROOT, Rank, Round, Sum, Task, TaskSet};
use std::collections::{BTreeMap, VecDeque};
use std::mem::take;

/// The numbers that go on from round to round.
#[derive(Clone, Copy, Default)]
pub(super) struct Counters {
    round: u64,
    ticket: Ticket,
    collection: u64,
    host_sum: u64,
}

pub(super) struct RoundState<S> {
    round: Round,
    counters: Counters,
    began_s: f64,
    locations: Vec<Location>,
    input_tree: Tree,
    /// Each rank's slots, once it has built them.
    slots: Vec<Option<usize>>,
    busy_s: Vec<f64>,
    queue: TaskQueue,
    /// What each rank's own sum covers. Ranks that hold nothing are left out.
    held: BTreeMap<Rank, Held>,
    host_sums: HostSums,
    teams: Teams,
    /// See [`Roster::gone`].
    gone: Vec<Rank>,
    collection: Option<Collection<S>>,
    tree_stalled: bool,
    /// Tasks whose input waits its turn to be read, and those whose input is on its way.
    awaiting_read: VecDeque<(Rank, Ticket)>,
    sending: BTreeMap<Ticket, Rank>,
    /// Results that wait their turn to come to the root, and those on their way.
    awaiting_turn: VecDeque<(Rank, Ticket, Task)>,
    delivering: BTreeMap<Ticket, (Rank, Task)>,
    /// Whose results are being stored; `None` is a collection.
    storing: VecDeque<Option<Rank>>,
    saving: Saving,
    /// When the latest checkpoint was begun.
    saved_s: f64,
    unsaved: bool,
    shown: Option<Progress>,
    halt: Option<Ending>,
}

#[derive(Default)]
struct Held {
    open: TaskSet,
    sealed: TaskSet,
}

#[derive(PartialEq)]
enum Saving {
    Idle,
    /// A checkpoint is due, once the ranks' sums are in.
    Collecting,
    Writing,
}

impl<S: Sum> RoundState<S> {
    pub fn begin(
        mut round: Round,
        unchanged: usize,
        hosts: &[usize],
        peers: &[Peer],
        mut counters: Counters,
        step: &mut Step<S>,
    ) -> Self {
        counters.round += 1;
        let group = |rank: Rank| round.groups.get(rank).copied().unwrap_or(0);
        let locations: Vec<Location> = hosts
            .iter()
            .enumerate()
            .map(|(rank, &host)| Location { host, group: group(rank) })
            .collect();
        let living: Vec<Rank> = (1..peers.len()).filter(|&rank| !peers[rank].lost).collect();
        let input_tree = match round.collect {
            Collect::Tree | Collect::Apart => {
                Tree::new(round.input_shape, &locations, &living, |_| false)
            }
            Collect::Flat => Tree::star(&living),
        };
        let chunks = take(&mut round.input).chunks.len();
        for (rank, source) in [(ROOT, ROOT)].into_iter().chain(input_tree.edges()) {
            step.send(rank, Order::Begin { round: counters.round, chunks, unchanged, source });
        }
        let queue = TaskQueue::new(&round, peers.len(), counters.ticket);
        round.costs = Vec::new();
        Self {
            round,
            counters,
            began_s: step.now_s,
            locations,
            input_tree,
            slots: vec![None; peers.len()],
            busy_s: vec![0.0; peers.len()],
            queue,
            held: BTreeMap::new(),
            host_sums: HostSums::after(counters.host_sum),
            teams: Teams::default(),
            gone: (0..peers.len()).filter(|&it| peers[it].lost || peers[it].leaving).collect(),
            collection: None,
            tree_stalled: false,
            awaiting_read: VecDeque::new(),
            sending: BTreeMap::new(),
            awaiting_turn: VecDeque::new(),
            delivering: BTreeMap::new(),
            storing: VecDeque::new(),
            saving: Saving::Idle,
            saved_s: step.now_s,
            unsaved: false,
            shown: None,
            halt: None,
        }
    }

    pub fn handle(&mut self, event: Event<S>, peers: &mut [Peer], step: &mut Step<S>) {
        match event {
            Event::Message(from, Message::Control(Control::Report(report))) => {
                self.hear(from, report, &mut peers[from], step);
                self.feed(from, step);
            }
            Event::Message(from, Message::Payload(Payload::Result { ticket, sum, .. })) => {
                if let Some((_, task)) = self.delivering.remove(&ticket) {
                    self.store(Some(from), Partial::of(task, sum), step);
                }
            }
            Event::Message(from, Message::Payload(Payload::Piece { collection, partial, .. })) => {
                self.receive_piece(from, collection, partial, step);
            }
            Event::Read { rank, ticket, input } => {
                self.sending.remove(&ticket);
                match (self.queue.task_of(rank, ticket), input) {
                    (None, _) => {}
                    (Some(task), Ok(input)) => {
                        self.sending.extend((!input.is_empty()).then_some((ticket, rank)));
                        let (round, team) = (self.counters.round, self.teams.led_by(rank));
                        let assign = |input| Payload::Assign {
                            round,
                            ticket,
                            task,
                            input,
                            roster: Roster { team: team.to_vec(), gone: self.gone.clone() },
                        };
                        team.iter().skip(1).for_each(|&it| step.send(it, assign(input.clone())));
                        step.send(rank, assign(input));
                    }
                    (Some(_), Err(reason)) => {
                        self.fail(rank, ticket, reason, step);
                        self.feed(rank, step);
                    }
                }
            }
            Event::Stored(result) => {
                if let Err(reason) = result {
                    self.halt(Ending::Broken(reason), step);
                }
                if let Some(Some(rank)) = self.storing.pop_front() {
                    self.queue.ranks[rank].undelivered -= 1;
                    self.feed(rank, step);
                }
            }
            Event::Checkpointed if self.saving == Saving::Writing => self.saving = Saving::Idle,
            _ => {}
        }
    }

    fn hear(&mut self, rank: Rank, report: Report, peer: &mut Peer, step: &mut Step<S>) {
        if let Report::Done { ticket, seconds }
        | Report::Failed { ticket, seconds, .. }
        | Report::Dropped { ticket, seconds } = report
            && self.queue.task_of(rank, ticket).is_some()
        {
            self.teams.with(rank).into_iter().for_each(|it| self.busy_s[it] += f64::from(seconds));
        }
        match report {
            Report::Ready { round, slots, shares_memory, uses_gpu }
                if round == self.counters.round =>
            {
                match slots {
                    Ok(slots) => {
                        self.slots[rank] = Some(slots);
                        if self.round.team.wanted == 1 {
                            self.queue.ranks[rank].slots = if peer.leaving { 0 } else { slots };
                        } else if slots > 0 && !peer.leaving {
                            self.teams.free.insert(rank);
                            self.teams.on_gpus.extend(uses_gpu.then_some(rank));
                        }
                        if shares_memory && self.round.shares_sums {
                            self.host_sums.join(self.locations[rank].host, rank);
                        }
                    }
                    Err(reason) => self.halt(Ending::Unfit { rank, reason }, step),
                }
            }
            Report::Done { ticket, seconds } => {
                match self.queue.succeed(rank, ticket, seconds.into(), step.now_s) {
                    Some(task) => {
                        peer.report.tasks += 1;
                        self.accept(rank, ticket, task, step);
                    }
                    None => step.send(rank, Order::Discard(ticket)),
                }
            }
            Report::Added(ticket) if self.host_sums.added(self.locations[rank].host, ticket) => {
                self.queue.ranks[rank].undelivered -= 1;
            }
            Report::Received(ticket) => drop(self.sending.remove(&ticket)),
            Report::Failed { ticket, reason, culprit, .. } if self.round.team.wanted > 1 => {
                self.fail_in_team(rank, ticket, (reason, culprit.unwrap_or(rank)), step);
            }
            Report::Failed { ticket, reason, .. } => self.fail(rank, ticket, reason, step),
            Report::Dropped { ticket, .. } => self.queue.withdraw(rank, ticket, step.now_s),
            _ => {}
        }
    }

    fn accept(&mut self, rank: Rank, ticket: Ticket, task: Task, step: &mut Step<S>) {
        for (other, ticket) in self.queue.copies.remove(&task).unwrap_or_default() {
            self.cancel(other, ticket, step);
        }
        for rank in self.queue.blame(task) {
            self.queue.ranks[rank].slots = 0;
            let rank = self.break_up_team(rank, step);
            self.gone.push(rank);
            step.act(Action::Notice(Notice::Excluded { rank }));
        }
        if rank != ROOT && self.round.collect == Collect::Tree {
            if self.host_sums.accept(self.locations[rank].host, (rank, ticket, task)) {
                self.queue.ranks[rank].undelivered += 1;
                return;
            }
            self.held.entry(rank).or_default().open.insert(task);
            return step.send(rank, Order::Keep(ticket));
        }
        self.queue.ranks[rank].undelivered += 1;
        if rank == ROOT {
            self.deliver(rank, ticket, task, step);
        } else {
            self.awaiting_turn.push_back((rank, ticket, task));
        }
    }

    fn deliver(&mut self, rank: Rank, ticket: Ticket, task: Task, step: &mut Step<S>) {
        self.delivering.insert(ticket, (rank, task));
        step.send(rank, Order::Deliver { ticket, snr_db: self.round.snr_db });
    }

    fn store(&mut self, from: Option<Rank>, partial: Partial<S>, step: &mut Step<S>) {
        self.storing.push_back(from);
        self.unsaved = true;
        step.act(Action::Store(partial));
    }

    fn fail(&mut self, rank: Rank, ticket: Ticket, reason: String, step: &mut Step<S>) {
        match self.queue.fail(rank, ticket, step.now_s) {
            Failure::Harmless => {}
            Failure::Retry(task) => {
                step.act(Action::Notice(Notice::Retrying { task, rank, reason }))
            }
            Failure::Final(task) => self.give_up(task, reason, step),
        }
    }

    fn give_up(&mut self, task: Task, reason: String, step: &mut Step<S>) {
        self.teams.clear_suspects();
        if self.round.skip_failed {
            step.act(Action::Notice(Notice::Skipped { task, reason }));
        } else {
            self.halt(Ending::TaskFailed { task, reason }, step);
        }
    }

    fn feed(&mut self, rank: Rank, step: &mut Step<S>) {
        while self.halt.is_none()
            && let Some(task) = self.queue.next_for(rank)
        {
            self.hand_out(rank, task, step);
        }
    }

    fn hand_out(&mut self, rank: Rank, task: Task, step: &mut Step<S>) {
        let ticket = self.queue.hand_out(rank, task, step.now_s);
        self.awaiting_read.push_back((rank, ticket));
    }

    /// Takes back a rank's unfinished tasks, and gives it no more.
    fn recall(&mut self, rank: Rank, step: &mut Step<S>) {
        self.queue.ranks[rank].slots = 0;
        while let Some(ticket) = self.queue.ranks[rank].jobs.last().map(|job| job.ticket) {
            self.queue.withdraw(rank, ticket, step.now_s);
            self.cancel(rank, ticket, step);
        }
    }

    fn cancel(&self, rank: Rank, ticket: Ticket, step: &mut Step<S>) {
        self.teams.with(rank).into_iter().for_each(|it| step.send(it, Order::Cancel(ticket)));
    }

    /// Makes a rank safe to kill: it is about to be.
    pub fn release(&mut self, rank: Rank, step: &mut Step<S>) {
        self.recall(self.teams.leader_of(rank).unwrap_or(rank), step);
        self.teams.remove(rank);
        self.gone.push(rank);
        self.saved_s = f64::NEG_INFINITY;
    }

    /// Starts nothing more. The round ends when all finished work is in the total.
    pub fn halt(&mut self, ending: Ending, step: &mut Step<S>) {
        if self.halt.is_some() || (ending == Ending::Interrupted && self.queue.is_settled()) {
            return;
        }
        self.halt = Some(ending);
        (0..self.slots.len()).for_each(|rank| self.recall(rank, step));
        // A launcher may kill the job before the ranks' sums are in, so save what is here now.
        if self.holds_sums() && take(&mut self.unsaved) {
            step.act(Action::Checkpoint);
        }
    }

    /// Hands out again all that a lost rank held or ran, and returns how many tasks that is.
    pub fn lose(&mut self, rank: Rank, step: &mut Step<S>) -> usize {
        let held = self.held.remove(&rank).unwrap_or_default();
        let mut gone: Vec<Task> = held.open.iter().chain(held.sealed.iter()).collect();
        gone.extend(self.awaiting_turn.iter().filter(|w| w.0 == rank).map(|waiting| waiting.2));
        gone.extend(self.delivering.values().filter(|d| d.0 == rank).map(|delivery| delivery.1));
        gone.extend(self.host_sums.lose(self.locations[rank].host, rank, step));
        self.awaiting_turn.retain(|waiting| waiting.0 != rank);
        self.sending.retain(|_, to| *to != rank);
        self.delivering.retain(|_, delivery| delivery.0 != rank);
        gone.iter().for_each(|&task| self.queue.unsettle(task));

        let runner = self.teams.leader_of(rank).unwrap_or(rank);
        let own = &mut self.queue.ranks[runner];
        let running = take(&mut own.slots);
        let tickets: Vec<Ticket> = own.jobs.iter().map(|job| job.ticket).collect();
        let mut fatal = Vec::new();
        for (position, &ticket) in tickets.iter().enumerate() {
            self.cancel(runner, ticket, step);
            // A task that kills its rank must not work its way through the whole cluster.
            if position >= running {
                self.queue.withdraw(runner, ticket, step.now_s);
            } else if let Failure::Final(task) = self.queue.fail(runner, ticket, step.now_s) {
                fatal.push(task);
            }
        }
        self.teams.remove(rank);
        self.gone.push(rank);
        for (child, source) in self.input_tree.remove(rank) {
            if self.slots[child].is_none() {
                step.send(child, Order::Source(source));
            }
        }
        if self.collection.as_ref().is_some_and(|collection| collection.members.contains(&rank)) {
            self.abort_collection(step);
        }
        for task in fatal {
            self.give_up(task, format!("rank {rank} was lost while running it"), step);
        }
        gone.len() + tickets.len()
    }

    pub fn tick(&mut self, patience_s: f64, peers: &[Peer], step: &mut Step<S>) {
        let stalled = |collection: &Collection<S>| step.now_s - collection.moved_s > patience_s;
        if !self.tree_stalled && self.collection.as_ref().is_some_and(stalled) {
            self.tree_stalled = true;
            self.abort_collection(step);
            step.act(Action::Notice(Notice::TreeStalled));
        }
        self.form_teams(peers, step);
        (0..peers.len()).for_each(|rank| self.feed(rank, step));
        if self.halt.is_none() {
            for (rank, task) in stragglers::copies_to_start(&self.queue, step.now_s) {
                self.hand_out(rank, task, step);
            }
        }
        let idle = |rank: Rank| {
            peers[rank].lost || (self.slots[rank].is_some() && self.queue.ranks[rank].slots == 0)
        };
        if !self.queue.is_settled() && (0..peers.len()).all(idle) {
            self.halt(Ending::NoSlots, step);
        }
        if self.shown.replace(self.queue.progress) != Some(self.queue.progress) {
            step.act(Action::Progress(self.queue.progress));
        }
    }

    /// Starts whatever transfer or checkpoint is due. Returns the ending once there is one.
    pub fn advance(&mut self, peers: &[Peer], step: &mut Step<S>) -> Option<Ending> {
        self.form_teams(peers, step);
        while self.sending.len() < self.round.most_inputs_in_transit
            && let Some((rank, ticket)) = self.awaiting_read.pop_front()
        {
            if let Some(task) = self.queue.task_of(rank, ticket) {
                self.sending.insert(ticket, rank);
                step.act(Action::Read { rank, ticket, task });
            }
        }
        while self.delivering.len() + self.storing.len() < self.round.most_results_in_transit
            && let Some((rank, ticket, task)) = self.awaiting_turn.pop_front()
        {
            self.deliver(rank, ticket, task, step);
        }
        if self.saving == Saving::Idle && step.now_s - self.saved_s >= self.round.checkpoint_s {
            (self.saving, self.saved_s) = (Saving::Collecting, step.now_s);
        }
        let closing = self.halt.is_some() || self.queue.is_settled();
        let ([is_adding, is_waiting, _], age_s) =
            (self.host_sums.state(), step.now_s - self.began_s);
        let is_due = self.saving == Saving::Collecting || age_s >= self.round.preview_s;
        let collects =
            self.collection.is_none() && self.holds_sums() && (is_due || (closing && !is_waiting));
        if collects && is_adding {
            // A sum cannot be sealed while a rank adds to it, so no other begins to.
            return None;
        } else if collects {
            let is_early = self.round.preview_s.max(3.0 * age_s) < self.round.checkpoint_s;
            self.round.preview_s = if is_early { 3.0 * age_s } else { f64::INFINITY };
            self.start_collection(peers, step);
        }
        self.host_sums.start_additions(step);
        if self.collection.is_some() || self.holds_sums() || is_waiting {
            return None;
        }
        if closing && self.delivering.len() + self.awaiting_turn.len() + self.storing.len() == 0 {
            return Some(self.halt.take().unwrap_or(Ending::Complete));
        }
        if self.saving == Saving::Collecting {
            self.write_checkpoint(step);
        }
        None
    }

    /// Adds this round to the ranks' reports.
    pub fn close(&self, peers: &mut [Peer], step: &mut Step<S>) -> Counters {
        for (rank, peer) in peers.iter_mut().enumerate() {
            let slots = self.slots[rank].unwrap_or(0);
            let computing_s = self.busy_s[rank] / slots.max(1) as f64;
            peer.report.slots = slots;
            peer.report.computing_s += computing_s;
            peer.report.waiting_s += (step.now_s - self.began_s - computing_s).max(0.0);
        }
        step.act(Action::Progress(self.queue.progress));
        Counters {
            ticket: self.queue.last_ticket,
            host_sum: self.host_sums.last_number,
            ..self.counters
        }
    }
}
