//! `bench`, `tune`, `--refit` and `--build-on`, under NVIDIA's bindings and the stand-in trtexec.
//! Only `tests/gpu` can say whether their times are right.

mod bench;
mod refit;
mod tune;
pub mod twins;

use crate::bindings::run_script;
use crate::support::User;

/// `user`, with `clipped.onnx` and its variants.
pub fn with_models(user: User) -> User {
    run_script(&user, "python/bin/python", "models.py", &[]);
    user
}
