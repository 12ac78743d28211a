//! A job as numbers: what its tasks cost, and what they send.

use echolith_farm::simulator::Workload;
use echolith_farm::{Chunk, Collect, Rank, Sum, Task, TeamSize, Tiles};
use std::ops::Range;

/// The image's surface is followed on a map of this many cells.
const CELLS: usize = 1024;
const SIDE: usize = 32;

#[derive(Clone, Debug)]
pub struct Work {
    /// Of each task, in any one unit.
    pub costs: Vec<f64>,
    pub results: Results,
    pub collect: Collect,
    /// Whether the cost model picks the trees.
    pub picks_routes: bool,
    /// What every rank is sent at the start of a round.
    pub input_bytes: usize,
    /// What a task reads, on average, and whether rank 0 sends it.
    pub trace_bytes: usize,
    pub traces_are_sent: bool,
    pub stages: Vec<Stage>,
    pub checkpoint_s: f64,
    /// When the sums are first collected for a preview.
    pub first_preview_s: f64,
    /// A round that took this long is saved when it ends.
    pub worth_saving_s: f64,
    /// What rank 0 does alone: before the first round, between two, and after the last.
    pub before_s: f64,
    pub between_s: f64,
    pub after_s: f64,
    /// For rank 0 to write a checkpoint.
    pub saving_s: f64,
    /// For each byte of a result on a link.
    pub pack_s_per_byte: f64,
    pub unpack_s_per_byte: f64,
    /// Whether the ranks of a host add to one stack.
    pub shares_stacks: bool,
    pub sharing: Option<Sharing>,
}

/// How a team of ranks takes each task.
#[derive(Clone, Copy, Debug)]
pub struct Sharing {
    pub team: TeamSize,
    /// The planes of a whole shot, the planes that a step reaches, and the bytes of one plane.
    pub planes: f64,
    pub reach: f64,
    pub plane_bytes: f64,
    /// In all the passes of a task.
    pub steps: f64,
    /// Between exchanges, if the job says.
    pub halo_steps: Option<usize>,
}

/// Rounds that are alike.
#[derive(Clone, Copy, Debug)]
pub struct Stage {
    pub rounds: usize,
    /// How many times their costs its tasks take.
    pub effort: f64,
    /// How often a round goes through the tasks. With more than one pass it is one of gossip, in which
    /// each task sends what it has lit to its rank's neighbours.
    pub passes: usize,
}

impl Work {
    /// One round of tasks, with nothing around them.
    pub fn new(costs: Vec<f64>, results: Results) -> Self {
        Self {
            costs,
            results,
            collect: Collect::Tree,
            picks_routes: false,
            input_bytes: 0,
            trace_bytes: 0,
            traces_are_sent: false,
            stages: vec![Stage { rounds: 1, effort: 1.0, passes: 1 }],
            checkpoint_s: f64::INFINITY,
            first_preview_s: f64::INFINITY,
            worth_saving_s: f64::INFINITY,
            before_s: 0.0,
            between_s: 0.0,
            after_s: 0.0,
            saving_s: 0.0,
            pack_s_per_byte: 0.0,
            unpack_s_per_byte: 0.0,
            shares_stacks: true,
            sharing: None,
        }
    }

    pub fn rounds(&self) -> usize {
        self.stages.iter().map(|stage| stage.rounds).sum()
    }

    /// The memory for results at rank 0, and at each other of the `computing` among `ranks`, if
    /// a round takes `round_s`. A stack that a host's `neighbours` share counts in equal parts.
    pub fn sum_bytes(&self, [ranks, computing, neighbours]: [usize; 3], round_s: f64) -> [u64; 2] {
        let tasks = self.costs.len();
        let image = match &self.results {
            Results::Apart(bytes) => {
                let largest = bytes.iter().copied().max().unwrap_or(0) as u64;
                return [if ranks > 1 { 2 * largest } else { 0 }, largest];
            }
            Results::Stacked(image) => image,
        };
        let of_share = |share: f64| image.stack_bytes(0..tasks, share);
        let (one_task, narrow) =
            (image.stack_bytes([tasks / 2], 1.0), of_share(1.0 / tasks as f64));
        if ranks == 1 {
            return [of_share(1.0), 0];
        } else if self.collect == Collect::Flat {
            return [of_share(1.0) + 2 * one_task, 2 * one_task];
        }
        // Rank 0 stages each collection beside its total. A rank that goes on computing starts a
        // second stack, but few tasks end before the first is gone.
        let share = (self.checkpoint_s / round_s).min(1.0) / computing as f64;
        let own = of_share(share).min(tasks.div_ceil(computing) as u64 * one_task);
        let is_repeated = round_s > self.checkpoint_s.min(self.first_preview_s);
        if self.shares_stacks && neighbours > 1 {
            let part = of_share(share * neighbours as f64) / neighbours as u64;
            let staged = if neighbours < ranks { narrow } else { 0 };
            return [of_share(1.0) + staged + part, part + one_task];
        }
        [of_share(1.0 / computing as f64) + narrow, own + if is_repeated { one_task } else { 0 }]
    }
}

#[derive(Clone, Debug)]
pub enum Results {
    /// Each task's is kept apart, and has this many bytes.
    Apart(Vec<usize>),
    Stacked(Image),
}

#[derive(Clone, Debug)]
pub struct Image {
    /// Of all its arrays, as 32-bit floats.
    pub bytes: usize,
    /// The share of that which crosses a link.
    pub packed_share: f64,
    /// Into how many pieces it is cut by default, and can be at most.
    pub pieces: usize,
    pub most_pieces: usize,
    /// What each task lights.
    pub footprints: Vec<Footprint>,
}

