//! What the system says of memory.

use anyhow::{Context, Result};
use procfs::process::{ClearRefs, LimitValue, Process, Status};
use procfs::{Current, Meminfo};
use std::path::Path;

fn status() -> Option<Status> {
    Process::myself().and_then(|process| process.status()).ok()
}

pub fn resident_bytes() -> u64 {
    status().and_then(|status| status.vmrss).unwrap_or(0) << 10
}

pub fn peak_resident_bytes() -> u64 {
    status().and_then(|status| status.vmhwm).unwrap_or(0) << 10
}

/// Starts the peak afresh from what is held now, and returns that.
pub fn forget_peak() -> u64 {
    let _ = Process::myself().and_then(|process| process.clear_refs(ClearRefs::PeakRSS));
    peak_resident_bytes()
}

/// What this process may hold in all, with a tenth left for the system: the least of what the
/// machine, its control groups and its address-space limit allow.
pub fn available_bytes() -> Result<u64> {
    let ask = || {
        let (process, machine) = (Process::myself()?, Meminfo::current()?);
        let status = process.status()?;
        let [resident, mapped] = [status.vmrss, status.vmsize].map(|kib| kib.unwrap_or(0) << 10);
        let address_space = match process.limits()?.max_address_space.soft_limit {
            LimitValue::Value(limit) => Some(limit.saturating_sub(mapped) + resident),
            LimitValue::Unlimited => None,
        };
        let groups = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        let limits = [group_limit(&groups, Path::new("/sys/fs/cgroup")), address_space];
        let free = machine.mem_available.unwrap_or(machine.mem_free) + resident;
        anyhow::Ok(limits.into_iter().flatten().fold(free, u64::min) / 10 * 9)
    };
    ask().context("the system does not say how much memory there is; give --memory")
}

/// The tightest memory limit on the process's control groups and their parents, of either version.
/// A batch system sets it on a parent, and a container on the root.
fn group_limit(groups: &str, mount: &Path) -> Option<u64> {
    let limit_of = |line: &str| {
        let [_, controllers, group] = line.splitn(3, ':').collect::<Vec<_>>().try_into().ok()?;
        let (folder, file) = match controllers {
            "" => ("", "memory.max"),
            "memory" => ("memory", "memory.limit_in_bytes"),
            _ => return None,
        };
        let parents = Path::new(group.trim_start_matches('/')).ancestors();
        let read = |group| std::fs::read_to_string(mount.join(folder).join(group).join(file)).ok();
        parents.filter_map(|group| read(group)?.trim().parse::<u64>().ok()).min()
    };
    groups.lines().filter_map(limit_of).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_limit_on_any_parent_group_counts() {
        let mount = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("job/step/memory.max", "max"),
            ("job/memory.max", "3000"),
            ("memory.max", "9000"),
            ("memory/old/memory.limit_in_bytes", "500"),
        ] {
            let path = mount.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, format!("{limit}\n")).unwrap();
        }
        assert_eq!(group_limit("0::/job/step\n", mount.path()), Some(3000));
        assert_eq!(group_limit("5:cpu:/job\n4:memory:/old\n", mount.path()), Some(500));
        assert_eq!(group_limit("5:cpu:/job\n", mount.path()), None);
    }
}
