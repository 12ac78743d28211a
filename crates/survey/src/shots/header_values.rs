//! From one trace header to two stations in the model, or to the reason for leaving it out.

use super::rules::{Dropped, Rules, Stations, plain_id};
use super::statics::{StaticFields, Statics};
use crate::frame::{difference, length};
use crate::headers::{self, metres_per_unit};
use anyhow::{Result, ensure};
use echolith_formats::{Field, Layout, TraceHeader, is_standard_scalar};
use echolith_grid::Point;

/// Unknown, seismic data, and pressure sensor.
const LIVE_IDS: [i16; 3] = [0, 1, PRESSURE_ID];
pub(super) const PRESSURE_ID: i16 = 11;
/// The vertical component of a multicomponent sensor, as recorded and as rotated.
pub(super) const VERTICAL_IDS: [i16; 2] = [12, 15];
/// A station at (0, 0) whose partner is further off than this has no coordinates.
const LONGEST_OFFSET_M: f64 = 100_000.0;

/// What a header says, in metres and seconds.
pub(crate) struct HeaderValues {
    pub record: i64,
    pub trace_id: i16,
    /// World position and depth of the source and of the receiver.
    pub world_m: [Point; 2],
    pub start_s: f64,
    pub statics: Statics,
    /// The coordinate and the elevation scalar, if it is no power of ten and was applied to something.
    pub odd_scalars: [Option<f64>; 2],
    pub stated_offset_m: f64,
    /// Whether the source's elevation is minus its depth, if it has both.
    pub repeats_depth: Option<bool>,
    /// Whether each station's y was its depth or elevation again, and is taken as zero.
    pub has_depth_in_y: bool,
    /// Whether any field gives the source's depth, and the receiver's; and whether only a datum is set.
    pub has_depth: [bool; 2],
    pub has_datum_alone: [bool; 2],
}

impl HeaderValues {
    pub fn offset_m(&self) -> f64 {
        let [source, receiver] = self.world_m.map(|[x, y, _]| [x, y]);
        length(difference(receiver, source))
    }
}

impl Rules {
    pub fn read(&self, header: TraceHeader, layout: &Layout) -> HeaderValues {
        let fields = &self.fields;
        let plain = |field: Option<Field>| field.map_or(0.0, |field| header.get(field));
        let scalars = [0, 1].map(|i| self.scalars[i].unwrap_or_else(|| plain(fields.scalars[i])));
        let unit_m = metres_per_unit(headers::is_in_feet(self.length_unit, layout));
        let metres = |field: Option<Field>, scalar: f64| {
            field.map_or(0.0, |field| header.scaled(field, scalar) * unit_m)
        };
        let [[sx, sy], [rx, ry]] =
            [fields.source, fields.receiver].map(|pair| pair.map(|f| metres(f, scalars[0])));
        let [receiver_elevation, source_elevation, source_depth] =
            [fields.receiver_elevation, fields.source_elevation, fields.source_depth]
                .map(|field| metres(field, scalars[1]));
        let receiver_depth = header.receiver_depth() * unit_m;
        let is_same = |a: f64, b: f64| (a - b).abs() < 1e-6;
        let repeats_depth = (source_depth != 0.0 && source_elevation != 0.0)
            .then(|| is_same(source_depth, -source_elevation));
        // DENISE and SOFI2D call depth y, and repeat it downwards in both of these fields.
        let is_line = !self.bounds.grid.is_3d() && self.frame.ignores_y && [sy, ry] != [0.0; 2];
        let is_denise = is_line
            && sy > 0.0
            && is_same(sy, source_depth)
            && is_same(ry, receiver_elevation)
            && source_elevation <= 0.0;
        let [source_z, receiver_z] = match self.elevations_are_depths || is_denise {
            // Such writers often put the source's depth in both of its fields.
            true if source_depth != 0.0 => [source_depth, receiver_elevation],
            true => [source_elevation, receiver_elevation],
            false if repeats_depth == Some(true) && !self.conventions.has_true_elevations => {
                [source_depth, 0.0 - receiver_elevation]
            }
            false => [source_depth - source_elevation, 0.0 - receiver_elevation],
        };
        let is_repeated =
            is_same(receiver_depth, receiver_z) && !self.conventions.has_true_elevations;
        let receiver_z = if is_repeated { receiver_z } else { receiver_z + receiver_depth };
        let has_depth_in_y =
            is_line && is_same(sy.abs(), source_z.abs()) && is_same(ry.abs(), receiver_z.abs());
        let [sy, ry] = if has_depth_in_y { [0.0; 2] } else { [sy, ry] };
        let is_scaled = [[sx, sy, rx, ry] != [0.0; 4], [source_z, receiver_z] != [0.0; 2]];
        let has_depth = [
            [source_depth, source_elevation] != [0.0; 2],
            [receiver_depth, receiver_elevation] != [0.0; 2],
        ];
        let StaticFields { stations: [source_static, receiver_static], applied, datums, .. } =
            self.statics;
        let has_statics = [source_static, receiver_static, applied].map(plain) != [0.0; 3];
        let has_datum_alone =
            [0, 1].map(|i| !has_depth[i] && !has_statics && plain(datums[i]) != 0.0);
        let datum_m = |field| match self.elevations_are_depths {
            true => metres(field, scalars[1]),
            false => 0.0 - metres(field, scalars[1]),
        };
        let statics = self.statics.read(header, layout, [source_z, receiver_z], datum_m);
        let [source_z, receiver_z] = statics.datums_m.unwrap_or([source_z, receiver_z]);
        HeaderValues {
            record: plain(fields.record) as i64,
            trace_id: plain_id(plain(fields.trace_id) as i16),
            world_m: [
                [sx, sy, self.depths_m[0].unwrap_or(source_z)],
                [rx, ry, self.depths_m[1].unwrap_or(receiver_z)],
            ],
            start_s: fields.delay.map_or(0.0, |field| layout.delay(header, field) / 1e3)
                + statics.shift_s,
            statics,
            odd_scalars: [0, 1].map(|i| {
                let is_odd = self.scalars[i].is_none() && !is_standard_scalar(scalars[i]);
                (is_odd && is_scaled[i]).then_some(scalars[i])
            }),
            stated_offset_m: plain(fields.offset).abs() * unit_m,
            repeats_depth,
            has_depth_in_y,
            has_depth,
            has_datum_alone,
        }
    }

