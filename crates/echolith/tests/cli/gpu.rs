//! Jobs on GPUs, through the stand-in for the driver.

#[path = "../../../cuda/tests/stand_in/mod.rs"]
mod stand_in;

use crate::cluster::rig::{ECHOLITH, LOOPBACK, OPEN_MPI};
use crate::inputs::read_samples;
use echolith_grid::relative_error;
use serde_json::Value;
use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;
use tempfile::TempDir;

const COMMON: &str = "velocity = { file = 'v.bin', shape = [120, 30], spacing = [10, 10] }
wavelet.ricker_hz = 12
";
const SURVEY: &str = "output.dir = 'data'
[survey]
sources = { first = [200, 10], step = 100, count = 8 }
receivers = { first = [0, 10], step = 30, count = 40 }
record_s = 0.4
interval_s = 0.004
";

struct Site(TempDir);

impl Site {
    /// With shots that the CPU has modelled.
    fn new() -> Self {
        let site = Self(tempfile::tempdir().unwrap());
        let write = |name, bytes: &[u8]| fs::write(site.0.path().join(name), bytes).unwrap();
        let velocity = (0..120 * 30).map(|cell| if cell % 30 < 15 { 2000_f32 } else { 2500.0 });
        write("v.bin", &velocity.flat_map(f32::to_le_bytes).collect::<Vec<_>>());
        write("model.toml", format!("{COMMON}{SURVEY}").as_bytes());
        write("job.toml", format!("{COMMON}shots.files = ['data/shots.sgy']").as_bytes());
        site.expect(0, "model model.toml --device cpu");
        site
    }

    /// Runs a line that may start with variables, and returns all that it printed.
    #[track_caller]
    fn expect(&self, status: i32, line: &str) -> String {
        let is_variable = |word: &&str| word.starts_with(char::is_uppercase);
        let variables = line.split(' ').take_while(is_variable).filter_map(|it| it.split_once('='));
        let output = Command::new(ECHOLITH)
            .env("LD_LIBRARY_PATH", stand_in::folder())
            .env("ECHOLITH_MPIRUN", "mpirun.openmpi")
            .envs(LOOPBACK)
            .envs(variables)
            .args(line.split(' ').skip_while(is_variable))
            .current_dir(&self.0)
            .output()
            .unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(status), "{line}: {said}");
        said
    }

    /// The image, and all that was printed.
    #[track_caller]
    fn migrate(&self, variables: &str, flags: &str) -> (Vec<f32>, String) {
        let said = self.expect(0, format!("{variables} migrate job.toml --restart {flags}").trim());
        (self.samples("out/image.sgy"), said)
    }

    /// A folder with a library that is built from C `source`.
    fn mock(&self, library: &str, source: &str) -> String {
        let folder = tempfile::tempdir_in(&self.0).unwrap().keep();
        fs::write(folder.join("mock.c"), source).unwrap();
        let build = ["-shared", "-fPIC", "mock.c", "-o", library];
        assert!(Command::new("gcc").args(build).current_dir(&folder).status().unwrap().success());
        folder.display().to_string()
    }

    fn samples(&self, name: &str) -> Vec<f32> {
        read_samples(&self.0.path().join(name))
    }
}

#[track_caller]
fn assert_says(said: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| said.contains(part)), "{said}");
}

#[test]
fn a_gpu_is_taken_unasked_and_gives_the_cpus_shots_and_image() {
    let site = Site::new();
    let (expected, said) = site.migrate("", "--device cpu");
    assert!(!said.contains("GPU"), "{said}");
    let (image, said) = site.migrate("", "--threads 2");
    assert_says(&said, &["GPU 0 (Stand-in): 2 shot(s) at a time"]);
    assert!(relative_error(&image, &expected) < 1e-4);
    let said = site.expect(0, "plan job.toml --set trial.every=8");
    assert_says(&said, &["a rank works as GPU 0 (Stand-in)", "1 of 1 shots"]);

    let (image, said) = site.migrate("STAND_IN_MEMORY_BYTES=650000", "--device cuda");
    assert_says(&said, &["source wavefield compressed"]);
    assert!(relative_error(&image, &expected) < 1e-2);

    let expected = site.samples("data/shots.sgy");
    assert_says(&site.expect(0, "model model.toml --device cuda --restart"), &["GPU 0"]);
    assert!(relative_error(&site.samples("data/shots.sgy"), &expected) < 1e-4);
    assert_says(&site.expect(0, "bench kernel --shape 40,40,40 --steps 3 --json"), &["GPU 0"]);
}

