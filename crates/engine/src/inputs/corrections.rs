//! Decides what is done about multiples, residual statics and attenuation.

use super::Inputs;
use super::multiples::Multiples;
use crate::job::{Job, NumberOrFile};
use crate::resources::Budget;
use anyhow::{Context, Result, bail, ensure};
use echolith_grid::{Gather, Volume, is_live};
use echolith_imaging::Vertical;
use echolith_processing::{
    Attenuation, Demultiple, Edit, Finding, Flattened, Statics, TRACES_READ, each_shot,
};
use echolith_survey::{Notes, Span, Survey};
use serde::{Deserialize, Serialize};

/// Multiples are looked for in so many shots, and are there if they are this like their prediction.
const SHOTS_TRIED: usize = 5;
const LEAST_LIKENESS: f64 = 0.33;
/// The traces on which statics are tried, and those that are solved together if they help.
const PATCH_TRACES: [usize; 2] = [4000, 30_000];
const PLAUSIBLE_Q: [f64; 2] = [5.0, 1e6];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Corrections {
    pub multiples: Option<Multiples>,
    /// What `multiples` is made from.
    found: Option<Demultiple>,
    pub statics: Option<Statics>,
    pub attenuation: Option<Attenuation>,
    /// The velocity by time, if that is how the job gives it and one of the above needs it.
    rms: Option<Volume>,
}

impl Corrections {
    pub fn held_bytes(&self) -> usize {
        let volumes = self.attenuation.iter().flat_map(|it| &it.q.1).chain(&self.rms);
        self.statics.as_ref().map_or(0, Statics::held_bytes)
            + self.multiples.as_ref().map_or(0, Multiples::held_bytes)
            + volumes.map(|it| size_of_val(&it.values[..])).sum::<usize>()
    }
}

/// Groups of shots that lie close together, each of up to about so many `traces`.
fn patches(survey: &Survey, mut shots: Vec<usize>, traces: usize) -> Vec<Vec<usize>> {
    let read: usize = shots.iter().map(|&it| survey.summary(it).traces.min(TRACES_READ)).sum();
    if read <= traces {
        return vec![shots];
    }
    let along =
        |axis: usize| shots.iter().map(|&it| survey.summary(it).source_m[axis]).collect::<Span>();
    let axis = usize::from(along(1).width() > along(0).width());
    shots.sort_by(|&a, &b| {
        survey.summary(a).source_m[axis].total_cmp(&survey.summary(b).source_m[axis])
    });
    let beyond = shots.split_off(shots.len() / 2);
    [shots, beyond].into_iter().flat_map(|half| patches(survey, half, traces)).collect()
}

