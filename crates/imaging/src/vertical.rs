//! Times and spreading down a column of the velocity, for straight rays in its RMS velocity.

use echolith_grid::{AnyVolume, Point, offset_m};

/// The velocity, and what the image's third axis is.
#[derive(Clone, Copy)]
pub enum Vertical<'a> {
    Depth(&'a AnyVolume),
    /// RMS velocities in two-way time from the depth `datum_m`.
    Time {
        rms: &'a AnyVolume,
        datum_m: f64,
    },
}

/// A level of a column, seen from its top.
#[derive(Clone, Copy)]
pub(crate) struct Level {
    /// One-way.
    pub time_s: f64,
    /// ∫ v dz
    pub spreading: f64,
    pub speed_m_s: f64,
}

impl Vertical<'_> {
    /// The function that gives the level at a place on the third axis, under `at_m`.
    pub(crate) fn column(&self, [x_m, y_m]: [f64; 2]) -> impl Fn(f64) -> Level + use<> {
        let (Self::Depth(volume) | Self::Time { rms: volume, .. }) = self;
        let (grid, [x, y, _]) = (volume.grid, volume.grid.nearest([x_m, y_m, 0.0]));
        let (step, is_depth) = (grid.spacing_m[2], matches!(self, Self::Depth(_)));
        let (mut levels, mut time_s, mut spreading) = (Vec::new(), 0.0, 0.0);
        for (index, &speed) in volume.column(x, y).iter().enumerate() {
            let speed_m_s = f64::from(speed);
            if !is_depth {
                time_s = grid.position_m(2, index) / 2.0;
                spreading = speed_m_s * speed_m_s * time_s;
            }
            levels.push(Level { time_s, spreading, speed_m_s });
            (time_s, spreading) = (time_s + step / speed_m_s, spreading + step * speed_m_s);
        }
        move |at: f64| {
            let above = (((at - grid.origin_m[2]) / step) as usize).min(levels.len() - 1);
            let (Level { time_s, spreading, speed_m_s }, on) =
                (levels[above], at - grid.position_m(2, above));
            let more_s = if is_depth { on / speed_m_s } else { on / 2.0 };
            let spreading = spreading + more_s * speed_m_s * speed_m_s;
            Level { time_s: time_s + more_s, spreading, speed_m_s }
        }
    }

    /// Where a station lies on the third axis.
    pub(crate) fn place_of(&self, station_m: Point) -> f64 {
        match self {
            Self::Depth(_) => station_m[2],
            Self::Time { rms, datum_m } => {
                2.0 * (station_m[2] - datum_m) / rms.at([station_m[0], station_m[1], 0.0])
            }
        }
    }

    /// Flat reflectors under a trace's midpoint, without end: one for each `step_s` of two-way time
    /// from the depth `top_m`. For the first `own_s` of one-way time, each station has its own column.
    pub fn reflections(
        &self,
        stations_m: [Point; 2],
        top_m: f64,
        step_s: f64,
        own_s: f64,
    ) -> impl Iterator<Item = Reflection> + use<> {
        let [x_m, y_m] = [0, 1].map(|a| stations_m[0][a].midpoint(stations_m[1][a]));
        let (level_at, is_depth) = (self.column([x_m, y_m]), matches!(self, Self::Depth(_)));
        let [source, receiver] = stations_m.map(|at_m| level_at(self.place_of(at_m)));
        let later_s = |at_m: Point| {
            let (own_at, place) = (self.column([at_m[0], at_m[1]]), self.place_of(at_m));
            let below = place
                + own_s * if is_depth { level_at(place + 1000.0 * own_s).speed_m_s } else { 2.0 };
            (own_at(below).time_s - own_at(place).time_s)
                - (level_at(below).time_s - level_at(place).time_s)
        };
        let later_s: f64 = stations_m.into_iter().filter(|_| own_s > 0.0).map(later_s).sum();
        let (mut place, offset_m) =
            (self.place_of([x_m, y_m, top_m]), offset_m(stations_m[0], stations_m[1]));
        let mut wanted_s = level_at(place).time_s;
        std::iter::repeat_with(move || {
            let level = level_at(place);
            let (depth_m, per_s) = if is_depth { (place, level.speed_m_s) } else { (top_m, 2.0) };
            let vertical_s = (2.0 * wanted_s - source.time_s - receiver.time_s).max(0.0);
            let spreading =
                (2.0 * level.spreading - source.spreading - receiver.spreading).max(1e-9);
            let time_s =
                (vertical_s * (vertical_s + offset_m * offset_m / spreading)).sqrt() + later_s;
            wanted_s += step_s / 2.0;
            place += (wanted_s - level.time_s) * per_s;
            Reflection { depth_m, vertical_s, time_s }
        })
    }
}

/// A flat reflector as one trace sees it.
pub struct Reflection {
    /// Where the velocity is in depth.
    pub depth_m: f64,
    /// The time down from one station and up to the other, and that with their offset.
    pub vertical_s: f64,
    pub time_s: f64,
}
