//! The memory model against the process's own peak, in a program that runs nothing else.
#![cfg(target_os = "linux")]

use echolith_wave::conformance::Setup;
use echolith_wave::cpu::Cpu;
use echolith_wave::{Options, Propagator, Storage, equation};

fn status_bytes(key: &str) -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let kibibytes = status.split_once(key).unwrap().1.split_whitespace().next().unwrap();
    kibibytes.parse::<u64>().unwrap() << 10
}

#[test]
fn a_shot_stays_within_its_stated_needs() {
    let setup = Setup::new(equation::ALL[equation::ALL.len() - 1], [110, 100, 80], false, 12);
    let crowded = Setup { receivers: 100_000, snapshots: 4, ..setup };
    for (setup, storage) in
        Storage::ALL.map(|it| (setup, it)).into_iter().chain([(crowded, Storage::Memory)])
    {
        let case = setup.case();
        let memory_bytes = Cpu::needs(case.shot.size()).imaging_bytes(storage);
        let options = Options { storage: Some(storage), memory_bytes, ..Options::default() };
        let mut cpu = Propagator::new(Box::new(Cpu::default()), options);
        // This resets the peak.
        std::fs::write("/proc/self/clear_refs", "5").unwrap();
        let before_bytes = status_bytes("VmRSS:");
        let (forward, _) = cpu.forward_store(&case.shot, &case.source_traces, false).unwrap();
        forward.adjoint_image(case.receiver_traces, true).unwrap();
        let held_bytes = status_bytes("VmHWM:") - before_bytes;
        println!("{storage:?}: {held_bytes} of {memory_bytes} bytes");
        // Threads, code and the rounding to huge pages take the rest.
        assert!(held_bytes < memory_bytes + 4_000_000);
    }
}