impl Inputs {
    pub fn vertical(&self) -> Vertical<'_> {
        let datum_m = self.model.velocity.grid.origin_m[2];
        let in_time = self.corrections.rms.as_ref().map(|rms| Vertical::Time { rms, datum_m });
        in_time.unwrap_or(Vertical::Depth(&self.model.velocity))
    }

    /// Edits a shot and removes its source.
    pub fn edit(&self, gather: &mut Gather) -> Vec<Edit> {
        let processing = self.processing.as_ref().filter(|_| !gather.receivers_m.is_empty());
        processing.map(|it| it.apply(gather)).unwrap_or_default()
    }

    pub fn processed(&self, mut gather: Gather) -> Gather {
        self.edit(&mut gather);
        gather
    }

    /// Makes the reflections of a processed shot plain to see.
    pub fn mute_and_condition(&self, gather: &mut Gather) {
        self.mute_early(gather);
        self.conditioning.apply(gather, &self.model.velocity);
    }

    /// A migration decides from the records whatever the job does not say. An inversion keeps the
    /// multiples, and does only what the job asks for.
    pub fn correct(
        &mut self,
        job: &Job,
        is_imaged: bool,
        budget: &mut Budget,
        notes: &mut Notes,
    ) -> Result<()> {
        let Some(is_at_sea) = self.processing.as_ref().map(|it| it.is_at_sea) else {
            return Ok(());
        };
        let velocity = &self.model.velocity;
        let by_time = |it: &echolith_survey::TimeAxis| Volume {
            grid: it.of(velocity.grid),
            values: velocity.values.to_vec(),
        };
        self.corrections.rms = self.model.times.as_ref().map(by_time);
        if is_imaged && job.conditioning.demultiple != Some(false) {
            self.find_multiples(job.conditioning.demultiple.is_some(), is_at_sea, budget)?;
        }
        if job.conditioning.residual_statics.unwrap_or(is_imaged && !is_at_sea) {
            self.find_statics(job.conditioning.residual_statics.is_some(), budget, notes)?;
        }
        self.load_attenuation(job, notes).context("conditioning.q")?;
        if self.corrections.statics.is_none() && self.corrections.attenuation.is_none() {
            self.corrections.rms = None;
        }
        Ok(())
    }

    /// Once a trial has left its shots out, and so numbered them anew.
    pub(super) fn choose_lenders(&mut self) -> Result<()> {
        let found = self.corrections.found.take();
        self.corrections.multiples = found.map(|it| Multiples::new(it, self)).transpose()?;
        Ok(())
    }

    fn find_multiples(
        &mut self,
        is_wanted: bool,
        is_at_sea: bool,
        budget: &mut Budget,
    ) -> Result<()> {
        let (Some(processing), survey) = (&self.processing, &self.survey) else { return Ok(()) };
        if !is_wanted && (!is_at_sea || processing.source.ghosts_from_m.is_none()) {
            return Ok(());
        }
        let end_s = survey.summaries().iter().map(|it| it.end_s).fold(0.0, f64::max);
        let read = |shot| Ok(self.processed(survey.near_traces(shot, TRACES_READ)?.gather));
        let mut gathers =
            super::measuring::evenly(survey, SHOTS_TRIED).map(read).collect::<Result<Vec<_>>>()?;
        gathers.retain(|it| is_live(&it.traces.values));
        let (numbers, is_3d) =
            ([self.max_hz, end_s, processing.speed_m_s], self.model.velocity.grid.is_3d());
        let own =
            gathers.first().and_then(|it| Demultiple::new(&processing.source, it, numbers, is_3d));
        let Some(mut own) = own else {
            ensure!(
                !is_wanted,
                "conditioning.demultiple needs sources and receivers within a wavelength of the surface"
            );
            return Ok(());
        };
        let trace_bytes =
            gathers.iter().map(|it| size_of_val(&it.traces.values[..])).fold(0, usize::max);
        let bytes = own.working_bytes(trace_bytes, survey.tally().offset_m.high)
            + 2 * SHOTS_TRIED * trace_bytes;
        let advice = "conditioning.demultiple = false needs less";
        budget.take_while_loading(
            "looking for multiples",
            self.held_bytes() + bytes as u64,
            advice,
        )?;
        let (likeness, key) = (own.calibrate(&gathers), "conditioning.demultiple");
        let demultiple = (is_wanted || likeness >= LEAST_LIKENESS).then_some(own);
        let value = if demultiple.is_some() { "subtracted" } else { "none to speak of" };
        let evidence =
            format!("the records correlate with their own predicted multiples at {likeness:.2}");
        self.findings.push(Finding::new("multiples", value, evidence, key));
        self.corrections.found = demultiple;
        Ok(())
    }

    fn flattened(&self, shots: &[usize]) -> Result<Vec<Flattened>> {
        let top_m =
            self.survey.tally().receiver_depth_m.low.min(self.survey.tally().source_depth_m.low);
        let of_shot = |shot: usize| -> Result<_> {
            let mut gather = self.processed(self.survey.near_traces(shot, TRACES_READ)?.gather);
            self.mute_and_condition(&mut gather);
            Ok(Flattened::all(
                &gather,
                self.vertical(),
                [self.conditioning.fired_s, self.period_s(), top_m],
            ))
        };
        Ok(each_shot(shots.iter().copied(), of_shot)?.into_iter().flatten().collect())
    }

    fn find_statics(
        &mut self,
        is_wanted: bool,
        budget: &mut Budget,
        notes: &mut Notes,
    ) -> Result<()> {
        let (survey, period_s) = (&self.survey, self.period_s());
        let [tried, all] =
            PATCH_TRACES.map(|it| patches(survey, (0..survey.shot_count()).collect(), it));
        let mut solve = |statics: &mut Statics, shots: &[usize], is_wanted: bool| -> Result<_> {
            let traces = shots.iter().map(|&it| survey.summary(it).traces.min(TRACES_READ)).sum();
            let bytes = self.held_bytes()
                + (Statics::working_bytes(traces) + super::measuring::working_bytes(survey)) as u64;
            budget.take_while_loading(
                "residual statics",
                bytes,
                "conditioning.residual_statics = false needs less",
            )?;
            Ok(statics.add_patch(&self.flattened(shots)?, is_wanted))
        };
        // A slow layer on top does not shorten the waves that reflect.
        let [x_m, y_m, z_m] = survey.summary(survey.shot_count() / 2).source_m;
        let wavelength_m = period_s * self.model.velocity.at([x_m, y_m, z_m + 4000.0 * period_s]);
        let mut statics = Statics::new(period_s, wavelength_m);
        let benefit = solve(&mut statics, &tried[tried.len() / 2], is_wanted)?;
        let (applies, [before, after]) =
            ([is_wanted || benefit.helps[0], benefit.helps[1]], benefit.likeness);
        if after == 0.0 && is_wanted {
            notes.warn("residual statics need several traces at each station and midpoint, and none are found".to_string());
            return Ok(());
        } else if !applies.contains(&true) {
            return Ok(());
        } else if tried.len() > 1 {
            statics = Statics::new(period_s, wavelength_m);
            all.iter().try_for_each(|shots| solve(&mut statics, shots, true).map(drop))?;
        }
        statics.applies = applies;
        let terms: Vec<_> = statics
            .stations(false)
            .chain(statics.stations(true))
            .map(|it| [1e3 * it.1, 20.0 * it.2.log10()])
            .collect();
        let [ms, db] = [0, 1].map(|kind| {
            (terms.iter().map(|it| it[kind].powi(2)).sum::<f64>() / terms.len() as f64).sqrt()
        });
        let value = format!("{ms:.1} ms and {db:.1} dB rms, at {} stations", terms.len());
        let evidence = format!(
            "their delays take the correlation of neighbouring traces from {before:.2} to {after:.2}"
        );
        self.findings.push(Finding::new(
            "residual statics and gains",
            value,
            evidence,
            "conditioning.residual_statics",
        ));
        self.corrections.statics = Some(statics);
        Ok(())
    }

    fn load_attenuation(&mut self, job: &Job, notes: &mut Notes) -> Result<()> {
        let (section, Some(processing)) = (&job.conditioning, &self.processing) else {
            return Ok(());
        };
        let q = match &section.q {
            None => return Ok(()),
            Some(NumberOrFile::Number(q)) => (*q, None),
            Some(NumberOrFile::File(_)) if self.model.times.is_some() => {
                bail!("a file needs a velocity in depth; give a number")
            }
            Some(NumberOrFile::File(path)) => {
                self.q_file = Some(path.clone());
                (0.0, Some(self.model.load_parameter(&job.velocity, path, notes)?))
            }
        };
        let span: Span = q.1.as_ref().map_or([q.0].into_iter().collect(), |it| {
            it.values.iter().map(|&it| f64::from(it)).collect()
        });
        let [least, most] = PLAUSIBLE_Q;
        ensure!(
            span.low >= least && span.high <= most,
            "Q is {span}, and must lie between {least} and {most}; is it 1 / Q?"
        );
        self.identity.add("conditioning.q", &q)?;
        let reference_hz = section.q_reference_hz.unwrap_or(processing.source.imaged.dominant_hz);
        let gain_db = section.q_gain_db.unwrap_or(20.0);
        notes.assume(format!(
            "Q is {span}; amplitudes are restored by up to {gain_db} dB (conditioning.q_gain_db), and the \
             velocity holds at {reference_hz:.1} Hz (conditioning.q_reference_hz)"
        ));
        let seabed_m = &processing.source.seabed.points_m;
        let mean_m = seabed_m.iter().map(|it| it[2]).sum::<f64>() / seabed_m.len().max(1) as f64;
        let (seabed_s, max_hz) = (2.0 * mean_m / processing.speed_m_s, self.max_hz);
        self.corrections.attenuation =
            Some(Attenuation { q, reference_hz, gain_db, max_hz, seabed_s });
        Ok(())
    }
}
