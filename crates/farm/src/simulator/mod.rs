//! Drives the real scheduler on virtual time: the fault tester, and the model for planning.

mod cores;
mod network;

pub use network::{Host, Network, Traffic};

use crate::message::{Control, HostPiece, Message, Order, Payload, Report};
use crate::scheduler::{Action, BEATS, Event, Exit, Node};
use crate::sum::Partial;
use crate::{Channel, Chunk, Ending, Notice, ROOT, Rank, RankReport, Round, Sum, Task, TaskSet};
use cores::Cores;
use network::{Load, Queue, Wires};
use std::collections::BTreeMap;

/// What a control message weighs on a link.
const NOTE_BYTES: usize = 16;

pub struct Scenario {
    pub ranks: Vec<Machine>,
    pub network: Network,
    /// Run one after another.
    pub rounds: Vec<Round>,
    pub silence_s: f64,
    /// How often the coordinator looks for stragglers and silent ranks.
    pub tick_s: f64,
    /// Each fault strikes just before the numbered step. Every event but a tick or a heartbeat
    /// is a step.
    pub faults: Vec<(usize, Fault)>,
    pub seed: u64,
    pub overheads: Overheads,
}

/// What takes time besides tasks and links. By default nothing does.
#[derive(Clone, Default)]
pub struct Overheads {
    /// The cores of each computer. Tasks slow down when their threads outnumber those. A computer
    /// that is not listed has enough.
    pub cores: Vec<f64>,
    /// For the root to save the total.
    pub checkpoint_s: f64,
    /// To turn a sum into bytes, and back. A rank has a thread for each.
    pub pack_s_per_byte: f64,
    pub unpack_s_per_byte: f64,
    /// Of a core, for a byte to pass between hosts; half at each end.
    pub carry_s_per_byte: f64,
    /// For the storage that all ranks share to serve one task.
    pub reading_s: f64,
    /// A simulated piece or chunk may stand for many real ones. Their first is passed on when this
    /// share of them is still on its way.
    pub trailing_share: f64,
}

/// One rank.
#[derive(Clone, Copy)]
pub struct Machine {
    pub host: usize,
    pub slots: usize,
    /// Of a slot with its cores to itself.
    pub seconds_per_cost: f64,
    /// Several hosts may be one computer.
    pub computer: usize,
    pub threads_per_slot: usize,
    /// To build the slots for a round.
    pub prepare_s: f64,
}

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Kill(Rank),
    /// The rank stands still, then goes on as if nothing had happened.
    Pause {
        rank: Rank,
        seconds: f64,
    },
    /// Nothing more passes between these two.
    Cut(Rank, Rank),
    Interrupt(Rank),
}

/// Stands in for the application.
pub trait Workload {
    type Sum: Sum + Clone;

    fn run(&mut self, round: usize, rank: Rank, task: Task) -> Result<Self::Sum, String>;

    /// What a sum weighs on a link.
    fn bytes(&self, sum: &Self::Sum) -> usize;

    /// What a chunk of the round's input weighs on a link.
    fn chunk_bytes(&self, chunk: &Chunk) -> usize {
        chunk.bytes()
    }

    /// What a task's input weighs on a link.
    fn input_bytes(&self, _task: Task) -> usize {
        0
    }

    /// What a rank sends to others in the course of a task, which it runs with this `team`.
    fn mail(&self, _round: usize, _rank: Rank, _team: &[Rank]) -> Vec<(Rank, usize)> {
        Vec::new()
    }
}

/// A round's total, as it stood at some time.
#[derive(Clone, Default)]
pub struct Total<S> {
    pub done: TaskSet,
    pub sum: S,
}

#[derive(Default)]
pub struct Record<S> {
    /// The rounds that ended; all of them, unless the root was killed.
    pub rounds: Vec<(Ending, Total<S>)>,
    /// When the last of them ended.
    pub seconds: f64,
    pub checkpoint: Option<Total<S>>,
    pub notices: Vec<Notice>,
    pub reports: Vec<RankReport>,
    pub root_bytes_received: usize,
    pub steps: usize,
    pub traffic: Traffic,
    /// How long the root's unpacker, and the shared storage, were busy.
    pub root_unpacking_s: f64,
    pub reading_s: f64,
}

