//! ARCHITECTURE.md's rule that no modules import each other in a circle.

use super::{read, repository};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| !it.is_alphanumeric() && it != '_').filter(|word| !word.is_empty())
}

/// The code of a module and of those within it, without comments or tests; each with its depth below.
fn sources(path: &Path, depth: usize) -> Vec<(usize, String)> {
    let own = [path.with_extension("rs"), path.join("mod.rs")].into_iter().find(|it| it.is_file());
    let code = own.map(read).unwrap_or_default();
    let code = code.split("#[cfg(test)]\nmod tests {").next().unwrap_or_default();
    let code = code.lines().filter(|line| !line.trim().starts_with("//")).collect();
    let inner = children(path).into_iter().flat_map(|it| sources(&path.join(it), depth + 1));
    inner.chain([(depth, code)]).collect()
}

fn children(folder: &Path) -> BTreeSet<String> {
    let entries = folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
    let names = entries.map(|path| path.file_stem().unwrap().display().to_string());
    names.filter(|name| !["lib", "main", "mod", "tests"].contains(&name.as_str())).collect()
}

/// The first names of the paths that follow `prefix`.
fn named_after<'a>(code: &'a str, prefix: &str) -> Vec<&'a str> {
    let paths = code.split(prefix).skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(list) => list[..list.find("};").unwrap_or(0)].split(',').collect(),
        None => vec![rest],
    });
    paths.filter_map(|path| words(path).next()).collect()
}

/// Adds the modules of `folder` that lie on a circle, or lead to one. Its own path is `prefix`.
fn find_circles(folder: &Path, prefix: &str, found: &mut Vec<String>) {
    let modules = children(folder);
    let roots = ["lib.rs", "main.rs", "mod.rs"].map(|name| folder.join(name));
    let parent = roots.into_iter().chain([folder.with_extension("rs")]).find(|it| it.is_file());
    let parent = parent.map(read).unwrap_or_default();
    // A name stands for a module, or for something that the parent takes from one.
    let mut homes: BTreeMap<&str, &str> = modules.iter().map(|it| (&**it, &**it)).collect();
    for statement in parent.split("use ").skip(1).filter_map(|rest| rest.split(';').next()) {
        let home = words(statement).next().filter(|&first| modules.contains(first));
        homes.extend(
            words(statement)
                .skip(1)
                .filter_map(|name| Some((name, home?)))
                .filter(|(name, _)| !modules.contains(*name)),
        );
    }
    let mut uses: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for module in &modules {
        for (depth, code) in sources(&folder.join(module), 1) {
            let names =
                [prefix, &"super::".repeat(depth)].map(|it| named_after(&code, it)).concat();
            let used = names.into_iter().filter_map(|name| homes.get(name));
            uses.entry(module).or_default().extend(used.filter(|&home| home != module));
        }
        find_circles(&folder.join(module), &format!("{prefix}{module}::"), found);
    }
    while let Some(leaf) = uses.iter().find(|(_, used)| used.is_empty()).map(|(&name, _)| name) {
        uses.remove(leaf);
        uses.values_mut().for_each(|used| used.retain(|&it| it != leaf));
    }
    found.extend((!uses.is_empty()).then(|| format!("{}: {uses:?}", folder.display())));
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    let mut found = Vec::new();
    for folder in repository().join("crates").read_dir().unwrap() {
        find_circles(&folder.unwrap().path().join("src"), "crate::", &mut found);
    }
    assert!(found.is_empty(), "{}", found.join("\n"));
}
