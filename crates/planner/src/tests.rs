//! The simulation against cases that can be worked out by hand, and the cost model's choices.

use crate::*;
use echolith_farm::{Collect, Shape};

const IMAGE_BYTES: usize = 100_000_000;

fn placement(hosts: &str) -> Placement {
    let text = format!("network.within_group = {{ latency_s = 2e-5, bytes_per_s = 1e8 }}\n{hosts}");
    Placement::planned(&Cluster::parse(&text).unwrap(), None, None).unwrap()
}

/// Of 400 shots that take a second each, and light the whole image.
fn forecast_on(placement: &Placement, collect: Collect) -> Forecast {
    let footprints = vec![Footprint::new(0.0..1.0, None); 400];
    let image =
        Image { bytes: IMAGE_BYTES, packed_share: 1.0, pieces: 100, most_pieces: 800, footprints };
    let work = Work {
        collect,
        unpack_s_per_byte: 1e-10,
        ..Work::new(vec![1.0; 400], Results::Stacked(image))
    };
    let mut slots = vec![
        Slots { count: 1, threads: 1, seconds_per_cost: 1.0, prepare_s: 0.0 };
        placement.ranks.len()
    ];
    slots[0].count = 0;
    forecast(placement, &work, &slots)
}

#[track_caller]
fn assert_about(Forecast { seconds, bottleneck, .. }: Forecast, expected: (f64, Bottleneck)) {
    assert!((seconds / expected.0 - 1.0).abs() < 0.03, "{seconds}");
    assert_eq!(bottleneck, expected.1);
}

#[test]
fn links_uplinks_and_shared_cores_each_set_the_time_and_are_named() {
    let nine = "[[host]]\nname = 'n'\ncount = 9\n";
    let link = Bottleneck::Link { host: "n1".into() };
    // 400 images through one link; then 50 shots on each of eight ranks, and one image.
    assert_about(forecast_on(&placement(nine), Collect::Flat), (400.0, link));
    assert_about(forecast_on(&placement(nine), Collect::Tree), (51.0, Bottleneck::Computing));
    let one_machine = placement(&format!("{nine}machine = 'm'\ncores = 2"));
    assert_about(forecast_on(&one_machine, Collect::Tree), (201.0, Bottleneck::SharedCores));
    let far = placement(&format!(
        "{nine}[[group]]\nname = 'g'\nhosts = ['n1']\nuplink_bytes_per_s = 5e7"
    ));
    assert_about(forecast_on(&far, Collect::Flat), (800.0, Bottleneck::Uplink { group: 0 }));
    // The one near rank does a shot a second, and does not wait for the far one, which does a tenth.
    let master = "[[host]]\nname = 'm'\nlink_bytes_per_s = 1e10\n";
    let near = "[[group]]\nname = 'g'\nhosts = ['m', 'n1']\nuplink_bytes_per_s = 1e7";
    let mixed = placement(&format!("{master}[[host]]\nname = 'n'\ncount = 2\n{near}"));
    let seconds = forecast_on(&mixed, Collect::Flat).seconds;
    assert!((400.0 / 1.1..400.0).contains(&seconds), "{seconds}");
}

#[test]
fn small_buffers_take_few_hops_and_large_ones_a_pipeline_or_shared_memory() {
    let best = |hosts: &str, bytes| placement(hosts).estimates(Operation::Reduce, bytes)[0];
    let (many, one) = ("host = [{ name = 'n', count = 32 }]", "host = [{ name = 'n', ranks = 8 }]");
    assert!(matches!(best(many, 16).algorithm.shape, Shape::Flat | Shape::Binomial));
    let large = best(many, IMAGE_BYTES);
    assert!(matches!(large.algorithm.shape, Shape::Chain | Shape::Hierarchical));
    // Each link carries the buffer once.
    assert!((1.0..1.05).contains(&large.seconds), "{}", large.seconds);
    assert!(best(one, IMAGE_BYTES).algorithm.shares_memory);
}

#[test]
fn later_versions_hosts_in_two_groups_and_senseless_numbers_are_refused() {
    for (text, reason) in [
        ("version = 2\nlinks = 1", "reads version 1"),
        ("network.within_group.bytes_per_s = 0", "bytes_per_s is 0"),
        ("network.within_host = { bytes_per_s = 1e9, latency_s = nan }", "latency_s is NaN"),
        ("host = [{ name = 'n', count = 100000 }, { name = 'm' }]", "the limit is"),
        ("host = [{ name = 'n', count = 2 }, { name = 'n1' }]", "two hosts"),
    ] {
        let error = format!("{:#}", Cluster::parse(text).unwrap_err());
        assert!(error.contains(reason), "{error}");
    }
    let twice = "group = [{ name = 'a', hosts = ['n*'] }, { name = 'b', hosts = ['n1'] }]";
    assert!(Cluster::parse(twice).unwrap().groups_of(&["n1".into()]).is_err());
}
