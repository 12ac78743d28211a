//! All that a job reads and measures, checked before any computing.

mod as_read;
mod corrections;
mod description;
mod gather_layout;
mod identity;
mod image_grid;
mod imaging;
mod loading;
mod measuring;
mod modelled;
mod multiples;
mod parameters;
mod shot_files;
pub mod start;
mod wavelet;
mod wavelet_file;

pub use as_read::AsRead;
pub use description::{RUN_LINE, TRIAL_LINE};
pub use gather_layout::{GatherLayout, by_offset};
pub use identity::{SHOT_FILES, digest};
pub use image_grid::midpoint_spacing_m;
pub use imaging::Imaging;
pub use loading::Files;
pub use measuring::evenly;
pub use multiples::Neighbours;
pub use shot_files::Content;

use crate::error::bad_input;
use crate::replacing::file_identity;
use crate::units::float_bytes;
use anyhow::{Result, anyhow, ensure};
use echolith_farm::TeamSize;
use echolith_grid::{Gather, Grid};
use echolith_imaging::{Acoustics, Band, Conditioning, Mute, Wavelet};
use echolith_inversion::Physics;
use echolith_processing::{Air, Attenuation, Finding, Processing, Water};
use echolith_survey::{Model, OutputGeometry, SampleCheck, ShotSummary, Span, Survey};
use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use std::path::PathBuf;

/// Rank 0 makes it and sends it to the others, so that all agree on what was measured.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Inputs {
    pub model: Model,
    parameters: Vec<parameters::Parameter>,
    pub survey: Survey,
    /// On which the image is computed, and that of the volume on which it is written, if they differ.
    pub output_grid: Grid,
    pub like: Option<OutputGeometry>,
    pub gathers: GatherLayout,
    /// Where the middle of three partial stacks begins and ends, if there are any.
    pub middle_offsets_m: Option<[f64; 2]>,
    /// Whether the image's vertical axis is two-way time.
    pub is_in_time: bool,
    /// Whether the shots' recorded traces are used, or only their stations.
    pub has_traces: bool,
    /// That the traces have once they are processed.
    pub wavelet: Wavelet,
    wavelet_file: Option<PathBuf>,
    pub mask_file: Option<PathBuf>,
    /// None if nothing was measured.
    pub processing: Option<Processing>,
    pub corrections: corrections::Corrections,
    q_file: Option<PathBuf>,
    pub conditioning: Conditioning,
    /// Applied before the conditioning's filters, which would smear the direct wave past its mute.
    early_mute: Option<Mute>,
    /// One for each shot, or none if traces are not weighted.
    pub shot_weights: Vec<f32>,
    /// The job's, or else what the records need.
    pub max_hz: f64,
    pub aperture_m: f64,
    pub free_surface: bool,
    /// Whether the records' amplitudes are a modeller's, and so can be fitted as they are.
    pub is_synthetic: bool,
    /// The same for all results of the same inputs and settings.
    pub run_id: String,
    /// How many ranks share each shot.
    pub team: TeamSize,
    /// The rest is for rank 0 alone.
    #[serde(skip)]
    pub identity: identity::Identity,
    /// Shots that a finished run has stacked, and that `survey` leaves out: a checksum and a weight each.
    #[serde(skip)]
    pub stacked_before: Vec<(u64, f32)>,
    #[serde(skip)]
    pub samples: Option<SampleCheck>,
    #[serde(skip)]
    pub findings: Vec<Finding>,
    /// A line for each sampled shot that has faults.
    #[serde(skip)]
    pub edits: Vec<String>,
    #[serde(skip)]
    pub air: Option<Air>,
    /// The sea, if the records and the velocity agree on it.
    #[serde(skip)]
    water: Option<Water>,
}

impl Inputs {
    /// What a rank holds of them.
    pub fn held_bytes(&self) -> u64 {
        self.model.held_bytes() as u64 + self.sent_bytes()
    }

    /// The same, less the velocity.
    pub fn sent_bytes(&self) -> u64 {
        let parameters = self.parameters.iter().flat_map(|it| &it.volume).map(|it| it.values.len());
        (self.survey.held_bytes() + self.corrections.held_bytes()) as u64
            + float_bytes(parameters.sum::<usize>() + self.shot_weights.len())
    }

    /// What editing a shot and removing its source take, beside the shot itself.
    pub fn processing_bytes(&self, shot: &ShotSummary) -> u64 {
        let (&ShotSummary { traces, samples, interval_s, .. }, threads) =
            (shot, rayon::current_num_threads());
        let (processing, own) = (self.processing.as_ref(), &self.corrections);
        let bytes = processing
            .map_or(0, |it| it.working_bytes(traces, samples, interval_s, threads))
            + own.multiples.as_ref().map_or(0, |it| it.working_bytes(shot))
            + own.attenuation.as_ref().map_or(0, |_| Attenuation::working_bytes(samples, threads));
        bytes as u64
    }

    pub fn mute_early(&self, gather: &mut Gather) {
        let (fired_s, mute) = (self.conditioning.fired_s, self.early_mute);
        Conditioning { fired_s, mute, ..Conditioning::default() }
            .apply(gather, &self.model.velocity);
    }

