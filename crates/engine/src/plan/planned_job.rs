//! What is planned, and how it fares on any placement.

use super::machines::{Machines, PlanOptions};
use super::sampling::{Memory, Role, Sampled, Sampler};
use crate::driver::run_digest;
use crate::job::{ClusterSection, Collect, Command, Job, TraceSource};
use crate::observer::Observer;
use crate::resources::{DeviceChoice, HostShare, Resources};
use crate::waves::kernel_gpts_per_s;
use anyhow::Result;
use echolith_farm::{ROOT, Rank};
use echolith_planner::{Forecast, Host, Placement, Results, Site, Slots, Work, forecast};
use std::path::PathBuf;
use std::sync::Arc;

/// How a rank would compute, given its host and the cores that it has.
type SlotsOn = Box<dyn Fn(&Host, usize) -> Slots + Sync>;

pub struct PlannedJob {
    pub title: String,
    /// Where the plan is saved, and by what a run knows it for its own.
    pub folder: PathBuf,
    pub run_digest: Option<u32>,
    pub work: Work,
    pub memory: Memory,
    pub slots: SlotsOn,
    pub relays: Vec<Rank>,
    /// What MPI adds to each rank, if there is more than one.
    pub mpi_start_s: f64,
    pub mpi_bytes: u64,
    pub assumptions: Vec<String>,
}

/// As a rank divides them.
fn cores_of_a_rank(site: &Site) -> usize {
    (site.host.cores.unwrap_or(1) / site.ranks).max(1)
}

impl PlannedJob {
    /// With no title, no folder and no slots yet.
    pub fn new(
        mut work: Work,
        memory: Memory,
        section: &ClusterSection,
        machines: &Machines,
    ) -> Self {
        work.collect = match (&work.results, section.collect) {
            (Results::Apart(_), _) => echolith_farm::Collect::Apart,
            (_, Collect::Flat) => echolith_farm::Collect::Flat,
            _ => echolith_farm::Collect::Tree,
        };
        work.picks_routes = section.collect == Collect::Auto && machines.cluster.has_rates();
        work.traces_are_sent = section.traces == TraceSource::Sent;
        (work.checkpoint_s, work.shares_stacks) = (section.checkpoint_s, section.share_stacks);
        Self {
            title: String::new(),
            folder: PathBuf::new(),
            run_digest: None,
            work,
            memory,
            slots: Box::new(|_, _| Slots::default()),
            relays: section.relays.clone(),
            mpi_start_s: machines.cluster.mpi_start_s.unwrap_or(0.0),
            mpi_bytes: machines.cluster.mpi_bytes.unwrap_or(0.0) as u64,
            assumptions: Vec::new(),
        }
    }

