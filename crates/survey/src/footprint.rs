//! Where a survey lies, and the grid of a model that is made to cover it.

use crate::frame::{WORLD_AXES, left_of};
use crate::lists::per_axis;
use crate::{
    Model, Notes, RegularSpec, ShotsSpec, Span, Survey, VelocitySpec, WorldTransform, limits,
    velocity,
};
use anyhow::{Context, Result, ensure};
use echolith_grid::{Gather, Grid, Point, Volume};

/// The receivers of so many shots are read.
const SPREADS_READ: usize = 200;
/// A survey is a line if it is locally narrower than this share of its longest offset.
const WIDEST_LINE: f64 = 0.15;
/// A cube is turned with its survey only if that leaves less than this share of its area.
const WORTH_TURNING: f64 = 0.7;
const DEPTHS: f64 = 240.0;
const MOST_CELLS: f64 = 1e8;

pub struct Footprint {
    frame: WorldTransform,
    is_3d: bool,
    /// Of the stations, along the frame's x and y and in depth.
    pub spans_m: [Span; 3],
    /// The record time of the latest sample.
    pub end_s: f64,
}

/// A model that holds any station.
fn whole_world(is_3d: bool) -> Model {
    let (far_m, shape) = (limits::MAX_COORDINATE_M, [2, 1 + usize::from(is_3d), 2]);
    let origin_m = [-far_m, if is_3d { -far_m } else { 0.0 }, -far_m];
    Model::from_volume(Volume::zeros(Grid { origin_m, spacing_m: [2.0 * far_m; 3], shape }))
}

impl Survey {
    /// Shots as they were recorded, wherever they lie, in the world's coordinates.
    pub fn in_world(shots: &ShotsSpec, notes: &mut Notes) -> Result<Self> {
        let spec = ShotsSpec { reciprocity: Some(false), ..shots.clone() };
        Self::index(&spec, &whole_world(true), false, notes)
    }

    /// Gathers in the world's coordinates, in a model that just holds them.
    pub fn around(gathers: Vec<Gather>) -> Result<Self> {
        let stations_m =
            || gathers.iter().flat_map(|it| it.receivers_m.iter().chain([&it.source_m]));
        let spans_m = [0, 1, 2].map(|axis| Span::from_iter(stations_m().map(|it| it[axis])));
        let is_near = |it: &Span| it.low.abs().max(it.high.abs()) < limits::MAX_COORDINATE_M;
        ensure!(spans_m.iter().all(is_near), "the stations must lie within 1e9 m of zero");
        let (origin_m, spacing_m) = (spans_m.map(|it| it.low), spans_m.map(|it| it.width() + 1.0));
        let model = Model::from_volume(Volume::zeros(Grid { origin_m, spacing_m, shape: [2; 3] }));
        Self::from_gathers(gathers, &model, false)
    }
}

impl Footprint {
    /// Scans the headers. Three numbers in the `velocity`'s spacing make it a cube, and two a line.
    pub fn of_shots(shots: &ShotsSpec, velocity: &VelocitySpec) -> Result<Self> {
        // The job's own index is of stations in the model that is yet to be made.
        let beside =
            |it: &Option<_>| it.as_ref().map(|it: &std::path::PathBuf| it.with_extension("extent"));
        let (index, default_index) = (beside(&shots.index), beside(&shots.default_index));
        let spec = ShotsSpec { index, default_index, ..shots.clone() };
        let survey = Survey::in_world(&spec, &mut Notes::default())?;
        Self::of(&survey, velocity.spacing.as_ref().map(|it| it.len() > 2), true)
    }

    /// A rule's stations are in the model's own frame.
    pub fn of_rule(rule: &RegularSpec) -> Result<Self> {
        let is_3d = rule.sources.first.len() > 2;
        let survey = Survey::regular(rule, &whole_world(is_3d), false, &mut Notes::default())?;
        Self::of(&survey, Some(is_3d), false)
    }

    fn of(survey: &Survey, is_3d: Option<bool>, may_turn: bool) -> Result<Self> {
        let (shots, tally) = (survey.summaries(), survey.tally());
        let stride = shots.len().div_ceil(SPREADS_READ);
        let mut stations_m: Vec<_> =
            shots.iter().step_by(stride.div_ceil(50)).map(|it| it.source_m).collect();
        for shot in (0..shots.len()).step_by(stride).chain([shots.len() - 1]) {
            let spread = survey.receivers_m(shot)?;
            stations_m
                .extend(spread.iter().step_by(spread.len().div_ceil(500)).chain(spread.last()));
        }
        let spans_in = |frame: &WorldTransform| {
            [0, 1].map(|a| {
                Span::from_iter(stations_m.iter().map(|it| frame.to_model([it[0], it[1]])[a]))
            })
        };
        let (turned, world) = (principal_frame(&stations_m), whole_world(true).frame);
        let ([along, across], [east, north]) = (spans_in(&turned), spans_in(&world));
        let is_3d = is_3d.unwrap_or_else(|| {
            local_width_m(&stations_m, &turned, along, tally.offset_m.high)
                > WIDEST_LINE * tally.offset_m.high
        });
        let is_turned = may_turn
            && match is_3d {
                true => {
                    along.width() * across.width() < WORTH_TURNING * east.width() * north.width()
                }
                false => north.width() > 1e-3 * east.width(),
            };
        let frame = if is_turned { turned } else { WorldTransform { ignores_y: !is_3d, ..world } };
        let corners = || shots.iter().flat_map(|it| [it.low_m, it.high_m]);
        let [x, y, z] = [0, 1, 2].map(|axis| corners().map(|it| it[axis]).collect());
        let end_s = shots.iter().map(|it| it.end_s).fold(f64::MIN, f64::max);
        Ok(Self {
            frame,
            is_3d,
            spans_m: if is_turned { [along, across, z] } else { [x, y, z] },
            end_s,
        })
    }

