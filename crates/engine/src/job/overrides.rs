//! `--set section.key=value`: as if the job file had said so.

use anyhow::{Context, Result};
use toml::{Table, Value};

pub fn apply(mut table: &mut Table, assignment: &str) -> Result<()> {
    let malformed = || format!("--set {assignment:?} is not of the form section.key=value");
    let (path, text) = assignment.split_once('=').with_context(malformed)?;
    let (sections, key) = path.trim().rsplit_once('.').with_context(malformed)?;
    for section in sections.split('.') {
        let entry = table.entry(section).or_insert_with(|| Table::new().into());
        table = entry
            .as_table_mut()
            .with_context(|| format!("--set {assignment:?}: {section} is not a section"))?;
    }
    // A folder may well be called 2024 or 2024-05-01.
    let is_path = ["dir", "file", "index"].contains(&key);
    let value = text.trim().parse::<Value>().ok().filter(|value| !is_path || value.is_str());
    table.insert(key.to_owned(), value.unwrap_or_else(|| text.into()));
    Ok(())
}
