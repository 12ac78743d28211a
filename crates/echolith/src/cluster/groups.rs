//! The cluster file, which says which hosts share a rack or a switch.

use crate::failure::bad_input;
use anyhow::{Context, Result, ensure};
use glob::Pattern;
use serde::Deserialize;
use std::collections::BTreeSet;
use std::path::Path;

const VERSION: u32 = 1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ClusterFile {
    #[serde(default, rename = "version")]
    _version: u32,
    #[serde(default)]
    group: Vec<Group>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Group {
    name: String,
    hosts: Vec<String>,
}

/// Each group's name, and the patterns of its hosts' names.
pub struct Groups(Vec<(String, Vec<Pattern>)>);

impl Groups {
    pub fn load(path: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(path).context("cannot be read");
        let groups = text.and_then(|text| Self::parse(&text));
        groups.with_context(|| path.display().to_string()).map_err(bad_input)
    }

    fn parse(text: &str) -> Result<Self> {
        // Before the other keys, which a later version may have changed.
        if let Some(version) = text.parse::<toml::Table>()?.get("version") {
            ensure!(
                version.as_integer() == Some(VERSION.into()),
                "has version = {version}, and this echolith reads version {VERSION}"
            );
        }
        let compile = |Group { name, hosts }| {
            let pattern = |host: &String| {
                Pattern::new(&host.to_lowercase())
                    .with_context(|| format!("group {name:?}: {host:?} is not a valid pattern"))
            };
            let patterns = hosts.iter().map(pattern).collect::<Result<_>>()?;
            Ok((name, patterns))
        };
        let file: ClusterFile = toml::from_str(text)?;
        Ok(Self(file.group.into_iter().map(compile).collect::<Result<_>>()?))
    }

    /// Each host's group, and the hosts that are in none; those form one more.
    pub fn assign<'a>(&self, hosts: &'a [String]) -> Result<(Vec<usize>, BTreeSet<&'a str>)> {
        let (mut groups, mut strays) = (Vec::new(), BTreeSet::new());
        for host in hosts {
            let full = host.to_lowercase();
            let short = full.split('.').next().unwrap_or_default();
            let names_it = |pattern: &Pattern| pattern.matches(&full) || pattern.matches(short);
            let mut homes = self.0.iter().enumerate().filter(|(_, g)| g.1.iter().any(names_it));
            groups.push(match (homes.next(), homes.next()) {
                (Some((group, _)), None) => group,
                (Some((_, (one, _))), Some((_, (other, _)))) => {
                    let error =
                        anyhow::anyhow!("the cluster file puts {host} in {one:?} and in {other:?}");
                    return Err(bad_input(error));
                }
                (None, _) => {
                    strays.insert(host.as_str());
                    self.0.len()
                }
            });
        }
        Ok((groups, strays))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosts_find_their_groups_in_a_stored_file_of_version_1() {
        let text = include_str!("../../tests/samples/cluster-v1.toml");
        let hosts = ["node12.example.org", "login", "NODE03", "fat"].map(String::from);
        for text in [text.to_owned(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
            let (groups, strays) = Groups::parse(&text).unwrap().assign(&hosts).unwrap();
            assert_eq!((groups, strays), (vec![1, 2, 0, 1], BTreeSet::from(["login"])));
        }
    }

    #[test]
    fn later_versions_and_hosts_in_two_groups_are_refused() {
        let error = Groups::parse("version = 2\nlinks = 1").err().unwrap();
        assert!(error.to_string().contains("reads version 1"));
        let twice = "group = [{ name = 'a', hosts = ['n*'] }, { name = 'b', hosts = ['n1'] }]";
        assert!(Groups::parse(twice).unwrap().assign(&["n1".into()]).is_err());
    }
}
