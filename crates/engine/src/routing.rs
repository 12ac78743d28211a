//! The cluster file, and the trees that a running job takes from it.

use crate::error::bad_input;
use crate::job::{ClusterSection, Collect};
use crate::observer::Observer;
use anyhow::{Context, Result, ensure};
use echolith_farm::Round;
use echolith_planner::{Cluster, Placement};
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Once;

/// Far above the file of the largest cluster, and far below a data file that was named by mistake.
const MOST_BYTES: u64 = 64 << 20;

/// Every error is bad input.
pub fn load_cluster(path: &Path) -> Result<Cluster> {
    let load = || {
        let bytes = path.metadata().context("cannot be read")?.len();
        ensure!(bytes <= MOST_BYTES, "is too large to be a cluster file");
        Cluster::parse(&std::fs::read_to_string(path).context("cannot be read as UTF-8 text")?)
    };
    load().with_context(|| path.display().to_string()).map_err(bad_input)
}

pub struct Routing {
    pub placement: Placement,
    /// Whether the cost model picks the trees, which are otherwise hierarchical.
    picks_routes: bool,
    explained: Once,
}

/// A pattern with a mistake in it would otherwise only make the job slower, or its plan wrong.
pub fn warn_of_strays(
    file: &Path,
    cluster: &Cluster,
    placement: &Placement,
    observer: &dyn Observer,
) {
    let strays = placement.sites.iter().filter(|site| site.group == cluster.groups.len());
    let strays: BTreeSet<_> = strays.map(|site| &site.host.name).collect();
    if let Some(host) = strays.first().filter(|_| !cluster.groups.is_empty()) {
        let (count, file) = (strays.len(), file.display());
        observer.warn(format!(
            "{count} host(s), such as {host}, are in no group of {file}; its patterns are \
             a shell's, in which [0-9] stands for one digit"
        ));
    }
}

impl Routing {
    /// `hosts` has each rank's.
    pub fn new(
        section: &ClusterSection,
        hosts: &[String],
        observer: &dyn Observer,
    ) -> Result<Self> {
        let cluster = section.file.as_deref().map(load_cluster).transpose()?.unwrap_or_default();
        let placement = Placement::of_names(&cluster, hosts).map_err(bad_input)?;
        if let Some(file) = &section.file {
            warn_of_strays(file, &cluster, &placement, observer);
        }
        let picks_routes = section.collect == Collect::Auto && cluster.has_rates();
        Ok(Self {
            placement,
            picks_routes: picks_routes && hosts.len() > 1,
            explained: Once::new(),
        })
    }

    /// Gives `round` its groups and its trees, and says why the first time.
    pub fn route(&self, mut round: Round, observer: &dyn Observer) -> Round {
        round.groups = self.placement.locations().iter().map(|place| place.group).collect();
        if self.picks_routes && round.sum_bytes > 0 {
            let input_bytes = round.input.bytes();
            let routes = self.placement.routes(round.sum_bytes, round.most_pieces, input_bytes);
            self.explained.call_once(|| observer.info(routes.to_string()));
            routes.apply(&mut round);
        }
        round
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosts_find_their_groups_in_a_stored_file_of_version_1() {
        let text = include_str!("../tests/samples/cluster-v1.toml");
        let hosts = ["node12.example.org", "login", "NODE03", "fat"].map(String::from);
        for text in [text.to_owned(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
            assert_eq!(Cluster::parse(&text).unwrap().groups_of(&hosts).unwrap(), [1, 2, 0, 1]);
        }
    }
}
