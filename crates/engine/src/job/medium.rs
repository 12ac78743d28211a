//! The `[medium]` section: the parameters of the wave equations, besides the velocity.

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use std::path::PathBuf;
use std::sync::LazyLock;

/// The name of one that some equation has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ParameterName(pub &'static str);

impl<'de> Deserialize<'de> for ParameterName {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        static KNOWN: LazyLock<Vec<&str>> =
            LazyLock::new(|| echolith_wave::equation::parameters().into_keys().collect());
        let name = String::deserialize(deserializer)?;
        let found = KNOWN.iter().find(|&&known| known == name);
        found.map(|&name| Self(name)).ok_or_else(|| D::Error::unknown_field(&name, &KNOWN))
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected a number, or the name of a file")]
pub enum NumberOrFile {
    Number(f64),
    File(PathBuf),
}
