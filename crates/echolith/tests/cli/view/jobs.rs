//! What the page makes of a job's folder and of its runs.

use super::browser::Browser;
use super::{Viewer, publish_sample};
use crate::cluster::rig::{Rig, SHOTS, WATCHED, signal};
use rustix::process::Signal;
use serde_json::{Value, json};
use std::fs;

const COMMON: &str = "velocity = { file = 'v.bin', shape = [400, 40], spacing = [10, 10] }
wavelet.ricker_hz = 9
";
const MODELLING: &str = "output.dir = '.'
[survey]
sources = { first = [1000, 10], step = 1000, count = 3 }
receivers = { first = [-200, 10], step = 40, count = 11 }
moving = true
record_s = 0.5
interval_s = 0.008";
const MIGRATION: &str = "shots.files = ['shots.sgy']
migrate.method = 'kirchhoff-depth'
gathers = { at_m = [1000, 3000], offsets_m = [0, 200, 100] }
output = { dir = 'results/depth', spacing = [20, 10] }";
const IMAGE: &str = "results/depth/image.sgy";
const HAS_OVERLAY: &str = "overlay.checkVisibility()";

/// In the window: the middle of each patch of a colour along the top of the picture.
fn marks(browser: &mut Browser, colour: [u8; 3]) -> Vec<[f64; 2]> {
    let found = browser.wait_for(&format!(
        "section.ariaBusy === 'false' && (() => {{
            const [{{ x, y }}, {{ width, height }}] = [section.getBoundingClientRect(), section];
            const {{ data }} = section.getContext('2d').getImageData(0, 0, width, height);
            const has = (pixel) => {colour:?}.every((part, index) => data[4 * pixel + index] === part);
            const top = Math.floor(Array.from({{ length: width * height }}).findIndex((_, at) => has(at)) / width);
            const starts = Array.from({{ length: width }}, (_, at) => top * width + at).filter(at => has(at) && !has(at - 1));
            return starts.map(at => [x + at % width + 5, y + top + 4]);
        }})()"
    ));
    serde_json::from_value(found).unwrap()
}

#[test]
fn a_jobs_folder_shows_its_latest_run_with_its_own_gathers_and_velocity() {
    let rig = Rig::without_shots();
    rig.write("model.toml", format!("{COMMON}{MODELLING}"));
    rig.write("job.toml", format!("{COMMON}{MIGRATION}"));
    rig.run("ECHOLITH model model.toml").succeeds();
    let [viewer, of_job] = ["", "job.toml"].map(|name| Viewer::start(&rig.path(name)));
    let mut browser = Browser::open(&viewer.url);
    browser.wait_for("title.textContent.includes('Modelling') && file.value === 'shots.sgy'");
    assert!(of_job.listed().is_empty());

    rig.run("ECHOLITH migrate job.toml").succeeds();
    assert_eq!(of_job.listed(), ["image.sgy", "gathers.sgy", ".view/velocity.sgy"]);
    browser.wait_for(&format!("state.textContent === 'Finished' && file.value === {IMAGE:?}"));
    browser.choose("shots.sgy");
    browser.choose(IMAGE);

    let [yellow, blue] = [[0xff, 0xd2, 0x4d], [0x62, 0xae, 0xf7]];
    let found = [marks(&mut browser, blue), marks(&mut browser, yellow)].concat();
    let places = found.iter().map(|&at| browser.read_at(at)[..8].to_owned());
    assert_eq!(places.collect::<Vec<_>>(), ["x 1000 m", "x 3000 m"]);
    for (at, name) in found.iter().zip(["CDP 51", "CDP 151"]) {
        browser.read_at(*at);
        browser.wait_for_text("gather-name", name);
    }
    browser.drag(found[1], found[1]);
    browser.wait_for_text("slice-place", "2 of 2, at 3000, 0 m");
    assert_eq!(browser.value("document.getElementById('slice-number').value"), "151");
    browser.wait_for_picture_of("results/depth/gathers.sgy");
    browser.choose(IMAGE);
    assert_eq!([marks(&mut browser, yellow), marks(&mut browser, blue)].concat(), found);
    browser.click("#marks", 0.5);
    assert!(marks(&mut browser, yellow).is_empty());

    let grey = browser.colour_at([0.45, 0.5]);
    browser.click("#overlay", 0.7);
    browser.wait_for("location.hash.includes('overlay')");
    let tinted = browser.colour_at([0.45, 0.5]);
    browser.reload();
    assert!(tinted != grey && browser.colour_at([0.45, 0.5]) == tinted, "{tinted:?}");

    fs::rename(rig.path(IMAGE), rig.path("results/depth/first.sgy")).unwrap();
    rig.write("v.bin", 3000_f32.to_le_bytes().repeat(400 * 40));
    rig.run("ECHOLITH migrate job.toml --restart").succeeds();
    let old = format!("{}#file=results/depth/first.sgy&overlay=1", viewer.url);
    browser.open_tab(&old);
    assert_eq!(browser.colour_at([0.45, 0.5]), grey);
    assert!(marks(&mut browser, yellow).is_empty());
    assert!(!browser.read_at(found[0]).contains("Velocity"));
    assert_eq!(browser.value(HAS_OVERLAY), false);
    browser.choose(IMAGE);
    assert_eq!(browser.value(HAS_OVERLAY), true);
    let middle = browser.point_in("#section", [0.45, 0.5]);
    assert!(browser.read_at(middle).contains("Velocity 3000 m/s"));
}

#[test]
fn an_output_folder_stands_for_itself_though_it_holds_a_later_run() {
    let rig = Rig::empty();
    for folder in ["out", "out/trial"] {
        publish_sample(&rig.path(folder));
        rig.write(&format!("{folder}/image.sgy"), "");
    }
    assert_eq!(Viewer::start(&rig.path("out")).listed(), ["image.sgy"]);
    assert_eq!(Viewer::start(&rig.path("")).listed(), ["out/image.sgy"]);
}

#[test]
fn the_totals_are_of_all_the_runs_of_a_job() {
    let rig = Rig::new();
    let migrate = format!("ECHOLITH migrate job.toml {WATCHED} --set output.spacing=[20,10]");
    let run = rig.start(&migrate).under_way();
    signal(run.pid(), Signal::INT);
    run.finish().exits(1);
    let viewer = Viewer::start(&rig.path("out"));
    let early_image = viewer.listed().into_iter().find(|id| id.starts_with("shot-images")).unwrap();
    // An hour stands out from the time that the second run takes.
    let mut first: Value = viewer.json("overview")["status"].take();
    first["elapsed_s"] = json!(3600.0);
    first["ranks"][0]["computing_s"] = json!(7200.0);
    rig.write("out/.view/status.json", first.to_string());

    rig.run(&migrate).succeeds().says("resuming");
    let mut browser = Browser::open(&viewer.url);
    browser.wait_for_text("times", "Elapsed, 2 runs1 h");
    browser.wait_for_text("rank-totals", &format!("Earlier{}2.0 h", rig.reported("shots_resumed")));
    browser.wait_for_text("rank-totals", &format!("All runs{SHOTS}2.0 h"));
    let earlier = viewer.json("overview")["status"]["earlier"].take();
    assert_eq!(earlier["started_unix_s"], first["started_unix_s"]);
    browser.choose(&early_image);
    assert_eq!(browser.value(HAS_OVERLAY), true, "the first run had the same velocity");
}
