//! Which of an array's axes are x, y and depth.

use super::VelocitySpec;
use crate::Notes;
use anyhow::{Result, bail, ensure};
use echolith_formats::{Axis, FileKind};
use serde::Deserialize;

const NAMES: [char; 3] = ['x', 'y', 'z'];

/// `velocity.axes`: for each of an array's axes, slowest first, 0 for x, 1 for y or 2 for depth.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct AxisOrder(pub(super) Vec<usize>);

impl TryFrom<String> for AxisOrder {
    type Error = String;

    fn try_from(letters: String) -> Result<Self, String> {
        let axis = |letter: char| NAMES.iter().position(|name| name.eq_ignore_ascii_case(&letter));
        let order: Vec<_> = letters.chars().map(|letter| axis(letter).unwrap_or(3)).collect();
        let mut sorted = order.clone();
        sorted.sort_unstable();
        match sorted[..] {
            [0, 2] | [0, 1, 2] => Ok(Self(order)),
            _ => Err(format!(
                "expected x, z and in 3-D y, slowest first, such as \"zx\" or \"zyx\"; not {letters:?}"
            )),
        }
    }
}

impl AxisOrder {
    pub(super) fn usual(axes: usize) -> Self {
        Self(if axes == 2 { vec![0, 2] } else { vec![0, 1, 2] })
    }

    /// The lengths as stored, of a model whose `shape` is `[nx, (ny,) nz]`.
    pub(super) fn stored_shape(&self, shape: &[usize]) -> Result<Vec<usize>> {
        ensure!(
            shape.len() == self.0.len(),
            "velocity.axes = \"{self}\" does not fit the {} numbers of velocity.shape",
            shape.len()
        );
        Ok(self.0.iter().map(|&axis| shape[axis.min(shape.len() - 1)]).collect())
    }

    /// The same, with two of the model's axes exchanged.
    pub(super) fn swapping(&self, a: usize, b: usize) -> Self {
        let other = |&axis: &usize| if [a, b].contains(&axis) { a + b - axis } else { axis };
        Self(self.0.iter().map(other).collect())
    }
}

impl std::fmt::Display for AxisOrder {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.iter().try_for_each(|&axis| write!(out, "{}", NAMES[axis]))
    }
}

/// What an axis's label, or else its unit, says that it is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum AxisMeaning {
    X,
    Y,
    Horizontal,
    Depth,
    Elevation,
    Time,
    Unknown,
}

impl AxisMeaning {
    pub fn of(axis: &Axis) -> Self {
        let text = [&axis.label, &axis.unit].map(|text| text.as_deref().unwrap_or("")).join(" ");
        let meaning = |word: &str| {
            Some(match word {
                "x" | "east" | "easting" => Self::X,
                "y" | "north" | "northing" => Self::Y,
                "distance" | "lateral" | "horizontal" | "position" | "midpoint" | "cdp" | "cmp"
                | "inline" | "crossline" | "xline" => Self::Horizontal,
                "z" | "depth" | "tvd" | "vertical" => Self::Depth,
                "elevation" | "height" | "altitude" => Self::Elevation,
                "t" | "time" | "twt" | "s" | "sec" | "ms" => Self::Time,
                _ => return None,
            })
        };
        let text = text.to_ascii_lowercase();
        let mut found = text.split(|c: char| !c.is_alphabetic()).filter_map(meaning).peekable();
        let first = found.peek().copied().unwrap_or(Self::Unknown);
        // As in "Distance in y".
        let named = found.find(|it| first == Self::Horizontal && matches!(it, Self::X | Self::Y));
        named.unwrap_or(first)
    }

    fn is_horizontal(self) -> bool {
        matches!(self, Self::X | Self::Y | Self::Horizontal)
    }
}

/// The order of `axes`, and whether the job or a label tells which is depth.
pub(super) fn find(
    spec: &VelocitySpec,
    kind: Option<FileKind>,
    axes: &[&Axis],
    notes: &mut Notes,
) -> Result<(AxisOrder, bool)> {
    let lengths: Vec<_> = axes.iter().map(|axis| axis.length).collect();
    if !(2..=3).contains(&axes.len()) {
        let advice = match (kind, &spec.shape) {
            (Some(FileKind::Text), None) => "; for a list of values in text, give velocity.shape",
            (Some(FileKind::Text), Some(_)) => {
                "; the text has not as many values as velocity.shape"
            }
            _ => "",
        };
        bail!("has the shape {lengths:?}, and a model has 2 or 3 axes{advice}");
    }
    if let Some(order) = &spec.axes {
        ensure!(
            order.0.len() == axes.len(),
            "has the shape {lengths:?}, which velocity.axes = \"{order}\" does not fit"
        );
        return Ok((order.clone(), true));
    }
    let meanings: Vec<_> = axes.iter().map(|axis| AxisMeaning::of(axis)).collect();
    let last = |wanted: &dyn Fn(AxisMeaning) -> bool| meanings.iter().rposition(|&it| wanted(it));
    let labelled = last(&|it| matches!(it, AxisMeaning::Depth | AxisMeaning::Elevation))
        .or(last(&|it| it == AxisMeaning::Time));
    let z = labelled
        .or(last(&|it| !it.is_horizontal()))
        .or(last(&|it| it == AxisMeaning::Y && axes.len() == 2))
        .unwrap_or(axes.len() - 1);
    let mut order = vec![0; axes.len()];
    order[z] = 2;
    if let [slow, fast] = (0..axes.len()).filter(|&axis| axis != z).collect::<Vec<_>>()[..] {
        // RSF counts depth, x, y from the fastest axis.
        let y_is_slowest = match (meanings[slow], meanings[fast]) {
            (AxisMeaning::X, _) | (_, AxisMeaning::Y) => false,
            (AxisMeaning::Y, _) | (_, AxisMeaning::X) => true,
            _ => kind == Some(FileKind::Rsf),
        };
        order[if y_is_slowest { slow } else { fast }] = 1;
    }
    let order = AxisOrder(order);
    if order != AxisOrder::usual(axes.len()) {
        notes.assume(format!("the velocity's axes are \"{order}\", slowest first (velocity.axes)"));
    }
    // Madagascar labels the first axis as time unless it is told otherwise.
    let is_depth_known = labelled.is_some_and(|z| meanings[z] != AxisMeaning::Time);
    Ok((order, is_depth_known))
}
