//! Runs the manual's examples on a small survey.

use super::{code_spans, pages, read, repository};
use crate::program::expect;
use echolith_grid::{Grid, Volume};
use echolith_survey::{Model, Notes, VelocitySpec};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use tempfile::TempDir;

const JOB: &str = "[velocity]\nfile = 'vp.sgy'\n[shots]\nfiles = ['shots/*.sgy']\n\
                   [wavelet]\nricker_hz = 3\n";
const MODELLING: &str = "[velocity]\nfile = 'true.sgy'\n[wavelet]\nricker_hz = 3\n\
                         [output]\ndir = 'shots'\n[survey]\nrecord_s = 2\ninterval_s = 0.004\n\
                         sources = { first = [2800, 20], step = 400, count = 2 }\n\
                         receivers = { first = [2000, 20], step = 100, count = 15 }\n";

/// A command with one of these needs other hosts, or too long. Its flags are checked, and no more.
const NOT_HERE: [&str; 5] = ["--hostfile", "mpirun ", "srun ", "echolith probe", "echolith demo"];

/// It makes its own survey, and is run as it stands.
const VELOCITY_TUTORIAL: &str = "docs/tutorial-velocity.md";

fn blocks_of(page: impl AsRef<Path>, language: &str) -> Vec<String> {
    let text = read(page);
    let fenced = text.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| Some(block.strip_prefix(language)?.to_owned())).collect()
}

/// The fenced blocks of every other page that are in `language`.
fn blocks(language: &str) -> Vec<String> {
    let others = pages().into_iter().filter(|page| !page.ends_with(VELOCITY_TUTORIAL));
    let found: Vec<_> = others.flat_map(|page| blocks_of(page, language)).collect();
    assert!(!found.is_empty(), "the manual has no {language}");
    found
}

/// A folder with every file that an example names.
fn survey() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    let grid = Grid { origin_m: [0.0; 3], spacing_m: [50.0; 3], shape: [141, 1, 31] };
    for (name, below_m_s) in [("true.sgy", 2200.0), ("vp.sgy", 2100.0)] {
        let velocity =
            Volume::from_fn(grid, |[_, _, z]| if z < 700.0 { 2000.0 } else { below_m_s });
        let model = Model::from_volume(velocity);
        model.write_volume(&path(name), &model.velocity, &[]).unwrap();
    }
    for (name, value) in [("epsilon.sgy", 0.2), ("tilt.sgy", 30.0)] {
        let model = Model::from_volume(Volume::from_fn(grid, |_| value));
        model.write_volume(&path(name), &model.velocity, &[]).unwrap();
    }
    std::fs::write(path("job.toml"), JOB).unwrap();
    std::fs::write(path("model.toml"), MODELLING).unwrap();
    expect(0, folder.path(), "model model.toml");
    repeat_coordinates(&path("shots/shots.sgy"));
    for script in blocks("python") {
        succeed(Command::new("python3").arg("-c").arg(script).current_dir(folder.path()));
    }
    let copies = "cp vp.sgy velocity.sgy && cp vp.sgy smooth.sgy \
                  && cp shots/shots.sgy . && cp shots.sgy viking_small.segy && cp vz.npy volume.npy \
                  && mkdir -p demo/out && cp -r \"$0/examples\" . && cp examples/production/new-network.toml cluster.toml";
    succeed(shell(folder.path(), copies).arg(repository()));
    folder
}

/// Puts them where the example of `[shots.bytes]` has them, too.
fn repeat_coordinates(shots: &Path) {
    let mut bytes = std::fs::read(shots).unwrap();
    for trace in bytes[3600..].chunks_exact_mut(240 + 4 * 501) {
        trace.copy_within(72..76, 180);
        let receiver_x = i32::from_be_bytes(trace[80..84].try_into().unwrap());
        trace[220..224].copy_from_slice(&(receiver_x as f32).to_be_bytes());
    }
    std::fs::write(shots, bytes).unwrap();
}

fn shell(folder: &Path, line: &str) -> Command {
    let binaries = Path::new(env!("CARGO_BIN_EXE_echolith")).parent().unwrap();
    let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
    let mut command = Command::new("sh");
    command.args(["-c", line]).current_dir(folder).env("PATH", path);
    command
}

