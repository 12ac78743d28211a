//! What one panel of a figure shows.

use crate::palette::Palette;
use crate::resample::resample;
use crate::scale::Scale;

/// A section keeps at most so many columns and rows: about twice the pixels of the largest panel.
pub(crate) const MOST_KEPT: [usize; 2] = [2400, 1520];

/// Evenly spaced samples along one side of a section.
#[derive(Clone, Debug)]
pub struct Axis {
    label: String,
    first: f64,
    step: f64,
    count: usize,
}

impl Axis {
    pub fn new(label: &str, first: f64, step: f64, count: usize) -> Self {
        Self { label: label.to_owned(), first, step, count }
    }

    /// The range from the outer edge of the first sample to that of the last.
    fn extent(&self) -> Scale {
        let edge = |index: f64| self.first + (index - 0.5) * self.step;
        Scale::new(edge(0.0), edge(self.count as f64))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Marker {
    /// For thousands of points, such as receivers.
    Small,
    /// Ringed in white, for a few, such as sources.
    Large,
}

pub(crate) struct Section {
    pub values: Vec<f32>,
    pub rows: usize,
    pub extent: [Scale; 2],
    pub palette: Palette,
    pub range: Scale,
}

pub(crate) struct Series {
    pub name: String,
    /// None joins the points with a line.
    pub marker: Option<Marker>,
    pub points: Vec<[f64; 2]>,
}

/// What a plot's horizontal axis holds.
#[derive(Default)]
pub(crate) enum HorizontalAxis {
    #[default]
    Values,
    Logarithms,
    /// One for each whole number from zero.
    Names(Vec<String>),
}

/// A section or a plot, with its title, axes and overlays.
#[derive(Default)]
pub struct Panel {
    pub(crate) title: String,
    pub(crate) labels: [String; 2],
    pub(crate) section: Option<Section>,
    pub(crate) bar_label: String,
    pub(crate) series: Vec<Series>,
    pub(crate) logarithmic: bool,
    pub(crate) across: HorizontalAxis,
    pub(crate) includes_zero: bool,
    downwards: bool,
    equal_scales: bool,
    aspect: Option<f64>,
}

impl Panel {
    /// Empty axes that grow to hold the lines and points added. The vertical one runs upwards.
    pub fn plot(title: &str, horizontal_label: &str, vertical_label: &str) -> Self {
        let labels = [horizontal_label, vertical_label].map(str::to_owned);
        Self { title: title.to_owned(), labels, ..Self::default() }
    }

    /// Traces side by side, running downwards: `values` has the vertical axis fastest.
    pub fn section(
        title: &str,
        values: &[f32],
        horizontal: Axis,
        vertical: Axis,
        palette: Palette,
    ) -> Self {
        assert_eq!(values.len(), horizontal.count * vertical.count, "axes must match the values");
        let kept = [horizontal.count.min(MOST_KEPT[0]), vertical.count.min(MOST_KEPT[1])];
        let section = (!values.is_empty()).then(|| Section {
            values: match kept[0] * kept[1] < values.len() {
                true => resample(values, vertical.count, kept, palette.interpolator()),
                false => values.to_vec(),
            },
            rows: kept[1],
            extent: [horizontal.extent(), vertical.extent()],
            palette,
            range: palette.range(values),
        });
        Self { section, downwards: true, ..Self::plot(title, &horizontal.label, &vertical.label) }
    }

    /// Adds a line, broken at points that are not finite. A name that is not empty joins the legend.
    pub fn line(mut self, name: &str, points: impl IntoIterator<Item = [f64; 2]>) -> Self {
        let points = points.into_iter().collect();
        self.series.push(Series { name: name.to_owned(), marker: None, points });
        self
    }

    /// Adds points, over what was added before. A name that is not empty joins the legend.
    pub fn points(
        mut self,
        name: &str,
        marker: Marker,
        points: impl IntoIterator<Item = [f64; 2]>,
    ) -> Self {
        let points = points.into_iter().collect();
        self.series.push(Series { name: name.to_owned(), marker: Some(marker), points });
        self
    }

    /// Names the quantity and unit on a section's colour bar.
    pub fn colour_label(self, label: &str) -> Self {
        Self { bar_label: label.to_owned(), ..self }
    }

    /// Sets the ends of a section's colour bar, so that panels can be compared.
    pub fn colour_range(mut self, low: f64, high: f64) -> Self {
        if let Some(section) = &mut self.section {
            section.range = Scale::new(low, high);
        }
        self
    }

    /// Makes the vertical axis run upwards, as on a map.
    pub fn upwards(self) -> Self {
        Self { downwards: false, ..self }
    }

    /// Makes the vertical axis run downwards, as depth and time do.
    pub fn downwards(self) -> Self {
        Self { downwards: true, ..self }
    }

    /// Gives a plot a logarithmic vertical axis. Values that are not positive are left out.
    pub fn logarithmic(self) -> Self {
        Self { logarithmic: self.section.is_none(), ..self }
    }

    /// The same for the horizontal axis.
    pub fn logarithmic_across(self) -> Self {
        Self { across: HorizontalAxis::Logarithms, ..self }
    }

    /// Labels 0, 1, 2 and so on of a plot's horizontal axis, as far as there is room.
    pub fn named_across(self, names: impl IntoIterator<Item = String>) -> Self {
        Self { across: HorizontalAxis::Names(names.into_iter().collect()), ..self }
    }

    /// Makes a plot's vertical axis hold zero, so that it does not magnify noise.
    pub fn including_zero(self) -> Self {
        Self { includes_zero: true, ..self }
    }

    /// Draws a unit as long on both axes. A section too thin to read is still stretched.
    pub fn equal_scales(self) -> Self {
        Self { equal_scales: true, ..self }
    }

    /// Sets height over width.
    pub fn aspect(self, aspect: f64) -> Self {
        Self { aspect: Some(aspect), ..self }
    }

    /// Width and height of the data area, within the room given.
    pub(crate) fn size_px(&self, [most_width, most_height]: [i32; 2]) -> [i32; 2] {
        let width = f64::from(most_width);
        match &self.section {
            Some(Section { extent: [x, y], .. }) if self.equal_scales => {
                let aspect = (y.length() / x.length()).clamp(0.25, 2.0);
                let height = (width * aspect).min(f64::from(most_height));
                [(height / aspect).round() as i32, height.round() as i32]
            }
            _ => {
                let usual = if self.section.is_some() { 0.75 } else { 0.6 };
                let aspect = self.aspect.unwrap_or(f64::min(usual, 560.0 / width));
                [most_width, ((width * aspect) as i32).clamp(120, most_height)]
            }
        }
    }

    /// A point as the axes hold it, if it can be drawn.
    pub(crate) fn on_axes(&self, [x, y]: [f64; 2]) -> Option<[f64; 2]> {
        let x = if matches!(self.across, HorizontalAxis::Logarithms) { x.log10() } else { x };
        let y = if self.logarithmic { y.log10() } else { y };
        (x.is_finite() && y.is_finite()).then_some([x, y])
    }

    /// The scales from left to right and from top to bottom.
    pub(crate) fn scales(&self, size_px: [i32; 2]) -> [Scale; 2] {
        let [x, y] = match &self.section {
            Some(section) => section.extent,
            None => self.fitted_scales(size_px.map(f64::from)),
        };
        [x, if self.downwards { y } else { y.reversed() }]
    }

    pub(crate) fn runs_downwards(&self) -> bool {
        self.downwards
    }

    fn fitted_scales(&self, size_px: [f64; 2]) -> [Scale; 2] {
        let points = self.series.iter().flat_map(|series| &series.points);
        let points = points.filter_map(|&point| self.on_axes(point));
        let [xs, ys] = [0, 1].map(|axis| points.clone().map(move |point| point[axis]));
        let across = match &self.across {
            HorizontalAxis::Names(names) => Scale::new(-0.5, names.len() as f64 - 0.5),
            _ => Scale::around(xs),
        };
        let scales = [across, Scale::around(ys.chain(self.includes_zero.then_some(0.0)))];
        if !self.equal_scales {
            return scales;
        }
        // An axis on which all points coincide has an arbitrary length, which must not count.
        let spread = |axis: &usize| {
            points.clone().zip(points.clone().skip(1)).any(|(a, b)| a[*axis] != b[*axis])
        };
        let units_a_pixel = (0..2).filter(spread).map(|axis| scales[axis].length() / size_px[axis]);
        let units_a_pixel = units_a_pixel.reduce(f64::max).unwrap_or(1.0);
        [0, 1].map(|axis| scales[axis].with_length(units_a_pixel * size_px[axis]))
    }
}
