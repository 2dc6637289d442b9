//! How users point at targets: `a16-1q@8.0`, `jetson-nano:4g`, `"RTX 2070"`, or an id.

use std::fmt;
use std::str::FromStr;

use crate::target::{Target, TargetId, gpu_slug, memory_class};
use crate::version::{TensorRtVersion, VersionPrefix};
use crate::{Code, Problem, Result};
use trtfarm_base::size::{self, GIB};
use trtfarm_base::text::{join, listing};

const NEAREST: usize = 5;

/// An exact target id, or `GPU[:MEMORY][@TENSORRT]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selector {
    typed: String,
    gpu: String,
    memory_gib: Option<u64>,
    tensorrt: Option<VersionPrefix>,
}

fn comparable(gpu: &str) -> String {
    gpu_slug(gpu).replace('-', "")
}

impl Selector {
    /// Whether this is `local`, which only the client can resolve.
    pub fn is_local(&self) -> bool {
        self.gpu == "local"
    }

    pub fn is_ahead_of_time(&self) -> bool {
        self.gpu.starts_with("rtxsm")
    }

    /// The GPU as it was typed, with its words kept apart: `a16-1q`.
    pub fn gpu_slug(&self) -> String {
        gpu_slug(self.typed.split([':', '@']).next().unwrap_or_default())
    }

    pub fn memory_gib(&self) -> Option<u64> {
        self.memory_gib
    }

    /// The oldest version that it matches, if it names any.
    pub fn tensorrt(&self) -> Option<TensorRtVersion> {
        let padded = format!("{}.0.0.0", self.tensorrt.as_ref()?);
        join(padded.split('.').take(4), ".").parse().ok()
    }

    pub fn matches(&self, target: &Target) -> bool {
        target.id().as_str().eq_ignore_ascii_case(&self.typed)
            || (self.gpu == comparable(&target.gpu) && self.matches_but_for_gpu(target))
    }

    /// False only if the target with this id does not match. An id starts with its GPU's name.
    pub fn may_match(&self, id: &TargetId) -> bool {
        // A long name is cut short there.
        let start = &self.gpu[..self.gpu.len().min(24)];
        comparable(id.as_str()).starts_with(start)
    }

    /// Whether the memory and the version match, whatever the GPU.
    pub fn matches_but_for_gpu(&self, target: &Target) -> bool {
        // ECC and firmware take up to a sixteenth of what is printed on the box: a 16 GB T4
        // reports 15 GiB.
        let nominal = |asked: u64| {
            target.memory_gib.is_some_and(|class| class <= asked && class * 100 >= asked * 92)
        };
        self.memory_gib.is_none_or(nominal)
            && self.tensorrt.as_ref().is_none_or(|prefix| prefix.covers(target.tensorrt))
    }

    /// The few targets most like this selector, best first.
    pub fn nearest<'a>(&self, targets: impl IntoIterator<Item = &'a Target>) -> Vec<&'a Target> {
        let likeness = |target: &Target| {
            strsim::jaro_winkler(&self.gpu, &comparable(&target.gpu))
                + if self.matches_but_for_gpu(target) { 0.01 } else { 0.0 }
        };
        let mut ranked: Vec<&Target> = targets.into_iter().collect();
        ranked.sort_by(|a, b| likeness(b).total_cmp(&likeness(a)));
        ranked.truncate(NEAREST);
        ranked
    }

    /// Every known target that any selector matches, once each. Each selector must match some.
    pub fn resolve(selectors: &[Self], known: &[Target]) -> Result<Vec<Target>> {
        let mut chosen: Vec<Target> = Vec::new();
        for selector in selectors {
            let mut matching = known.iter().filter(|target| selector.matches(target)).peekable();
            if matching.peek().is_none() {
                return Err(selector.never_seen(known));
            }
            for target in matching {
                if !chosen.contains(target) {
                    chosen.push(target.clone());
                }
            }
        }
        Ok(chosen)
    }

    fn never_seen(&self, known: &[Target]) -> Problem {
        let join = "Start `trtfarm agent` on such a host";
        let hint = match self.nearest(known).as_slice() {
            [] => format!("No agent has joined this farm yet. {join}."),
            nearest => listing(&format!("{join}, or pick from the nearest targets:"), nearest),
        };
        let message = format!("no target matches `{self}`: this farm has never seen such an agent");
        Problem::new(Code::NoSuchTarget, message).hint(hint)
    }
}

