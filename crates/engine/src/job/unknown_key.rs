//! Turns the deserialiser's complaints into advice.
//!
//! The known keys are read from those complaints, so no second list of them has to be kept.

use super::Job;
use anyhow::anyhow;
use toml::{Table, Value};

pub fn explain(error: toml::de::Error) -> anyhow::Error {
    let text = error.to_string();
    let place = text.lines().last().and_then(|line| line.strip_prefix("in `")?.strip_suffix('`'));
    let within = place.map_or(String::new(), |place| format!("{place}."));
    let message = error.message();
    let names = quoted(message);
    match (names.split_first(), place) {
        (Some((key, known)), _) if message.starts_with("unknown field") => {
            let advice = match (home_section(key), nearest(key, known)) {
                (Some(section), _) => format!("did you mean {section}.{key}?"),
                (None, Some(nearest)) => format!("did you mean {within}{nearest}?"),
                (None, None) => String::new(),
            };
            anyhow!("unknown key {within}{key}; {advice} Known here: {}", known.join(", "))
        }
        (Some((key, _)), None) if message.starts_with("missing field") => {
            anyhow!("needs a [{key}] section")
        }
        (Some((key, _)), _) if message.starts_with("missing field") => {
            anyhow!("needs {within}{key}")
        }
        (_, Some(place)) => anyhow!("{place}: {}", in_plain_words(message)),
        (_, None) => anyhow!("{}", in_plain_words(message)),
    }
}

fn quoted(message: &str) -> Vec<&str> {
    message.split('`').skip(1).step_by(2).collect()
}

fn nearest<'a>(key: &str, known: &[&'a str]) -> Option<&'a str> {
    let likeness = |name: &str| strsim::jaro_winkler(&key.to_lowercase(), name);
    known.iter().copied().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}

/// The one section that has a key of exactly this name.
fn home_section(key: &str) -> Option<String> {
    let keys_known_to = |probe: Table| -> Vec<String> {
        let error = probe.try_into::<Job>().err();
        let message = error.as_ref().map_or("", |error| error.message());
        quoted(message).into_iter().skip(1).map(str::to_owned).collect()
    };
    let probe = || Table::from_iter([(String::new(), Value::from(0))]);
    let mut homes = keys_known_to(probe()).into_iter().filter(|section| {
        let keys = keys_known_to(Table::from_iter([(section.clone(), probe().into())]));
        keys.iter().any(|known| known == key)
    });
    homes.next().filter(|_| homes.next().is_none())
}

fn in_plain_words(message: &str) -> String {
    [
        ("unknown variant", "unknown value"),
        ("expected f64", "expected a number"),
        ("expected usize", "expected a whole number, 0 or more"),
        ("expected a sequence", "expected a list in [brackets]"),
    ]
    .into_iter()
    .fold(message.to_owned(), |text, (from, to)| text.replace(from, to))
}
