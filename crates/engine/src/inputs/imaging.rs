//! The inputs of a migration: traces without their source or their direct wave, and the image's grid.

use super::loading::{Files, Suggested};
use super::{GatherLayout, Inputs, image_grid, start};
use crate::job::Job;
use crate::resources::Budget;
use anyhow::{Context, Result, ensure};
use echolith_grid::Volume;
use echolith_imaging::Mute;
use echolith_processing::{Finding, shot_weights, shot_weights_bytes};
use echolith_survey::{Model, Notes, OutputGeometry, ShotsSpec};

/// How a migration differs from others in its inputs.
#[derive(Clone, Copy, Default)]
pub struct Imaging {
    /// Whether the image's vertical axis is two-way time.
    pub is_in_time: bool,
    /// Whether its cost follows the traces and not the shots, so that reciprocity saves nothing.
    pub is_by_trace: bool,
}

impl Imaging {
    pub fn load(self, job: &Job, budget: &mut Budget, notes: &mut Notes) -> Result<Inputs> {
        let model = start::model(job, self.is_in_time, notes)?;
        ensure!(
            !job.migrate.raw || !(job.output.partial_stacks || job.output.illumination),
            "a raw image has no output.partial_stacks or output.illumination; remove them, or migrate.raw"
        );
        let mut inputs = self.load_in(model, job, budget, notes, |inputs, budget, notes| {
            if inputs.model.times.is_none() && !inputs.recorded_seabed().points_m.is_empty() {
                let water = inputs.find_water(None, notes);
                let is_sure =
                    water.disagreement_m.is_none() && inputs.recorded_seabed().has_water_moveout;
                inputs.water = is_sure.then_some(water);
            }
            inputs.smooth(job, notes);
            inputs.correct(job, true, budget, notes)
        })?;
        inputs.middle_offsets_m = inputs.middle_stack_m(job)?;
        inputs.gathers = GatherLayout::of(job, &inputs, !self.is_by_trace, notes)?;
        Ok(inputs)
    }

    /// Loads all but the gathers, with this `model`. Once the records are measured, `prepare` gives
    /// the velocity its last touches, and decides on corrections.
    pub fn load_in(
        self,
        model: Model,
        job: &Job,
        budget: &mut Budget,
        notes: &mut Notes,
        prepare: impl FnOnce(&mut Inputs, &mut Budget, &mut Notes) -> Result<()>,
    ) -> Result<Inputs> {
        let adjust = |spec: &mut ShotsSpec| {
            spec.reciprocity = spec.reciprocity.or(self.is_by_trace.then_some(false));
        };
        let files = Files::open_in(model, job, adjust, budget, notes)?;
        let (mut inputs, suggested) = files.measure(job, |source| &source.imaged, budget, notes)?;
        inputs.is_in_time = self.is_in_time;
        suggested.into_iter().for_each(|suggested| inputs.choose_conditioning(job, suggested));
        prepare(&mut inputs, budget, notes)?;
        inputs.lay_out_image(job)?;
        inputs.settle(job, notes)?;
        inputs.choose_lenders()?;
        if !job.migrate.raw {
            let sources_m: Vec<_> =
                inputs.survey.summaries().iter().map(|it| it.source_m).collect();
            let bytes = inputs.held_bytes()
                + (size_of_val(&sources_m[..]) + shot_weights_bytes(sources_m.len())) as u64;
            budget.take_while_loading("weighting the shots", bytes, "fewer shots need less")?;
            inputs.shot_weights = shot_weights(&sources_m);
        }
        match self.is_in_time {
            true => inputs.output_grid = image_grid::in_time(job, &inputs, notes)?,
            false => inputs.warn_of_coarse_image(notes),
        }
        Ok(inputs)
    }
}

impl Inputs {
    /// Clears the sea in an image. There, RTM turns wide-angle reflections from the seabed into events.
    pub fn mute_water(&self, job: &Job, image: &mut Volume) {
        if let Some(water) =
            self.water.as_ref().filter(|_| job.conditioning.mute_water.unwrap_or(true))
        {
            water.mute(
                image,
                &self.model.velocity.grid,
                &self.recorded_seabed(),
                1500.0 * self.period_s(),
            );
        }
    }

    /// The offsets at which the job's middle stack begins and ends.
    fn middle_stack_m(&self, job: &Job) -> Result<Option<[f64; 2]>> {
        let span = self.survey.tally().offset_m;
        let [low, high] = job
            .output
            .middle_offsets_m
            .unwrap_or([1.0, 2.0].map(|it| span.low + it * span.width() / 3.0));
        let is_inside = span.low < low && low < high && high <= span.high;
        ensure!(
            is_inside || !job.output.partial_stacks,
            "a partial stack would be empty: the offsets are {span} m, and output.middle_offsets_m is [{low}, {high}]"
        );
        Ok(job.output.partial_stacks.then_some([low, high]))
    }

