//! What reading a velocity's headers and reading shots' headers have in common.

use anyhow::{Result, ensure};
use echolith_formats::{
    CutShort, Field, FieldType, HEADER_BYTES, Layout, TraceHeader, apply_scalar,
};
use serde::{Deserialize, Serialize};

pub const METRES_PER_FOOT: f64 = 0.3048;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum LengthUnit {
    #[serde(rename = "m")]
    Metres,
    #[serde(rename = "ft")]
    Feet,
}

pub fn is_in_feet(stated: Option<LengthUnit>, layout: &Layout) -> bool {
    stated.map_or(layout.in_feet, |unit| unit == LengthUnit::Feet)
}

pub fn metres_per_unit(in_feet: bool) -> f64 {
    if in_feet { METRES_PER_FOOT } else { 1.0 }
}

/// Where the job file puts a header field: `73`, `{ byte = 73, type = "f32" }`, or 0 for nowhere.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "expected a byte position, or { byte = 73, type = \"f32\" } with the type i16, \
                 u16, i32, f32, f64 or ibm"
)]
pub enum Remap {
    Byte(usize),
    Typed { byte: usize, r#type: FieldType },
}

/// The field to read, if any, with what the job file states of it.
pub fn remap(key: &str, stated: Option<Remap>, standard: Field) -> Result<Option<Field>> {
    let field = match stated {
        None => standard,
        Some(Remap::Byte(byte)) => Field { byte, ..standard },
        Some(Remap::Typed { byte, r#type }) => Field { byte, kind: r#type },
    };
    ensure!(
        field.byte <= HEADER_BYTES + 1 - field.kind.bytes(),
        "{key}: a field of {} bytes at byte {} does not fit in a trace header's {HEADER_BYTES}",
        field.kind.bytes(),
        field.byte
    );
    Ok(Some(field).filter(|field| field.byte > 0))
}

/// Refuses coordinates that the header declares to be angles.
pub fn refuse_angles(header: TraceHeader, section: &str) -> Result<()> {
    let unit = match header.get(Field::COORDINATE_UNITS) as i64 {
        2 => "seconds of arc",
        3 => "decimal degrees",
        4 => "degrees, minutes and seconds",
        _ => return Ok(()),
    };
    anyhow::bail!(
        "byte 89 says that coordinates are in {unit}. Project them to metres; or, if they are \
         lengths that are mislabelled, set {section}.length_unit = \"m\" or \"ft\""
    )
}

/// The factor of a trace's weighting `field`. It refuses one that no recorder could mean.
pub fn weight(
    header: TraceHeader,
    layout: &Layout,
    field: Option<Field>,
    section: &str,
) -> Result<f64> {
    let Some(field) = field else { return Ok(1.0) };
    let weight = layout.weight(header, field);
    ensure!(
        (1e-20..1e20).contains(&weight),
        "a weighting factor (byte {}) of {} would scale the samples by {weight:.0e}; if that field \
         holds something else, set {section}.bytes.weight = 0",
        field.byte,
        header.get(field)
    );
    Ok(weight)
}

/// Adds the way out to the refusal of a file that is cut short.
pub fn offer_whole_traces(error: anyhow::Error) -> anyhow::Error {
    match error.is::<CutShort>() {
        true => anyhow::anyhow!(
            "{error:#}. Copy the file again, or set shots.allow_cut_short = true to use its \
             whole traces"
        ),
        false => error,
    }
}

/// The finest scalar under which coordinates up to `largest` fit in 32 bits.
pub fn coordinate_scalar(largest: f64) -> (i16, f64) {
    let choices = [(-100, 100.0), (-10, 10.0), (1, 1.0), (10, 0.1), (100, 0.01)];
    let fits = |&(_, factor): &(i16, f64)| largest * factor < f64::from(i32::MAX);
    choices.into_iter().find(fits).unwrap_or((10_000, 1e-4))
}

pub fn is_whole(value: f64) -> bool {
    (value - value.round()).abs() < 1e-6
}

/// A delay for its 16-bit field, and the scalar for byte 215. Many readers ignore that scalar,
/// so it is used only where the delay needs it.
pub fn scaled_delay(value: f64) -> (f64, i16) {
    let stored = |scalar: i16| apply_scalar(value, -f64::from(scalar));
    let fits = |&scalar: &i16| stored(scalar).abs() <= f64::from(i16::MAX);
    let exact = [0, -10, -100, -1000].into_iter().filter(fits).find(|&s| is_whole(stored(s)));
    let scalar = exact.or([-100, -10, 0, 10, 100].into_iter().find(fits)).unwrap_or(1000);
    (stored(scalar), scalar)
}
