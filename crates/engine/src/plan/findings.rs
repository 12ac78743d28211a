//! What `echolith plan` prints and draws. The field names are its JSON keys.

use super::machines::Machines;
use super::planned_job::PlannedJob;
use crate::driver::PLAN_VERSION;
use crate::observer::Observer;
use crate::units::{bytes, duration, table};
use anyhow::{Context, Result};
use echolith_farm::ROOT;
use echolith_picture::{Marker, Panel, draw_figure};
use echolith_planner::{Bottleneck, Estimate, Forecast, Placement, Site};
use rayon::prelude::*;
use serde::Serialize;
use std::collections::BTreeSet;

/// The default comparison goes to no more hosts than this, unless the plan itself is for more.
const MOST_NODES_COMPARED: usize = 1000;

#[derive(Serialize)]
pub struct Planned {
    version: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    run_digest: Option<u32>,
    title: String,
    assumptions: Vec<String>,
    nodes: usize,
    ranks: usize,
    seconds: f64,
    computing_s: f64,
    start_and_end_s: f64,
    peak_memory_bytes: u64,
    root_memory_bytes: u64,
    scratch_bytes: u64,
    root_bytes_received: u64,
    bytes_between_hosts: u64,
    bottleneck: &'static str,
    bottleneck_in_words: String,
    /// None on one host.
    seconds_with_faster_links: Option<f64>,
    sweep: Vec<Point>,
    /// Fastest first; empty unless the cost model picks.
    sum_trees: Vec<Candidate>,
    input_trees: Vec<Candidate>,
    pub picture: Option<String>,
}

#[derive(Serialize)]
struct Point {
    nodes: usize,
    seconds: f64,
    /// Over the fewest nodes in the sweep.
    speed_up: f64,
    bottleneck: &'static str,
}

#[derive(Serialize)]
struct Candidate {
    algorithm: String,
    seconds: f64,
    limit: &'static str,
}

/// Its name, and what it is and what would help.
fn explain(bottleneck: &Bottleneck, machines: &Machines) -> (&'static str, String) {
    let (name, words): (_, &str) = match bottleneck {
        Bottleneck::Computing => ("computing", "the shots themselves; more or faster hosts help"),
        Bottleneck::SharedCores => (
            "shared cores",
            "the ranks have more threads than there are cores; more ranks do not help",
        ),
        Bottleneck::Link { host } => (
            "link",
            &format!(
                "that of {host}; a faster one helps, and so may cluster.collect or cluster.snr_db"
            ),
        ),
        Bottleneck::Uplink { group } => {
            let name = machines.cluster.groups.get(*group).map_or("added hosts", |it| &it.name);
            ("uplink", &format!("that of {name}; a faster one helps, and so may cluster.collect"))
        }
        Bottleneck::Unpacking => {
            ("summing", "rank 0 unpacks and adds images; cluster.collect = \"auto\" helps")
        }
        Bottleneck::Storage => ("storage", "the file system that serves the traces"),
        Bottleneck::StartAndEnd => {
            ("start and end", "rank 0 reads and writes alone; more hosts do not help")
        }
        Bottleneck::Preparing => ("preparing", "what each rank does before its first shot"),
        Bottleneck::TooFewShots => {
            ("too few shots", "ranks wait for the last ones; more hosts do not help")
        }
    };
    (name, words.into())
}

fn default_sweep(nodes: usize, tasks: usize) -> Vec<usize> {
    let most = tasks.min(MOST_NODES_COMPARED).max(nodes);
    let around = [1, nodes / 4, nodes / 2, 2 * nodes, 4 * nodes, if nodes < 4 { 16 } else { 1 }];
    around.into_iter().map(|nodes| nodes.clamp(1, most)).collect()
}

fn warn_if_too_large(
    placement: &Placement,
    [root_bytes, other_bytes]: [u64; 2],
    observer: &dyn Observer,
) {
    for (index, Site { host, ranks, .. }) in placement.sites.iter().enumerate() {
        let first_bytes = if index == placement.ranks[ROOT] { root_bytes } else { other_bytes };
        let needed = first_bytes as f64 + (ranks - 1) as f64 * other_bytes as f64;
        if let Some(room) = host.memory_bytes.filter(|&room| room < needed) {
            let (name, [needed, room]) = (&host.name, [needed, room].map(bytes));
            return observer.warn(format!("{name} needs {needed} of memory, and has {room}"));
        }
    }
}