    /// Sets the mute, the band-pass and the gain, wherever the job is silent.
    fn choose_conditioning(&mut self, job: &Job, suggested: Suggested) {
        let Suggested { mute_m_per_s, late_s, gain_power, period_s } = suggested;
        let Some(processing) = &self.processing else { return };
        let (section, source) = (&job.conditioning, &processing.source);
        if let Some(ghosts) = source.designature.as_ref().and_then(|it| it.ghosts) {
            self.survey.allow_stations_at(ghosts.datum_m);
        }
        if section.mute_m_per_s.is_none() && section.mute.unwrap_or(true) {
            // Statics that raised the stations to a datum have delayed the direct wave.
            let late_s = late_s + self.survey.tally().statics.to_datum_s.high.max(0.0);
            let mute = section.mute_at(mute_m_per_s, period_s, late_s);
            let value = format!("at {} m/s plus {:.3} s", mute.m_per_s, mute.lag_s);
            let evidence =
                format!("the first arrivals cross the spread at {:.0} m/s", processing.speed_m_s);
            let keys = "conditioning.mute_m_per_s, conditioning.mute";
            self.findings.push(Finding::new("mute", value, evidence, keys));
            self.conditioning.mute = Some(mute);
        }
        if source.is_estimated && section.band_hz.is_none() {
            // Removing the signature brings up drift and hiss beyond its band.
            let corners_hz =
                [0.02, 0.08, 1.3, 1.5].map(|share| (10.0 * share * self.max_hz).ceil() / 10.0);
            self.conditioning.band_hz = Some(corners_hz);
        }
        // It fades in while the other has hardly begun to.
        let early = |mute: Mute| Mute { taper_s: mute.taper_s / 3.0, ..mute };
        self.early_mute = self.conditioning.mute.map(early);
        if section.gain_power.is_none() && section.q.is_none() && gain_power > 0.0 {
            let value = format!("by time to the power {gain_power}");
            let evidence = "reflections fall by that much more than their spreading";
            self.findings.push(Finding::new("gain", value, evidence, "conditioning.gain_power"));
            self.conditioning.gain_power = gain_power;
        }
    }

    /// Sets the image's grid and the aperture.
    fn lay_out_image(&mut self, job: &Job) -> Result<()> {
        let (is_refined, in_time) = (!job.migrate.raw, self.is_in_time);
        let (model, survey) = (&self.model, &self.survey);
        let own = if is_refined { model.imaged_grid(survey) } else { model.file_grid };
        if let Some(path) = &job.output.like {
            let mut like =
                OutputGeometry::load(path, &job.velocity, in_time).context("output.like")?;
            like.geometry.time_datum_m = Some(model.velocity.grid.origin_m[2]);
            like.geometry.adopt_projection(survey)?;
            let named = || format!("output.like: {}", path.display());
            self.output_grid = like.grid_in(model, in_time).with_context(named)?;
            self.like = Some(like);
        } else if job.output.spacing.is_some() || !is_refined {
            self.output_grid = image_grid::stated(job, self, own)?;
        } else {
            let (grid, finding) = image_grid::refined(self, own)?;
            self.output_grid = grid;
            self.findings.push(finding);
        }

        if is_refined && job.propagation.aperture_m.is_none() {
            let last_s =
                survey.summaries().iter().fold(f64::MIN, |last_s, it| last_s.max(it.end_s));
            let record_s = (last_s - self.conditioning.fired_s).max(0.0);
            let reach_m =
                echolith_processing::aperture_m(&model.velocity, self.stations_m(), record_s);
            self.aperture_m = reach_m.max(self.aperture_m.min(4.0 * reach_m)).ceil();
            let evidence = format!(
                "a reflector of up to 75 degrees that far away returns within {record_s:.2} s"
            );
            let value = format!("{} m", self.aperture_m);
            self.findings.push(Finding::new("aperture", value, evidence, "propagation.aperture_m"));
        }
        Ok(())
    }

    fn warn_of_coarse_image(&self, notes: &mut Notes) {
        let (step_m, usable_hz) = (self.output_grid.spacing_m[2], self.usable_hz());
        let held_hz = self.velocity_m_per_s().low / (4.0 * step_m);
        // Above this share of the band, a wavelet has little left.
        if held_hz < 0.6 * usable_hz {
            notes.warn(format!(
                "the image's depth step of {step_m} m holds only {held_hz:.1} Hz where the model is \
                 slowest, and the traces are used up to {usable_hz:.1} Hz; output.spacing sets a \
                 finer one"
            ));
        }
    }
}
