//! The real binary against real servers and real TensorRT-RTX. `tests/run` installs those first.

mod support;

mod access;
mod api;
mod batch;
mod builders;
mod cases;
mod config;
mod conformance;
mod estimate;
mod estimator;
mod explain;
mod farm;
mod fleet;
mod hosts;
mod input;
mod local;
mod recipes;
mod recovery;
mod release;
mod retuning;
mod sources;
mod toolchain;
mod trtexec;
mod verification;
mod waiting;
