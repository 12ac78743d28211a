//! One discrete problem: a medium, stations and a number of steps.

use crate::error::{Error, require};
use crate::{ActiveRegion, Medium, Size, Slab, Station};
use echolith_grid::Point;
use rayon::prelude::*;
use std::ops::Range;

/// The x and y of a column of the source wavefield, and of one of the adjoint wavefield.
pub type ColumnPair = [[usize; 2]; 2];

/// A problem whose parts are known to agree, so that kernels need check no bounds. Time levels
/// count from 0, where the wavefield is at rest.
pub struct Shot {
    size: Size,
    medium: Medium,
    sources: Vec<Station>,
    receivers: Vec<Station>,
    /// The first cell of every source and every receiver, on the whole shot's grid.
    first_cells: [Vec<[usize; 3]>; 2],
    receiver_traces: Vec<(usize, bool)>,
    active_region: ActiveRegion,
    column_pairs: Vec<ColumnPair>,
}

impl Shot {
    /// A shot of `intervals` times `snapshot_every` steps, in which no cell is skipped.
    pub fn new(
        mut medium: Medium,
        sources_m: &[Point],
        receivers_m: &[Point],
        intervals: usize,
        snapshot_every: usize,
    ) -> Result<Self, Error> {
        let steps = intervals.saturating_mul(snapshot_every);
        require((1..1 << 30).contains(&steps), "it has no steps, or too many")?;
        // With these gains the traces are pressures, whatever the wavefield stands for.
        let wavefield_per_pressure = medium.coefficients.wavefield_per_pressure.take();
        let mapped = |[x, y, z]: Point| [x, y, medium.depth_map.mapped_m(z)];
        let mut ratios = vec![1.0; sources_m.len() + receivers_m.len()];
        if let Some(values) = &wavefield_per_pressure {
            let ratio = |at_m: &Point| match medium.slab.as_ref().is_none_or(|it| it.owns(at_m[0]))
            {
                true => Station::interpolate(&medium.grid, values, mapped(*at_m)),
                false => 0.0,
            };
            ratios = sources_m.par_iter().chain(receivers_m).map(ratio).collect();
            medium.slab.iter().try_for_each(|slab| slab.combine(&mut ratios, f32::max))?;
        }
        let at_source = if sources_m.is_empty() { 1.0 } else { ratios[0] };
        let stations = |points_m: &[Point], ratios: &[f32], power| -> Result<Vec<_>, Error> {
            let station = |(&at_m, ratio): (&Point, &f32)| {
                Station::new(&medium, mapped(at_m), (ratio / at_source).powi(power))
            };
            points_m.par_iter().zip(ratios).map(station).collect()
        };
        let mut sources = stations(sources_m, &ratios, 1)?;
        let mut receivers = stations(receivers_m, &ratios[sources_m.len()..], -1)?;
        let first_cells =
            [&sources, &receivers].map(|all| all.iter().map(|it| it.first_cell).collect());
        let mut receiver_traces = (0..receivers.len()).map(|index| (index, true)).collect();
        if let Some(slab) = &medium.slab {
            require(sources.len() == 1, "a slab needs a single source")?;
            sources = slab.parts(&sources).into_iter().map(|it| it.0).collect();
            (receivers, receiver_traces) = slab.parts(&receivers).into_iter().unzip();
        }
        let size = Size {
            equation: medium.equation,
            grid: medium.grid,
            layers: medium.layers,
            sources: sources.len(),
            receivers: receivers.len(),
            levels: steps + 1,
            snapshot_every,
            column_pairs: 0,
        };
        let active_region = ActiveRegion::everywhere(&size.grid);
        let column_pairs = Vec::new();
        Ok(Self {
            size,
            medium,
            sources,
            receivers,
            first_cells,
            receiver_traces,
            active_region,
            column_pairs,
        })
    }