    /// Runs a little of `job` here, as the last rank that computes would. Others differ from that by
    /// their cores and their kernel rates.
    pub fn sample(
        job: &Job,
        command: Command,
        sampler: Sampler,
        options: &PlanOptions,
        observer: &Arc<dyn Observer>,
    ) -> Result<(Self, Machines)> {
        let machines = Machines::new(&job.cluster, options, true, &**observer)?;
        let (placement, given) = (&machines.placement, options.resources);
        let ranks = placement.ranks.len();
        let site = placement
            .site((0..ranks).rfind(|rank| !job.cluster.relays.contains(rank)).unwrap_or(ROOT));
        let is_here = machines.is_here(&site.host);
        let host_bytes = site.host.memory_bytes.filter(|_| !is_here);
        let host_bytes = host_bytes.map_or_else(
            || Resources::default().limit_bytes(HostShare::ALONE),
            |it| Ok(it as u64),
        )?;
        let lacks_gpu =
            !is_here && site.host.kernel_gpts_per_s.is_some() && site.host.gpu.is_none();
        let resources = Resources {
            threads: given.threads.or(Some(cores_of_a_rank(site))),
            memory_bytes: given.memory_bytes.or(Some(host_bytes / site.ranks as u64)),
            device: match given.device {
                _ if lacks_gpu => DeviceChoice::Cpu,
                DeviceChoice::Cuda if !is_here => DeviceChoice::Auto,
                device => device,
            },
        };
        let role = Role {
            resources,
            ranks,
            ranks_on_host: site.ranks,
            ranks_on_computer: placement.ranks_by_computer()[site.computer],
        };
        let Sampled { work, memory, slots, threads_here, uses_gpu, how, sample, run_id } =
            sampler(job, &role, observer)?;

        let mut planned_job = Self::new(work, memory, &job.cluster, &machines);
        planned_job.assumptions = vec![
            format!("the pace is that of {sample}, run here"),
            format!("a rank works as {how}"),
        ];
        // What one thread does here, or the GPU; and what the same does elsewhere.
        let is_rated = |host: &Host| !machines.is_here(host) && host.kernel_gpts_per_s.is_some();
        let mut gpts_here = None;
        if machines.cluster.hosts.iter().any(is_rated) {
            let all = Resources { device: resources.device, ..Resources::default() };
            let units = if uses_gpu { 1 } else { all.threads(HostShare::ALONE) };
            let (_, gpts_per_s) = kernel_gpts_per_s(all, HostShare::ALONE, observer.clone())?;
            gpts_here = Some(gpts_per_s / units as f64);
            planned_job.assumptions.push(format!(
                "other hosts are faster or slower as their kernel rates are; here it is {gpts_per_s:.2} Gpts/s"
            ));
        }
        if site.host.gpu.is_some() && !uses_gpu && !is_here {
            let text = "a GPU is taken for a CPU of its kernel rate, which understates the time and \
                        overstates the memory; a plan made on its own host does better";
            planned_job.assumptions.push(text.into());
        }
        let (given_threads, here) = (given.threads, machines.here.machine.clone());
        let may_use_gpu = given.device != DeviceChoice::Cpu;
        planned_job.slots = Box::new(move |host, cores| {
            let threads = given_threads.unwrap_or(cores);
            let count = slots.count.min(threads);
            let is_other = host.machine.is_none() || host.machine != here;
            let rates = host.kernel_gpts_per_s.zip(gpts_here).filter(|_| is_other);
            let units_here =
                if uses_gpu { (slots.count as f64).recip() } else { threads_here as f64 };
            // A rank's speed, in threads of this machine or in its GPUs.
            let (count, threads, speed) = match rates {
                Some((rate, here)) if host.gpu.is_some() && may_use_gpu => (
                    if uses_gpu { count } else { 1 },
                    0,
                    rate / here / host.ranks.unwrap_or(1) as f64,
                ),
                Some((rate, here)) if host.gpu.is_none() => {
                    (count, threads, rate / here * threads as f64 / host.cores.unwrap_or(1) as f64)
                }
                _ if uses_gpu => (count, 0, 1.0),
                _ => (count, threads, threads as f64),
            };
            let seconds_per_cost = slots.seconds_per_cost * units_here * count as f64 / speed;
            Slots { count, threads: threads / count, seconds_per_cost, prepare_s: slots.prepare_s }
        });
        planned_job.title = format!("{} {}", command.name(), job.path.display());
        planned_job.run_digest = Some(run_digest(job, &run_id, command.name(), ranks, given));
        planned_job.folder = job.output.dir.clone();
        Ok((planned_job, machines))
    }

    fn slots_of(&self, placement: &Placement) -> Vec<Slots> {
        let slots = (0..placement.ranks.len()).map(|rank| match self.relays.contains(&rank) {
            true => Slots::default(),
            false => {
                (self.slots)(&placement.site(rank).host, cores_of_a_rank(placement.site(rank)))
            }
        });
        slots.collect()
    }

    /// None if too few ranks compute.
    pub fn forecast(&self, placement: &Placement) -> Option<Forecast> {
        let slots = self.slots_of(placement);
        let start_s = if slots.len() > 1 { self.mpi_start_s } else { 0.0 };
        let work = Work { before_s: self.work.before_s + start_s, ..self.work.clone() };
        let computing = slots.iter().filter(|slots| slots.count > 0).count();
        (computing >= work.sharing.map_or(1, |it| it.team.fewest))
            .then(|| forecast(placement, &work, &slots))
    }

    /// The most that rank 0 holds, and that any other does.
    pub fn peak_bytes(&self, placement: &Placement, forecast: &Forecast) -> [u64; 2] {
        let (Self { work, memory, .. }, ranks) = (self, placement.ranks.len());
        let computing = (0..ranks).filter(|rank| !self.relays.contains(rank)).count();
        let [root_sums, other_sums] =
            work.sum_bytes([ranks, computing, placement.site(ranks - 1).ranks], forecast.round_s);
        let common = if ranks > 1 { self.mpi_bytes + memory.input_bytes } else { 0 };
        let root_slots = if self.relays.contains(&ROOT) { 0 } else { memory.slots_bytes };
        let root = memory.idle_bytes + memory.directing_bytes + root_slots + root_sums;
        let other = common + memory.idle_bytes + memory.slots_bytes + other_sums;
        [common + root.max(memory.finishing_bytes), if ranks > 1 { other } else { 0 }]
    }
}