    /// A model of zeros that covers the stations, and the depths from `top_m` to `bottom_m`.
    pub fn model(
        &self,
        [top_m, bottom_m]: [f64; 2],
        spec: &VelocitySpec,
        notes: &mut Notes,
    ) -> Result<Model> {
        let thickness_m = bottom_m.max(self.spans_m[2].high) - top_m.min(self.spans_m[2].low);
        ensure!(
            thickness_m > 0.0 && bottom_m > self.spans_m[2].low,
            "the velocity ends at {bottom_m} m, and the stations lie at {} m; depth is below elevation zero",
            self.spans_m[2]
        );
        let stated = spec.spacing.as_ref().map(|it| per_axis("velocity.spacing", it, self.is_3d));
        let (stated, depth_step_m) =
            (stated.transpose()?.unwrap_or_default(), round_step(thickness_m / DEPTHS));
        let widths_m = [0, 1].map(|axis| self.spans_m[axis].width() + 0.2 * thickness_m);
        let lateral_m = match self.is_3d {
            true => (4.0 * depth_step_m).max(round_step(
                2.0 * (widths_m[0] * widths_m[1] * 2.0 * DEPTHS / MOST_CELLS).sqrt(),
            )),
            false => 2.0 * depth_step_m,
        };
        let mut grid = Grid {
            origin_m: [0.0; 3],
            spacing_m: [lateral_m, lateral_m, depth_step_m],
            shape: [1; 3],
        };
        let mut counts = [1.0; 3];
        for axis in (0..3).filter(|&axis| axis != 1 || self.is_3d) {
            let (step_m, Span { low, high }) =
                (stated[axis].unwrap_or(grid.spacing_m[axis]), self.spans_m[axis]);
            ensure!(
                limits::STEPS_M.contains(&step_m),
                "velocity.spacing must lie between 1e-6 and 1e6 m"
            );
            let [first_m, last_m] = match axis {
                2 => {
                    [top_m - ((top_m - low) / step_m).ceil().max(0.0) * step_m, bottom_m.max(high)]
                }
                _ => [
                    ((low - 0.1 * thickness_m) / step_m).floor() * step_m,
                    high + 0.1 * thickness_m,
                ],
            };
            (grid.origin_m[axis], grid.spacing_m[axis]) = (first_m, step_m);
            counts[axis] = ((last_m - first_m) / step_m - 1e-6).ceil().max(1.0) + 1.0;
        }
        limits::check_grid("the model", counts).context("see velocity.spacing")?;
        grid.shape = counts.map(|count| count as usize);
        notes.assume(format!("{} (velocity.spacing)", velocity::describe(&grid, &self.frame)));
        let values = limits::zeros("the model", grid.cells())?;
        Ok(Model { frame: self.frame, ..Model::from_volume(Volume { grid, values }) })
    }
}

/// The largest round number that is no more than `most_m`.
fn round_step(most_m: f64) -> f64 {
    let power = 10_f64.powf(most_m.log10().floor());
    [5.0, 2.5, 2.0, 1.25]
        .map(|it| it * power)
        .into_iter()
        .find(|&it| it <= most_m * 1.0001)
        .unwrap_or(power)
}

/// The frame whose x runs eastwards through the stations' middle, along their greatest spread.
fn principal_frame(stations_m: &[Point]) -> WorldTransform {
    let [east, north] =
        [0, 1].map(|a| stations_m.iter().map(|it| it[a]).sum::<f64>() / stations_m.len() as f64);
    let (cosines, sines) =
        stations_m.iter().fold((0.0, 0.0), |(cosines, sines): (f64, f64), it| {
            let (x, y) = (it[0] - east, it[1] - north);
            (cosines + x * x - y * y, sines + 2.0 * x * y)
        });
    let (y, x) = (sines.atan2(cosines) / 2.0).sin_cos();
    let frame = WorldTransform {
        origin_m: [east, north],
        axes: [[x, y], left_of([x, y])],
        ignores_y: false,
    };
    match frame.is_rotated() {
        true => frame,
        false => WorldTransform { origin_m: [0.0, north], axes: WORLD_AXES, ignores_y: false },
    }
}

/// The median width of the stations across `frame`, in short pieces, so that a crooked line is narrow.
fn local_width_m(stations_m: &[Point], frame: &WorldTransform, along: Span, offset_m: f64) -> f64 {
    let piece_m = (along.width() / 10.0).min(offset_m / 4.0);
    let mut pieces = std::collections::BTreeMap::<i64, Span>::new();
    for [x, y] in stations_m.iter().map(|it| frame.to_model([it[0], it[1]])) {
        pieces.entry(((x - along.low) / piece_m) as i64).or_default().include(y);
    }
    let mut widths_m: Vec<_> = pieces.values().map(Span::width).collect();
    widths_m.sort_by(f64::total_cmp);
    widths_m[widths_m.len() / 2]
}
