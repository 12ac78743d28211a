//! The job file's reference, against the keys that the parser knows.

use super::{cells, code_spans, read};
use crate::program::expect;
use std::collections::BTreeSet;
use std::path::Path;

/// Every key under `prefix`, found from what the parser offers in place of an unknown one.
fn known_under(folder: &Path, prefix: &str) -> BTreeSet<String> {
    std::fs::write(folder.join("job.toml"), format!("{prefix}unheard_of = 0")).unwrap();
    let said = expect(2, folder, "check job.toml");
    let offered = said.split_once("Known here: ").map(|(_, names)| names.trim().split(", "));
    let keys = offered.into_iter().flatten().flat_map(|name| {
        let below = known_under(folder, &format!("{prefix}{name}."));
        if below.is_empty() { BTreeSet::from([format!("{prefix}{name}")]) } else { below }
    });
    keys.collect()
}

/// The keys in the tables under each heading that names a `[section]`.
fn documented_in(page: &str) -> BTreeSet<String> {
    let (mut keys, mut section, mut header) = (BTreeSet::new(), None, Vec::new());
    for line in page.lines() {
        let row = cells(line);
        if line.starts_with("##") {
            section = line.split(['[', ']']).nth(1);
        } else if header.is_empty() || row.is_empty() {
            header = row;
        } else if let Some(section) = section {
            let key_cells = row.iter().zip(&header).filter(|(_, title)| **title == "Key");
            let names = key_cells.flat_map(|(cell, _)| code_spans(cell));
            keys.extend(names.map(|name| format!("{section}.{name}")));
        }
    }
    keys
}

#[test]
fn the_reference_has_every_key_and_no_other() {
    let folder = tempfile::tempdir().unwrap();
    let known = known_under(folder.path(), "");
    let mut documented = documented_in(&read("docs/job-file.md"));
    documented.insert("version".to_owned());
    let differences: Vec<_> = known.symmetric_difference(&documented).collect();
    assert!(differences.is_empty(), "in only one of parser and reference: {differences:?}");
}
