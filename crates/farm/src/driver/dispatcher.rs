//! The loop around the scheduler.

use super::channels::{Assignment, Inbound, Read, Request, SlotHandle};
use super::mail::{Mail, Mailbox, TaskTeam};
use super::slots::{self, WorkerFactory, guarded};
use super::wire;
use super::{Arrival, Link, Settings};
use crate::message::{Control, Message, Payload, Report, Roster, Ticket};
use crate::scheduler::{Action, Event, Exit, Node};
use crate::{Channel, HostSum, Portable, Rank, Usage};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(50);
/// Between snapshots, and the more for each rank, since they queue while the director is busy.
const SNAPSHOT_EVERY: [Duration; 2] = [Duration::from_millis(200), Duration::from_millis(5)];
/// A link cannot wake this thread, so it is polled: often just after traffic, else seldom.
const SHORTEST_POLL: Duration = Duration::from_micros(100);
const LONGEST_POLL: Duration = Duration::from_millis(2);
/// Time in which this process did not run, suspended or swapped out, is not held against others.
const LONGEST_CLOCK_STEP: Duration = Duration::from_millis(250);
/// At the end, how long cancelled tasks are given to stop and to free their memory.
const PATIENCE_WITH_SLOTS: Duration = Duration::from_secs(1);

pub(super) struct Dispatcher<'a, S> {
    link: &'a mut dyn Link,
    settings: Settings,
    node: Node<S>,
    clock: (Instant, Duration),
    inbox: Sender<Inbound<S>>,
    requests: Sender<Request<S>>,
    reads: Option<Sender<Read>>,
    packer: Sender<(Rank, Payload<S>)>,
    unpacker: Sender<(Rank, Vec<u8>)>,
    adder: Sender<(Ticket, HostSum, S)>,
    mailbox: Arc<Mailbox>,
    factory: WorkerFactory<S>,
    preparer: Option<JoinHandle<()>>,
    round: u64,
    slots: Vec<SlotHandle>,
    usage: Usage,
}

/// Starts a thread that passes each job through `work`, in order.
fn helper<J: Send + 'static, S: Portable>(
    inbox: &Sender<Inbound<S>>,
    work: impl Fn(J) -> Result<Inbound<S>, String> + Send + 'static,
) -> Sender<J> {
    let (jobs, queue) = mpsc::channel();
    let inbox = inbox.clone();
    std::thread::spawn(move || {
        for job in queue {
            let _ = inbox.send(guarded(|| work(job)).unwrap_or_else(Inbound::Broken));
        }
    });
    jobs
}

fn damaged(from: Rank, reason: String) -> String {
    format!("a message from rank {from} is damaged: {reason}")
}

impl<'a, S: Portable> Dispatcher<'a, S> {
    pub fn new(
        link: &'a mut dyn Link,
        settings: Settings,
        factory: WorkerFactory<S>,
        inbox: Sender<Inbound<S>>,
        requests: Sender<Request<S>>,
    ) -> Self {
        let mut first_rank = BTreeMap::new();
        let hosts = link.hosts().iter().enumerate();
        let hosts: Vec<usize> =
            hosts.map(|(rank, h)| *first_rank.entry(h).or_insert(rank)).collect();
        let ([segment, to_pack], outbox) =
            ([(); 2].map(|()| settings.segment.clone()), inbox.clone());
        let has_neighbour = hosts.iter().filter(|&&host| host == hosts[link.rank()]).count() > 1;
        let shares_memory = has_neighbour && segment.as_ref().is_some_and(HostSum::fits);
        Self {
            node: Node::new(link.rank(), &hosts, settings.silence_s, shares_memory),
            mailbox: Mailbox::new(Box::new(move |mail| drop(outbox.send(Inbound::Mail(mail))))),
            adder: helper(&inbox, |(ticket, host_sum, sum): (_, _, S)| {
                sum.add_to_host(&host_sum).map_err(wire::shared_failure)?;
                Ok(Inbound::Event(Event::Added(ticket)))
            }),
            factory,
            link,
            settings,
            clock: (Instant::now(), Duration::ZERO),
            packer: helper(&inbox, move |(to, payload)| {
                Ok(Inbound::Packed(to, wire::encode_payload(payload, to_pack.as_ref())?))
            }),
            unpacker: helper(&inbox, move |(from, bytes): (Rank, Vec<u8>)| {
                let payload = wire::decode_payload(&bytes, segment.as_ref())
                    .map_err(|reason| damaged(from, reason))?;
                Ok(Inbound::Event(Event::Message(from, payload.into())))
            }),
            inbox,
            requests,
            reads: None,
            preparer: None,
            round: 0,
            slots: Vec::new(),
            usage: Usage::default(),
        }
    }