#[test]
fn each_rank_takes_its_own_gpu_and_the_rest_their_cpus() {
    let site = Site::new();
    let (expected, _) = site.migrate("", "--device cpu");
    let flags = "--threads 1 --set migrate.storage=memory";
    let (image, said) =
        site.migrate("STAND_IN_GPUS=2", &format!("--ranks 3 --device cuda {flags}"));
    assert_says(&said, &["rank 0, GPU 0", "rank 1, GPU 1", "rank 2, GPU 0"]);
    assert!(relative_error(&image, &expected) < 1e-4);

    let teams = "--ranks 2 --device cuda --set cluster.ranks_per_shot=2 --set cluster.halo_steps=2";
    let (image, _) = site.migrate("STAND_IN_GPUS=2", &format!("{teams} {flags}"));
    assert!(relative_error(&image, &expected) < 1e-4);

    // A step with fluxes reaches twice as far, so less of it can be taken while the halos travel.
    let tilted = "--set medium.epsilon=0.2 --set medium.delta=0.1 --set medium.tilt_deg=25 \
                  --set trial.every=8 --force";
    let [alone, shared] = ["--device cuda", teams]
        .map(|ranks| site.migrate("STAND_IN_GPUS=2", &format!("{ranks} {flags} {tilted}")).0);
    assert!(relative_error(&shared, &alone) < 1e-4);

    // Enough shots that the CPU's rank is still at work when the stand-ins are ready.
    let sources = "survey.sources={first=[200,10],step=1,count=800}";
    site.expect(0, &format!("model model.toml --device cpu --restart --set {sources}"));
    let (expected, _) = site.migrate("", "--device cpu");
    let (image, said) =
        site.migrate("STAND_IN_GPUS=2", &format!("--ranks 4 --set cluster.relays=[0] {flags}"));
    assert_says(&said, &["rank 1, GPU 0", "rank 2, GPU 1", "other ranks compute on the CPU"]);
    assert!(!said.contains("rank 3, GPU"), "{said}");
    assert!(relative_error(&image, &expected) < 1e-4);
    let report = fs::read(site.0.path().join("out/report.json")).unwrap();
    let report: Value = serde_json::from_slice(&report).unwrap();
    assert!((1..4).all(|rank| report["ranks"][rank]["shots"].as_u64() > Some(0)), "{report}");
}

#[test]
fn a_gpu_that_is_missing_old_or_small_is_named() {
    let site = Site::new();
    for (variables, cause) in [
        ("LD_LIBRARY_PATH= CUDA_VISIBLE_DEVICES=", "--device cuda: the NVIDIA driver"),
        ("STAND_IN_GPUS=0", "sees no GPU"),
        ("STAND_IN_CAPABILITY=70", "compute capability 7.0"),
        ("STAND_IN_MEMORY_BYTES=100000", "of GPU memory"),
    ] {
        let said = site.expect(2, &format!("{variables} migrate job.toml --device cuda"));
        assert_says(&said, &[cause]);
    }
    assert_says(&site.expect(2, "migrate job.toml --memory 100MB"), &["host memory"]);
    let (_, said) = site.migrate("STAND_IN_CAPABILITY=70", "");
    assert_says(&said, &["warning: computing on the CPU", "7.0", "CPU ("]);
    let (_, said) = site.migrate("STAND_IN_GPUS=0", "");
    assert!(!said.contains("GPU"), "{said}");
}

const ONE_SHOT: &str = "--set trial.every=8";

#[test]
fn auto_takes_the_cpu_if_the_gpu_is_busy_or_newer_than_nvrtc() {
    let site = Site::new();
    let kirchhoff = "--set migrate.method=kirchhoff-depth";
    for (variables, flags, cause) in [
        ("STAND_IN_EXCLUSIVE=1", "", "CUDA error 46"),
        ("STAND_IN_CAPABILITY=150", "", "for sm_150"),
        ("STAND_IN_MEMORY_BYTES=900000 STAND_IN_TAKEN_BYTES=750000", "", "is busy"),
        ("STAND_IN_MEMORY_BYTES=900000 STAND_IN_TAKEN_BYTES=899000", kirchhoff, "is busy"),
    ] {
        let flags = format!("{ONE_SHOT} {flags}");
        let (_, said) = site.migrate(variables, &flags);
        assert_says(&said, &["warning: computing on the CPU", cause, "CPU ("]);
        let refused = format!("{variables} migrate job.toml --device cuda {flags}");
        assert_says(&site.expect(2, refused.trim()), &[cause]);
    }
    let (_, said) = site.migrate("STAND_IN_TAKEN_BYTES=3000000000", ONE_SHOT);
    assert!(said.contains("GPU 0") && !said.contains("warning"), "{said}");
}

