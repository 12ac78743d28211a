//! How trace headers are to be read, and where in the model their stations may lie.

use super::statics::StaticFields;
use super::{Polarity, ShotsSpec};
use crate::headers::{self, LengthUnit};
use crate::{Model, WorldTransform};
use anyhow::{Result, ensure};
use echolith_formats::{Field, Layout, Trace};
use echolith_grid::{Grid, Point};
use serde::{Deserialize, Serialize};

/// Revision 2 adds this to the code of an interpolated trace.
const INTERPOLATED_ID: i16 = 16_384;

/// Why a trace is left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dropped {
    /// Dead, dummy or auxiliary, by its trace identification code.
    TraceId,
    NoCoordinates,
    SourceOutside,
    ReceiverOutside,
    OnFreeSurface,
    Offset,
}

impl Dropped {
    pub(super) fn is_outside(self) -> bool {
        matches!(self, Self::SourceOutside | Self::ReceiverOutside)
    }
}

/// The part of the model's frame in which stations may lie.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Bounds {
    pub grid: Grid,
    pub free_surface: bool,
    /// How far the model may be extended to reach a station: sideways, and above its top.
    pub margins_m: [f64; 3],
}

impl Bounds {
    /// Sideways, a quarter of the model's length. Upwards, a twentieth of its depth, unless its top
    /// is a free surface or the datum of RMS velocities. At least two cells either way.
    fn with_margins(model: &Model, free_surface: bool) -> Self {
        let grid = model.velocity.grid;
        let margin_m = |axis: usize, share: f64| {
            let cells = (grid.shape[axis] - 1) as f64;
            if cells == 0.0 { 0.0 } else { (share * cells).max(2.0) * grid.spacing_m[axis] }
        };
        let above_m = if free_surface || model.times.is_some() { 0.0 } else { margin_m(2, 0.05) };
        Self { grid, free_surface, margins_m: [margin_m(0, 0.25), margin_m(1, 0.25), above_m] }
    }

    /// A coordinate on one axis, moved onto the edge if rounding left it just outside.
    pub fn admit_on(&self, axis: usize, value_m: f64) -> Option<f64> {
        let low = self.grid.origin_m[axis];
        let inside = value_m.clamp(low, self.grid.position_m(axis, self.grid.shape[axis] - 1));
        let margin_m = if axis == 2 && value_m > low { 0.0 } else { self.margins_m[axis] };
        let slack_m = (0.1 * self.grid.spacing_m[axis]).min(if axis == 2 { 0.05 } else { 1.0 });
        match (inside - value_m).abs() {
            beyond_m if beyond_m <= slack_m => Some(inside),
            beyond_m => (beyond_m <= margin_m).then_some(value_m),
        }
    }

    pub fn admit(&self, [x, y, z]: Point) -> Option<Point> {
        let y = if self.grid.is_3d() { self.admit_on(1, y)? } else { 0.0 };
        Some([self.admit_on(0, x)?, y, self.admit_on(2, z)?])
    }

    pub fn is_on_free_surface(&self, depth_m: f64) -> bool {
        self.free_surface && depth_m - self.grid.origin_m[2] < 1e-3
    }
}

/// Ways of reading the headers that no single trace can decide, but the whole survey does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Conventions {
    /// Vertical components are used, since no other sensor shares their places.
    pub uses_vertical: bool,
    /// Some sources' elevations are not minus their depths, so in the others that is chance. fdelmodc
    /// writes the one depth in both fields throughout.
    pub has_true_elevations: bool,
}

/// How headers are read and traces chosen: everything besides the files that decides the index.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Rules {
    pub frame: WorldTransform,
    pub bounds: Bounds,
    pub fields: HeaderFields,
    pub keep_ids: Vec<i16>,
    pub offset_m: Option<[f64; 2]>,
    pub max_off_line_m: Option<f64>,
    /// Whether the job file overrides the headers on these.
    pub has_interval: bool,
    pub has_format: bool,
    pub polarity: Option<Polarity>,
    pub allow_repeats: bool,
    pub allow_uncorrelated: bool,
    pub length_unit: Option<LengthUnit>,
    /// The job's coordinate scalar and elevation scalar.
    pub scalars: [Option<f64>; 2],
    pub elevations_are_depths: bool,
    /// The job's depths of sources and of receivers.
    pub depths_m: [Option<f64>; 2],
    pub statics: StaticFields,
    pub conventions: Conventions,
    /// Whether each trace's source and receiver change places.
    pub by_receiver: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct HeaderFields {
    pub record: Option<Field>,
    pub trace_id: Option<Field>,
    pub source: [Option<Field>; 2],
    pub receiver: [Option<Field>; 2],
    pub receiver_elevation: Option<Field>,
    pub source_elevation: Option<Field>,
    pub source_depth: Option<Field>,
    pub scalars: [Option<Field>; 2],
    pub delay: Option<Field>,
    pub offset: Option<Field>,
    pub weight: Option<Field>,
}

