//! Holds the manual to the product.

mod architecture;
mod examples;
mod job_keys;
mod links;
mod modules;

use std::path::{Path, PathBuf};

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn read(page: impl AsRef<Path>) -> String {
    std::fs::read_to_string(repository().join(page)).unwrap()
}

/// Every Markdown file of the manual.
fn pages() -> Vec<PathBuf> {
    let root = glob::Pattern::escape(repository().to_str().unwrap());
    let patterns = ["*.md", "docs/*.md", "examples/**/*.md"];
    let found =
        patterns.iter().flat_map(|pattern| glob::glob(&format!("{root}/{pattern}")).unwrap());
    found.map(Result::unwrap).collect()
}

/// The cells of a table's row; none for any other line.
fn cells(line: &str) -> Vec<&str> {
    let inside = line.strip_prefix("| ").and_then(|line| line.strip_suffix(" |"));
    inside.map_or(Vec::new(), |row| row.split('|').map(str::trim).collect())
}

/// What stands between backticks.
fn code_spans(text: &str) -> impl Iterator<Item = &str> {
    text.split('`').skip(1).step_by(2)
}
