//! A first velocity from a profile or from stacking velocities, and stretching between time and depth.
//!
//! In a constant gradient all of these are known exactly.

use super::{GRID, read, site, write};
use crate::cluster::rig::Rig;
use echolith_grid::{Grid, Volume, relative_error};
use echolith_survey::{Model, Notes, VelocitySpec};

const TOP_M_S: f64 = 1600.0;
const GRADIENT_PER_S: f64 = 0.8;

fn interval_m_s([.., z]: [f64; 3]) -> f64 {
    TOP_M_S + GRADIENT_PER_S * z
}

fn two_way_s(depth_m: f64) -> f64 {
    2.0 * (GRADIENT_PER_S * depth_m / TOP_M_S).ln_1p() / GRADIENT_PER_S
}

fn rms_m_s(time_s: f64) -> f64 {
    let exponent = GRADIENT_PER_S * time_s + 1e-9;
    TOP_M_S * (exponent.exp_m1() / exponent).sqrt()
}

fn result(rig: &Rig) -> Volume {
    let spec = VelocitySpec { file: rig.path("out/velocity.sgy"), ..VelocitySpec::default() };
    let velocity = Model::load(&spec, &mut Notes::default()).unwrap().velocity;
    Volume { grid: velocity.grid, values: velocity.values.to_vec() }
}

/// The largest error of the job's first velocity from 100 to 900 m, as a share of the `true_m_s`.
#[track_caller]
fn worst_error(rig: &Rig, true_m_s: impl Fn([f64; 3]) -> f64) -> f64 {
    let flags = "--restart --set tomo.iterations=0 --set trial.every=8";
    rig.run(&format!("ECHOLITH tomo job.toml {flags}")).succeeds();
    let velocity = result(rig);
    let samples = velocity.values.iter().enumerate().map(|it| (velocity.grid.point_m(it.0), *it.1));
    let inner = samples.filter(|(at, _)| (100.0..900.0).contains(&at[2]));
    inner.map(|(at, m_s)| (f64::from(m_s) / true_m_s(at) - 1.0).abs()).reduce(f64::max).unwrap()
}

#[test]
fn a_profile_picks_and_a_volume_of_stacking_velocities_give_the_same_earth() {
    let rig = site("velocity.profile = [[0, 1600], [1000, 2400]]");
    assert!(worst_error(&rig, interval_m_s) < 1e-5);

    let rig = site("velocity = { file = 'picks.csv', kind = 'rms' }");
    let times_s = [0.1, 0.25, 0.45, 0.6, 0.85, 1.0, 1.2];
    let rows = |x_m: f64, factor: f64| {
        let row = |&it: &f64| format!("{x_m},{},{:.0}\r\n", 1e3 * it, factor * rms_m_s(it));
        times_s.iter().map(row).collect::<String>()
    };
    rig.write("picks.csv", format!("\u{feff}x,time (ms),vrms\r\n{}", rows(1500.0, 1.0)));
    let error = worst_error(&rig, interval_m_s);
    assert!(error < 0.02, "{error}");
    rig.write("picks.csv", rows(2500.0, 1.1) + &rows(500.0, 1.0));
    let error = worst_error(&rig, |at @ [x, ..]| {
        interval_m_s(at) + 0.1 * TOP_M_S * ((x - 500.0) / 2000.0).clamp(0.0, 1.0)
    });
    assert!(error < 0.02, "{error}");
    rig.write("picks.csv", "cdp,time,vrms\n10,0.5,1700\n10,1.0,1900\n");
    rig.run("ECHOLITH check job.toml").exits(2).says("places its picks by number");
    rig.write("picks.csv", "vrms,time,x\n1700,0.5,1500\n1900,1.0,1500\n");
    rig.run("ECHOLITH check job.toml").exits(2).says("in that order");

    // Dix's plain formula would turn this ripple of 0.5% into one of over 20%.
    let rig = site("velocity = { file = 'rms.sgy', kind = 'rms' }");
    let grid = Grid { spacing_m: [100.0, 100.0, 0.01], shape: [31, 1, 121], ..GRID };
    let rippled = |[.., time_s]: [f64; 3]| rms_m_s(time_s) * (1.0 + 0.005 * (150.0 * time_s).sin());
    let volume = Volume::from_fn(grid, |at| rippled(at) as f32);
    let model = Model::from_volume(volume.clone());
    model.write_time_volume(&rig.path("rms.sgy"), &volume, &[]).unwrap();
    let error = worst_error(&rig, interval_m_s);
    assert!(error < 0.03, "{error}");
}

