//! Sets of tasks.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// A task's index in its round.
pub type Task = usize;

/// A sparse bit set: small for one task, and a few bits a task when full.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TaskSet {
    /// No word is zero.
    words: BTreeMap<usize, u64>,
}

impl TaskSet {
    pub fn insert(&mut self, task: Task) {
        *self.words.entry(task / 64).or_default() |= 1 << (task % 64);
    }

    pub fn contains(&self, task: Task) -> bool {
        self.words.get(&(task / 64)).is_some_and(|word| word >> (task % 64) & 1 == 1)
    }

    pub fn len(&self) -> usize {
        self.words.values().map(|word| word.count_ones() as usize).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = Task> + '_ {
        self.words.iter().flat_map(|(&index, &word)| {
            (0..64).filter(move |bit| word >> bit & 1 == 1).map(move |bit| index * 64 + bit)
        })
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        other.words.iter().any(|(index, word)| self.words.get(index).is_some_and(|w| w & word != 0))
    }

    pub(crate) fn include(&mut self, other: &Self) {
        for (&index, word) in &other.words {
            *self.words.entry(index).or_default() |= word;
        }
    }
}

impl FromIterator<Task> for TaskSet {
    fn from_iter<I: IntoIterator<Item = Task>>(tasks: I) -> Self {
        let mut set = Self::default();
        tasks.into_iter().for_each(|task| set.insert(task));
        set
    }
}
