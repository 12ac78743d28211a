//! Compiles every variant of every kernel with the real NVRTC. No GPU is needed.

/// The number before `unit` in one of ptxas's lines.
fn figure(line: &str, unit: &str) -> Option<u32> {
    line.split_once(unit)?.0.split_whitespace().last()?.parse().ok()
}

fn check(architecture: u32) {
    for program in echolith_cuda::programs() {
        let compiled = program.compile(architecture).unwrap_or_else(|error| panic!("{error}"));
        let log = compiled.log;
        assert!(compiled.machine_code.starts_with(b"\x7fELF"), "{program}");
        assert!(!log.contains("warning"), "{program}\n{log}");
        let kernels: Vec<_> = log.split("Compiling entry function '").skip(1).collect();
        assert!(!kernels.is_empty(), "{program} has no report\n{log}");
        println!("sm_{architecture} {program}");
        for report in kernels {
            let name = report.split('\'').next().unwrap();
            let find = |unit| report.lines().find_map(|line| figure(line, unit)).expect(unit);
            println!("    {name}: {} registers", find("registers"));
            // A stack frame means an array that did not stay in registers.
            let in_memory =
                ["bytes stack frame", "bytes spill stores", "bytes spill loads"].map(find);
            assert_eq!(in_memory, [0; 3], "{name} of {program}\n{report}");
        }
    }
}

#[test]
fn every_kernel_stays_in_registers_on_sm_80() {
    check(80);
}

#[test]
fn every_kernel_stays_in_registers_on_sm_90() {
    check(90);
}
