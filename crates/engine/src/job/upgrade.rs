//! Brings the keys of a job file that was written for an earlier release up to date.

use anyhow::{Context, Result, ensure};
use toml::Table;

/// Each old section and key, and the new ones.
const MOVED: [[[&str; 2]; 2]; 2] = [
    [["kirchhoff", "gathers_at_m"], ["gathers", "at_m"]],
    [["kirchhoff", "gather_offsets_m"], ["gathers", "offsets_m"]],
];

pub fn upgrade(table: &mut Table) -> Result<()> {
    for [[old_section, old], [section, key]] in MOVED {
        let value = table.get_mut(old_section).and_then(|it| it.as_table_mut()?.remove(old));
        let Some(value) = value else { continue };
        let keys = table.entry(section).or_insert(Table::new().into()).as_table_mut();
        let keys = keys.with_context(|| format!("{section} must be a section"))?;
        ensure!(
            keys.insert(key.into(), value).is_none(),
            "{old_section}.{old} is now {section}.{key}, and the job has both; keep the second"
        );
    }
    Ok(())
}
