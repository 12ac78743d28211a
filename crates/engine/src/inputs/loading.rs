//! The steps that read a job's files, measure its records, and settle what it leaves to defaults.
//!
//! A method opens the [`Files`], measures them or not, adjusts the [`Inputs`], and settles them.

use super::identity::Identity;
use super::parameters::Parameter;
use super::{Inputs, measuring, start, wavelet};
use crate::job::Job;
use crate::resources::Budget;
use crate::units::float_bytes;
use anyhow::{Context, Result};
use echolith_processing::{Measured, Pulse, RecordedSeabed, Source, Water};
use echolith_survey::{Model, Notes, ShotsSpec, Survey};

/// A job's velocity and the index of its shots, as they are read.
pub struct Files {
    pub model: Model,
    parameters: Vec<Parameter>,
    survey: Survey,
    identity: Identity,
}

/// What the records suggest for a migration's mute and gain.
pub struct Suggested {
    pub mute_m_per_s: f64,
    pub late_s: f64,
    pub gain_power: f64,
    /// The wavelet's.
    pub period_s: f64,
}

impl Files {
    /// `adjust` changes how `[shots]` is read.
    pub fn open(
        job: &Job,
        adjust: impl FnOnce(&mut ShotsSpec),
        budget: &mut Budget,
        notes: &mut Notes,
    ) -> Result<Self> {
        Self::open_in(start::model(job, false, notes)?, job, adjust, budget, notes)
    }

    /// The same with this `model` for the job's own.
    pub fn open_in(
        mut model: Model,
        job: &Job,
        adjust: impl FnOnce(&mut ShotsSpec),
        budget: &mut Budget,
        notes: &mut Notes,
    ) -> Result<Self> {
        let free_surface = job.propagation.free_surface == Some(true);
        let survey = match (&job.arrays, &job.shots, &job.survey) {
            (Some(arrays), ..) => Survey::from_gathers(arrays.shots.clone(), &model, free_surface)?,
            (_, Some(shots), _) => {
                let mut spec = ShotsSpec { is_refined: !job.migrate.raw, ..shots.clone() };
                adjust(&mut spec);
                // A trial counts the shots.
                if job.trial.shots.is_some() || job.trial.every.is_some() {
                    spec.reciprocity.get_or_insert(false);
                }
                Survey::index(&spec, &model, free_surface, notes)?
            }
            (.., regular) => {
                let regular = regular.as_ref().context("the job has no shots")?;
                Survey::regular(regular, &model, free_surface, notes)?
            }
        };
        let mut identity = Identity::of(job, &model, &survey)?;
        let parameters = Parameter::load_all(job, &model, notes)?;
        // A parameter takes up to four times its size while it is read and digested.
        let parameter_floats: usize =
            parameters.iter().flat_map(|it| &it.volume).map(|it| it.values.len()).sum();
        let bytes = (model.loading_bytes() + survey.indexing_bytes()) as u64
            + 4 * float_bytes(parameter_floats);
        budget.take_while_loading("reading the inputs", bytes, "a coarser velocity needs less")?;
        // Their values count, and not the names of their files.
        parameters.iter().try_for_each(|it| identity.add(&format!("medium.{}", it.name), it))?;
        model.adopt_projection(&survey)?;
        Ok(Self { model, parameters, survey, identity })
    }

    /// For a method that uses only the stations.
    pub fn unmeasured(self, job: &Job, notes: &mut Notes) -> Result<Inputs> {
        Ok(self.with_wavelet(job, wavelet::whole(job, notes)?))
    }

