//! What a client does for a build: all that needs the model's bytes or ONNX Runtime. It checks,
//! estimates, computes references and uploads, and then hands the farm one request.
//!
//! The steps, in order, are [`select()`], [`Unresolved::read`], [`Unresolved::resolve`], and then
//! those of [`Submitter`].

mod calibration;
mod check;
mod convert;
mod forecast;
mod inputs;
mod lock;
mod naming;
mod options;
mod prepare;
mod profiles;
mod reference;
mod save;
mod select;
mod submit;
mod survey;
mod tune;
mod vet;

pub use self::convert::{Converted, convert};
pub use self::forecast::{Action, Forecast};
pub use self::lock::LockFile;
pub use self::naming::warn_of_generic_name;
pub use self::prepare::{PreparedModel, Unresolved};
pub use self::profiles::profiles_of;
pub use self::save::save_batches;
pub use self::select::{Selection, select};
pub use self::submit::{Placement, Submitter};
pub use self::tune::{TuneSettings, Tuner};