#[test]
fn with_no_velocity_the_records_give_one() {
    let rig = site("");
    rig.run("ECHOLITH migrate job.toml").exits(2).says("`echolith tomo` builds one");
    rig.run("ECHOLITH tomo job.toml --set tomo.iterations=0").succeeds();
    let (found, truth) =
        (rig.report()["stacking_velocities"].clone(), |z| super::smooth(1.0, 0.0, [0.0, 0.0, z]));
    let picks: Vec<[f64; 2]> = serde_json::from_value(found).unwrap();
    for bed_m in super::BEDS_M {
        let layers = || (0..bed_m as u32).map(|z| truth(f64::from(z) + 0.5));
        let time_s: f64 = layers().map(|m_s| 2.0 / m_s).sum();
        let expected_m_s = (2.0 * layers().sum::<f64>() / time_s).sqrt();
        let [_, m_s] = *picks.iter().find(|pick| pick[0] >= time_s).unwrap();
        assert!((m_s / expected_m_s - 1.0).abs() < 0.04, "{m_s} for {expected_m_s} at {bed_m} m");
    }
    assert!(rig.path("out/semblance.png").exists());
    let velocity = result(&rig);
    let [water, rock] = [-12.0, 12.0].map(|by| velocity.at([1500.0, 0.0, super::SEABED_M + by]));
    assert!((water - 1500.0).abs() < 10.0 && rock > 1570.0, "{water}, {rock}");
}

#[test]
fn an_image_and_a_velocity_go_to_time_and_back() {
    let rig = Rig::empty();
    let pulse = |z: f64| (1.0 - 2.0 * (z / 25.0).powi(2)) * (-(z / 25.0).powi(2)).exp();
    write(&rig, "v.sgy", GRID, interval_m_s);
    write(&rig, "image.sgy", GRID, |[.., z]| pulse(z - 600.0));
    let convert = |words: &str| rig.run(&format!("ECHOLITH convert {words}"));
    for name in ["image", "v"] {
        convert(&format!("{name}.sgy {name}-t.sgy --to time --velocity v.sgy --step 0.002"))
            .succeeds();
        convert(&format!("{name}-t.sgy back.sgy --to depth --velocity v.sgy --step 10")).succeeds();
        let [back, first] = ["back.sgy", &format!("{name}.sgy")].map(|it| read(&rig, it));
        assert!(relative_error(&back[..99], &first[..99]) < 0.01, "{name}");
    }
    let [image, velocity] = ["image-t.sgy", "v-t.sgy"].map(|it| read(&rig, it));
    let peak = (0..image.len() / 301).max_by(|&a, &b| image[a].total_cmp(&image[b])).unwrap();
    assert!((0.002 * peak as f64 - two_way_s(600.0)).abs() <= 0.0011, "{peak}");
    assert!((f64::from(velocity[peak]) / interval_m_s([600.0; 3]) - 1.0).abs() < 0.003);

    // A velocity in time needs no other.
    convert("v-t.sgy back.sgy --to depth --velocity v-t.sgy --step 10").succeeds();
    assert!(relative_error(&read(&rig, "back.sgy")[..99], &read(&rig, "v.sgy")[..99]) < 0.002);
    convert("image-t.sgy twice.sgy --to time --velocity v.sgy").exits(2).says("in time already");
    convert("image.sgy v.sgy --to time --velocity v.sgy --force").exits(2).says("is an input");
    convert("v.sgy image.sgy --to time --velocity v.sgy").exits(2).says("--force");
}