#[test]
fn the_toolkits_stub_does_not_hide_the_driver_in_silence() {
    let site = Site::new();
    let stub = "int cuInit() { return 34; } int cuDriverGetVersion() { return 34; }";
    let path = |name| {
        format!("LD_LIBRARY_PATH={}:{}", site.mock(name, stub), stand_in::folder().display())
    };
    assert_says(&site.migrate(&path("libcuda.so"), ONE_SHOT).1, &["GPU 0"]);
    let (_, said) = site.migrate(&path("libcuda.so.1"), ONE_SHOT);
    assert_says(&said, &["warning: computing on the CPU", "the toolkit's stub"]);
}

#[test]
fn nvrtc_is_the_first_on_the_path_that_suits_the_driver() {
    let site = Site::new();
    let [driver, compiler] = stand_in::LIBRARIES.map(|name| stand_in::folder().join(name));
    let twelve = site.0.path().display();
    symlink(driver, site.0.path().join("libcuda.so.1")).unwrap();
    symlink(compiler, site.0.path().join("libnvrtc.so.12")).unwrap();
    let broken_thirteen = site.mock("libnvrtc.so.13", "");
    for variables in [
        format!("LD_LIBRARY_PATH={twelve}:{broken_thirteen}"),
        format!("LD_LIBRARY_PATH={broken_thirteen}:{twelve} STAND_IN_CUDA=12"),
    ] {
        assert_says(&site.migrate(&variables, ONE_SHOT).1, &["GPU 0"]);
    }
    let said = site.expect(2, "STAND_IN_CUDA=12 migrate job.toml --device cuda");
    assert_says(&said, &["NVRTC is from CUDA 13", "libnvrtc.so.12"]);
}

/// As under Slurm's `--gpus-per-task=1`, each rank sees one GPU, as number 0.
#[test]
fn ranks_that_each_see_their_own_gpu_all_take_it() {
    let site = Site::new();
    let bind = "STAND_IN_FIRST_GPU=$OMPI_COMM_WORLD_RANK exec \"$@\"";
    fs::write(site.0.path().join("bind"), bind).unwrap();
    let output = Command::new("mpirun.openmpi")
        .args(OPEN_MPI.split(' ').skip(1))
        .args(["-n", "2", "sh", "bind", ECHOLITH, "migrate", "job.toml", "--threads", "1"])
        .envs(LOOPBACK)
        .env("LD_LIBRARY_PATH", stand_in::folder())
        .current_dir(&site.0)
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && !said.contains("CPU"), "{said}");
    assert_says(&said, &[", GPU 0"]);
}

#[test]
fn a_density_reaches_every_rank_and_its_gpu() {
    let site = Site::new();
    let (plain, _) = site.migrate("", "--device cpu");
    let (on_cpu, _) = site.migrate("", "--device cpu --set medium.density=v.bin");
    let flags = "--device cuda --ranks 2 --set cluster.relays=[0] --set medium.density=v.bin";
    assert!(relative_error(&site.migrate("", flags).0, &on_cpu) < 1e-3);
    assert!(relative_error(&plain, &on_cpu) > 0.01);
}

#[test]
fn a_gpu_that_computes_wrongly_is_refused() {
    let site = Site::new();
    for kernel in ["step", "record", "store", "decode", "blend_boxes"] {
        let said = site.expect(2, &format!("STAND_IN_SKIPPED={kernel} migrate job.toml"));
        assert_says(&said, &["GPU 0 (Stand-in) failed its check", "differ from the CPU's"]);
        assert!(!site.0.path().join("out/image.sgy").exists());
    }
}

#[test]
fn an_inversion_on_a_gpu_takes_the_cpus_step() {
    let site = Site::new();
    let start = vec![2000_f32; 120 * 30];
    fs::write(site.0.path().join("v.bin"), start[0].to_le_bytes().repeat(start.len())).unwrap();
    let line =
        "invert job.toml --set trial.every=4 --set invert.bands_hz=[8] --set invert.iterations=1";
    site.expect(0, &format!("{line} --device cpu"));
    let expected = site.samples("out/velocity.sgy");
    assert_says(&site.expect(0, line), &["GPU 0"]);
    let error = relative_error(&site.samples("out/velocity.sgy"), &expected);
    assert!(error < 0.01 * relative_error(&start, &expected), "{error}");
}

#[test]
fn kirchhoff_on_a_gpu_gives_the_cpus_image() {
    let site = Site::new();
    let method = "--set migrate.method=kirchhoff-depth --set trial.every=4";
    let (expected, _) = site.migrate("", &format!("{method} --device cpu"));
    let (image, said) = site.migrate("", method);
    assert_says(&said, &["GPU 0 (Stand-in): 1 batch(es)"]);
    assert!(relative_error(&image, &expected) < 1e-4);
}