/// A rectangle of the map.
#[derive(Clone, Debug)]
pub struct Footprint {
    rows: Range<usize>,
    /// None on a line, whose rows are single cells.
    columns: Option<Range<usize>>,
    /// The share of it that is only zeros around the task's own cells, and so packs to nothing.
    pub padding: f64,
}

impl Footprint {
    /// Given as shares of the image's extent in x and, in 3-D, in y.
    pub fn new(xs: Range<f64>, ys: Option<Range<f64>>) -> Self {
        let cells = |shares: Range<f64>, count: usize| {
            let at = |share: f64| (share * count as f64).round() as usize;
            let start = at(shares.start).min(count - 1);
            start..at(shares.end).clamp(start + usize::from(!shares.is_empty()), count)
        };
        let rows = cells(xs, if ys.is_some() { SIDE } else { CELLS });
        Self { rows, padding: 0.0, columns: ys.map(|ys| cells(ys, SIDE)) }
    }

    fn runs(&self) -> Vec<Range<usize>> {
        match &self.columns {
            None => vec![self.rows.clone()],
            Some(ys) => self.rows.clone().map(|x| x * SIDE + ys.start..x * SIDE + ys.end).collect(),
        }
    }
}

impl Image {
    /// The memory that the sum of `tasks` takes, if a rank gets `share` of them.
    pub fn stack_bytes(&self, tasks: impl IntoIterator<Item = Task>, share: f64) -> u64 {
        let mut steps = vec![0_i64; CELLS + 1];
        for run in tasks.into_iter().flat_map(|task| self.footprints[task].runs()) {
            steps[run.start] += 1;
            steps[run.end] -= 1;
        }
        let terms = steps.iter().scan(0, |terms, step| {
            *terms += step;
            Some((*terms as f64 * share).ceil() as usize)
        });
        let widths: usize = terms.filter(|&terms| terms > 0).map(Tiles::cell_bytes).sum();
        (self.bytes as f64 * widths as f64 / (size_of::<f32>() * CELLS) as f64) as u64
    }
}

/// Stands in for a sum: the cells that are lit, or the bytes that are kept apart.
#[derive(Clone, Default)]
pub(crate) struct Coverage {
    cells: [u64; CELLS / 64],
    apart_bytes: usize,
    /// Of a lone task; those of a sum fill each other's.
    padding: f64,
}

impl Coverage {
    fn light(&mut self, run: Range<usize>) {
        for word in run.start / 64..run.end.div_ceil(64) {
            let below = |cell: usize| (1_u128 << cell.saturating_sub(64 * word).min(64)) - 1;
            self.cells[word] |= (below(run.end) & !below(run.start)) as u64;
        }
    }
}

impl Sum for Coverage {
    fn add(&mut self, other: Self) {
        self.cells.iter_mut().zip(other.cells).for_each(|(own, other)| *own |= other);
        self.apart_bytes += other.apart_bytes;
        self.padding = 0.0;
    }

    fn piece(&self, index: usize, pieces: usize) -> Self {
        let mut piece = Self::default();
        piece.light(CELLS * index / pieces..CELLS * (index + 1) / pieces);
        piece.cells.iter_mut().zip(self.cells).for_each(|(inside, lit)| *inside &= lit);
        piece
    }
}

pub(crate) struct Simulated<'a> {
    pub work: &'a Work,
    pub chunk_bytes: usize,
    pub ranks: usize,
    /// What a task sends to each neighbour: in its team, and else in gossip.
    pub mail_bytes: usize,
}

impl Workload for Simulated<'_> {
    type Sum = Coverage;

    fn run(&mut self, _: usize, _: Rank, task: Task) -> Result<Coverage, String> {
        let (mut lit, task) = (Coverage::default(), task % self.work.costs.len());
        match &self.work.results {
            Results::Apart(bytes) => lit.apart_bytes = bytes[task],
            Results::Stacked(image) => {
                lit.padding = image.footprints[task].padding;
                image.footprints[task].runs().into_iter().for_each(|run| lit.light(run));
            }
        }
        Ok(lit)
    }

    fn bytes(&self, sum: &Coverage) -> usize {
        let Results::Stacked(image) = &self.work.results else { return sum.apart_bytes };
        let cells: u32 = sum.cells.iter().map(|word| word.count_ones()).sum();
        let share = (1.0 - sum.padding) * f64::from(cells) / CELLS as f64;
        (share * image.packed_share * image.bytes as f64) as usize
    }

    fn mail(&self, _: usize, rank: Rank, team: &[Rank]) -> Vec<(Rank, usize)> {
        let neighbours: Vec<_> = match team.iter().position(|&it| it == rank) {
            _ if self.mail_bytes == 0 => Vec::new(),
            Some(at) => team[at.saturating_sub(1)..team.len().min(at + 2)].to_vec(),
            None => (rank.saturating_sub(2).min(self.ranks.saturating_sub(5))..self.ranks)
                .take(5)
                .collect(),
        };
        neighbours.into_iter().filter(|&it| it != rank).map(|it| (it, self.mail_bytes)).collect()
    }

    fn chunk_bytes(&self, _: &Chunk) -> usize {
        self.chunk_bytes
    }

    fn input_bytes(&self, _: Task) -> usize {
        if self.work.traces_are_sent { self.work.trace_bytes } else { 0 }
    }
}