/// A trace's stations in the model's frame.
pub(crate) struct Stations {
    pub source_m: Point,
    pub receiver_m: Point,
    /// How far they lay to the side of a 2-D model's line.
    pub off_line_m: [f64; 2],
}

pub(super) fn plain_id(id: i16) -> i16 {
    if id >= INTERPOLATED_ID { id - INTERPOLATED_ID } else { id }
}

impl Rules {
    pub fn new(spec: &ShotsSpec, model: &Model, free_surface: bool) -> Result<Self> {
        macro_rules! field {
            ($key:ident, $standard:ident) => {
                headers::remap(
                    concat!("shots.bytes.", stringify!($key)),
                    spec.bytes.$key,
                    Field::$standard,
                )?
            };
        }
        for (key, value) in [
            ("coordinate_scalar", spec.coordinate_scalar),
            ("elevation_scalar", spec.elevation_scalar),
            ("source_depth_m", spec.source_depth_m),
            ("receiver_depth_m", spec.receiver_depth_m),
            ("max_off_line_m", spec.max_off_line_m),
        ] {
            ensure!(value.is_none_or(f64::is_finite), "shots.{key} must be finite");
        }
        ensure!(
            spec.interval_s.is_none_or(|interval| (1e-9..=1.0).contains(&interval)),
            "shots.interval_s is in seconds, and must lie between 1e-9 and 1"
        );
        ensure!(
            spec.offset_m.is_none_or(|[near, far]| 0.0 <= near && near <= far),
            "shots.offset_m needs [nearest, farthest], both as distances without sign"
        );
        let grid = model.velocity.grid;
        let usual_off_line_m = 0.25 * (grid.end_m()[0] - grid.origin_m[0]);
        let is_placed_line = !grid.is_3d() && !model.frame.ignores_y;
        Ok(Self {
            frame: model.frame,
            bounds: match spec.is_refined {
                true => Bounds::with_margins(model, free_surface),
                false => Bounds { grid, free_surface, margins_m: [0.0; 3] },
            },
            fields: HeaderFields {
                record: field!(record, RECORD),
                trace_id: field!(trace_id, TRACE_ID),
                source: [field!(source_x, SOURCE_X), field!(source_y, SOURCE_Y)],
                receiver: [field!(receiver_x, RECEIVER_X), field!(receiver_y, RECEIVER_Y)],
                receiver_elevation: field!(receiver_elevation, RECEIVER_ELEVATION),
                source_elevation: field!(source_elevation, SOURCE_ELEVATION),
                source_depth: field!(source_depth, SOURCE_DEPTH),
                scalars: [
                    field!(coordinate_scalar, COORDINATE_SCALAR),
                    field!(elevation_scalar, ELEVATION_SCALAR),
                ],
                delay: field!(delay, DELAY),
                offset: field!(offset, OFFSET),
                weight: field!(weight, WEIGHT),
            },
            keep_ids: spec.keep_ids.iter().map(|&id| plain_id(id)).collect(),
            offset_m: spec.offset_m.map(|range| range.map(|offset| offset.min(f64::MAX))),
            max_off_line_m: is_placed_line.then(|| spec.max_off_line_m.unwrap_or(usual_off_line_m)),
            has_interval: spec.interval_s.is_some(),
            has_format: spec.sample_format.is_some(),
            polarity: spec.polarity,
            allow_repeats: spec.allow_repeats,
            allow_uncorrelated: spec.allow_uncorrelated,
            length_unit: spec.length_unit,
            scalars: [spec.coordinate_scalar, spec.elevation_scalar],
            elevations_are_depths: spec.elevations_are_depths,
            depths_m: [spec.source_depth_m, spec.receiver_depth_m],
            statics: StaticFields {
                choice: spec.statics_choice(),
                stations: [
                    field!(source_static, SOURCE_STATIC),
                    field!(receiver_static, RECEIVER_STATIC),
                ],
                applied: field!(applied_static, APPLIED_STATIC),
                datums: [
                    field!(source_datum, SOURCE_DATUM),
                    field!(receiver_datum, RECEIVER_DATUM),
                ],
            },
            conventions: Conventions::default(),
            by_receiver: false,
        })
    }

    pub fn is_negative(&self, layout: &Layout) -> bool {
        self.polarity.map_or(layout.has_negative_polarity, |sign| sign == Polarity::Negative)
    }

    /// Makes a trace decode with its weight, and with a rise in pressure positive.
    pub fn with_gain<'a>(&self, trace: Trace<'a>, layout: &Layout) -> Trace<'a> {
        let weight = self.fields.weight.map_or(1.0, |field| layout.weight(trace.header, field));
        trace.with_gain(if self.is_negative(layout) { -weight } else { weight })
    }

    /// What belongs to a source and its receiver, as a gather has them.
    pub fn in_order<T>(&self, [source, receiver]: [T; 2]) -> [T; 2] {
        if self.by_receiver { [receiver, source] } else { [source, receiver] }
    }
}
