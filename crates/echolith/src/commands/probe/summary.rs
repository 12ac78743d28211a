//! The probe's findings as tables, and the hosts and links that lag.

use echolith_engine::units::{bytes, duration, rate, table};
use echolith_planner::{Cluster, Host, Level};
use echolith_probe::{Transform, median};

/// A rate below this share of the median lags.
const SLOW: f64 = 0.75;
/// The table shows this many hosts; the file has all.
const MOST_HOSTS_SHOWN: usize = 32;

pub fn laggards(cluster: &Cluster) -> Vec<String> {
    type Measure = (&'static str, fn(&Host) -> Option<f64>);
    let measures: [Measure; 3] = [
        ("link", |host| host.link_bytes_per_s),
        ("memory", |host| host.memory_bytes_per_s),
        ("kernel", |host| host.kernel_gpts_per_s),
    ];
    let mut texts = Vec::new();
    for (what, measure) in measures {
        let typical = median(cluster.hosts.iter().filter_map(measure));
        for host in &cluster.hosts {
            if let Some(share) = measure(host).map(|it| it / typical).filter(|&share| share < SLOW)
            {
                let percent = 100.0 * share;
                texts.push(format!(
                    "{} is slow: its {what} has {percent:.0}% of the median rate",
                    host.name
                ));
            }
        }
    }
    let link = median(cluster.hosts.iter().filter_map(|host| host.link_bytes_per_s));
    for group in &cluster.groups {
        if let Some(uplink) = group.uplink_bytes_per_s.filter(|&uplink| uplink < SLOW * link) {
            let (name, uplink, link) = (&group.name, rate(uplink), rate(link));
            texts.push(format!(
                "the link out of {name} is slow: {uplink} for all its hosts, which have {link} each"
            ));
        }
    }
    texts
}

fn or_dash<T>(value: Option<T>, show: impl Fn(T) -> String) -> String {
    value.map_or("-".into(), show)
}

fn row(cells: &[&str]) -> Vec<String> {
    cells.iter().map(|&cell| cell.into()).collect()
}

fn hosts(cluster: &Cluster) -> Vec<Vec<String>> {
    let names = ["host", "ranks", "cores", "caches", "memory", "its rate", "GPU", "kernel", "link"];
    let mut rows = vec![row(&names)];
    rows.extend(cluster.hosts.iter().take(MOST_HOSTS_SHOWN).map(|host| {
        let caches: Vec<_> = host.cache_bytes.iter().map(|it| format!("{}", it / 1024.0)).collect();
        vec![
            host.name.clone(),
            or_dash(host.ranks, |ranks| ranks.to_string()),
            or_dash(host.cores, |cores| cores.to_string()),
            or_dash((!caches.is_empty()).then_some(&caches), |it| it.join(", ") + " KiB"),
            or_dash(host.memory_bytes, bytes),
            or_dash(host.memory_bytes_per_s, rate),
            or_dash(host.gpu.clone(), |gpu| gpu),
            or_dash(host.kernel_gpts_per_s, |it| format!("{it:.2} Gpts/s")),
            or_dash(host.link_bytes_per_s, rate),
        ]
    }));
    let hidden = cluster.hosts.len().saturating_sub(MOST_HOSTS_SHOWN);
    rows.extend((hidden > 0).then(|| vec![format!("{hidden} more")]));
    rows
}

fn levels(cluster: &Cluster) -> Vec<Vec<String>> {
    fn percent(share: Option<f64>) -> String {
        or_dash(share, |share| format!("{:.0}%", 100.0 * share))
    }
    type Line = (&'static str, fn(&Level) -> String, &'static str);
    let lines: [Line; 13] = [
        ("latency", |it| duration(it.latency_s), "on the way (LogGP's L)"),
        ("overhead", |it| duration(it.overhead_s), "at each end (o)"),
        ("gap", |it| duration(it.gap_s), "between small messages (g)"),
        ("rate", |it| rate(it.bytes_per_s), "of a large message (1/G)"),
        ("error of the fit", |it| percent(it.fit_error), "over all sizes; a burst makes it large"),
        ("eager limit", |it| or_dash(it.eager_bytes, bytes), "larger messages need a handshake"),
        ("burst", |it| bytes(it.burst_bytes), "passes an idle link above its rate"),
        ("copying", |it| or_dash(it.cpu_bytes_per_s, rate), "that one core could keep up"),
        ("many to one", |it| percent(it.many_to_one), "of the rate, for all senders together"),
        ("both directions", |it| percent(it.both_ways), "of the rate, each way"),
        ("eight in flight", |it| percent(it.in_flight), "of the rate, together"),
        ("late receiver", |it| percent(it.late_receiver), "has arrived before it is asked for"),
        ("while computing", |it| percent(it.while_computing), "arrives with no call to MPI"),
    ];
    let all = || cluster.network.levels();
    let names = all().map(|(name, _)| name.replace('_', " "));
    let mut rows = vec![[String::new()].into_iter().chain(names).collect()];
    for (name, show, meaning) in lines {
        let values = all().map(|(_, level)| show(level));
        rows.push([name.into()].into_iter().chain(values).chain([meaning.into()]).collect());
    }
    rows
}

pub fn to_text(cluster: &Cluster, transform: Option<&Transform>) -> String {
    let mut text = format!("Hosts\n{}", table(&hosts(cluster)));
    if cluster.hosts.len() > 1 {
        let groups = cluster.groups.iter().map(|group| {
            let uplink = group.uplink_bytes_per_s.map_or("no limit found".into(), rate);
            vec![group.name.clone(), uplink, group.hosts.join(" ")]
        });
        let rows: Vec<_> =
            [row(&["", "link to the others", "hosts"])].into_iter().chain(groups).collect();
        text += &format!("\nGroups\n{}", table(&rows));
    }
    if cluster.has_rates() {
        text += &format!("\nNetwork\n{}", table(&levels(cluster)));
    }
    if let Some(Transform { side, error, runs }) = transform {
        let mut rows = vec![row(&["all-to-all", "predicted", "measured", "whole transform"])];
        for (exchange, times_s) in runs {
            rows.push([exchange.name().into()].into_iter().chain(times_s.map(duration)).collect());
        }
        text += &format!(
            "\nFFT of {side}³ cells over all ranks, correct to {error:.0e}\n{}",
            table(&rows)
        );
    }
    text
}
