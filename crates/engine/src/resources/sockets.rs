//! The cores of each socket, or of each part of one that has memory of its own.
//!
//! A page lies with the core that first writes it. So a slot whose threads stay on one socket has
//! all its arrays there.

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use std::path::Path;

/// The cores that this process may use, by socket.
pub struct Sockets(Vec<Vec<usize>>);

impl Sockets {
    pub fn of_this_process() -> Self {
        let allowed = sched_getaffinity(None).unwrap_or_default();
        let cores = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core));
        Self::listed_in(Path::new("/sys/devices/system/node"), cores.collect())
    }

    /// The folder of each node has an entry for each of its cores.
    fn listed_in(folder: &Path, cores: Vec<usize>) -> Self {
        let mut nodes =
            Vec::from_iter(folder.read_dir().into_iter().flatten().flatten().map(|it| it.path()));
        nodes.sort();
        let cores_of = |node: &Path| {
            Vec::from_iter(
                cores.iter().copied().filter(|core| node.join(format!("cpu{core}")).exists()),
            )
        };
        Self(nodes.iter().map(|node| cores_of(node)).filter(|cores| !cores.is_empty()).collect())
    }

    /// Whether so many slots fill several sockets evenly. With fewer threads than cores, other
    /// processes may be using the rest, and the system is left to place them all.
    pub fn are_filled_by(&self, slots: usize, threads_each: usize) -> bool {
        let count = self.0.len();
        count > 1
            && slots.is_multiple_of(count)
            && self.0.iter().all(|cores| cores.len() == slots / count * threads_each)
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// What keeps a thread of this `slot` on its socket. If the system refuses, only speed is lost.
    pub fn binder(&self, slot: usize) -> impl Fn(usize) + use<> {
        let mut cores = CpuSet::new();
        self.0[slot % self.0.len()].iter().for_each(|&core| cores.set(core));
        move |_| _ = sched_setaffinity(None, &cores)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_are_bound_only_if_they_fill_the_allowed_cores_of_each_socket() {
        let folder = tempfile::tempdir().unwrap();
        for core in 0..12 {
            std::fs::create_dir_all(folder.path().join(format!("node{}/cpu{core}", core % 3)))
                .unwrap();
        }
        let sockets = Sockets::listed_in(folder.path(), vec![0, 1, 3, 4, 6, 7, 9, 10]);
        assert_eq!(sockets.0, [[0, 3, 6, 9], [1, 4, 7, 10]]);
        let fills = [(2, 4), (8, 1), (1, 8), (2, 2)]
            .map(|(slots, each)| sockets.are_filled_by(slots, each));
        assert_eq!(fills, [true, true, false, false]);
    }

    #[test]
    fn a_bound_thread_has_only_its_sockets_cores() {
        let own = sched_getaffinity(None).unwrap();
        let core = (0..CpuSet::MAX_CPU).rfind(|&core| own.is_set(core)).unwrap();
        let bind = Sockets(vec![vec![], vec![core]]).binder(3);
        let bound = std::thread::spawn(move || (bind(0), sched_getaffinity(None).unwrap()).1);
        let bound = bound.join().unwrap();
        assert!(bound.count() == 1 && bound.is_set(core));
    }
}
