//! Any number of ranks, on any MPI, gives what one process does.

use super::rig::{IMAGE, OPEN_MPI, Rig, SHOT_FILE, SHOTS};
use crate::inputs::read_samples;
use echolith_grid::relative_error;

const FEW: &str = "--set trial.every=8";

fn agrees_with_one_process(launcher: &str, library: &str) {
    let rig = Rig::new();
    let expected = rig.migrate(FEW);
    for ranks in [1, 2, 5] {
        for traces in ["shared", "sent"] {
            // With rank 0 idle, every shot has to cross the network.
            let relays = if ranks > 1 { "[0]" } else { "[]" };
            let settings = format!("--set cluster.traces={traces} --set cluster.relays={relays}");
            let line = format!("{launcher} -n {ranks} ECHOLITH migrate job.toml {FEW} {settings}");
            rig.run(&line).succeeds();
            let error = relative_error(&rig.image(), &expected);
            assert!(error < 1e-5, "{line}: {error}");
            let report = rig.report();
            assert!(report["mpi_library"].as_str().unwrap().starts_with(library));
            let shots = report["ranks"].as_array().unwrap().iter().map(|r| r["shots"].as_u64());
            assert_eq!((shots.len(), shots.sum()), (ranks, Some(SHOTS / 8)));
        }
    }
}

#[test]
fn open_mpi_over_tcp() {
    agrees_with_one_process(&format!("{OPEN_MPI} --mca pml ob1 --mca btl tcp,self"), "Open MPI");
}

#[test]
fn open_mpi_over_ucx() {
    let ucx = "--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any";
    agrees_with_one_process(&format!("{OPEN_MPI} {ucx}"), "Open MPI");
}

#[test]
fn mpich() {
    agrees_with_one_process("mpirun.mpich", "MPICH");
}

#[test]
fn the_tree_brings_rank_0_three_percent_of_the_bytes_at_most() {
    let rig = Rig::new();
    rig.write("racks.toml", "[[group]]\nname = 'odd'\nhosts = ['bed[135]']");
    let bytes = ["flat", "auto"].map(|collect| {
        // Rank 0 computes nothing, so every shot crosses its link.
        let flags = format!(
            "--set cluster.collect={collect} --set cluster.file=racks.toml --set cluster.relays=[0]"
        );
        let testbed = "TESTBED run 5 none none ECHOLITH migrate job.toml";
        rig.run(&format!("{testbed} --ranks 5 --hostfile /run/hostfile {flags}"))
            .succeeds()
            .says("2 host(s), such as bed2, are in no group");
        rig.has_the_right_image();
        rig.reported("root_bytes_received") as f64
    });
    assert!(bytes[1] <= 0.03 * bytes[0], "{bytes:?}");
}

#[test]
fn a_lossy_stack_keeps_its_ratio_in_fewer_bytes() {
    let rig = Rig::new();
    let [(_, whole), (image, lossy)] = ["", "--set cluster.snr_db=40"].map(|setting| {
        let image = rig.migrate(&format!("--ranks 4 --set cluster.share_stacks=false {setting}"));
        (image, rig.reported("root_bytes_received"))
    });
    let error = relative_error(&image, &IMAGE);
    assert!(1e-5 < error && error < 0.01 && 2 * lossy < whole, "{error}, {lossy}, {whole}");
}

#[test]
fn workers_that_see_no_file_need_the_traces_sent() {
    let rig = Rig::new();
    std::fs::create_dir(rig.path("empty")).unwrap();
    let run = |job: &str| {
        let line = format!("ECHOLITH {job} --set cluster.relays=[0] --threads 1");
        rig.run(&format!("{OPEN_MPI} -n 1 {line} : -n 2 -wdir empty {line}"))
    };
    let expected = rig.migrate(FEW);
    run(&format!("migrate job.toml {FEW}")).exits(1).says("keeps failing").says("shots.sgy");
    run(&format!("migrate job.toml {FEW} --set cluster.traces=sent")).succeeds();
    assert!(relative_error(&rig.image(), &expected) < 1e-5);

    run("model job.toml --set cluster.traces=sent").succeeds();
    assert!(std::fs::read(rig.path("out/shots.sgy")).unwrap()[3200..] == SHOT_FILE[3200..]);
}

#[test]
fn a_worker_with_room_for_half_the_shared_velocity_holds_its_own() {
    let rig = Rig::new();
    let expected = rig.migrate(FEW);
    let line = format!("ECHOLITH migrate job.toml {FEW} --set cluster.relays=[0]");
    let cramped = "prlimit --fsize=40000";
    rig.run(&format!("{OPEN_MPI} --mca btl tcp,self -n 1 {line} : -n 1 {cramped} {line}"))
        .succeeds()
        .says("its own copy of the velocity");
    assert!(relative_error(&rig.image(), &expected) < 1e-5);
}

#[test]
fn a_saved_shot_image_is_that_shots_own() {
    let rig = Rig::new();
    rig.migrate(
        "--set trial.shots=[201,212] --set migrate.raw=true --set cluster.shot_image_every=5",
    );
    let names = rig.path("out/shot-images").read_dir().unwrap().count();
    assert_eq!(names, 2 * 3);
    let energy = |values: Vec<f32>| values.iter().map(|&v| f64::from(v).powi(2)).sum::<f64>();
    let saved = energy(read_samples(&rig.path("out/shot-images/000206.sgy")));
    let alone = energy(rig.migrate("--set trial.shots=[206,206] --set migrate.raw=true"));
    assert!((saved / alone - 1.0).abs() < 1e-6);
}

#[test]
fn mistakes_end_every_rank_with_one_message_and_a_true_status() {
    let rig = Rig::new();
    let migrate = "ECHOLITH migrate job.toml";
    for launched in [format!("{migrate} --ranks 3"), format!("{OPEN_MPI} -n 3 {migrate}")] {
        let ended = rig.run(&format!("{launched} --set velocity.file=missing.bin"));
        assert_eq!(ended.exits(2).messages.matches("missing.bin").count(), 1);
    }
    rig.run(&format!("{migrate} --ranks 2 --memory 1MB")).exits(2).says("of memory");
    rig.run(&format!("{migrate} --set cluster.relays=[0]")).exits(2).says("cluster.relays");
    rig.run(&format!("{migrate} --ranks 2 --launcher-args=--nonsense")).exits(1).says("no rank");
    rig.run(&format!("ECHOLITH_MPIRUN=absent {migrate} --ranks 2")).exits(1).says("cannot start");
    for launched in [format!("{migrate} --ranks 2"), format!("PMI_RANK=0 PMI_SIZE=2 {migrate}")] {
        let ended = rig.run(&format!("ECHOLITH_MPI_LIBRARY=libabsent.so {launched}"));
        ended.exits(1).says("no MPI library can be loaded");
    }
    assert!(!rig.path("out/image.sgy").exists());
}
