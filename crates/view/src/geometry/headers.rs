//! What trace headers say of how a file is sorted.

use crate::reader::TraceReader;
use anyhow::Result;
use echolith_formats::{Field, Layout, TraceHeader};
use echolith_survey::metres_per_unit;

/// The sorting is judged by this many traces at the start.
const OPENING_TRACES: u64 = 1024;
/// Lines of only two traces keep their number half of the time.
const STEADY_SHARE: f64 = 0.4;

#[derive(Clone, Copy)]
pub struct TraceKeys {
    /// Inline and crossline.
    pub lines: [i64; 2],
    pub cdp: i64,
    pub record: i64,
    pub source_point: i64,
    pub offset_m: f64,
    /// The positions of the midpoint, the source and the receiver.
    pub places_m: [[f64; 2]; 3],
}

impl TraceKeys {
    pub fn of(header: TraceHeader, layout: &Layout) -> Self {
        let has = |field: Field| !layout.is_su || field.is_in_su();
        let number = |field| if has(field) { header.get(field) as i64 } else { 0 };
        let unit_m = metres_per_unit(layout.in_feet);
        // Codes from 2 on are angles.
        let is_length = !(2..=4).contains(&number(Field::COORDINATE_UNITS));
        let scalar = header.get(Field::COORDINATE_SCALAR);
        let coordinate = |field| {
            let is_usable = |at_m: &f64| has(field) && is_length && at_m.abs() < 1e12;
            Some(unit_m * header.scaled(field, scalar)).filter(is_usable).unwrap_or(0.0)
        };
        let places = [
            [Field::CDP_X, Field::CDP_Y],
            [Field::SOURCE_X, Field::SOURCE_Y],
            [Field::RECEIVER_X, Field::RECEIVER_Y],
        ];
        Self {
            lines: [Field::INLINE, Field::CROSSLINE].map(number),
            cdp: number(Field::CDP),
            record: number(Field::RECORD),
            source_point: number(Field::SOURCE_POINT),
            offset_m: unit_m * header.get(Field::OFFSET),
            places_m: places.map(|fields| fields.map(coordinate)),
        }
    }

    pub fn bin(&self) -> ([i64; 2], i64) {
        (self.lines, self.cdp)
    }

    pub fn shot(&self) -> (i64, [f64; 2]) {
        (self.record, self.places_m[1])
    }
}

pub struct Headers<'a> {
    reader: &'a mut TraceReader,
    layout: &'a Layout,
    pub opening: Vec<TraceKeys>,
    first_delay: Option<f64>,
    /// Whether the headers that were read differ in their delays.
    pub delays_differ: bool,
}

impl<'a> Headers<'a> {
    pub fn new(reader: &'a mut TraceReader, layout: &'a Layout) -> Result<Self> {
        let mut headers =
            Self { reader, layout, opening: Vec::new(), first_delay: None, delays_differ: false };
        let opening = (0..layout.traces.min(OPENING_TRACES)).map(|trace| headers.get(trace));
        headers.opening = opening.collect::<Result<_>>()?;
        Ok(headers)
    }

    pub fn count(&self) -> u64 {
        self.layout.traces
    }

    pub fn get(&mut self, trace: u64) -> Result<TraceKeys> {
        let header = TraceHeader { bytes: &self.reader.header(trace)?, order: self.layout.order };
        let delay = self.layout.delay(header, Field::DELAY);
        self.delays_differ |= *self.first_delay.get_or_insert(delay) != delay;
        Ok(TraceKeys::of(header, self.layout))
    }

    /// Whether `part` of a label often stays the same from one trace to the next.
    pub fn is_steady<T: PartialEq>(&self, part: impl Fn(&TraceKeys) -> T) -> bool {
        let same = self.opening.windows(2).filter(|pair| part(&pair[0]) == part(&pair[1])).count();
        same as f64 >= STEADY_SHARE * (self.opening.len() - 1) as f64
    }

    /// Whether each source, or each numbered record, has traces of many receivers.
    pub fn are_shots(&self) -> bool {
        let spreads = !self.is_steady(|keys| keys.offset_m) && !self.is_steady(TraceKeys::bin);
        let has_receivers = spreads || !self.is_steady(|keys| keys.places_m[2]);
        let has_no_bins = self.opening.iter().all(|keys| keys.bin() == Default::default());
        let is_named = self.opening.iter().any(|keys| keys.shot() != Default::default());
        self.is_steady(TraceKeys::shot) && is_named && (has_receivers || has_no_bins)
    }

    /// Which of a label's places tells where a stacked trace lies.
    pub fn varying_position(&self) -> Option<usize> {
        let first = self.opening[0].places_m;
        (0..3).find(|&place| self.opening.iter().any(|keys| keys.places_m[place] != first[place]))
    }

    /// The first trace and the length of each run of traces with one `key`; none if there are more
    /// than `most`. A run as long as the one before takes three headers to find.
    pub fn runs<T: PartialEq>(
        &mut self,
        key: impl Fn(&TraceKeys) -> T,
        most: usize,
    ) -> Result<Option<Vec<[u64; 2]>>> {
        let (mut runs, mut first, mut length, count) = (Vec::new(), 0, 1, self.count());
        while first < count {
            if runs.len() == most {
                return Ok(None);
            }
            let own = key(&self.get(first)?);
            let mut is_inside = |at: u64| {
                Ok::<_, anyhow::Error>(first + at < count && key(&self.get(first + at)?) == own)
            };
            let (mut inside, mut outside, mut stride) = (0, length - 1, 1);
            if is_inside(length - 1)? {
                inside = length - 1;
                while is_inside(inside + stride)? {
                    (inside, stride) = (inside + stride, 2 * stride);
                }
                outside = inside + stride;
            }
            while outside - inside > 1 {
                let middle = inside.midpoint(outside);
                *if is_inside(middle)? { &mut inside } else { &mut outside } = middle;
            }
            length = outside;
            runs.push([first, length]);
            first += length;
        }
        Ok(Some(runs))
    }
}
