//! What tasks return, and partial sums that list their tasks.

use crate::{HostSum, Task, TaskSet};

/// A task's result, or the sum of several. The default value is zero.
pub trait Sum: Default + Send + 'static {
    fn add(&mut self, other: Self);

    /// One of `pieces` parts that add up to the whole. Sums go up the tree a piece at a time, so
    /// that all links work at once.
    fn piece(&self, index: usize, pieces: usize) -> Self;
}

/// A sum that can cross a link.
pub trait Portable: Sum {
    /// Appends the sum to `bytes`, keeping at least `snr_db` or, with `None`, everything.
    fn encode(&self, snr_db: Option<f64>, bytes: &mut Vec<u8>) -> Result<(), String>;

    fn decode(bytes: &[u8]) -> Result<Self, String>;

    /// A sum that is only ever saved needs neither this nor the next.
    fn add_to_host(self, _: &HostSum) -> std::io::Result<()> {
        Err(std::io::ErrorKind::Unsupported.into())
    }

    /// As [`Sum::piece`].
    fn piece_of_host(_: &HostSum, _index: usize, _pieces: usize) -> std::io::Result<Self> {
        Err(std::io::ErrorKind::Unsupported.into())
    }

    /// As a checkpoint of version 1 holds it.
    fn decode_version_1(bytes: &[u8]) -> Result<Self, String> {
        Self::decode(bytes)
    }
}

/// A sum, and the tasks that it covers.
#[derive(Default)]
pub(crate) struct Partial<S> {
    pub tasks: TaskSet,
    pub sum: S,
}

#[derive(Debug, thiserror::Error)]
#[error("two partial sums cover the same task")]
pub(crate) struct Overlap;

impl<S: Sum> Partial<S> {
    pub fn of(task: Task, sum: S) -> Self {
        Self { tasks: TaskSet::from_iter([task]), sum }
    }

    /// Adds `other`, or refuses it whole: rounding makes it impossible to subtract a task again.
    pub fn merge(&mut self, other: Self) -> Result<(), Overlap> {
        if self.tasks.overlaps(&other.tasks) {
            return Err(Overlap);
        }
        self.tasks.include(&other.tasks);
        self.sum.add(other.sum);
        Ok(())
    }

    /// The first piece carries the list of tasks.
    pub fn piece(&self, index: usize, pieces: usize) -> Self {
        let tasks = if index == 0 { self.tasks.clone() } else { TaskSet::default() };
        Self { tasks, sum: self.sum.piece(index, pieces) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Sum for u32 {
        fn add(&mut self, other: Self) {
            *self += other;
        }

        fn piece(&self, index: usize, _: usize) -> Self {
            if index == 0 { *self } else { 0 }
        }
    }

    #[test]
    fn an_overlap_is_refused_whole() {
        let mut total = Partial::of(70, 1_u32);
        total.merge(Partial::of(6, 10)).unwrap();
        let both = Partial { tasks: TaskSet::from_iter([3, 70]), sum: 100 };
        assert!(total.merge(both).is_err());
        assert_eq!((total.tasks.iter().collect::<Vec<_>>(), total.sum), (vec![6, 70], 11));
    }
}
