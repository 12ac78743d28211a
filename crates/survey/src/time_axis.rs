//! What a SEG-Y volume's text header says of being in time.

use crate::headers::metres_per_unit;
use crate::text_header::{is_by_echolith, line_saying_time};
use crate::velocity::{FIRST_TIME, states_axis};
use echolith_formats::{ReadOptions, TraceFile};
use std::path::Path;

/// Opens the line of an output's text header that gives the elevation of time zero.
pub(crate) const DATUM: &str = "Datum: time zero is at elevation ";

#[derive(Clone, Copy, Default)]
pub struct StatedTime {
    /// None if the header does not tell, or there is none.
    pub is_in_time: Option<bool>,
    /// Whether it speaks of RMS or stacking velocities.
    pub is_rms: bool,
    /// The depth of time zero.
    pub datum_m: Option<f64>,
}

impl StatedTime {
    pub fn of(path: &Path) -> Self {
        let Ok(file) = TraceFile::open(path, ReadOptions::default()) else {
            return Self::default();
        };
        let text = file.text_header().unwrap_or_default();
        if is_by_echolith(&text) && states_axis(&text) {
            let datum_m = text.iter().find_map(|line| {
                let mut words = line.split_once(DATUM)?.1.split(' ');
                Some(
                    0.0 - words.next()?.parse::<f64>().ok()?
                        * metres_per_unit(words.next()? == "ft"),
                )
            });
            let is_in_time = Some(text.iter().any(|line| line.contains(FIRST_TIME)));
            return Self { is_in_time, is_rms: false, datum_m };
        }
        let says = |word| text.iter().any(|line| line.to_uppercase().contains(word));
        let is_in_time = line_saying_time(&text, file.layout().interval_us()).map(|_| true);
        Self { is_in_time, is_rms: says("RMS") || says("STACKING"), datum_m: None }
    }
}
