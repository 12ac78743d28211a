//! The ranks that share one shot: their messages, the depth of their halos, and their one result.

use crate::profile::{BY_HALO_STEPS, TEAM_TRAFFIC};
use crate::setup::count;
use anyhow::{Result, anyhow};
use echolith_farm::{Portable, Rank, Stack, Sum, TaskTeam};
use echolith_planner::Halos;
use echolith_wave::{Error, Propagator, Size, Team};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

/// A link is timed with messages of these sizes, each so many times, or once if that takes this long.
const PROBE_BYTES: [usize; 2] = [1, 1 << 20];
const PROBES: usize = 3;
const LONG_PROBE_S: f64 = 0.02;
/// The cell updates in a second for a plain equation, with those that are skipped: of a thread in 2-D and
/// in 3-D, and of a GPU.
const THREAD_UPDATES_PER_S: [f64; 2] = [2e9, 1e9];
const GPU_UPDATES_PER_S: f64 = 5e10;

/// What a rank keeps from one shared shot to the next.
#[derive(Default)]
pub struct Sharing {
    /// The job's, if it says.
    pub halo_steps: Option<usize>,
    pub uses_gpu: bool,
    /// The latency and the rate of the worst link in each team that this rank has been in.
    pub links: Arc<Mutex<BTreeMap<Vec<Rank>, [f64; 2]>>>,
}

struct Member {
    team: TaskTeam,
    place: usize,
    sharing: Sharing,
    /// The depth that was chosen, and the messages and the bytes that were sent.
    counts: [AtomicUsize; 3],
}

impl Member {
    /// The first member times round trips to each of the others, and ends them with an empty message.
    fn time_links(&self) -> Result<[f64; 2], Error> {
        let mut worst = [0.0_f64, f64::MAX];
        if self.place > 0 {
            while !self.receive(0)?.is_empty() {
                self.send(0, Vec::new());
            }
            return Ok(worst);
        }
        for other in 1..self.members() {
            let least_s = |bytes: usize, enough_s: f64| {
                let mut least_s = f64::MAX;
                for _ in 0..PROBES {
                    let started = Instant::now();
                    self.send(other, vec![0; bytes]);
                    self.receive(other)?;
                    least_s = least_s.min(started.elapsed().as_secs_f64());
                    if least_s > enough_s {
                        break;
                    }
                }
                Ok::<_, Error>(least_s)
            };
            // The first trip also waits for the other member to begin.
            let short_s = least_s(PROBE_BYTES[0], f64::MAX)?;
            let long_s = least_s(PROBE_BYTES[1], LONG_PROBE_S)?;
            self.send(other, Vec::new());
            let bytes_per_s = PROBE_BYTES[1] as f64 / (long_s - short_s).max(1e-5);
            worst = [worst[0].max(short_s / 2.0), worst[1].min(bytes_per_s)];
        }
        Ok(worst)
    }

    fn choose_halo_steps(&self, size: &Size) -> Result<usize, Error> {
        let links = || self.sharing.links.lock().unwrap_or_else(PoisonError::into_inner);
        let known = links().get(&self.team.ranks).copied();
        // The first member says whether the links are timed, since a cancelled shot may have left the
        // members knowing different things.
        let is_known = self.announce(usize::from(known.is_some()))? > 0;
        let [latency_s, bytes_per_s] =
            if is_known { known.unwrap_or([0.0, 1.0]) } else { self.time_links()? };
        links().insert(self.team.ranks.clone(), [latency_s, bytes_per_s]);
        let (plane, equation) = ((size.grid.shape[1] * size.grid.shape[2]) as f64, size.equation);
        let of_thread = THREAD_UPDATES_PER_S[usize::from(size.grid.is_3d())];
        let rate = match self.sharing.uses_gpu {
            true => GPU_UPDATES_PER_S,
            false => of_thread * rayon::current_num_threads() as f64,
        };
        let halos = Halos {
            planes: (size.grid.shape[0] / self.members()) as f64,
            seams: (self.members() - 1).min(2) as f64,
            reach: equation.reach as f64,
            plane_s: plane * (equation.fields + size.fluxes()) as f64 / rate,
            plane_bytes: plane * (equation.fields * size_of::<f32>()) as f64,
            latency_s,
            bytes_per_s,
        };
        self.announce(halos.best_steps())
    }

    /// The first member's `number`.
    fn announce(&self, number: usize) -> Result<usize, Error> {
        if self.place > 0 {
            return Ok(usize::from_ne_bytes(self.receive(0)?.try_into().unwrap_or_default()));
        }
        (1..self.members()).for_each(|to| self.send(to, number.to_ne_bytes().into()));
        Ok(number)
    }
}

impl Team for Member {
    fn members(&self) -> usize {
        self.team.ranks.len()
    }

    fn member(&self) -> usize {
        self.place
    }

    fn send(&self, to: usize, bytes: Vec<u8>) {
        self.counts[1].fetch_add(1, Relaxed);
        self.counts[2].fetch_add(bytes.len(), Relaxed);
        self.team.send(self.team.ranks[to], bytes);
    }

    fn receive(&self, from: usize) -> Result<Vec<u8>, Error> {
        self.team.receive(self.team.ranks[from]).map_err(Error::Team)
    }

    fn halo_steps(&self, size: &Size) -> Result<usize, Error> {
        let steps = self.sharing.halo_steps.map_or_else(|| self.choose_halo_steps(size), Ok)?;
        self.counts[0].store(steps, Relaxed);
        Ok(steps)
    }
}

impl Sharing {
    /// Does this `rank`'s part of the `work`. The first member returns the sum of all parts.
    pub fn run(
        &self,
        (team, rank): (TaskTeam, Rank),
        propagator: &mut Propagator,
        work: impl FnOnce(&mut Propagator) -> Result<Stack>,
    ) -> Result<Stack> {
        let place = team.ranks.iter().position(|&it| it == rank).expect("a rank is in its team");
        let sharing = Self { links: self.links.clone(), ..*self };
        let member = Arc::new(Member { team, place, sharing, counts: Default::default() });
        propagator.team = Some(member.clone());
        let done = work(propagator);
        propagator.team = None;
        let has_no_part = |error: &anyhow::Error| {
            matches!(error.downcast_ref(), Some(echolith_imaging::Error::Wave(Error::NoPart)))
        };
        let mut stack = done
            .or_else(|error| if has_no_part(&error) { Ok(Stack::default()) } else { Err(error) })?;
        if place > 0 {
            // Every member has the whole shot's traces and misfit, and the first's count.
            (stack.scalars, stack.gathers) = Default::default();
        }
        let [steps, messages, bytes] = member.counts.each_ref().map(|it| it.load(Relaxed));
        stack.add_scalar(format!("{TEAM_TRAFFIC}.messages"), messages as f64);
        stack.add_scalar(format!("{TEAM_TRAFFIC}.bytes"), bytes as f64);
        if place > 0 {
            let mut bytes = Vec::new();
            stack.encode(None, &mut bytes).map_err(|reason| anyhow!(reason))?;
            member.send(0, bytes);
            return Ok(Stack::default());
        }
        for from in 1..member.members() {
            stack.add(Stack::decode(&member.receive(from)?).map_err(|reason| anyhow!(reason))?);
        }
        (steps > 0).then(|| count(&mut stack, BY_HALO_STEPS, steps.to_string()));
        Ok(stack)
    }
}
