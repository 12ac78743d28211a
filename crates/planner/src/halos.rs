//! What a step costs in a slab of a shot that is shared, and so how deep its halo should be.

/// A halo is no deeper than this share of a slab, so that its memory is bounded.
const DEEPEST_SHARE: f64 = 0.25;
/// A back end takes about so many steps in a run, and no more of them can overlap an exchange.
const MOST_STEPS: usize = 16;
/// What an exchange costs a rank besides its bytes: to wake threads, and to begin three sweeps.
const EXCHANGE_S: f64 = 150e-6;
/// Of a core, for each byte that it sends and receives.
const COPY_S_PER_BYTE: f64 = 1.1e-9;
/// A step that cannot share the cache with others waits this long for each byte of a level, but at most
/// this share of its own time.
const UNBLOCKED_S_PER_BYTE: f64 = 0.07e-9;
const MOST_UNBLOCKED: f64 = 0.5;
/// A plane at a seam costs as much as so many others: it is out of the cache, and where the waves are.
const AT_A_SEAM: f64 = 2.0;
/// The absorbing layers' memory that is not zero, as a share of a level.
const LAYER_MEMORY: f64 = 0.5;

/// A slab, and the link to its neighbours.
#[derive(Clone, Copy, Debug)]
pub struct Halos {
    /// Its own planes, and its neighbours.
    pub planes: f64,
    pub seams: f64,
    /// The planes that a step reaches.
    pub reach: f64,
    /// Of one step of a plane, and of one level of it.
    pub plane_s: f64,
    pub plane_bytes: f64,
    pub latency_s: f64,
    pub bytes_per_s: f64,
}

impl Halos {
    /// The most steps between exchanges, for slabs of so many `planes`.
    pub fn most_steps(planes: f64, reach: f64) -> usize {
        ((DEEPEST_SHARE * planes / reach) as usize).clamp(1, MOST_STEPS)
    }

    /// In reaches of one level, what goes to a neighbour after so many `steps`: the newest level, and a
    /// step less of the one before and of the absorbing layers' memory.
    pub fn levels_sent(steps: usize) -> f64 {
        steps as f64 + (1.0 + LAYER_MEMORY) * (steps - 1) as f64
    }

    pub fn message_bytes(&self, steps: usize) -> f64 {
        Self::levels_sent(steps) * self.reach * self.plane_bytes
    }

    /// The mean time of a step, with an exchange after so many `steps`. The planes that do not depend
    /// on the halos are computed while those travel.
    pub fn step_s(&self, steps: usize) -> f64 {
        let (count, bytes) = (steps as f64, self.seams * self.message_bytes(steps));
        let unblocked_s =
            (UNBLOCKED_S_PER_BYTE * self.plane_bytes).min(MOST_UNBLOCKED * self.plane_s);
        let plane_s = count * self.plane_s + unblocked_s;
        let inner_s =
            plane_s * (self.planes - self.seams * self.reach * (count + 1.0) / 2.0).max(0.0);
        let wedges_s = AT_A_SEAM * plane_s * self.seams * self.reach * count;
        let travel_s = self.latency_s + bytes / self.bytes_per_s;
        (inner_s.max(travel_s) + wedges_s + EXCHANGE_S + bytes * COPY_S_PER_BYTE) / count
    }

    /// Of the depths that are about as fast as the best, the deepest, which sends the fewest messages.
    pub fn best_steps(&self) -> usize {
        let all = 1..=Self::most_steps(self.planes, self.reach);
        let least_s = all.clone().map(|steps| self.step_s(steps)).fold(f64::MAX, f64::min);
        all.rev().find(|&steps| self.step_s(steps) <= 1.01 * least_s).unwrap_or(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn latency_deepens_a_halo_and_a_narrow_link_thins_it() {
        let [planes, seams, reach, plane_s, plane_bytes] = [600.0, 1.0, 4.0, 3e-6, 1200.0];
        let on = |latency_s, bytes_per_s| Halos {
            planes,
            seams,
            reach,
            plane_s,
            plane_bytes,
            latency_s,
            bytes_per_s,
        };
        assert!(on(5e-2, 1e9).best_steps() > on(5e-5, 1e9).best_steps());
        assert_eq!(on(5e-5, 1e6).best_steps(), 1);
    }
}
