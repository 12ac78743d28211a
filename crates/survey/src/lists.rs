//! Lists in the job file.

use anyhow::{Result, bail, ensure};
use serde::Deserialize;

/// A job file's list as x, y and z. A 2-D model's may leave out y.
pub(crate) fn per_axis(key: &str, values: &[f64], is_3d: bool) -> Result<[Option<f64>; 3]> {
    ensure!(values.iter().all(|value| value.is_finite()), "{key} must be finite, not {values:?}");
    match *values {
        [x, z] if !is_3d => Ok([Some(x), None, Some(z)]),
        [x, y, z] => Ok([x, y, z].map(Some)),
        _ if is_3d => bail!("{key} needs [x, y, z], since the model is 3-D; it is {values:?}"),
        _ => bail!("{key} needs [x, z], since the model is 2-D; it is {values:?}"),
    }
}

/// A list whose brackets may be left off around one item.
pub(crate) fn one_or_more<'de, D, T>(input: D) -> Result<Vec<T>, D::Error>
where
    D: serde::Deserializer<'de>,
    T: Deserialize<'de>,
{
    #[derive(Deserialize)]
    #[serde(
        untagged,
        expecting = "expected one item or a list of them: names in quotes, counts as whole numbers"
    )]
    enum Either<T> {
        One(T),
        More(Vec<T>),
    }
    Ok(match Either::deserialize(input)? {
        Either::One(one) => vec![one],
        Either::More(more) => more,
    })
}
