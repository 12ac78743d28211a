//! Real MPI jobs. Each test starts itself under a launcher, and there acts as a rank.

use echolith_farm::{Arrival, Channel, Link};
use echolith_mpi::{Launch, MpiLink};
use std::collections::BTreeMap;
use std::process::{Command, Output};

const OPEN_MPI: &str = "mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none \
                        --mca oob_tcp_if_include lo --mca btl_tcp_if_include lo";
const LENGTHS: [usize; 7] = [0, 1, 70_000, 512 << 10, (512 << 10) + 1, 9_000_000, 3];

fn launch(launcher: &str, test: &str, variables: &[(&str, &str)]) -> Output {
    Command::new("timeout")
        .args(["-k", "2", "100"])
        .args(launcher.split_whitespace())
        .args(["-n", "3"])
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", test, "--nocapture"])
        .envs([("UCX_NET_DEVICES", "lo"), ("HYDRA_IFACE", "lo")])
        .envs(variables.iter().copied())
        .output()
        .unwrap()
}

fn message(from: usize, channel: Channel, length: usize) -> Vec<u8> {
    (0..length).map(|index| (index % 251 + from + 3 * channel as usize) as u8).collect()
}

#[test]
fn messages_of_any_size_arrive_whole_and_in_order() {
    let Some(this) = Launch::detect() else {
        let ucx = "--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any";
        for (launcher, library) in [
            (format!("{OPEN_MPI} --mca pml ob1 --mca btl tcp,self"), "Open MPI v"),
            (format!("{OPEN_MPI} {ucx}"), "Open MPI v"),
            ("mpirun.mpich".into(), "MPICH "),
        ] {
            let output = launch(&launcher, "messages_of_any_size_arrive_whole_and_in_order", &[]);
            let reported = String::from_utf8_lossy(&output.stdout).matches(library).count();
            assert!(output.status.success() && reported == 3, "{launcher}: {output:?}");
        }
        return;
    };
    let mut link = MpiLink::open(&this, "test").unwrap();
    let (own, ranks) = (link.rank(), link.hosts().len());
    for to in (0..ranks).filter(|&to| to != own) {
        for length in LENGTHS {
            for channel in [Channel::Payload, Channel::Control] {
                link.send(to, channel, message(own, channel, length));
            }
        }
    }
    let mut counts = BTreeMap::<_, usize>::new();
    while counts.values().sum::<usize>() < (ranks - 1) * 2 * LENGTHS.len() {
        let mut arrivals = Vec::new();
        link.poll(&mut arrivals);
        for arrival in arrivals {
            if let Arrival::Whole(from, channel, bytes) = arrival {
                let count = counts.entry((from, channel)).or_default();
                assert!(bytes == message(from, channel, LENGTHS[*count]));
                *count += 1;
            }
        }
        std::thread::sleep(std::time::Duration::from_micros(100));
    }
    println!("{}", link.library());
    link.close(true, 1);
}

#[test]
fn a_missing_or_foreign_library_is_refused() {
    let Some(this) = Launch::detect() else {
        for (library, refusal) in
            [("libnothing.so", "no MPI library can be loaded"), ("libmpich.so.12", "does not see")]
        {
            let variables = [("ECHOLITH_MPI_LIBRARY", library)];
            let output = launch(OPEN_MPI, "a_missing_or_foreign_library_is_refused", &variables);
            assert!(String::from_utf8_lossy(&output.stdout).contains(refusal), "{output:?}");
        }
        return;
    };
    println!("{}", MpiLink::open(&this, "test").err().unwrap());
}