/// Runs until every rank has exited or died. Panics if that has not happened by `limit_s`.
pub fn simulate<W: Workload>(
    scenario: &Scenario,
    workload: &mut W,
    limit_s: f64,
) -> Record<W::Sum> {
    let hosts: Vec<usize> = scenario.ranks.iter().map(|machine| machine.host).collect();
    let mut ranks_on = BTreeMap::<usize, usize>::new();
    hosts.iter().for_each(|&host| *ranks_on.entry(host).or_default() += 1);
    let node = |rank| Some(Node::new(rank, &hosts, scenario.silence_s, ranks_on[&hosts[rank]] > 1));
    let mut world = World {
        scenario,
        workload,
        nodes: (0..hosts.len()).map(node).collect(),
        host_sums: BTreeMap::new(),
        paused_until_s: vec![0.0; hosts.len()],
        rounds: vec![0; hosts.len()],
        cores: scenario.overheads.cores.iter().map(|&count| Cores::new(count)).collect(),
        packers: vec![Default::default(); hosts.len()],
        storage: Queue::default(),
        wires: Wires::new(&scenario.network, hosts, scenario.seed),
        agenda: BTreeMap::new(),
        scheduled: 0,
        now_s: 0.0,
        total: Total::default(),
        record: Record::default(),
    };
    (0..scenario.ranks.len()).for_each(|rank| world.schedule(0.0, rank, Event::Tick));
    world.begin_round();
    while let Some(((time, _), entry)) = world.agenda.pop_first() {
        world.now_s = f64::from_bits(time);
        assert!(world.now_s <= limit_s, "the job has not ended after {limit_s} s");
        match entry {
            Entry::Event(rank, event) => world.deliver(rank, event),
            Entry::Finish { computer } => world.finish_task(computer),
            Entry::Packed { rank, event, unpacking_s, trailing_share } => {
                let time_s = world.code(rank, 1, unpacking_s, trailing_share);
                world.schedule(time_s, rank, event);
            }
        }
    }
    let (root_unpacking_s, reading_s) = (world.packers[ROOT][1].busy_s, world.storage.busy_s);
    Record { traffic: world.wires.traffic(), root_unpacking_s, reading_s, ..world.record }
}

/// The bits of a time, which order as it does, and a serial number for events at one time.
type Turn = (u64, u64);

enum Entry<S> {
    Event(Rank, Event<S>),
    /// A sum has arrived, and takes its turn to be unpacked.
    Packed {
        rank: Rank,
        event: Event<S>,
        unpacking_s: f64,
        trailing_share: f64,
    },
    /// The first of a computer's tasks is done.
    Finish {
        computer: usize,
    },
}

struct World<'a, W: Workload> {
    scenario: &'a Scenario,
    workload: &'a mut W,
    nodes: Vec<Option<Node<W::Sum>>>,
    /// By host and number.
    host_sums: BTreeMap<(usize, u64), W::Sum>,
    paused_until_s: Vec<f64>,
    /// The round for which each rank last built its slots.
    rounds: Vec<usize>,
    wires: Wires<'a>,
    cores: Vec<Cores<(Rank, Event<W::Sum>)>>,
    /// Each rank's packer and unpacker.
    packers: Vec<[Queue; 2]>,
    storage: Queue,
    agenda: BTreeMap<Turn, Entry<W::Sum>>,
    scheduled: u64,
    now_s: f64,
    total: Total<W::Sum>,
    record: Record<W::Sum>,
}

