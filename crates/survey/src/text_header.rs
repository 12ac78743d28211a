//! What the free text of a SEG-Y file says.

use anyhow::Result;
use echolith_formats::TraceFile;

/// Opens each line of an output's text header that names the map projection.
const MAP: &str = "Map: ";
const MOST_MAP_LINES: usize = 4;
/// A card less its number, and less [`MAP`].
const MAP_COLUMNS: usize = 71;

pub(crate) fn is_by_echolith(text: &[String]) -> bool {
    text.first().is_some_and(|line| line.starts_with("C 1 echolith"))
}

/// A card without its "C 7".
fn content(line: &str) -> &str {
    let numbered =
        line.strip_prefix('C').filter(|rest| rest.starts_with(|c: char| !c.is_alphabetic()));
    numbered.map_or(line, |rest| rest.trim_start().trim_start_matches(char::is_numeric)).trim()
}

/// A line in capitals, with one space before and after each word or number.
fn words(line: &str) -> String {
    let (mut words, mut last) = (String::from(" "), ' ');
    for c in content(line).chars().map(|c| if c.is_alphanumeric() || c == '.' { c } else { ' ' }) {
        let c = if c == '.' && !last.is_numeric() { ' ' } else { c.to_ascii_uppercase() };
        if last != ' ' && (c == ' ' || c.is_alphabetic() != last.is_alphabetic()) {
            words.push(' ');
        }
        words.extend(Some(c).filter(|&c| c != ' '));
        last = c;
    }
    words.trim_end().to_owned() + " "
}

fn has_any(words: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| words.contains(&format!(" {phrase} ")))
}

/// The line that says that a volume's vertical axis is time, unless another says depth. The word
/// "time" alone tells nothing, since programs such as Petrel write it for volumes in depth too.
pub(crate) fn line_saying_time(text: &[String], interval_us: f64) -> Option<&str> {
    const TIME: &[&str] = &[
        "TWT",
        "TWTT",
        "TWO WAY",
        "2 WAY",
        "TIME DOMAIN",
        "DOMAIN TIME",
        "DOMAIN IS TIME",
        "IN TIME",
        "TO TIME",
        "AXIS TIME",
        "AXIS IS TIME",
        "PSTM",
        "TIME MIGRATION",
        "UNIT MS",
        "UNITS MS",
        "UNIT MILLISECONDS",
        "UNITS MILLISECONDS",
        "RMS VELOCITY",
        "RMS VELOCITIES",
        "VRMS",
        "STACKING VELOCITY",
        "STACKING VELOCITIES",
    ];
    const DEPTH: &[&str] = &[
        "DEPTH DOMAIN",
        "DOMAIN DEPTH",
        "DOMAIN IS DEPTH",
        "IN DEPTH",
        "TO DEPTH",
        "AXIS DEPTH",
        "AXIS IS DEPTH",
        "DEPTH STEP",
        "DEPTH INTERVAL",
        "DEPTH INCREMENT",
        "DEPTH SAMPLE",
        "DEPTH SAMPLING",
        "DEPTH CONVERTED",
        "DEPTH CONVERSION",
        "DEPTH MIN",
        "DEPTH MODEL",
        "DEPTH VELOCITY",
        "VELOCITY DEPTH",
        "TVD",
        "TVDSS",
    ];
    /// Words for a step in the processing, which a statement of the domain outweighs.
    const DEPTH_WORK: &[&str] = &["PSDM", "DEPTH MIGRATION", "DEPTH MIGRATED", "FWI", "RTM"];
    let lines: Vec<_> = text.iter().map(|line| (content(line), words(line))).collect();
    let step = interval_us / 1e3;
    let has_step = |words: &str, units: &[&str]| {
        has_any(
            words,
            &["INTERVAL", "RATE", "STEP", "INCREMENT", "SAMPLING", "SAMPLED", "DT", "DZ"],
        ) && units
            .iter()
            .any(|unit| has_any(words, &[&format!("{step} {unit}"), &format!("{step:.1} {unit}")]))
    };
    let says_depth = |words: &str| {
        has_any(words, DEPTH) || has_step(words, &["M", "METRES", "METERS", "FT", "FEET"])
    };
    if lines.iter().any(|(_, words)| says_depth(words)) {
        return None;
    }
    let names_depth_work = lines.iter().any(|(_, words)| has_any(words, DEPTH_WORK));
    let says_time = |words: &str| {
        let is_stated = has_any(words, TIME) && (!names_depth_work || has_any(words, &["DOMAIN"]));
        // As in "trace start time/depth", which describes a field.
        let names_both = has_any(words, &["TIME DEPTH", "OR DEPTH", "TWT DEPTH"]);
        !names_both && (is_stated || has_step(words, &["MS", "MSEC", "MILLISECONDS"]))
    };
    lines.iter().find(|(_, words)| says_time(words)).map(|(line, _)| *line)
}

/// Lines for an output's text header that repeat what the file's say of its map projection.
pub(crate) fn map_lines(file: &TraceFile) -> Result<Vec<String>> {
    /// The most telling first, since there is room for few.
    const RANKS: [&[&str]; 2] = [
        &[
            "CRS",
            "EPSG",
            "UTM",
            "PROJCS",
            "PROJCRS",
            "COORDINATE SYSTEM",
            "COORDINATE REFERENCE SYSTEM",
            "STATE PLANE",
        ],
        &[
            "PROJECTION",
            "GEODETIC",
            "SPHEROID",
            "ELLIPSOID",
            "CENTRAL MERIDIAN",
            "WGS",
            "NAD",
            "ED 50",
            "ETRS",
            "GDA",
        ],
    ];
    /// The standard's form, where nobody filled it in.
    const BLANK: &str = " MAP PROJECTION ZONE ID COORDINATE UNITS ";
    let text = file.text_header()?;
    if is_by_echolith(&text) {
        let own = text.iter().map(|line| content(line)).filter(|line| line.starts_with(MAP));
        return Ok(own.map(str::to_owned).collect());
    }
    let rank = |line: &String| {
        let words = words(line);
        RANKS.iter().position(|rank| has_any(&words, rank) && !BLANK.contains(&words))
    };
    let mut found: Vec<_> = text.into_iter().chain(file.extended_text()?).collect();
    found.retain(|line| rank(line).is_some());
    found.sort_by_cached_key(|line| (rank(line), !content(line).contains(char::is_numeric)));
    let mut lines: Vec<String> = Vec::new();
    for line in &found {
        // A stanza's name says nothing of the map.
        let line = content(line);
        let line =
            line.strip_prefix("((").and_then(|it| it.split_once("))")).map_or(line, |it| it.1);
        for (index, word) in line.split_whitespace().enumerate() {
            match lines.last_mut().filter(|last| index > 0 && last.len() + word.len() < MAP_COLUMNS)
            {
                Some(last) => *last += &format!(" {word}"),
                None => lines.push(word.chars().take(MAP_COLUMNS).collect()),
            }
        }
    }
    Ok(lines.iter().take(MOST_MAP_LINES).map(|line| format!("{MAP}{line}")).collect())
}