impl Planned {
    pub(super) fn new(
        planned_job: &PlannedJob,
        machines: &Machines,
        sweep: &[usize],
        observer: &dyn Observer,
    ) -> Result<Self> {
        let (placement, nodes) = (&machines.placement, machines.placement.sites.len());
        let default = default_sweep(nodes, planned_job.work.costs.len());
        let others = if sweep.is_empty() { &default } else { sweep };
        let others: BTreeSet<usize> =
            others.iter().copied().filter(|&other| other != nodes).collect();
        let mut placements = vec![placement.clone()];
        placements.extend((nodes > 1).then(|| placement.clone().with_faster_links(2.0)));
        for &other in &others {
            placements.push(machines.on_nodes(other)?);
        }
        let forecasts: Vec<_> = placements.par_iter().map(|it| planned_job.forecast(it)).collect();
        let forecast = forecasts[0].as_ref().context("no rank computes")?;

        let is_swept = |&(index, _): &(usize, _)| index != 1 || nodes == 1;
        let swept = placements.iter().zip(&forecasts).enumerate().filter(is_swept);
        let mut swept: Vec<(&Placement, &Forecast)> = swept
            .filter_map(|(_, (placement, forecast))| Some((placement, forecast.as_ref()?)))
            .collect();
        swept.sort_by_key(|(placement, _)| placement.sites.len());
        let point = |&(placement, forecast): &(&Placement, &Forecast)| Point {
            nodes: placement.sites.len(),
            seconds: forecast.seconds,
            speed_up: swept[0].1.seconds / forecast.seconds,
            bottleneck: explain(&forecast.bottleneck, machines).0,
        };
        let candidates = |estimates: &[Estimate]| {
            let candidate = |&Estimate { algorithm, seconds, limit }: &Estimate| Candidate {
                algorithm: algorithm.to_string(),
                seconds,
                limit,
            };
            estimates.iter().map(candidate).collect()
        };
        let routes = forecast.routes.as_ref();
        let (bottleneck, words) = explain(&forecast.bottleneck, machines);
        let [root_bytes, other_bytes] = planned_job.peak_bytes(placement, forecast);
        warn_if_too_large(placement, [root_bytes, other_bytes], observer);
        Ok(Self {
            version: PLAN_VERSION,
            run_digest: planned_job.run_digest,
            title: planned_job.title.clone(),
            assumptions: [&planned_job.assumptions[..], &machines.assumptions].concat(),
            nodes,
            ranks: placement.ranks.len(),
            seconds: forecast.seconds,
            computing_s: forecast.computing_s,
            start_and_end_s: forecast.alone_s,
            peak_memory_bytes: root_bytes.max(other_bytes),
            root_memory_bytes: root_bytes,
            scratch_bytes: planned_job.memory.scratch_bytes,
            root_bytes_received: forecast.root_bytes_received,
            bytes_between_hosts: forecast.bytes_between_hosts,
            bottleneck,
            bottleneck_in_words: format!(
                "{bottleneck}, {:.0}% of the time: {words}",
                100.0 * forecast.bottleneck_share
            ),
            seconds_with_faster_links: (nodes > 1)
                .then(|| Some(forecasts[1].as_ref()?.seconds))
                .flatten(),
            sweep: swept.iter().map(point).collect(),
            sum_trees: routes.map_or(Vec::new(), |routes| candidates(&routes.sums)),
            input_trees: routes
                .filter(|_| planned_job.work.input_bytes > 0)
                .map_or(Vec::new(), |routes| candidates(&routes.input)),
            picture: None,
        })
    }

    pub fn to_text(&self) -> String {
        let size = |count: u64| bytes(count as f64);
        let [whole, computing, alone] =
            [self.seconds, self.computing_s, self.start_and_end_s].map(duration);
        let mut rows = vec![
            ("wall time", format!("{whole}: {computing} computing, {alone} to start and end")),
            ("memory", format!("{} in a process", size(self.peak_memory_bytes))),
            ("scratch", format!("{} for a process", size(self.scratch_bytes))),
        ];
        if self.ranks > 1 {
            let [root, all] = [self.root_bytes_received, self.bytes_between_hosts].map(size);
            rows.push(("traffic", format!("{root} to rank 0, {all} between hosts")));
        }
        rows.push(("bottleneck", self.bottleneck_in_words.clone()));
        rows.extend(self.seconds_with_faster_links.map(|it| ("links twice as fast", duration(it))));
        rows.extend(self.picture.iter().map(|path| ("picture", path.clone())));
        let rows: Vec<_> = rows.into_iter().map(|(name, value)| vec![name.into(), value]).collect();
        let assumed: Vec<_> = self.assumptions.iter().map(|text| vec![text.clone()]).collect();

        let heading = |names: &[&str]| names.iter().map(|&name| name.into()).collect();
        let mut sweep = vec![heading(&["nodes", "time", "speed-up", "bottleneck"])];
        sweep.extend(self.sweep.iter().map(|it| {
            vec![
                it.nodes.to_string(),
                duration(it.seconds),
                format!("{:.2}", it.speed_up),
                it.bottleneck.into(),
            ]
        }));
        let trees = |candidates: &[Candidate]| {
            let row = |it: &Candidate| {
                vec![it.algorithm.clone(), duration(it.seconds), format!("limited by {}", it.limit)]
            };
            candidates.iter().map(row).collect::<Vec<_>>()
        };
        let sections = [
            (format!("Predicted for {} rank(s) on {} host(s)", self.ranks, self.nodes), rows),
            ("On other numbers of hosts".into(), sweep),
            ("Trees for the sums; the first is used".into(), trees(&self.sum_trees)),
            ("Trees for the model; the first is used".into(), trees(&self.input_trees)),
            ("Assumed".into(), assumed),
        ];
        let sections = sections.iter().filter(|(_, rows)| !rows.is_empty());
        sections.fold(format!("{}\n", self.title), |text, (name, rows)| {
            format!("{text}\n{name}\n{}", table(rows))
        })
    }

    pub fn draw(&self) -> Vec<u8> {
        let curve = |value: &dyn Fn(&Point) -> f64| -> Vec<_> {
            self.sweep.iter().map(|point| [point.nodes as f64, value(point)]).collect()
        };
        let (unit_s, unit) =
            if self.seconds > 3600.0 { (3600.0, "Hours") } else { (1.0, "Seconds") };
        let (fewest, times) = (self.sweep[0].nodes, curve(&|point| point.seconds / unit_s));
        let speed_up = Panel::plot("Speed-up", "Nodes", &format!("Times as fast as on {fewest}"))
            .line("In proportion to the nodes", curve(&|point| point.nodes as f64 / fewest as f64))
            .points("Predicted", Marker::Large, curve(&|point| point.speed_up));
        let time = Panel::plot("Wall time", "Nodes", unit)
            .line("", times)
            .points("This plan", Marker::Large, [[self.nodes as f64, self.seconds / unit_s]])
            .logarithmic()
            .logarithmic_across();
        draw_figure(&format!("{}, simulated", self.title), &[vec![speed_up, time]])
    }
}