    /// Measures the records unless the job is raw, and takes what was found wherever the job is silent.
    /// `pulse` says which of the source's wavelets the traces will have.
    pub fn measure(
        mut self,
        job: &Job,
        pulse: fn(&Source) -> &Pulse,
        budget: &mut Budget,
        notes: &mut Notes,
    ) -> Result<(Inputs, Option<Suggested>)> {
        let Self { model, survey, .. } = &mut self;
        let samples = Some(survey.check_samples(notes)?);
        let (mut air, mut measured, mut is_modelled) = (None, None, false);
        if !job.migrate.raw {
            model.extend_to(survey, notes)?;
            let bytes = (model.loading_bytes()
                + survey.held_bytes()
                + measuring::working_bytes(survey)) as u64;
            budget.take_while_loading("measuring", bytes, "a coarser velocity needs less")?;
            if job.conditioning.fill_air.unwrap_or(true) && model.times.is_none() {
                air = measuring::find_air(model, survey)?;
            }
            air.as_ref().inspect(|air| model.change_velocity(|velocity| air.fill(velocity)));
            (measured, is_modelled) = measuring::measure(job, model, survey, notes)?;
        }
        let pulse = match &measured {
            Some(measured) => pulse(&measured.processing.source).clone(),
            None => wavelet::whole(job, notes)?,
        };
        let period_s = pulse.dominant_hz.recip();
        let mut inputs = Inputs {
            has_traces: true,
            samples,
            is_synthetic: measured.as_ref().is_none_or(|it| is_modelled || it.is_synthetic),
            findings: air.iter().map(|air| air.finding()).collect(),
            air,
            ..self.with_wavelet(job, pulse)
        };
        let suggested = measured.map(|measured| inputs.adopt(job, measured, period_s));
        Ok((inputs, suggested))
    }

    fn with_wavelet(self, job: &Job, pulse: Pulse) -> Inputs {
        let Self { model, parameters, survey, identity } = self;
        let grid = model.velocity.grid;
        Inputs {
            model,
            parameters,
            survey,
            identity,
            output_grid: grid,
            like: None,
            gathers: Default::default(),
            is_in_time: false,
            has_traces: false,
            conditioning: job.conditioning.resolve(pulse.peak_s, pulse.dominant_hz.recip()),
            wavelet: pulse.wavelet,
            wavelet_file: job.wavelet.file.clone(),
            mask_file: None,
            samples: None,
            run_id: String::new(),
            team: echolith_farm::TeamSize::ALONE,
            stacked_before: Vec::new(),
            processing: None,
            corrections: Default::default(),
            q_file: None,
            middle_offsets_m: None,
            early_mute: None,
            shot_weights: Vec::new(),
            max_hz: job.propagation.max_hz.unwrap_or(pulse.highest_hz),
            aperture_m: (job.propagation.aperture_m)
                .unwrap_or((grid.end_m()[2] - grid.origin_m[2]) / 2.0),
            free_surface: job.propagation.free_surface.unwrap_or(false),
            is_synthetic: true,
            findings: Vec::new(),
            edits: Vec::new(),
            air: None,
            water: None,
        }
    }
}

impl Inputs {
    fn adopt(&mut self, job: &Job, measured: Measured, period_s: f64) -> Suggested {
        let Measured { processing, mute_m_per_s, late_s, gain_power, findings, edits, .. } =
            measured;
        self.findings.extend(findings);
        self.edits = edits;
        let (section, source, grid) =
            (&job.conditioning, &processing.source, self.model.velocity.grid);
        self.conditioning.reverse_polarity = source.is_reversed;
        self.conditioning.point_to_line =
            section.point_to_line.unwrap_or(source.is_point && !grid.is_3d());
        if let (None, None, Some([.., top_hz])) =
            (job.propagation.max_hz, job.wavelet.ricker_hz, section.band_hz)
            && job.wavelet.band_hz.is_none()
        {
            self.max_hz = self.max_hz.min(top_hz);
        }
        self.processing = Some(processing);
        Suggested { mute_m_per_s, late_s, gain_power, period_s }
    }

    /// The seabed as the records show it, with no points if they do not.
    pub fn recorded_seabed(&self) -> RecordedSeabed {
        self.processing.as_ref().map(|it| it.source.seabed.clone()).unwrap_or_default()
    }

