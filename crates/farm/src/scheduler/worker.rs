//! What every rank does: runs tasks, sums their results, and relays for its neighbours.

use super::broadcast::Broadcast;
use super::merge::Merge;
use super::{Action, BEATS, Event, Exit, Step};
use crate::message::{Control, HostPiece, Message, Order, Payload, Report, Roster, Route, Ticket};
use crate::sum::{Overlap, Partial};
use crate::{Input, ROOT, Rank, Sum, Task, Usage};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem::take;

pub(super) struct Worker<S> {
    rank: Rank,
    pub silence_s: f64,
    shares_memory: bool,
    heard_s: f64,
    beat_s: f64,
    /// Between rounds.
    resting: bool,
    said_bye: bool,
    broadcast: Broadcast,
    /// The newest credit from a parent, which may come before the order to collect.
    credit: (u64, usize),
    work: Work<S>,
}

/// All that belongs to one round.
#[derive(Default)]
struct Work<S> {
    slots: Vec<Option<Running>>,
    queued: VecDeque<(Ticket, Task, Vec<u8>, Roster)>,
    /// A task that ran after its cancellation had overtaken it would wait for its team for ever.
    cancelled: BTreeSet<Ticket>,
    /// Results that await the coordinator's word.
    finished: BTreeMap<Ticket, Partial<S>>,
    open: Partial<S>,
    sealed: Partial<S>,
    relay: Option<(Route, Merge<S>)>,
}

struct Running {
    ticket: Ticket,
    task: Task,
    cancelled: bool,
}

impl<S: Sum> Worker<S> {
    pub fn new(rank: Rank, silence_s: f64, shares_memory: bool) -> Self {
        Self {
            rank,
            silence_s,
            shares_memory,
            heard_s: 0.0,
            beat_s: f64::NEG_INFINITY,
            resting: true,
            said_bye: false,
            broadcast: Broadcast::default(),
            credit: (0, 0),
            work: Work::default(),
        }
    }

    /// Gives the root's worker the next round's input. Returns how many leading chunks stay the same.
    pub fn replace_input(&mut self, input: Input) -> usize {
        std::mem::replace(&mut self.broadcast.input, input).common_chunks(&self.broadcast.input)
    }

    pub fn handle(&mut self, event: Event<S>, step: &mut Step<S>) {
        if let Event::Message(ROOT, _) | Event::Heard(ROOT) = event {
            self.heard_s = step.now_s;
        }
        if let Err(overlap) = self.dispatch(event, step).and_then(|()| self.relay(step)) {
            step.act(Action::Exit(Exit::Failed(overlap.to_string())));
        }
        self.work.start_tasks(step);
    }

    fn dispatch(&mut self, event: Event<S>, step: &mut Step<S>) -> Result<(), Overlap> {
        match event {
            Event::Tick => self.tick(step),
            Event::Interrupt if !self.said_bye => step.send(ROOT, Report::Leaving),
            Event::Prepared { round, slots, uses_gpu }
                if round == self.broadcast.round && !self.resting =>
            {
                self.work.slots.resize_with(*slots.as_ref().unwrap_or(&0), || None);
                step.send(
                    ROOT,
                    Report::Ready { round, slots, shares_memory: self.shares_memory, uses_gpu },
                );
            }
            Event::Added(ticket) => step.send(ROOT, Report::Added(ticket)),
            Event::Ran { ticket, seconds, result, culprit } => {
                self.work.finish(
                    ticket,
                    seconds as f32,
                    result.map_err(|reason| (reason, culprit)),
                    step,
                );
            }
            Event::Message(from, Message::Control(control)) => match control {
                Control::Order(order) => self.carry_out(order, step)?,
                Control::Credit { collection, until } => {
                    self.credit = self.credit.max((collection, until));
                }
                Control::Fetch { round, next, until } => {
                    self.broadcast.want(from, round, next, until, step);
                }
                Control::Report(_) => {}
            },
            Event::Message(from, Message::Payload(payload)) => self.receive(from, payload, step),
            _ => {}
        }
        Ok(())
    }

    fn tick(&mut self, step: &mut Step<S>) {
        if step.now_s - self.heard_s > self.silence_s {
            let reason = format!("rank 0 has been silent for {} s", self.silence_s);
            return step.act(Action::Exit(Exit::Failed(reason)));
        }
        if self.said_bye {
            return;
        }
        if step.now_s - self.beat_s >= self.silence_s / BEATS {
            self.beat_s = step.now_s;
            step.send(ROOT, Report::Beat(Usage::default()));
        }
        if !self.resting {
            self.broadcast.check_stall(2.0 * self.silence_s, step);
        }
    }