    /// What writing and drawing an image take, beside the image itself.
    pub fn writing_bytes(&self) -> u64 {
        let drawing =
            echolith_picture::drawing_bytes(&self.output_grid, rayon::current_num_threads());
        // A picture of less than two thirds of it is drawn from a copy.
        let copy = float_bytes(self.output_grid.cells()) * 2 / 3;
        copy + (drawing + self.like.as_ref().map_or(0, OutputGeometry::resampled_bytes)) as u64
    }

    /// The job's velocity with its other parameters.
    pub fn medium(&self) -> echolith_imaging::Model<'_> {
        let parameters = self.parameters.iter().map(|it| (it.name.as_str(), it.values())).collect();
        echolith_imaging::Model { velocity: &self.model.velocity, parameters }
    }

    pub fn shot_weight(&self, shot: usize) -> f32 {
        self.shot_weights.get(shot).copied().unwrap_or(1.0)
    }

    /// Leaves out the shots that are marked. The others count from 0 again.
    pub fn leave_out(&mut self, is_left_out: &[bool]) {
        let [mut shots, mut weights] = [is_left_out.iter(), is_left_out.iter()];
        self.survey.retain(|_| shots.next() == Some(&false));
        self.shot_weights.retain(|_| weights.next() == Some(&false));
    }

    /// About the dominant one.
    pub fn period_s(&self) -> f64 {
        Band { max_hz: self.max_hz }.period_s()
    }

    /// About how deep the stations lie.
    pub fn stations_m(&self) -> f64 {
        let tally = self.survey.tally();
        [tally.source_depth_m, tally.receiver_depth_m]
            .map(|it| it.low + it.high)
            .iter()
            .sum::<f64>()
            / 4.0
    }

    fn check_conditioning(&self) -> Result<()> {
        let Conditioning { band_hz, point_to_line, .. } = self.conditioning;
        ensure!(
            !(point_to_line && self.model.velocity.grid.is_3d()),
            "conditioning.point_to_line is for 2-D models, and this one is 3-D"
        );
        ensure!(
            band_hz.is_none_or(|[lowest_hz, ..]| lowest_hz < self.nyquist_hz().min(self.max_hz)),
            "conditioning.band_hz passes nothing: the traces hold up to {} Hz, and waves are \
             computed up to {} Hz",
            self.nyquist_hz(),
            self.max_hz
        );
        let nearest_m = [self.survey.tally().offset_m.low, 0.0, 0.0];
        if let Some(mute_end_s) = self.conditioning.mute_end_s([0.0; 3], nearest_m) {
            ensure!(
                self.survey.summaries().iter().any(|shot| shot.end_s > mute_end_s),
                "the mute lasts until {mute_end_s:.3} s or later, and so covers every trace; see \
                 conditioning.mute_m_per_s, and conditioning.mute_lag_s, which is in seconds"
            );
        }
        Ok(())
    }

    /// What the job says of its waves and its traces.
    pub fn physics(&self) -> Physics {
        let Self { max_hz, aperture_m, free_surface, conditioning, .. } = *self;
        let wavelet = self.wavelet.clone();
        Physics { wavelet, max_hz, aperture_m, free_surface, conditioning, images_layers: false }
    }

    /// How this job's waves are propagated.
    pub fn acoustics(&self) -> Result<Acoustics<'_>> {
        self.physics().acoustics(&self.medium()).map_err(bad_input)
    }

    pub fn velocity_m_per_s(&self) -> Span {
        self.model.velocity.values.iter().map(|&value| f64::from(value)).collect()
    }

    /// Of the most coarsely sampled shot.
    fn nyquist_hz(&self) -> f64 {
        self.survey.summaries().iter().map(|shot| 0.5 / shot.interval_s).fold(f64::MAX, f64::min)
    }

    /// The highest frequency that the sampling, the band-pass and the computing grid all carry.
    pub fn usable_hz(&self) -> f64 {
        let passed_hz = self.conditioning.band_hz.map_or(f64::MAX, |[.., top_hz]| top_hz);
        self.max_hz.min(self.nyquist_hz()).min(passed_hz)
    }

    /// Every data file that the job reads.
    pub fn files(&self) -> Vec<PathBuf> {
        let like = self.like.iter().flat_map(|like| &like.geometry.files);
        let others = self
            .model
            .files
            .iter()
            .chain(&self.wavelet_file)
            .chain(&self.mask_file)
            .chain(&self.q_file)
            .chain(like);
        others
            .chain(self.parameters.iter().flat_map(|it| &it.file))
            .cloned()
            .chain(self.survey.files())
            .collect()
    }

    /// The first of `paths` that is one of the job's files, under whatever name.
    pub fn find_among(&self, paths: impl IntoIterator<Item = PathBuf>) -> Option<PathBuf> {
        let identity = |path: &PathBuf| file_identity(path);
        let read: HashSet<_> = self.files().iter().filter_map(identity).collect();
        paths.into_iter().find(|path| identity(path).is_some_and(|file| read.contains(&file)))
    }

    pub fn refuse_to_overwrite(&self, outputs: impl IntoIterator<Item = PathBuf>) -> Result<()> {
        self.find_among(outputs).map_or(Ok(()), |path| {
            Err(bad_input(anyhow!(
                "{} is an input of this job, whose result would overwrite it; set output.dir",
                path.display()
            )))
        })
    }
}
