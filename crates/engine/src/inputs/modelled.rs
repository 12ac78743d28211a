//! How modelled shots were made, as their text header tells it, so that a job for them needs no keys.

use super::{Inputs, wavelet_file};
use echolith_imaging::{Band, Wavelet, peak_of};
use echolith_processing::Pulse;

const SOURCE: &str = "Modelled source:";
const SURFACE: &str = "Modelled free surface at depth, m:";
const RICKER: &str = "Modelled Ricker wavelet, Hz:";
const BAND: &str = "Modelled zero-phase band, Hz:";
const PEAK: &str = "Modelled wavelet peaks at, s:";
const SAMPLING: &str = "Wavelet start s, step s, samples:";
const SAMPLES: &str = "w:";
/// What the text header has room for.
const CARD: usize = 76;
const MOST_LINES: usize = 20;

pub struct Modelled {
    /// None if its samples did not fit.
    pub pulse: Option<Pulse>,
    pub is_point: bool,
    pub surface_m: Option<f64>,
}

impl Modelled {
    pub fn lines(inputs: &Inputs) -> Vec<String> {
        let grid = &inputs.model.velocity.grid;
        let line = |label: &str, numbers: &[f64]| {
            let short = numbers.iter().map(|it| format!("{it:.8e}").parse().unwrap_or(*it));
            short.fold(label.to_owned(), |line, number: f64| format!("{line} {number}"))
        };
        let mut lines = vec![format!("{SOURCE} {}", if grid.is_3d() { "point" } else { "line" })];
        lines.extend(inputs.free_surface.then(|| line(SURFACE, &[grid.origin_m[2]])));
        match &inputs.wavelet {
            Wavelet::Ricker { peak_hz, delay_s } => {
                lines.extend([line(RICKER, &[*peak_hz]), line(PEAK, &[*delay_s])]);
            }
            Wavelet::Band { corners_hz, delay_s } => {
                lines.extend([line(BAND, corners_hz), line(PEAK, &[*delay_s])]);
            }
            sampled => {
                // Unfiltered as far as the computed band goes.
                let band = Band { max_hz: 1.2 * inputs.max_hz };
                let interval_s = 0.5 / band.top_hz();
                let (start_s, values) = sampled.sampled(band, interval_s).unwrap_or_default();
                let (peak, mut cards) = (peak_of(&values), Vec::<String>::new());
                for word in
                    values.iter().map(|it| format!(" {}", (9999.0 * it / peak).round() as i32))
                {
                    match cards.last_mut().filter(|card| card.len() + word.len() <= CARD) {
                        Some(card) => card.push_str(&word),
                        None => cards.push(format!("{SAMPLES}{word}")),
                    }
                }
                if cards.len() <= MOST_LINES {
                    lines.push(line(SAMPLING, &[start_s, interval_s, values.len() as f64]));
                    lines.extend(cards);
                }
            }
        }
        lines
    }

    /// None unless all the `headers` tell the same.
    pub fn read(headers: &[Vec<String>]) -> Option<Self> {
        let after = |header: &'_ [String], label: &str| -> Vec<String> {
            let own = header.iter().filter_map(|card| card.get(4..)?.strip_prefix(label));
            own.flat_map(str::split_whitespace).map(str::to_owned).collect()
        };
        let first = headers.first()?;
        let is_alike = |label| headers.iter().all(|it| after(it, label) == after(first, label));
        if ![SOURCE, SURFACE, RICKER, BAND, PEAK, SAMPLING, SAMPLES].into_iter().all(is_alike) {
            return None;
        }
        let numbers = |label| -> Vec<f64> {
            let parsed = after(first, label).into_iter().filter_map(|word| word.parse().ok());
            parsed.filter(|number: &f64| number.abs() < 1e7).collect()
        };
        let pulse = match [RICKER, BAND, PEAK, SAMPLING].map(numbers).each_ref().map(Vec::as_slice)
        {
            [&[peak_hz], _, &[delay_s], _] if peak_hz > 0.0 => {
                Some(Pulse::ricker(peak_hz, delay_s))
            }
            [_, &[a, b, c, d], &[delay_s], _] if [0.0, a, b, c, d].is_sorted() && a < c => {
                Some(Pulse::band([a, b, c, d], delay_s))
            }
            [.., &[start_s, interval_s, count]] if numbers(SAMPLES).len() == count as usize => {
                let values =
                    numbers(SAMPLES).iter().map(|&value| (value / 9999.0) as f32).collect();
                wavelet_file::from_samples(start_s, interval_s, values).ok()
            }
            _ => None,
        };
        let is_point = after(first, SOURCE).first()? == "point";
        Some(Self { pulse, is_point, surface_m: numbers(SURFACE).first().copied() })
    }
}
