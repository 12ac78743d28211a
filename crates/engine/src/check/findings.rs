//! What `echolith check` prints. The field names are its JSON keys.

use crate::details::{Details, Sampling, range};
use crate::inputs::Inputs;
use crate::resources::ResourcePlan;
use crate::units::bytes;
use echolith_processing::Finding;
use echolith_survey::{Dropped, Notes, Span};
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Serialize)]
pub struct Checked {
    #[serde(flatten)]
    pub notes: Notes,
    measured: Vec<Finding>,
    /// Of the sampled shots.
    edits: Vec<String>,
    shots: usize,
    traces_used: usize,
    /// By reason, over the whole survey.
    traces_dropped: BTreeMap<&'static str, u64>,
    /// Traces whose samples were looked at, and so may be counted as `not_finite`.
    traces_sampled: usize,
    offset_m: [f64; 2],
    source_depth_m: [f64; 2],
    receiver_depth_m: [f64; 2],
    record_s: [f64; 2],
    velocity_m_per_s: [f64; 2],
    model_grid: Sampling,
    image_grid: Sampling,
    #[serde(flatten)]
    computing: Details,
    aperture_m: f64,
    max_hz: f64,
    usable_hz: f64,
    peak_memory_bytes: u64,
    #[serde(flatten)]
    inversion: Details,
    pictures: Vec<String>,
    #[serde(skip)]
    arrangement: String,
}

impl Checked {
    pub(super) fn new(
        inputs: &Inputs,
        plan: &ResourcePlan,
        computing: Details,
        inversion: Details,
        pictures: Vec<String>,
    ) -> Self {
        let storage = plan.storage.as_ref().map_or(String::new(), |words| format!(", {words}"));
        let (shots, tally) = (inputs.survey.summaries(), inputs.survey.tally());
        let samples = inputs.samples.unwrap_or_default();
        let chosen: usize = shots.iter().map(|shot| shot.traces).sum();
        let by_header = tally.dropped.iter().map(|(reason, &(count, _))| {
            let name = match reason {
                Dropped::TraceId => "dead_or_auxiliary",
                Dropped::NoCoordinates => "no_coordinates",
                Dropped::SourceOutside => "source_outside_model",
                Dropped::ReceiverOutside => "receiver_outside_model",
                Dropped::OnFreeSurface => "on_free_surface",
                Dropped::Offset => "outside_offset_range",
            };
            (name, count)
        });
        let others = [
            ("not_finite", samples.not_finite as u64),
            ("outside_trial", tally.usable - chosen as u64),
        ];
        let ends = |span: Span| [span.low, span.high];
        Self {
            notes: Notes::default(),
            measured: inputs.findings.clone(),
            edits: inputs.edits.clone(),
            shots: inputs.survey.reciprocal_shots().unwrap_or(shots.len()),
            traces_used: chosen - samples.not_finite,
            traces_dropped: by_header.chain(others).filter(|&(_, count)| count > 0).collect(),
            traces_sampled: samples.traces_read,
            offset_m: ends(tally.offset_m),
            source_depth_m: ends(tally.source_depth_m),
            receiver_depth_m: ends(tally.receiver_depth_m),
            record_s: ends(shots.iter().flat_map(|shot| [shot.start_s, shot.end_s]).collect()),
            velocity_m_per_s: ends(inputs.velocity_m_per_s()),
            model_grid: Sampling::of(&inputs.model.velocity.grid),
            image_grid: Sampling::of(&inputs.output_grid).in_time(inputs.is_in_time),
            computing,
            aperture_m: inputs.aperture_m,
            max_hz: inputs.max_hz,
            usable_hz: inputs.usable_hz(),
            peak_memory_bytes: plan.memory_bytes,
            inversion,
            pictures,
            arrangement: format!("{} {} at a time{storage}", plan.slots, plan.task_name),
        }
    }

    pub fn to_text(&self) -> String {
        let mut rows =
            vec![("shots", self.shots.to_string()), ("traces used", self.traces_used.to_string())];
        for (reason, count) in &self.traces_dropped {
            rows.push(("traces left out", format!("{count}, {}", reason.replace('_', " "))));
        }
        if (1..self.traces_used).contains(&self.traces_sampled) {
            rows.push(("samples read of", format!("{} traces", self.traces_sampled)));
        }

        rows.extend([
            ("offsets", range(self.offset_m) + " m"),
            ("source depths", range(self.source_depth_m) + " m"),
            ("receiver depths", range(self.receiver_depth_m) + " m"),
            ("record time", range(self.record_s) + " s"),
            ("velocities", range(self.velocity_m_per_s.map(f64::round)) + " m/s"),
            ("model", self.model_grid.to_text()),
            ("image", self.image_grid.to_text()),
            ("aperture", range([self.aperture_m; 2]) + " m"),
        ]);
        rows.extend(self.computing.rows.clone());
        rows.extend([
            ("usable frequency", format!("up to {:.1} Hz", self.usable_hz)),
            (
                "memory",
                format!("at most {}; {}", bytes(self.peak_memory_bytes as f64), self.arrangement),
            ),
        ]);
        rows.extend(self.inversion.rows.clone());
        rows.extend(self.pictures.iter().map(|path| ("picture", path.clone())));
        let assumptions = self.notes.assumptions.iter().map(|text| format!("  {text}\n"));
        let rows = rows.iter().map(|(name, value)| format!("  {name:<18}{value}\n"));
        let measured = self.measured.iter().map(|Finding { name, value, evidence, key }| {
            format!("  {name:<18}{value}\n  {:<18}{evidence}\n  {:<18}set by {key}\n", "", "")
        });
        let sections = [
            ("Assumed", String::from_iter(assumptions)),
            ("Measured", String::from_iter(measured)),
            (
                "Edited, in the sampled shots",
                self.edits.iter().map(|it| format!("  {it}\n")).collect(),
            ),
            ("Found", String::from_iter(rows)),
        ];
        let sections = sections.iter().filter(|(_, text)| !text.is_empty());
        sections.map(|(title, text)| format!("{title}\n{text}")).collect::<Vec<_>>().join("\n")
    }
}
