//! What a host has: its GPUs and its installations of TensorRT, and so the targets that it can build
//! for and run. It knows nothing of jobs or of a farm.

mod advice;
mod disk;
mod gpu;
mod host;
pub mod script;
mod sysroot;
pub mod toolchain;
mod warning;

pub use self::disk::free as free_disk;
pub use self::gpu::device::{Gpu, Kind};
pub use self::gpu::load::{is_busy_with_others, throttling_during};
pub use self::gpu::memory::{MemoryGauge, free_memory};
pub use self::gpu::room::wait_for_room;
pub use self::host::{Host, name};
pub use self::sysroot::Sysroot;
pub use self::warning::Warning;