    /// Refuses a live trace whose header casts doubt on the whole file.
    pub fn check_header(
        &self,
        header: TraceHeader,
        decoded: &HeaderValues,
        layout: &Layout,
    ) -> Result<()> {
        if self.length_unit.is_none() {
            headers::refuse_angles(header, "shots")?;
        }
        let trace_us = header.get(Field::INTERVAL);
        ensure!(
            self.has_interval || !layout.contradicts_interval(trace_us),
            "its sample interval is {trace_us} microseconds, but the file's is {}; set \
             shots.interval_s to the true one",
            layout.interval_us()
        );
        headers::weight(header, layout, self.fields.weight, "shots")?;
        ensure!(
            decoded.start_s.abs() < 1e6,
            "its delay is {} s; see shots.bytes.delay",
            decoded.start_s
        );
        Ok(())
    }

    pub fn locate(&self, decoded: &HeaderValues) -> Result<Stations, Dropped> {
        let vertical: &[i16] = if self.conventions.uses_vertical { &VERTICAL_IDS } else { &[] };
        if ![&LIVE_IDS, vertical, &self.keep_ids].iter().any(|ids| ids.contains(&decoded.trace_id))
        {
            return Err(Dropped::TraceId);
        }
        let offset_m = decoded.offset_m();
        let is_at_zero = decoded.world_m.map(|[x, y, _]| [x, y] == [0.0; 2]);
        let is_finite = decoded.world_m.as_flattened().iter().all(|value| value.is_finite());
        if !is_finite || (is_at_zero.contains(&true) && offset_m > LONGEST_OFFSET_M) {
            return Err(Dropped::NoCoordinates);
        }
        let admit = |station: usize, outside: Dropped| {
            let [east, north, z] = decoded.world_m[station];
            let [x, y] = self.frame.to_model([east, north]);
            let is_near = self.max_off_line_m.is_none_or(|limit| y.abs() <= limit);
            let reason = if is_at_zero == [true; 2] { Dropped::NoCoordinates } else { outside };
            self.bounds.admit([x, y, z]).filter(|_| is_near).map(|point| (point, y)).ok_or(reason)
        };
        let (source_m, source_y) = admit(0, Dropped::SourceOutside)?;
        let (receiver_m, receiver_y) = admit(1, Dropped::ReceiverOutside)?;
        if self.bounds.is_on_free_surface(source_m[2].min(receiver_m[2])) {
            return Err(Dropped::OnFreeSurface);
        }
        if self.offset_m.is_some_and(|[near, far]| offset_m < near - 1e-6 || offset_m > far + 1e-6)
        {
            return Err(Dropped::Offset);
        }
        let [source_m, receiver_m] = self.in_order([source_m, receiver_m]);
        Ok(Stations { source_m, receiver_m, off_line_m: [source_y, receiver_y] })
    }
}
