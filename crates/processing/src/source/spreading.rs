//! Reports how the direct wave spread, and decides from that whether the records hold ghosts.

use super::signature::{TREND_LAG, response};
use super::{Acquisition, Ghosts, SourceEstimator, StatedSource};

impl SourceEstimator<'_> {
    fn decay_in_words(&self) -> Option<String> {
        let decay = self.arrivals.decay?;
        Some(format!("the direct wave decays as distance to the power {:.2}", -decay))
    }

    pub(super) fn report_spreading(&mut self, stated: &StatedSource) {
        if stated.is_point.is_none() && !self.acquisition.is_3d {
            let value = if self.arrivals.is_point { "a point source" } else { "a line source" };
            let evidence = self.decay_in_words().unwrap_or("nothing shows otherwise".into());
            self.report("spreading", value, evidence, "conditioning.point_to_line");
        }
    }

    /// The ghosts that the records hold, whether or not they are to be removed.
    pub(super) fn ghosts(&mut self, stated: &StatedSource) -> Option<Ghosts> {
        let &Acquisition { surface_m, top_m, speed_m_s, depths_m, period_s, .. } = self.acquisition;
        let speed_m_s = self.arrivals.direct.as_ref().map_or(speed_m_s, |direct| direct.speed_m_s);
        let ghosts = Ghosts { surface_m, datum_m: surface_m.max(top_m), speed_m_s };
        let known = stated.wavelet.as_ref().or(stated.band.as_ref());
        let (are_there, evidence) = match (self.decay_in_words(), known.zip(self.reflections)) {
            _ if stated.has_ghosts == Some(true) => return Some(ghosts),
            (Some(decay), _) => (self.arrivals.has_ghost, decay),
            _ if self.arrivals.has_ghost && stated.wavelet.is_none() => {
                (true, "the first breaks show a real source in the sea".into())
            }
            (None, Some((pulse, reflections))) if self.arrivals.is_at_sea => {
                let source = pulse.spectrum(self.acquisition.sampling);
                let [without, with] = [None, Some(ghosts)].map(|ghosts| {
                    let response = response(
                        self.acquisition,
                        ghosts,
                        self.arrivals.is_point,
                        pulse.highest_hz,
                    );
                    let predicted = source.with(&response, |source, response| source * response);
                    let [a, b] =
                        [&predicted, reflections].map(|it| it.smoothed(TREND_LAG * period_s));
                    1.0 - a.similarity(&b)
                });
                let evidence = format!(
                    "the reflections' spectrum misses the wavelet's by {with:.3} with them, and by \
                     {without:.3} without"
                );
                (with < 0.02 && with < without / 4.0, evidence)
            }
            _ => return None,
        };
        if stated.has_ghosts.is_none() && (are_there || self.arrivals.is_at_sea) {
            let [source_m, receiver_m] = depths_m.map(|depth_m| depth_m - surface_m);
            let value = match are_there {
                true => format!("of sources {source_m:.1} m and receivers {receiver_m:.1} m deep"),
                false => "none".into(),
            };
            self.report("ghosts", value, evidence, "conditioning.deghost");
        }
        are_there.then_some(ghosts)
    }
}
