//! The hosts that a plan is for: this machine, or those of a cluster file.

use crate::error::bad_input;
use crate::job::{ClusterSection, Command};
use crate::observer::Observer;
use crate::resources::{HostShare, Resources};
use crate::routing::{load_cluster, warn_of_strays};
use anyhow::{Result, anyhow};
use echolith_planner::{Cluster, Host, Placement};
use std::collections::BTreeSet;
use std::path::PathBuf;

#[derive(Default)]
pub struct PlanOptions {
    pub resources: Resources,
    /// By default, the one that the job's sections are for.
    pub command: Option<Command>,
    /// By default the job's `cluster.file`, and else this machine.
    pub cluster_file: Option<PathBuf>,
    /// The hosts' names, as a host file lists them.
    pub hosts: Option<Vec<String>>,
    pub nodes: Option<usize>,
    pub ranks: Option<usize>,
    /// The numbers of hosts to compare with; by default fewer and more.
    pub sweep: Vec<usize>,
    /// Measures what MPI costs so many ranks here, where the cluster file does not say.
    pub time_mpi: Option<Box<dyn Fn(usize) -> Result<Cluster> + Send + Sync>>,
}

pub struct Machines {
    pub cluster: Cluster,
    pub placement: Placement,
    pub here: Host,
    /// For each host, if the command line says and not the cluster file.
    ranks_each: Option<usize>,
    pub assumptions: Vec<String>,
}

impl Machines {
    /// If it `times_mpi`, and the cluster file does not say what MPI costs, a few ranks are started.
    pub fn new(
        section: &ClusterSection,
        options: &PlanOptions,
        times_mpi: bool,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let (file, mut assumptions) =
            (options.cluster_file.as_ref().or(section.file.as_ref()), Vec::new());
        let mut cluster = file.map(|file| load_cluster(file)).transpose()?.unwrap_or_default();
        if let Some(file) = file.filter(|_| file != section.file.as_ref()) {
            assumptions.push(format!("the run has cluster.file = {file:?}"));
        }
        let here = Host {
            name: "this machine".into(),
            cores: Some(Resources::default().threads(HostShare::ALONE)),
            machine: echolith_probe::machine(),
            ..Host::default()
        };
        let listing = file.filter(|_| !cluster.hosts.is_empty());
        if cluster.hosts.is_empty() {
            assumptions.extend(
                file.map(|_| "each host is like this one, as the file has no [[host]]".into()),
            );
            cluster.hosts.push(here.clone());
        }
        cluster.hosts.iter_mut().for_each(|host| host.cores = host.cores.or(here.cores));
        if !cluster.has_rates() {
            assumptions
                .push("hosts are joined by TCP on 10 GbE; `echolith probe` measures them".into());
        }

        let (mut nodes, ranks) = (options.nodes, options.ranks);
        if let Some(hosts) = &options.hosts {
            let mut seen = BTreeSet::new();
            let names: Vec<_> = hosts.iter().filter(|&name| seen.insert(name)).collect();
            nodes = nodes.or(Some(names.len()));
            match names.iter().map(|name| cluster.host_named(name).cloned()).collect() {
                Some(hosts) => cluster.hosts = hosts,
                None => assumptions
                    .push("the host file's hosts are like those planned here, in order".into()),
            }
        }
        let mut placement = Placement::planned(&cluster, nodes, ranks).map_err(bad_input)?;
        if placement.ranks.len() > 1
            && cluster.mpi_start_s.is_none()
            && let Some(time_mpi) = options.time_mpi.as_ref().filter(|_| times_mpi)
        {
            match time_mpi(placement.ranks.len()) {
                Ok(Cluster { mpi_start_s, mpi_bytes, mpi_polling_share, .. }) => {
                    cluster = Cluster { mpi_start_s, mpi_bytes, mpi_polling_share, ..cluster };
                    placement = Placement::planned(&cluster, nodes, ranks)?;
                }
                Err(error) => assumptions.push(format!("MPI itself costs nothing, as {error:#}")),
            }
        }
        if let Some(file) = listing {
            warn_of_strays(file, &cluster, &placement, observer);
        }
        if let (hosts, machines) = (placement.sites.len(), placement.cores.len())
            && machines < hosts
        {
            assumptions.push(format!(
                "{hosts} hosts share the cores of {machines} machine(s), as their `machine` keys say"
            ));
        }
        let ranks_each = ranks.map(|ranks| ranks.div_ceil(placement.sites.len()));
        if (0..placement.ranks.len()).all(|rank| section.relays.contains(&rank)) {
            let ranks = placement.ranks.len();
            return Err(bad_input(anyhow!(
                "cluster.relays leaves none of {ranks} rank(s) to compute"
            )));
        }
        Ok(Self { cluster, placement, here, ranks_each, assumptions })
    }

    /// The same job on another number of hosts.
    pub fn on_nodes(&self, nodes: usize) -> Result<Placement> {
        let ranks = self.ranks_each.map(|each| each * nodes);
        Placement::planned(&self.cluster, Some(nodes), ranks).map_err(bad_input)
    }

    pub fn is_here(&self, host: &Host) -> bool {
        host.name == self.here.name || (host.machine.is_some() && host.machine == self.here.machine)
    }
}