    /// Skips the cells from which no wave of up to `max_hz` can reach a receiver in time.
    pub fn skipping(self, max_hz: f64) -> Result<Self, Error> {
        let Self { medium, first_cells, size, .. } = &self;
        let active_region = ActiveRegion::between(medium, first_cells, size.levels, max_hz)?;
        Ok(Self { active_region, ..self })
    }

    pub fn slab(&self) -> Option<&Slab> {
        self.medium.slab.as_ref()
    }

    /// For each of [`Self::receivers`]: which receiver it is or, in a slab, is a part of; and whether
    /// what it records counts. The parts that count in all slabs add up to each receiver's trace.
    pub fn receiver_traces(&self) -> &[(usize, bool)] {
        &self.receiver_traces
    }

    /// Has its image also correlate these imaged columns, for subsurface offsets. A column may be
    /// further from the source than its partner, so cells become active `lead` levels sooner.
    pub fn with_column_pairs(mut self, pairs: Vec<ColumnPair>, lead: usize) -> Result<Self, Error> {
        require(pairs.is_empty() || self.slab().is_none(), "a slab has no column pairs")?;
        let [xs, ys, _] = self.size.imaged();
        let is_imaged = |[x, y]: &[usize; 2]| xs.contains(x) && ys.contains(y);
        require(pairs.as_flattened().iter().all(is_imaged), "a paired column is not imaged")?;
        self.active_region.bring_forward(if pairs.is_empty() { 0 } else { lead });
        (self.size.column_pairs, self.column_pairs) = (pairs.len(), pairs);
        Ok(self)
    }

    pub fn column_pairs(&self) -> &[ColumnPair] {
        &self.column_pairs
    }

    /// Exchanges sources and receivers, which gives the adjoint problem.
    pub(crate) fn exchanged(self) -> Self {
        let (sources, receivers) = (self.receivers.len(), self.sources.len());
        let size = Size { sources, receivers, ..self.size };
        Self { size, sources: self.receivers, receivers: self.sources, ..self }
    }

    pub fn size(&self) -> &Size {
        &self.size
    }

    pub fn medium(&self) -> &Medium {
        &self.medium
    }

    pub fn sources(&self) -> &[Station] {
        &self.sources
    }

    pub fn receivers(&self) -> &[Station] {
        &self.receivers
    }

    pub fn active_region(&self) -> &ActiveRegion {
        &self.active_region
    }
}

impl Slab {
    /// The parts that it needs of some stations on the whole grid. Each comes with its station's index,
    /// and with whether it lies in the slab's own planes, where alone it is recorded.
    ///
    /// Near a seam, blocks of planes reach a level at different times. So a station there has a part
    /// for each block, which ends with that block.
    fn parts(&self, stations: &[Station]) -> Vec<(Station, (usize, bool))> {
        const BLOCK: usize = ActiveRegion::BLOCK;
        let halo = self.halo_steps * self.whole.equation.reach;
        let [low, high] = self.neighbours().map(|it| if it.is_some() { halo } else { 0 });
        let own = self.planes.start + self.own.start..self.planes.start + self.own.end;
        let mut parts = Vec::new();
        for (index, station) in stations.iter().enumerate() {
            let (first, end) = (station.first_cell[0], station.first_cell[0] + Station::WIDTH);
            let mut add = |part_first: usize, planes: Range<usize>| {
                let mut part = station.clone();
                let weight = |x: usize| {
                    planes.contains(&x).then(|| station.weights[0].get(x.checked_sub(first)?))?
                };
                part.weights[0] =
                    std::array::from_fn(|i| weight(part_first + i).copied().unwrap_or(0.0));
                part.first_cell[0] = part_first - self.planes.start;
                parts.push((part, (index, own.contains(&planes.start))));
            };
            if first >= own.start + low && end + high <= own.end {
                add(first, first..end);
                continue;
            }
            let blocks = (first / BLOCK * BLOCK..end).step_by(BLOCK);
            for block in blocks.filter(|it| (own.start - low..own.end + high).contains(it)) {
                add((block + BLOCK).max(Station::WIDTH) - Station::WIDTH, block..block + BLOCK);
            }
        }
        parts
    }
}