impl<W: Workload> World<'_, W> {
    fn schedule(&mut self, time_s: f64, rank: Rank, event: Event<W::Sum>) {
        self.enter(time_s, Entry::Event(rank, event));
    }

    fn enter(&mut self, time_s: f64, entry: Entry<W::Sum>) -> Turn {
        self.scheduled += 1;
        let turn = (time_s.to_bits(), self.scheduled);
        self.agenda.insert(turn, entry);
        turn
    }

    /// Moves a computer's next finish to where a change of its load has put it.
    fn reschedule(&mut self, computer: usize) {
        let cores = &mut self.cores[computer];
        cores.turn.take().and_then(|turn| self.agenda.remove(&turn));
        if let Some(time_s) = cores.next_finish_s() {
            self.cores[computer].turn = Some(self.enter(time_s, Entry::Finish { computer }));
        }
    }

    /// Gives the rank `event` once `threads` have had `seconds` of a core each.
    fn compute(&mut self, rank: Rank, seconds: f64, threads: usize, event: Event<W::Sum>) {
        let computer = self.scenario.ranks[rank].computer;
        let Some(cores) = self.cores.get_mut(computer) else {
            return self.schedule(self.now_s + seconds, rank, event);
        };
        cores.start(self.now_s, seconds, threads, (rank, event));
        self.reschedule(computer);
    }

    fn finish_task(&mut self, computer: usize) {
        let ((rank, mut event), elapsed_s) = self.cores[computer].finish(self.now_s);
        if let Event::Ran { seconds, .. } = &mut event {
            *seconds = elapsed_s;
        }
        self.reschedule(computer);
        self.deliver(rank, event);
    }

    /// Has a thread beside the rank's slots use a core.
    fn take_core(&mut self, rank: Rank, seconds: f64) {
        let computer = self.scenario.ranks[rank].computer;
        if let Some(cores) = self.cores.get_mut(computer).filter(|_| seconds > 0.0) {
            cores.take(self.now_s, seconds);
            self.reschedule(computer);
        }
    }

    /// Has a rank's packer (0) or unpacker (1) work, and returns when the result can go on.
    fn code(&mut self, rank: Rank, side: usize, seconds: f64, trailing: f64) -> f64 {
        self.take_core(rank, seconds);
        self.packers[rank][side].serve(self.now_s, seconds) - trailing * seconds
    }

    fn answer(&mut self, rank: Rank, event: Event<W::Sum>) {
        self.schedule(self.now_s, rank, event);
    }

    fn begin_round(&mut self) {
        let event = match self.scenario.rounds.get(self.record.rounds.len()) {
            Some(round) => {
                self.total.done = round.done.clone();
                Event::Begin(Box::new(round.clone()))
            }
            None => Event::End,
        };
        self.answer(ROOT, event);
    }

    fn strike(&mut self) {
        let step = self.record.steps;
        for &(_, fault) in self.scenario.faults.iter().filter(|fault| fault.0 == step) {
            match fault {
                Fault::Kill(rank) => self.nodes[rank] = None,
                Fault::Pause { rank, seconds } => {
                    self.paused_until_s[rank] = self.paused_until_s[rank].max(self.now_s) + seconds;
                }
                Fault::Cut(a, b) => self.wires.cut(a, b),
                Fault::Interrupt(rank) => self.answer(rank, Event::Interrupt),
            }
        }
    }

    fn deliver(&mut self, rank: Rank, event: Event<W::Sum>) {
        let is_beat = |control: &Control| {
            matches!(control, Control::Order(Order::Beat { .. }) | Control::Report(Report::Beat(_)))
        };
        match &event {
            Event::Tick => {}
            Event::Message(_, Message::Control(control)) if is_beat(control) => {}
            _ => {
                self.strike();
                self.record.steps += 1;
            }
        }
        if self.now_s < self.paused_until_s[rank] {
            return self.schedule(self.paused_until_s[rank], rank, event);
        }
        let Some(node) = &mut self.nodes[rank] else { return };
        let is_tick = matches!(event, Event::Tick);
        for action in node.handle(self.now_s, event) {
            self.perform(rank, action);
        }
        if is_tick {
            // A little over a heartbeat, so that rounding never skips one.
            let beat_s = 1.001 * self.scenario.silence_s / BEATS;
            let period_s = if rank == ROOT { self.scenario.tick_s.min(beat_s) } else { beat_s };
            self.schedule(self.now_s + period_s, rank, Event::Tick);
        }
    }

    fn perform(&mut self, rank: Rank, action: Action<W::Sum>) {
        let machine = self.scenario.ranks[rank];
        match action {
            Action::Send(to, message) => self.send(rank, to, message),
            Action::Prepare { round, .. } => {
                self.rounds[rank] = round as usize - 1;
                let prepared = Event::Prepared { round, slots: Ok(machine.slots), uses_gpu: false };
                self.compute(
                    rank,
                    machine.prepare_s,
                    machine.slots * machine.threads_per_slot,
                    prepared,
                );
            }
            // The sum has the result before the rank can say so, and a fault may strike in between.
            Action::Add { ticket, host_sum, sum } => {
                self.host_sums.entry((machine.host, host_sum)).or_default().add(sum);
                self.answer(rank, Event::Added(ticket));
            }
            Action::Free(host_sum) => drop(self.host_sums.remove(&(machine.host, host_sum))),
            Action::StoreHostSum { host_sum, tasks, .. } => {
                let sum = self.host_sums.remove(&(machine.host, host_sum)).unwrap_or_default();
                self.perform(rank, Action::Store(Partial { tasks, sum }));
            }
            Action::Run { ticket, task, roster, .. } => {
                let round = self.rounds[rank];
                for (to, bytes) in self.workload.mail(round, rank, &roster.team) {
                    let load = Load { channel: Channel::Mail, bytes, trailing_share: 0.0 };
                    self.wires.carry(self.now_s, rank, to, load);
                    self.record.root_bytes_received += if to == ROOT { bytes } else { 0 };
                }
                let result = self.workload.run(round, rank, task);
                let work_s = self.scenario.rounds[round].costs[task] * machine.seconds_per_cost;
                let seconds = if result.is_ok() { work_s } else { 0.0 };
                let ran = Event::Ran { ticket, seconds, result, culprit: None };
                self.compute(rank, seconds, machine.threads_per_slot, ran);
            }
            Action::Read { rank, ticket, .. } => {
                let read_s = self.storage.serve(self.now_s, self.scenario.overheads.reading_s);
                self.schedule(read_s, ROOT, Event::Read { rank, ticket, input: Ok(Vec::new()) });
            }
            Action::Store(Partial { tasks, sum }) => {
                // Unchecked, so that a task counted twice shows in the sum.
                self.total.done.include(&tasks);
                self.total.sum.add(sum);
                self.answer(ROOT, Event::Stored(Ok(())));
            }
            Action::Checkpoint => {
                self.record.checkpoint = Some(self.total.clone());
                let saved_s = self.now_s + self.scenario.overheads.checkpoint_s;
                self.schedule(saved_s, ROOT, Event::Checkpointed);
            }
            Action::Notice(notice) => self.record.notices.push(notice),
            Action::RoundOver(ending) => {
                self.record.rounds.push((ending, std::mem::take(&mut self.total)));
                self.record.seconds = self.now_s;
                self.begin_round();
            }
            Action::Exit(exit) => {
                self.nodes[rank] = None;
                if let (ROOT, Exit::Dismissed { reports, .. }) = (rank, exit) {
                    self.record.reports = reports;
                }
            }
            Action::Forget(_) | Action::Cancel { .. } | Action::Dismiss | Action::Progress(_) => {}
        }
    }

    fn send(&mut self, from: Rank, to: Rank, mut message: Message<W::Sum>) {
        if let Message::Payload(Payload::Piece { partial, of_host, .. }) = &mut message
            && let Some(HostPiece { sums, index, pieces }) = of_host.take()
        {
            let host = self.scenario.ranks[from].host;
            let held = sums.into_iter().filter_map(|number| self.host_sums.get(&(host, number)));
            held.for_each(|sum| partial.sum.add(sum.piece(index, pieces)));
        }
        let Overheads { pack_s_per_byte, unpack_s_per_byte, trailing_share, .. } =
            self.scenario.overheads;
        let workload = &*self.workload;
        let (body, is_sum, trailing_share) = match &message {
            Message::Control(_) => (0, false, 0.0),
            Message::Payload(payload) => match payload {
                Payload::Chunk { chunk, .. } => {
                    (workload.chunk_bytes(chunk), false, trailing_share)
                }
                Payload::Assign { task, .. } => (workload.input_bytes(*task), false, 0.0),
                Payload::Result { sum, .. } => (workload.bytes(sum), true, 0.0),
                Payload::Piece { partial, .. } => {
                    (workload.bytes(&partial.sum), true, trailing_share)
                }
            },
        };
        if self.scenario.ranks[from].host != self.scenario.ranks[to].host {
            let end_s = body as f64 * self.scenario.overheads.carry_s_per_byte / 2.0;
            [from, to].into_iter().for_each(|rank| self.take_core(rank, end_s));
        }
        let is_coded = is_sum && pack_s_per_byte + unpack_s_per_byte > 0.0;
        let mut sent_s = self.now_s;
        if is_coded {
            sent_s = self.code(from, 0, body as f64 * pack_s_per_byte, trailing_share);
        }
        let load = Load { channel: message.channel(), bytes: NOTE_BYTES + body, trailing_share };
        let Some(time_s) = self.wires.carry(sent_s, from, to, load) else { return };
        self.record.root_bytes_received += if to == ROOT { load.bytes } else { 0 };
        let (event, unpacking_s) = (Event::Message(from, message), body as f64 * unpack_s_per_byte);
        match is_coded {
            true => {
                self.enter(time_s, Entry::Packed { rank: to, event, unpacking_s, trailing_share })
            }
            false => self.enter(time_s, Entry::Event(to, event)),
        };
    }
}
