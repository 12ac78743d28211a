//! A velocity model and its shots, taken from world coordinates into the model's frame.
//!
//! Internal to echolith, with no stable interface. The `…Spec` types are sections of the job
//! file, and messages name their keys.

mod bins;
mod coverage;
mod footprint;
mod frame;
mod headers;
mod in_memory;
mod like;
mod limits;
mod lists;
mod model;
mod model_values;
mod near_traces;
mod notes;
mod paths;
mod regular;
mod sample_check;
mod shot_writer;
mod shots;
mod span;
mod survey;
mod text_header;
mod time_axis;
mod trial;
mod velocity;
mod volume_file;

pub use footprint::Footprint;
pub use frame::WorldTransform;
pub use headers::metres_per_unit;
pub use like::OutputGeometry;
pub use model::{Model, TimeAxis};
pub use model_values::Samples;
pub use near_traces::NearTraces;
pub use notes::Notes;
pub use paths::path_from;
pub use regular::{Pattern, RegularSpec};
pub use sample_check::SampleCheck;
pub use shot_writer::ShotWriter;
pub use shots::{Dropped, FoldMap, HeaderStatistics, ShotSummary, ShotsSpec, StaticsChoice};
pub use span::Span;
pub use survey::Survey;
pub use time_axis::StatedTime;
pub use trial::TrialSpec;
pub use velocity::{StatedAxis, VelocityKind, VelocityPicks, VelocitySpec, stated_axis};
pub use volume_file::{GatherKey, OffsetGathers};
