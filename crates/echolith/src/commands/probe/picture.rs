//! The probe's plots: each level's messages beside their fit, and each host.

use echolith_engine::units::{duration, rate};
use echolith_picture::{Marker, Panel, draw_figure};
use echolith_planner::Host;
use echolith_probe::Measurements;

pub fn draw(Measurements { cluster, curves, samples }: &Measurements) -> Vec<u8> {
    let levels = cluster.network.levels().zip(curves).map(|((name, level), curve)| {
        let fit = curve.iter().map(|&[bytes, _]| [bytes, 1e6 * level.seconds(bytes)]);
        let measured = curve.iter().map(|&[bytes, seconds]| [bytes, 1e6 * seconds]);
        let fitted =
            format!("Fit: {} and {}", duration(level.seconds(0.0)), rate(level.bytes_per_s));
        Panel::plot(&format!("A message, {}", name.replace('_', " ")), "Bytes", "Time (µs)")
            .points("Measured", Marker::Large, measured)
            .line(&fitted, fit)
            .logarithmic()
            .logarithmic_across()
    });
    let by_host = |title, unit, name, measure: fn(&Host) -> Option<f64>| {
        let hosts = cluster.hosts.iter().zip(0..);
        let values = hosts.filter_map(|(host, at)| Some([f64::from(at), measure(host)?]));
        Panel::plot(title, "Host", unit)
            .named_across(cluster.hosts.iter().map(|host| host.name.clone()))
            .including_zero()
            .points(name, Marker::Large, values)
    };
    let mut hosts = vec![by_host("Kernel rate", "Gpts/s", "", |host| host.kernel_gpts_per_s)];
    if !samples.is_empty() {
        let pairs = samples
            .iter()
            .flat_map(|(&(a, b), it)| [a, b].map(|at| [at as f64, it.bytes_per_s / 1e6]));
        let links =
            by_host("Link rate", "MB/s", "Its own link", |host| Some(host.link_bytes_per_s? / 1e6));
        hosts.push(links.points("To each host that was tried", Marker::Small, pairs));
    }
    let rows = [levels.collect::<Vec<_>>(), hosts].into_iter().filter(|row| !row.is_empty());
    draw_figure("The cluster, as probed", &rows.collect::<Vec<_>>())
}
