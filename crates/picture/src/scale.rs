//! From values to places along an axis, and round ticks for it.

/// The values at the two ends of an axis, in either order. Logarithmic axes hold exponents of ten.
#[derive(Clone, Copy, Debug)]
pub struct Scale {
    pub start: f64,
    pub end: f64,
}

pub struct Tick {
    /// Its position, from 0 at the axis's start to 1 at its end.
    pub fraction: f64,
    pub label: String,
}

impl Scale {
    /// Ends that coincide, or are not finite, are replaced by ones that can be drawn.
    pub fn new(start: f64, end: f64) -> Self {
        if !(end - start).is_finite() {
            Self { start: 0.0, end: 1.0 }
        } else if (end - start).abs() <= 1e-12 * start.abs().max(1e-280) {
            let margin = if start.abs() < 1e-280 { 1.0 } else { 0.05 * start.abs() };
            Self { start: start - margin, end: start + margin }
        } else {
            Self { start, end }
        }
    }

    /// A scale that holds all of `values`, with a margin.
    pub fn around(values: impl Iterator<Item = f64>) -> Self {
        let (low, high) = values
            .fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), v| (low.min(v), high.max(v)));
        let tight = Self::new(low, high);
        tight.with_length(1.08 * tight.length())
    }

    pub fn length(self) -> f64 {
        (self.end - self.start).abs()
    }

    pub fn with_length(self, length: f64) -> Self {
        let (middle, half) = (self.value(0.5), 0.5 * length.copysign(self.end - self.start));
        Self::new(middle - half, middle + half)
    }

    pub fn reversed(self) -> Self {
        Self { start: self.end, end: self.start }
    }

    pub fn fraction(self, value: f64) -> f64 {
        (value - self.start) / (self.end - self.start)
    }

    pub fn value(self, fraction: f64) -> f64 {
        self.start + fraction * (self.end - self.start)
    }

    /// Ticks at multiples of 1, 2 or 5 times a power of ten, at most `intervals` steps across.
    pub fn ticks(self, intervals: i32) -> Vec<Tick> {
        let (step, exponent) = round_step(self.length() / f64::from(intervals.max(2)));
        let magnitude = self.start.abs().max(self.end.abs());
        let label = |value: f64| match value {
            0.0 => "0".to_owned(),
            _ if (2e-3..1e8).contains(&magnitude) => {
                format!("{value:.*}", (-exponent).max(0) as usize)
            }
            _ => {
                let leading = (value.abs().log10() + 1e-9).floor() as i32;
                format!("{value:.*e}", (leading - exponent).max(0) as usize)
            }
        };
        self.multiples(step).map(|value| self.tick(value, &label(value))).collect()
    }

    /// Ticks for an axis that holds exponents of ten.
    pub fn logarithmic_ticks(self, intervals: i32) -> Vec<Tick> {
        if self.length() < 1.0 {
            let plain = Self::new(10f64.powf(self.start), 10f64.powf(self.end));
            let moved = |tick: Tick| self.tick(plain.value(tick.fraction).log10(), &tick.label);
            return plain.ticks(intervals.min(6)).into_iter().map(moved).collect();
        }
        let step = (self.length() / f64::from(intervals.max(2))).ceil();
        let digits: &[f64] = if self.length() < 2.5 { &[1.0, 2.0, 5.0] } else { &[1.0] };
        let decades = self.with_length(self.length() + 2.0).multiples(step);
        decades
            .flat_map(|decade| digits.iter().map(move |digit| (decade, digit)))
            .map(|(decade, digit)| {
                let label = if decade.abs() < 4.0 {
                    format!("{:.*}", (-decade).max(0.0) as usize, digit * 10f64.powf(decade))
                } else {
                    format!("{digit}e{decade}")
                };
                self.tick(decade + digit.log10(), &label)
            })
            .filter(|tick| (0.0..=1.0).contains(&tick.fraction))
            .collect()
    }

    /// Ticks for an axis that counts `names` from zero: at most `most` of them.
    pub fn named_ticks(self, names: &[String], most: i32) -> Vec<Tick> {
        let step = names.len().div_ceil(most.max(1) as usize).max(1);
        let tick = |(name, at): (&String, u32)| Tick {
            fraction: self.fraction(at.into()),
            label: name.clone(),
        };
        names.iter().zip(0..).step_by(step).map(tick).collect()
    }

    fn tick(self, value: f64, label: &str) -> Tick {
        Tick { fraction: self.fraction(value), label: label.replace('-', "−") }
    }

    fn multiples(self, step: f64) -> impl Iterator<Item = f64> {
        let first = (self.start.min(self.end) / step - 1e-9).ceil() as i64;
        let last = (self.start.max(self.end) / step + 1e-9).floor() as i64;
        (first..=last).map(move |multiple| multiple as f64 * step)
    }
}

/// The smallest round step that is at least `least`, and the power of ten of its one digit.
fn round_step(least: f64) -> (f64, i32) {
    let exponent = least.log10().floor() as i32;
    let unit = 10f64.powf(f64::from(exponent));
    match [1.0, 2.0, 5.0].into_iter().find(|digit| digit * unit >= least) {
        Some(digit) => (digit * unit, exponent),
        None => (10.0 * unit, exponent + 1),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(ticks: Vec<Tick>) -> String {
        ticks.into_iter().map(|tick| tick.label).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn ticks_are_round_at_every_magnitude() {
        for (start, end, expected) in [
            (-6.0, 3006.0, "0 1000 2000 3000"),
            (0.65, -0.25, "−0.2 0 0.2 0.4 0.6"),
            (6_700_010.0, 6_700_240.0, "6700050 6700100 6700150 6700200"),
            (-1e-9, 1.4e-9, "−1.0e−9 −5e−10 0 5e−10 1.0e−9"),
            (2000.0, 2000.0, "1900 1950 2000 2050 2100"),
        ] {
            assert_eq!(labels(Scale::new(start, end).ticks(5)), expected);
        }
    }

    #[test]
    fn names_are_thinned_to_fit() {
        let names = ["a-1", "a-2", "a-3", "a-4", "a-5"].map(String::from);
        assert_eq!(labels(Scale::new(-0.5, 4.5).named_ticks(&names, 3)), "a-1 a-3 a-5");
    }

    #[test]
    fn logarithmic_ticks_name_values() {
        assert_eq!(labels(Scale::new(-5.2, -1.5).logarithmic_ticks(5)), "1e−5 1e−4 0.001 0.01");
        assert_eq!(labels(Scale::new(-0.8, 0.4).logarithmic_ticks(5)), "0.2 0.5 1 2");
        assert_eq!(labels(Scale::new(-0.3, 0.01).logarithmic_ticks(5)), "0.6 0.8 1.0");
    }
}
