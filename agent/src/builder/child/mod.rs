//! The child processes in which builders work.

mod finished;
mod sandbox;
mod standby;
mod supervisor;

pub use self::finished::Finished;
pub use self::sandbox::Sandbox;
pub use self::standby::Standby;
pub use self::supervisor::Supervisor;