impl From<&Target> for Selector {
    /// The selector that matches this target alone.
    fn from(target: &Target) -> Self {
        target.id().as_str().parse().expect("a target id is a selector")
    }
}

impl FromStr for Selector {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self> {
        let typed = text.trim();
        let refuse = |why: &str| {
            Problem::input(format!("`{typed}` is not a target: {why}")).hint(
                "Write GPU[:MEMORY][@TENSORRT], such as rtx-sm86, a16-1q@8.0 or \
                 jetson-nano:4g@8.2.1, and repeat --target for several.",
            )
        };
        if typed.contains(',') {
            return Err(refuse("it looks like a list"));
        }
        let (rest, tensorrt) = match typed.split_once('@') {
            Some((rest, version)) => {
                (rest, Some(version.parse().map_err(|e: Problem| refuse(&e.message))?))
            }
            None => (typed, None),
        };
        let (gpu, memory) = match rest.split_once(':') {
            Some((gpu, memory)) => {
                (gpu, Some(size::parse(memory).map_err(|e| refuse(&e.message))?))
            }
            None => (rest, None),
        };
        if memory.is_some_and(|bytes| bytes < GIB / 4) {
            return Err(refuse("a bare number is MiB, so give the memory a unit, as in 16g"));
        }
        let gpu = comparable(gpu);
        if gpu.is_empty() {
            return Err(refuse("it names no GPU"));
        }
        Ok(Self { typed: typed.to_owned(), gpu, memory_gib: memory.map(memory_class), tensorrt })
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.typed)
    }
}

serde_as_text!(Selector, "A target id, or GPU[:MEMORY][@TENSORRT]");

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{ahead_of_time, device};

    #[test]
    fn names_match_whole_but_loosely_spelt() {
        for (selector, gpu, gib, version, expected) in [
            ("RTX 2070", "NVIDIA GeForce RTX 2070", 8, "8.2.1.8", true),
            ("rtx2070", "GeForce RTX 2070", 8, "8.2.1.8", true),
            ("nvidia_a16-1Q@8.0", "NVIDIA A16-1Q", 1, "8.0.1.6", true),
            ("a16-1q", "NVIDIA A16-2Q", 2, "8.0.1.6", false),
            ("a10", "NVIDIA A100", 40, "8.6.1.6", false),
            ("rtx-3090", "NVIDIA GeForce RTX 3090 Ti", 24, "8.6.1.6", false),
            ("t4:16g", "Tesla T4", 15, "8.6.1.6", true),
            ("a40:48GB", "NVIDIA A40", 45, "8.6.1.6", true),
            ("jetson-nano:4g", "Jetson Nano", 2, "8.2.1.8", false),
            ("jetson-nano:2g", "Jetson Nano", 4, "8.2.1.8", false),
            ("t4@10.1", "Tesla T4", 15, "10.13.0.35", false),
        ] {
            let selector: Selector = selector.parse().unwrap();
            assert_eq!(selector.matches(&device(gpu, gib, version)), expected, "{selector} {gpu}");
        }
    }

    #[test]
    fn a_target_is_matched_by_its_id_and_by_how_it_prints() {
        for target in [device("NVIDIA A16-1Q", 1, "8.0.1.6"), ahead_of_time("8.6", "1.7.1.116")] {
            assert!(Selector::from(&target).matches(&target));
            assert!(target.to_string().parse::<Selector>().unwrap().matches(&target));
        }
    }

    #[test]
    fn overlapping_selectors_give_each_target_once() {
        let known = [ahead_of_time("8.6", "1.4.0.76"), ahead_of_time("8.6", "1.7.1.116")];
        let selectors = ["rtx-sm86@1.7".parse().unwrap(), "RTX-SM86".parse().unwrap()];
        assert_eq!(Selector::resolve(&selectors, &known).unwrap().len(), 2);
    }

    #[test]
    fn a_miss_lists_the_nearest_first() {
        let known = [device("Tesla T4", 15, "8.6.1.6"), device("NVIDIA A16-2Q", 2, "8.0.1.6")];
        let problem = Selector::resolve(&["a16-1q".parse().unwrap()], &known).unwrap_err();
        assert_eq!(problem.code, Code::NoSuchTarget);
        assert!(problem.hint.unwrap().ends_with("a16-2q:2g@8.0.1.6\n  t4:15g@8.6.1.6"));
    }

    #[test]
    fn malformed_selectors_are_refused() {
        for text in ["", "@8.2", "nvidia", "t4:lots", "t4@new", "t4:16", "t4,a10", "t4@1.2.3.4.5"] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }
}