    /// Finds the velocity's water, and warns if the recorded seabed lies elsewhere. `remedy` says what
    /// is then done about that, if anything is.
    pub fn find_water(&mut self, remedy: Option<&str>, notes: &mut Notes) -> Water {
        let recorded = self.recorded_seabed();
        // A quarter of the dominant wavelength.
        let water = Water::find(&self.model.velocity, &recorded, 1500.0 * self.period_s() / 4.0);
        self.findings.extend(recorded.finding());
        if let Some(below_m) =
            water.disagreement_m.filter(|_| remedy.is_some() || water.is_in_model)
        {
            let way = if below_m > 0.0 { "below" } else { "above" };
            let then =
                remedy.unwrap_or("depths below it will be off, unless the velocity is mended");
            notes.warn(format!(
                "by its recorded time, the seabed lies {:.0} m {way} the bottom of the velocity's water; {then}",
                below_m.abs()
            ));
        }
        water
    }

    /// How many samples at the top of each column are air or water, for a method that changes the
    /// velocity; none unless they are `to_be_fixed`. The water is taken down to the recorded seabed.
    /// The job's `key` overrides all that.
    pub fn fix_fluid(&mut self, to_be_fixed: bool, key: &str, notes: &mut Notes) -> Vec<u32> {
        let remedy = format!("the water is taken down to the recorded one ({key})");
        let water = self.find_water(to_be_fixed.then_some(&remedy), notes);
        if !to_be_fixed {
            return Vec::new();
        } else if water.disagreement_m.is_some() {
            self.model.change_velocity(|velocity| water.flood(velocity));
        }
        if let Some(deepest) = water.samples.iter().max().and_then(|count| count.checked_sub(1)) {
            notes.assume(format!(
                "the velocity begins with water, down to {} m at most, which is left as it is ({key})",
                self.model.velocity.grid.position_m(2, deepest)
            ));
        }
        let air = self.air.iter().flat_map(|air| air.samples.iter().copied());
        let columns = water.samples.iter().zip(air.chain(std::iter::repeat(0)));
        columns.map(|(&water, air)| air.max(water as u32)).collect()
    }

    /// Applies `velocity.smooth_m` to the samples, counted in C order, that are free. A fixed one
    /// could never be mended, such as water that the seabed was smeared into.
    pub fn smooth_where(&mut self, job: &Job, is_free: impl Fn(usize) -> bool, notes: &mut Notes) {
        let Some(sharp) = job.velocity.smooth_m.map(|_| self.model.velocity.values.to_vec()) else {
            return;
        };
        self.smooth(job, notes);
        self.model.change_velocity(|velocity| {
            let samples = velocity.values.iter_mut().zip(sharp).enumerate();
            samples.filter(|it| !is_free(it.0)).for_each(|(_, (value, sharp))| *value = sharp);
        });
    }

    /// Applies `velocity.smooth_m`.
    pub fn smooth(&mut self, job: &Job, notes: &mut Notes) {
        if let Some(radius_m) = job.velocity.smooth_m.filter(|&radius_m| radius_m > 0.0) {
            notes.assume(format!("the slowness is smoothed over {radius_m} m to either side"));
            self.model.change_velocity(|it| echolith_imaging::smooth_slowness(it, radius_m));
        }
    }

    /// The last step: cuts out the `[trial]`, names the run, and checks what depends on all the rest.
    pub fn settle(&mut self, job: &Job, notes: &mut Notes) -> Result<()> {
        let Self { model, survey, output_grid, aperture_m, .. } = self;
        job.trial.apply(model, survey, output_grid, *aperture_m, notes)?;
        if job.wavelet.file.is_some() {
            self.identity.add_wavelet(&self.wavelet)?;
        }
        if self.like.is_some() {
            self.identity.add("output.like", &self.output_grid)?;
        }
        self.run_id = self.identity.run_id();
        if self.has_traces {
            self.check_conditioning()?;
        }
        let (max_hz, nyquist_hz) = (self.max_hz, self.nyquist_hz());
        if max_hz > nyquist_hz {
            notes.warn(format!(
                "waves are computed up to {max_hz:.1} Hz (propagation.max_hz), but the traces' \
                 sampling holds nothing above {nyquist_hz:.1} Hz"
            ));
        }
        Ok(())
    }
}
