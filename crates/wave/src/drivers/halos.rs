//! When a slab exchanges its halos, and what it sends.

use crate::backend::{HaloPlanes, Halos, Leg, Run, Seams, Workspace};
use crate::{Error, Slab};

/// How many more steps each wavefield can take on the halos that it has.
pub struct HaloSchedule {
    slab: Slab,
    /// Between exchanges.
    steps: usize,
    steps_left: Vec<usize>,
}

impl HaloSchedule {
    /// A halo is no deeper than `most_steps`.
    pub fn new(slab: &Slab, wavefields: usize, most_steps: usize) -> Self {
        let steps = slab.halo_steps.min(most_steps);
        Self { slab: slab.clone(), steps, steps_left: vec![0; wavefields] }
    }

    /// Says that a wavefield was changed by something other than a step. Every member must say so,
    /// whether or not its own slab was.
    pub fn spoil(&mut self, wavefield: usize) {
        self.steps_left[wavefield] = 0;
    }

    /// The planes beside one of the slab's ends: its own, or else its neighbour's.
    fn planes(&self, end: usize, are_own: bool) -> HaloPlanes {
        let (reach, seam) =
            (self.slab.whole.equation.reach, [self.slab.own.start, self.slab.own.end][end]);
        let beside =
            |count| if (end == 0) == are_own { seam..seam + count } else { seam - count..seam };
        HaloPlanes { newest: beside(self.steps * reach), rest: beside((self.steps - 1) * reach) }
    }

    /// Takes a run in pieces, with an exchange wherever the halos are used up.
    pub fn advance(&mut self, workspace: &mut dyn Workspace, run: Run) -> Result<(), Error> {
        let Run { stepping, mut first_level, mut legs, cancel, .. } = run;
        let (wavefield, neighbours) = (stepping.wavefield, self.slab.neighbours());
        let seams = || (0..2).filter_map(|end| Some((end, neighbours[end]?)));
        legs.reverse();
        while !legs.is_empty() {
            let exchanges = self.steps_left[wavefield] == 0;
            for (end, neighbour) in seams().filter(|_| exchanges) {
                self.slab
                    .team()
                    .send(neighbour, workspace.export(wavefield, &self.planes(end, true))?);
                self.steps_left[wavefield] = self.steps;
            }
            let depth = self.steps_left[wavefield] * self.slab.whole.equation.reach;
            let (mut piece, mut level) = (Vec::new(), first_level);
            while let (left @ 1.., Some(leg)) = (self.steps_left[wavefield], legs.last_mut()) {
                let steps = leg.steps.min(left);
                level = if stepping.backwards { level - steps } else { level + steps };
                let (active, mut actions) = (leg.active, Vec::new());
                leg.steps -= steps;
                if leg.steps == 0 {
                    actions = std::mem::take(&mut leg.actions);
                    legs.pop();
                }
                self.steps_left[wavefield] -= steps;
                piece.push(Leg { steps, active, end_level: level, actions });
            }
            let receive = || -> Result<Halos, Error> {
                let from =
                    |(end, from)| Ok((self.planes(end, false), self.slab.team().receive(from)?));
                seams().map(from).collect()
            };
            let seams = Some(Seams {
                own: self.slab.own.clone(),
                halos: neighbours.map(|it| it.map_or(0, |_| depth)),
                receive: exchanges.then_some(&receive),
            });
            workspace.advance(&Run { stepping, first_level, legs: piece, cancel, seams })?;
            first_level = level;
        }
        Ok(())
    }
}