    fn carry_out(&mut self, order: Order, step: &mut Step<S>) -> Result<(), Overlap> {
        let work = &mut self.work;
        match order {
            Order::Beat { silence_s } => self.silence_s = silence_s,
            Order::Begin { round, chunks, unchanged, source } => {
                self.resting = false;
                if self.rank != ROOT {
                    self.broadcast.input.chunks.truncate(unchanged);
                }
                self.broadcast.begin(round, chunks, source, step);
                if self.broadcast.is_whole() {
                    self.prepare(step);
                }
            }
            Order::Source(source) => self.broadcast.fetch_from(source, step),
            Order::Cancel(ticket) => work.cancel(ticket, step),
            Order::Keep(ticket) => {
                work.open.merge(work.finished.remove(&ticket).unwrap_or_default())?;
            }
            Order::Add { ticket, host_sum } => {
                let Partial { sum, .. } = work.finished.remove(&ticket).unwrap_or_default();
                step.act(Action::Add { ticket, host_sum, sum });
            }
            Order::Free(host_sum) => step.act(Action::Free(host_sum)),
            Order::Deliver { ticket, snr_db } => {
                if let Some(Partial { sum, .. }) = work.finished.remove(&ticket) {
                    step.send(ROOT, Payload::Result { ticket, snr_db, sum });
                }
            }
            Order::Discard(ticket) => drop(work.finished.remove(&ticket)),
            Order::Collect(route) => {
                work.sealed.merge(take(&mut work.open))?;
                let merge = Merge::start(route.collection, route.pieces, &route.children, step);
                work.relay = Some((route, merge));
            }
            Order::Abort => work.relay = None,
            Order::Release => (work.relay, work.sealed) = (None, Partial::default()),
            Order::Rest => {
                work.abandon(step);
                self.resting = true;
            }
            Order::End => {
                self.said_bye = true;
                // The driver, which counts the bytes, fills this in.
                step.send(ROOT, Report::Bye(Usage::default()));
            }
            Order::Leave { all_present } => {
                step.act(Action::Exit(Exit::Dismissed { all_present, reports: Vec::new() }));
            }
        }
        Ok(())
    }

    fn receive(&mut self, from: Rank, payload: Payload<S>, step: &mut Step<S>) {
        match payload {
            _ if self.resting => {}
            Payload::Chunk { round, index, chunk } => {
                if self.broadcast.receive(round, index, chunk, step) {
                    self.prepare(step);
                }
            }
            Payload::Assign { round, ticket, task, input, roster }
                if round == self.broadcast.round =>
            {
                if !input.is_empty() {
                    step.send(ROOT, Report::Received(ticket));
                }
                self.work.queued.push_back((ticket, task, input, roster));
                if self.work.cancelled.contains(&ticket) {
                    self.work.cancel(ticket, step);
                }
            }
            Payload::Piece { collection, partial, .. } => {
                if let Some((_, merge)) = &mut self.work.relay {
                    merge.receive(from, collection, partial);
                }
            }
            Payload::Assign { .. } | Payload::Result { .. } => {}
        }
    }

    fn prepare(&self, step: &mut Step<S>) {
        let Broadcast { round, input, .. } = &self.broadcast;
        step.act(Action::Prepare { round: *round, input: input.clone() });
    }

    /// Sends up every piece that the children have sent and the parent has room for.
    fn relay(&mut self, step: &mut Step<S>) -> Result<(), Overlap> {
        let Some((route, merge)) = &mut self.work.relay else { return Ok(()) };
        let Route { collection, snr_db, .. } = *route;
        while self.credit.0 == collection && merge.merged < self.credit.1 && merge.is_ready() {
            let mut partial = self.work.sealed.piece(merge.merged, route.pieces);
            let ((sums, tasks), index, pieces) = (&route.host_sums, merge.merged, route.pieces);
            if index == 0 {
                partial.merge(Partial { tasks: tasks.clone(), sum: S::default() })?;
            }
            let of_host =
                (!sums.is_empty()).then(|| HostPiece { sums: sums.clone(), index, pieces });
            merge.take(&mut partial, step)?;
            step.send(route.parent, Payload::Piece { collection, snr_db, partial, of_host });
        }
        Ok(())
    }
}

impl<S: Sum> Work<S> {
    fn start_tasks(&mut self, step: &mut Step<S>) {
        for (slot, state) in self.slots.iter_mut().enumerate().filter(|(_, state)| state.is_none())
        {
            let Some((ticket, task, input, roster)) = self.queued.pop_front() else { return };
            *state = Some(Running { ticket, task, cancelled: false });
            step.act(Action::Run { slot, ticket, task, input, roster });
        }
    }

    fn finish(
        &mut self,
        ticket: Ticket,
        seconds: f32,
        result: Result<S, (String, Option<Rank>)>,
        step: &mut Step<S>,
    ) {
        let mut slots = self.slots.iter_mut();
        let Some(running) = slots.find_map(|state| state.take_if(|run| run.ticket == ticket))
        else {
            return;
        };
        let report = match result {
            _ if running.cancelled => Report::Dropped { ticket, seconds },
            Ok(sum) => {
                self.finished.insert(ticket, Partial::of(running.task, sum));
                Report::Done { ticket, seconds }
            }
            Err((reason, culprit)) => Report::Failed { ticket, seconds, reason, culprit },
        };
        step.send(ROOT, report);
    }

    fn cancel(&mut self, ticket: Ticket, step: &mut Step<S>) {
        self.cancelled.insert(ticket);
        if let Some(position) = self.queued.iter().position(|queued| queued.0 == ticket) {
            self.queued.remove(position);
            step.send(ROOT, Report::Dropped { ticket, seconds: 0.0 });
        }
        for (slot, state) in self.slots.iter_mut().enumerate() {
            if let Some(running) = state.as_mut().filter(|running| running.ticket == ticket) {
                running.cancelled = true;
                step.act(Action::Cancel { slot });
            }
        }
    }

    fn abandon(&mut self, step: &mut Step<S>) {
        let busy = take(self).slots.into_iter().enumerate().filter(|(_, state)| state.is_some());
        busy.for_each(|(slot, _)| step.act(Action::Cancel { slot }));
        step.act(Action::Dismiss);
    }
}