    pub fn run(mut self, inbound: Receiver<Inbound<S>>) -> Exit {
        let (mut next_tick, mut last_traffic) = (Instant::now(), Instant::now());
        let (mut interrupted, mut next_snapshot) = (false, Instant::now());
        let mut turn = || -> Result<(), Exit> {
            if self.poll_link()? {
                last_traffic = Instant::now();
            }
            if Instant::now() >= next_tick {
                next_tick = Instant::now() + TICK;
                if !interrupted && (self.settings.is_interrupted)() {
                    interrupted = true;
                    self.handle(Event::Interrupt)?;
                }
                self.handle(Event::Tick)?;
                self.mailbox.set_silence(self.node.silence_s());
                if Instant::now() >= next_snapshot
                    && let Some(mut snapshot) = self.node.snapshot(self.clock.1.as_secs_f64())
                {
                    next_snapshot = Instant::now()
                        + SNAPSHOT_EVERY[0]
                        + SNAPSHOT_EVERY[1] * snapshot.ranks.len() as u32;
                    snapshot.ranks[0].usage = Some(self.usage_so_far());
                    self.ask(Request::ProgressSnapshot(snapshot));
                }
            }
            let wait = match self.link.hosts().len() {
                1 => TICK,
                _ if self.mailbox.is_awaited() => SHORTEST_POLL,
                _ => (last_traffic.elapsed() / 2).clamp(SHORTEST_POLL, LONGEST_POLL),
            };
            inbound.recv_timeout(wait).map_or(Ok(()), |item| {
                let sent = self.usage.bytes_sent;
                self.take(item)?;
                if self.usage.bytes_sent > sent {
                    last_traffic = Instant::now();
                }
                Ok(())
            })
        };
        let exit = loop {
            if let Err(exit) = turn() {
                break exit;
            }
        };
        // A slot's handle may still be in the queue, and its thread ends only with that.
        self.slots.drain(..).for_each(|slot| slot.cancel());
        drop(inbound);
        let deadline = Instant::now() + PATIENCE_WITH_SLOTS;
        while self.preparer.as_ref().is_some_and(|thread| !thread.is_finished())
            && Instant::now() < deadline
        {
            std::thread::sleep(LONGEST_POLL);
        }
        exit
    }

    fn poll_link(&mut self) -> Result<bool, Exit> {
        let mut arrivals = Vec::new();
        let moved = self.link.poll(&mut arrivals);
        for arrival in arrivals {
            let (Arrival::Part(from) | Arrival::Whole(from, ..)) = arrival;
            self.mailbox.hear(from);
            let event = match arrival {
                Arrival::Whole(from, Channel::Mail, bytes) => {
                    self.usage.bytes_received += bytes.len() as u64;
                    self.mailbox.deliver(from, bytes);
                    continue;
                }
                Arrival::Part(from) => Event::Heard(from),
                Arrival::Whole(from, Channel::Control, bytes) => {
                    self.usage.bytes_received += bytes.len() as u64;
                    let control = wire::decode_control(&bytes);
                    Event::Message(
                        from,
                        control.map_err(|why| Exit::Failed(damaged(from, why)))?.into(),
                    )
                }
                Arrival::Whole(from, Channel::Payload, bytes) => {
                    self.usage.bytes_received += bytes.len() as u64;
                    let _ = self.unpacker.send((from, bytes));
                    Event::Heard(from)
                }
            };
            self.handle(event)?;
        }
        Ok(moved)
    }

    fn take(&mut self, item: Inbound<S>) -> Result<(), Exit> {
        match item {
            Inbound::Event(event) => self.handle(event),
            Inbound::Begin(round, reads) => {
                self.reads = Some(reads);
                self.handle(Event::Begin(round))
            }
            Inbound::Slots { round, slots, uses_gpu } if round == self.round => {
                let count = slots.as_ref().map(Vec::len).map_err(String::clone);
                self.slots = slots.unwrap_or_default();
                self.handle(Event::Prepared { round, slots: count, uses_gpu })
            }
            Inbound::Slots { .. } => Ok(()),
            Inbound::Packed(to, bytes) => {
                self.send(to, Channel::Payload, bytes);
                Ok(())
            }
            Inbound::Mail(mail) => {
                let others = mail.filter(|(to, _)| *to != self.link.rank());
                others.into_iter().for_each(|(to, bytes)| self.send(to, Channel::Mail, bytes));
                Ok(())
            }
            Inbound::Broken(reason) => Err(Exit::Failed(reason)),
        }
    }

