//! One member's part of a shot: some planes across x, and a halo of its neighbours' planes.
//!
//! Each step spoils as much of the halo as a step reaches. So a halo that is several reaches deep
//! is exchanged only once in so many steps, and in between both neighbours compute it.

use crate::error::require;
use crate::scheme::RADIUS;
use crate::{Error, Size, Team};
use echolith_grid::Grid;
use std::ops::Range;
use std::sync::Arc;

/// Slabs are cut between the blocks of the active region.
const BLOCK: usize = RADIUS;
/// Planes beyond the halo, from which its coefficients take their derivatives.
const RIM: usize = RADIUS;
/// Balancing the work may make a slab this much wider than an equal share.
const MOST_EXCESS: f64 = 1.2;

#[derive(Clone)]
pub struct Slab {
    team: Arc<dyn Team>,
    /// The first so many take part. A narrow shot has no room for the others.
    members: usize,
    pub whole: Size,
    /// The planes of the whole grid that it holds, and those among them that are its own, counted
    /// from its first.
    pub planes: Range<usize>,
    pub own: Range<usize>,
    pub halo_steps: usize,
}

impl std::fmt::Debug for Slab {
    fn fmt(&self, to: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(to, "slab {:?}", self.planes)
    }
}

/// The fewest planes of the first slab, of one in the middle, and of the last. A halo comes from
/// one neighbour, and stays clear of the layers at the ends.
fn fewest_planes(size: &Size, halo_steps: usize) -> [usize; 3] {
    let (halo, [low, high]) = (halo_steps * size.equation.reach, size.layers.cells(0));
    [low + halo + RIM, halo, high + halo + RIM].map(|planes| planes.next_multiple_of(BLOCK))
}

/// How many of so many `members` a shot has room for.
fn taking_part(size: &Size, members: usize, halo_steps: usize) -> usize {
    let [first, middle, last] = fewest_planes(size, halo_steps);
    let between = size.grid.shape[0].checked_sub(first + last);
    between.map_or(1, |planes| 2 + planes / middle).min(members)
}

fn most_planes(size: &Size, members: usize, halo_steps: usize) -> usize {
    let share = (MOST_EXCESS * size.grid.shape[0] as f64 / members as f64).ceil() as usize;
    fewest_planes(size, halo_steps).into_iter().fold(share.next_multiple_of(BLOCK), usize::max)
}

/// Where each slab begins, and where the last ends. `work` has a share for each block of planes.
fn cuts(size: &Size, members: usize, halo_steps: usize, work: &[f64]) -> Vec<usize> {
    let ([first, middle, last], planes) = (fewest_planes(size, halo_steps), size.grid.shape[0]);
    let (widest, mut cuts) = (most_planes(size, members, halo_steps), vec![0]);
    for left in (1..members).rev() {
        let start = cuts[cuts.len() - 1];
        let rest = &work[start / BLOCK..];
        let (share, mut sum) = (rest.iter().sum::<f64>() / (left + 1) as f64, 0.0);
        let is_short = |work: &&f64| {
            sum += *work;
            sum - *work / 2.0 < share
        };
        let even = start + BLOCK * rest.iter().take_while(is_short).count();
        let least = start + if start == 0 { first } else { middle };
        let cut = even.max(planes.saturating_sub(left * widest)).min(start + widest);
        cuts.push(cut.max(least).min(planes - last - (left - 1) * middle));
    }
    cuts.push(planes);
    cuts
}

impl Slab {
    /// This member's part of a shot; None if the first member takes all of it.
    ///
    /// # Errors
    /// [`Error::NoPart`] for a member that the shot has no room for.
    pub fn of(whole: &Size, team: &Arc<dyn Team>, work: &[f64]) -> Result<Option<Self>, Error> {
        let (halo_steps, member) = (team.halo_steps(whole)?, team.member());
        let members = taking_part(whole, team.members(), halo_steps);
        if member >= members {
            return Err(Error::NoPart);
        } else if members == 1 {
            return Ok(None);
        }
        let (cuts, all) = (cuts(whole, members, halo_steps, work), whole.grid.shape[0]);
        let (own, beyond) =
            (cuts[member]..cuts[member + 1], halo_steps * whole.equation.reach + RIM);
        let mut planes = own.start.saturating_sub(beyond)..all.min(own.end + beyond);
        // No grid is narrower than two layers. The planes that pad this one are never used.
        let seams = [member > 0, member + 1 < members];
        let fewest = whole.layers.without_x(seams).fewest_cells(0).next_multiple_of(BLOCK);
        planes.end = planes.end.max(planes.start + fewest).min(all);
        planes.start = planes.start.min(planes.end - fewest);
        let own = own.start - planes.start..own.end - planes.start;
        Ok(Some(Self { team: team.clone(), members, whole: *whole, planes, own, halo_steps }))
    }

    /// A size that is at least that of any slab among so many `members`.
    pub fn largest(whole: &Size, members: usize, halo_steps: usize) -> Size {
        let (members, mut size) = (taking_part(whole, members, halo_steps), *whole);
        let halos = (members - 1).min(2) * (halo_steps * whole.equation.reach + RIM);
        let planes =
            (most_planes(whole, members, halo_steps) + halos).max(whole.layers.fewest_cells(0));
        size.grid.shape[0] = planes.min(whole.grid.shape[0]);
        size
    }

    /// The neighbour at each end.
    pub fn neighbours(&self) -> [Option<usize>; 2] {
        let member = self.team.member();
        [member.checked_sub(1), Some(member + 1).filter(|&next| next < self.members)]
    }

    /// Its stations are not yet counted.
    pub fn size(&self) -> Size {
        let layers = self.whole.layers.without_x(self.neighbours().map(|it| it.is_some()));
        Size { grid: self.grid(0).0, layers, ..self.whole }
    }

    /// Its grid with a `margin` of more planes, and the place of its own first plane in that.
    pub fn grid(&self, margin: usize) -> (Grid, usize) {
        let (whole, mut window) = (self.whole.grid, self.whole.grid.whole());
        window[0] =
            self.planes.start.saturating_sub(margin)..whole.shape[0].min(self.planes.end + margin);
        (whole.part(&window), self.planes.start - window[0].start)
    }

    /// Whether a position along x lies nearest to one of its own planes.
    pub fn owns(&self, x_m: f64) -> bool {
        let plane = self.whole.grid.nearest([x_m; 3])[0];
        plane.checked_sub(self.planes.start).is_some_and(|plane| self.own.contains(&plane))
    }

    pub(crate) fn team(&self) -> &dyn Team {
        &*self.team
    }

    /// Replaces each of `values` by what `merge` makes of all the members' own.
    pub fn combine(&self, values: &mut [f32], merge: fn(f32, f32) -> f32) -> Result<(), Error> {
        let take = |values: &mut [f32], from: usize, merge: fn(f32, f32) -> f32| {
            let bytes = self.team.receive(from)?;
            require(bytes.len() == size_of_val(values), "its members are out of step")?;
            let others = bytes.as_chunks().0.iter().map(|&bytes| f32::from_ne_bytes(bytes));
            values.iter_mut().zip(others).for_each(|(own, other)| *own = merge(*own, other));
            Ok::<_, Error>(())
        };
        if self.team.member() == 0 {
            (1..self.members).try_for_each(|from| take(values, from, merge))?;
            (1..self.members)
                .for_each(|to| self.team.send(to, bytemuck::cast_slice(values).to_vec()));
            return Ok(());
        }
        self.team.send(0, bytemuck::cast_slice(values).to_vec());
        take(values, 0, |_, combined| combined)
    }
}
