//! Targets that differ only in memory, so that the roomier can build for the other.

use trtfarm_base::size::{GIB, MIB};
use trtfarm_base::text::join;

use crate::recovery::BuilderTuning;
use crate::spec::{Role, Spec};
use crate::target::{Capabilities, Fact, Target, gpu_slug};

const LEAST_WORKSPACE: u64 = 16 * MIB;
/// The letters that end the name of a vGPU profile, as in `A16-1Q`.
const VGPU_SERIES: [char; 4] = ['a', 'b', 'c', 'q'];

/// A GPU's name without the words that give its memory. A MIG slice keeps its share of the cores.
fn chip(name: &str) -> String {
    let slug = gpu_slug(name);
    let is_memory = |word: &str| {
        let figure = word.strip_suffix("gb").or_else(|| word.strip_suffix(VGPU_SERIES));
        figure.is_some_and(|figure| figure.len() <= 3 && figure.parse::<u32>().is_ok())
    };
    let words = slug.split('-').enumerate().filter(|(at, word)| *at == 0 || !is_memory(word));
    join(words.map(|(_, word)| word), "-")
}

/// Whether `twin` is the hardware and software of `target`, with more memory.
pub fn can_build_for(twin: &Target, target: &Target) -> bool {
    let is_allowed = |fact: Fact| matches!(fact, Fact::Gpu | Fact::MemoryGib);
    twin.memory_gib > target.memory_gib
        && chip(&twin.gpu) == chip(&target.gpu)
        && twin.mismatches(target).iter().all(|mismatch| is_allowed(mismatch.fact))
}

/// The roomiest of `candidates` that can build for `target`.
pub fn roomiest<'a>(
    candidates: impl IntoIterator<Item = &'a Target>,
    target: &Target,
) -> Option<&'a Target> {
    let twins = candidates.into_iter().filter(|twin| can_build_for(twin, target));
    twins.max_by_key(|twin| (twin.memory_gib, twin.id()))
}

/// The settings under which a twin builds a plan that `target`, with `free` bytes, can run. Left to
/// itself, TensorRT would choose kernels by the memory of the twin.
pub fn frugal(spec: &Spec, target: &Target, free: Option<u64>) -> BuilderTuning {
    let tensorrt = Capabilities::of(target);
    if spec.recipe.is_some() || !tensorrt.times_tactics() {
        return BuilderTuning::default();
    }
    let room = free.or(target.memory_gib.map(|gib| gib * GIB)).unwrap_or(0);
    BuilderTuning {
        // A power of two, so that the twin's build key does not waver with the free memory.
        workspace: Some(1 << (room / 4).max(LEAST_WORKSPACE).ilog2()),
        // A plugin may depend on cuDNN.
        without_libraries: tensorrt.enables_library_tactics() && !spec.has(Role::Plugin),
        ..BuilderTuning::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{device, spec};

    #[test]
    fn a_twin_differs_in_memory_alone_and_has_more() {
        let builds_for = |twin: (&str, u64), own: (&str, u64)| {
            can_build_for(&device(twin.0, twin.1, "8.2.1.8"), &device(own.0, own.1, "8.2.1.8"))
        };
        assert!(builds_for(("Jetson Nano", 4), ("Jetson Nano", 2)));
        assert!(builds_for(("NVIDIA A16-16Q", 16), ("NVIDIA A16-1Q", 1)));
        assert!(builds_for(("Tesla T4", 15), ("GRID T4-2Q", 2)));
        assert!(builds_for(("A100-SXM4-80GB", 80), ("A100-SXM4-40GB", 40)));
        assert!(!builds_for(("Jetson Nano", 2), ("Jetson Nano", 4)));
        assert!(!builds_for(("RTX 3090 Ti", 24), ("RTX 3090", 12)));
        assert!(!builds_for(("A100 MIG 3g.20gb", 20), ("A100 MIG 1g.5gb", 5)));
        let newer = device("Jetson Nano", 4, "8.2.1.9");
        assert!(!can_build_for(&newer, &device("Jetson Nano", 2, "8.2.1.8")));
    }

    #[test]
    fn a_twin_builds_within_the_small_targets_memory() {
        let tuning = frugal(&spec(), &device("A16-1Q", 1, "8.0.1.6"), Some(900 * MIB));
        assert_eq!((tuning.workspace, tuning.without_libraries), (Some(128 * MIB), true));
    }
}
