//! What a round is given, and what it tells.

use crate::{Array, Input, Rank, Shape, Stack, Task, TaskSet, Usage};

/// One broadcast input, a list of tasks and one sum.
#[derive(Clone)]
pub struct Round {
    /// What every rank needs to build its slots.
    pub input: Input,
    /// Each task's work, in any one unit. Costly tasks go first.
    pub costs: Vec<f64>,
    /// Tasks that an earlier run has already summed.
    pub done: TaskSet,
    pub collect: Collect,
    /// Of the tree that the sums go up, and of the one that the input goes down.
    pub sum_shape: Shape,
    pub input_shape: Shape,
    /// Into how many pieces a sum is cut for the tree.
    pub pieces: usize,
    /// For whoever picks the trees: the whole sum's size, if known, and its most pieces.
    pub sum_bytes: usize,
    pub most_pieces: usize,
    /// The signal-to-noise ratio that the total must keep in transit; `None` is lossless.
    pub snr_db: Option<f64>,
    /// Each rank's rack or switch; empty if there is only one.
    pub groups: Vec<usize>,
    /// How many results may be on their way straight to the root at once, and how many tasks' inputs
    /// on their way from it. They bound its memory, however many ranks there are.
    pub most_results_in_transit: usize,
    pub most_inputs_in_transit: usize,
    pub checkpoint_s: f64,
    /// The ranks' sums are collected at this age too, and each time that the age has tripled until
    /// checkpoints take over, so that the total is worth a look early.
    pub preview_s: f64,
    /// How often a task may fail, or be running on a rank that is lost.
    pub attempts: usize,
    /// Whether the round goes on without a task that has used up its attempts.
    pub skip_failed: bool,
    /// Whether the ranks of a host add to one sum, where they can share memory.
    pub shares_sums: bool,
    pub team: TeamSize,
}

/// How many ranks run each task together. The first of them returns its result.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct TeamSize {
    pub wanted: usize,
    /// Will do, once too few ranks are left.
    pub fewest: usize,
    /// Whether ranks that are left over join the teams, or else wait to take a lost one's place.
    pub takes_more: bool,
}

impl TeamSize {
    pub const ALONE: Self = Self { wanted: 1, fewest: 1, takes_more: false };

    /// The sizes of the teams that so many free `ranks` make.
    pub fn divide(self, ranks: usize, is_last_resort: bool) -> Vec<usize> {
        let teams = ranks / self.wanted;
        match teams {
            0 => Vec::from_iter((is_last_resort && ranks >= self.fewest).then_some(ranks)),
            _ if self.takes_more => (0..teams).map(|it| (ranks + it) / teams).collect(),
            _ => vec![self.wanted; teams],
        }
    }
}

impl Round {
    /// A lossless round over the tree, with no checkpoint.
    pub fn new(input: Input, costs: Vec<f64>) -> Self {
        Self {
            input,
            costs,
            done: TaskSet::default(),
            collect: Collect::Tree,
            sum_shape: Shape::default(),
            input_shape: Shape::default(),
            pieces: 1,
            sum_bytes: 0,
            most_pieces: 1,
            snr_db: None,
            groups: Vec::new(),
            // Enough to fill the root's link.
            most_results_in_transit: 8,
            most_inputs_in_transit: usize::MAX,
            checkpoint_s: f64::INFINITY,
            preview_s: f64::INFINITY,
            attempts: 3,
            skip_failed: false,
            shares_sums: true,
            team: TeamSize::ALONE,
        }
    }

    /// For a [`Stack`] of these arrays.
    pub fn of_arrays(self, arrays: &[Array]) -> Self {
        let (pieces, most_pieces) = (Stack::pieces(arrays), Stack::most_pieces(arrays));
        Self { pieces, most_pieces, sum_bytes: arrays.iter().map(Array::bytes).sum(), ..self }
    }
}

/// How results reach the root.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Collect {
    /// Ranks sum their own results. The sums merge on their way up a tree, at each checkpoint
    /// and at the end.
    Tree,
    /// Each result goes straight to the root, and the input straight to each rank.
    Flat,
    /// For results that get no smaller when added: each goes straight to the root, but the input
    /// goes down the tree.
    Apart,
}

/// Why a round ended. In every case, what was stored is a sound partial sum.
#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    Complete,
    Interrupted,
    TaskFailed {
        task: Task,
        reason: String,
    },
    /// A rank could not build its slots.
    Unfit {
        rank: Rank,
        reason: String,
    },
    /// No rank that computes is left.
    NoSlots,
    /// The total could not be kept.
    Broken(String),
}

#[derive(Clone, Debug)]
pub struct Outcome {
    pub ending: Ending,
    /// Every task in the total, with those of earlier runs.
    pub done: TaskSet,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Progress {
    /// Tasks computed so far, with those of earlier runs. It falls when a rank is lost.
    pub tasks: usize,
    pub cost: f64,
}

/// Something that the user should hear of.
#[derive(Clone, Debug, PartialEq)]
pub enum Notice {
    /// The rank went silent, and `tasks` that it held or ran are handed out again.
    Lost {
        rank: Rank,
        tasks: usize,
    },
    /// The rank was told to stop: its sum is collected, and it gets no more tasks.
    Leaving {
        rank: Rank,
    },
    /// The rank fails tasks that succeed elsewhere, and gets no more.
    Excluded {
        rank: Rank,
    },
    /// These are in no team, since some of them use GPUs and some do not.
    Unmatched {
        ranks: Vec<Rank>,
    },
    Retrying {
        task: Task,
        rank: Rank,
        reason: String,
    },
    Skipped {
        task: Task,
        reason: String,
    },
    /// The tree stalled though all its ranks live, so they now send straight to the root.
    TreeStalled,
}

/// What a rank did, over all rounds.
#[derive(Clone, Debug, Default)]
pub struct RankReport {
    pub slots: usize,
    pub tasks: usize,
    /// The time that a slot spent on tasks, averaged over the slots.
    pub computing_s: f64,
    /// The rest of the rounds' time.
    pub waiting_s: f64,
    /// `None` if the rank was lost.
    pub usage: Option<Usage>,
}