    fn handle(&mut self, event: Event<S>) -> Result<(), Exit> {
        let now = Instant::now();
        self.clock = (now, self.clock.1 + (now - self.clock.0).min(LONGEST_CLOCK_STEP));
        let actions = self.node.handle(self.clock.1.as_secs_f64(), event);
        actions.into_iter().try_for_each(|action| self.perform(action))
    }

    fn perform(&mut self, action: Action<S>) -> Result<(), Exit> {
        match action {
            Action::Send(to, Message::Control(mut control)) => {
                if let Control::Report(Report::Bye(usage) | Report::Beat(usage)) = &mut control {
                    *usage = self.usage_so_far();
                }
                self.send(to, Channel::Control, wire::encode(&control));
            }
            Action::Send(to, Message::Payload(payload)) => drop(self.packer.send((to, payload))),
            Action::Forget(rank) => self.link.forget(rank),
            Action::Prepare { round, input } => {
                self.round = round;
                self.slots.clear();
                let (previous, inbox) = (self.preparer.take(), self.inbox.clone());
                let mail = Mail { mailbox: self.mailbox.clone(), round };
                self.preparer =
                    Some(slots::prepare(self.factory.clone(), (mail, input), previous, inbox));
            }
            Action::Run { slot, ticket, task, input, roster: Roster { team: ranks, gone } } => {
                let (mailbox, cancelled) =
                    (self.mailbox.clone(), self.slots[slot].cancelled.clone());
                let team =
                    (ranks.len() > 1).then_some(TaskTeam { ranks, mailbox, ticket, cancelled });
                self.slots[slot].run((ticket, Assignment { task, input, team, gone }));
            }
            Action::Add { ticket, host_sum, sum } => {
                drop(self.adder.send((ticket, self.host_sum(host_sum), sum)))
            }
            // Memory that stays taken does no harm to the sums.
            Action::Free(host_sum) => drop(self.host_sum(host_sum).free()),
            Action::StoreHostSum { host_sum, tasks, pieces } => {
                let host_sum = self.host_sum(host_sum);
                let read = move |index| {
                    let piece = S::piece_of_host(&host_sum, index, pieces);
                    let _ = (index + 1 == pieces).then(|| host_sum.free());
                    piece.map_err(wire::shared_failure)
                };
                self.ask(Request::Store(tasks, Box::new((0..pieces).map(read))));
            }
            Action::Cancel { slot } => self.slots[slot].cancel(),
            Action::Read { rank, ticket, task } => {
                let _ = self.reads.as_ref().map(|reads| reads.send((rank, ticket, task)));
            }
            Action::Store(partial) => {
                self.ask(Request::Store(partial.tasks, Box::new(std::iter::once(Ok(partial.sum)))))
            }
            Action::Checkpoint => self.ask(Request::Checkpoint),
            Action::Progress(progress) => self.ask(Request::Progress(progress)),
            Action::Notice(notice) => self.ask(Request::Notice(notice)),
            Action::RoundOver(ending) => {
                self.reads = None;
                self.ask(Request::RoundOver(ending));
            }
            Action::Dismiss => self.slots.clear(),
            Action::Exit(mut exit) => {
                if let Exit::Dismissed { reports, .. } = &mut exit
                    && let Some(own) = reports.first_mut()
                {
                    own.usage = Some(self.usage_so_far());
                }
                return Err(exit);
            }
        }
        Ok(())
    }

    fn host_sum(&self, number: u64) -> HostSum {
        HostSum::new(
            self.settings.segment.as_ref().expect("this rank said that it shares memory"),
            number,
        )
    }

    fn ask(&self, request: Request<S>) {
        let _ = self.requests.send(request);
    }

    fn send(&mut self, to: Rank, channel: Channel, bytes: Vec<u8>) {
        self.usage.bytes_sent += bytes.len() as u64;
        self.link.send(to, channel, bytes);
    }

    fn usage_so_far(&self) -> Usage {
        Usage { peak_memory_bytes: (self.settings.peak_memory_bytes)(), ..self.usage }
    }
}