#[track_caller]
fn succeed(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}

/// The parser reads all that comes before `--help`.
fn check_flags(folder: &Path, line: &str) {
    succeed(&mut shell(folder, &format!("{} --help", &line[line.find("echolith ").unwrap()..])));
}

fn serve_briefly(folder: &Path, line: &str) {
    let mut server = shell(folder, &format!("exec {line}")).stdout(Stdio::piped()).spawn().unwrap();
    let said = BufReader::new(server.stdout.take().unwrap()).lines().next();
    server.kill().unwrap();
    server.wait().unwrap();
    assert!(said.is_some_and(|said| said.unwrap().contains("http://")), "{line}");
}

#[test]
fn the_commands_run() {
    let survey = survey();
    for block in blocks("sh") {
        let joined = block.replace("\\\n", " ");
        let lines = joined.lines().map(|line| line.split(" #").next().unwrap().trim());
        for line in lines.filter(|line| line.split(' ').rev().skip(1).any(|w| w == "echolith")) {
            if NOT_HERE.iter().any(|words| line.contains(words)) {
                check_flags(survey.path(), line);
            } else if line.starts_with("echolith view") {
                serve_briefly(survey.path(), line);
            } else {
                succeed(&mut shell(survey.path(), line));
            }
        }
        succeed(&mut shell(survey.path(), "rm -rf out"));
    }
}

#[test]
fn the_velocity_tutorial_ends_with_flat_gathers() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    for script in blocks_of(VELOCITY_TUTORIAL, "python") {
        succeed(Command::new("python3").arg("-c").arg(script).current_dir(folder));
    }
    for text in blocks_of(VELOCITY_TUTORIAL, "toml") {
        let name = text.split_whitespace().nth(1).unwrap();
        std::fs::write(folder.join(name), &text).unwrap();
    }
    for line in blocks_of(VELOCITY_TUTORIAL, "sh").iter().flat_map(|block| block.trim().lines()) {
        match line.starts_with("echolith view") {
            true => serve_briefly(folder, line),
            false => succeed(&mut shell(folder, line)),
        }
    }
    let report = |name: &str| -> serde_json::Value {
        serde_json::from_str(&read(folder.join(name).join("report.json"))).unwrap()
    };
    let [inverted, image] = ["inverted", "image"].map(report);
    // The scan gives one profile, so only the tomography can have made the lens.
    let spec = VelocitySpec { file: folder.join("tomo/velocity.sgy"), ..VelocitySpec::default() };
    let velocity = Model::load(&spec, &mut Notes::default()).unwrap().velocity;
    let [lens, beside] = [1800.0, 1000.0].map(|x_m| velocity.at([x_m, 0.0, 480.0]));
    assert!((1.04..1.16).contains(&(lens / beside)), "{lens}, {beside}");
    assert_eq!(inverted["diverged"], false);
    assert!(image["gathers"]["velocity_error_percent"].as_f64().unwrap().abs() < 1.0, "{image}");
}

#[test]
fn the_commands_in_the_text_have_real_flags() {
    for page in pages() {
        let text = read(page);
        let prose = text.split("```").step_by(2);
        for line in prose.flat_map(code_spans).filter(|span| span.starts_with("echolith ")) {
            check_flags(&repository(), line);
        }
    }
}

/// A job that has the sections of `example`, and those that it leaves out.
fn completed(mut example: toml::Table) -> toml::Table {
    for (name, section) in JOB.parse::<toml::Table>().unwrap() {
        if name == "shots" && example.contains_key("survey") {
            continue;
        }
        let given = example.entry(name.clone()).or_insert(section.clone());
        if name == "shots" {
            given.as_table_mut().unwrap().entry("files").or_insert(section["files"].clone());
        }
    }
    example
}

#[test]
fn the_job_and_cluster_files_are_accepted() {
    let survey = survey();
    for block in blocks("toml") {
        let example: toml::Table = block.parse().unwrap();
        let (file, words) = if example.contains_key("group") {
            (example, "check job.toml --set cluster.file=example.toml")
        } else {
            (completed(example), "check example.toml")
        };
        println!("{block}");
        std::fs::write(survey.path().join("example.toml"), file.to_string()).unwrap();
        expect(0, survey.path(), words);
    }
}
