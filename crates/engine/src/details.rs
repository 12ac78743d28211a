//! What a method or its solver adds to the findings of `check`.

use echolith_grid::Grid;
use echolith_survey::Span;
use serde::Serialize;
use serde_json::{Map, Value};

/// The same facts, for programs and for people.
#[derive(Clone, Default, Serialize)]
pub struct Details {
    #[serde(flatten)]
    pub json: Map<String, Value>,
    #[serde(skip)]
    pub rows: Vec<(&'static str, String)>,
}

impl Details {
    /// `json` is an object.
    pub fn new(json: Value, rows: Vec<(&'static str, String)>) -> Self {
        Self { json: json.as_object().cloned().unwrap_or_default(), rows }
    }
}

/// A grid's size and steps, with no y in 2-D. The field names are JSON keys.
#[derive(Serialize)]
pub struct Sampling {
    shape: Vec<usize>,
    spacing_m: Vec<f64>,
    /// In the place of the last spacing, on a grid in time.
    #[serde(skip_serializing_if = "Option::is_none")]
    step_s: Option<f64>,
}

impl Sampling {
    pub fn of(grid: &Grid) -> Self {
        let (shape, spacing_m) =
            grid.axes().iter().map(|&a| (grid.shape[a], grid.spacing_m[a])).unzip();
        Self { shape, spacing_m, step_s: None }
    }

    pub fn in_time(mut self, is_in_time: bool) -> Self {
        self.step_s = self.spacing_m.pop_if(|_| is_in_time);
        self
    }

    pub fn to_text(&self) -> String {
        let shape: Vec<_> = self.shape.iter().map(usize::to_string).collect();
        let time = self.step_s.map(|step_s| format!(" x {} ms", range([step_s * 1e3; 2])));
        let (shape, spacing) = (shape.join(" x "), steps(&self.spacing_m));
        format!("{shape} cells of {spacing} m{}", time.unwrap_or_default())
    }
}

pub fn range([low, high]: [f64; 2]) -> String {
    Span { low, high }.to_string()
}

/// As in "12.5 x 25".
pub fn steps(steps: &[f64]) -> String {
    steps.iter().map(|&step| range([step; 2])).collect::<Vec<_>>().join(" x ")
}
