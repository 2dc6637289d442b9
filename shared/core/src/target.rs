//! Exact targets: everything about a host that decides whether a plan loads and fits there.

mod capabilities;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::capabilities::{Capabilities, TrtexecCapabilities};
use crate::version::{ComputeCapability, Flavor, TensorRtVersion};
use crate::{Digest, Problem, Result};
use trtfarm_base::size::GIB;

const VENDOR_WORDS: [&str; 4] = ["nvidia", "geforce", "tesla", "grid"];

checked_string!(TargetId, "Names one exact target. Opaque", check_id);

fn check_id(text: &str) -> Result<String> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '.';
    if text.len() <= 120 && text.starts_with(char::is_alphanumeric) && text.chars().all(allowed) {
        return Ok(text.to_owned());
    }
    Err(Problem::input(format!("`{text}` is not a target id")))
}

words! {
    TargetKind, "kind of target" {
        /// Built and verified on that very kind of GPU.
        Device = "device",
        /// Built by TensorRT-RTX for a compute capability, on any host.
        AheadOfTime = "ahead_of_time",
    }
}

words! {
    /// One of the facts that make up a target.
    Fact, "fact of a target" {
        Kind = "kind",
        Gpu = "gpu",
        ComputeCapability = "compute_capability",
        MemoryGib = "memory_gib",
        Flavor = "flavor",
        TensorRt = "tensorrt",
        Os = "os",
        Arch = "arch",
        Cuda = "cuda",
        L4t = "l4t",
    }
}

/// A fact that two targets both have, with different values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mismatch {
    pub fact: Fact,
    pub ours: String,
    pub theirs: String,
}

/// What an agent measures. Ahead-of-time plans are portable, so their host fields are null.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct TargetFacts {
    pub kind: TargetKind,
    /// The GPU model, or the vGPU or MIG profile; `rtx-sm86` for an ahead-of-time target.
    pub gpu: String,
    pub compute_capability: ComputeCapability,
    /// Total memory, rounded up to whole GiB.
    pub memory_gib: Option<u64>,
    pub flavor: Flavor,
    pub tensorrt: TensorRtVersion,
    pub os: Option<String>,
    pub arch: Option<String>,
    /// CUDA's major version.
    pub cuda: Option<u32>,
    /// A Jetson's L4T major and minor version.
    pub l4t: Option<String>,
}

/// An exact target. Its id is always derived from its facts, also when it is read from JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(from = "TargetFacts")]
pub struct Target {
    id: TargetId,
    #[serde(flatten)]
    facts: TargetFacts,
}

/// The memory class of a device with `total` bytes.
pub fn memory_class(total: u64) -> u64 {
    total.div_ceil(GIB)
}

/// A GPU's name in lower case with `-` between words and no vendor words: `rtx-3090-ti`.
pub fn gpu_slug(name: &str) -> String {
    let lower = name.to_ascii_lowercase();
    let words = lower.split(|c: char| !c.is_ascii_alphanumeric());
    trtfarm_base::text::join(
        words.filter(|word| !word.is_empty() && !VENDOR_WORDS.contains(word)),
        "-",
    )
}

impl From<TargetFacts> for Target {
    fn from(facts: TargetFacts) -> Self {
        let mut label = gpu_slug(&facts.gpu);
        label.truncate(48);
        if label.is_empty() {
            label.push_str("gpu");
        }
        let memory = facts.memory_gib.map(|gib| format!("-{gib}g")).unwrap_or_default();
        let [major, minor, ..] = facts.tensorrt.0;
        let hash = facts.digest().short();
        Self { id: TargetId(format!("{label}{memory}-trt{major}.{minor}-{hash}")), facts }
    }
}

impl Deref for Target {
    type Target = TargetFacts;

    fn deref(&self) -> &TargetFacts {
        &self.facts
    }
}

impl Target {
    pub fn ahead_of_time(capability: ComputeCapability, tensorrt: TensorRtVersion) -> Self {
        Self::from(TargetFacts {
            kind: TargetKind::AheadOfTime,
            gpu: format!("rtx-sm{}{}", capability.0, capability.1),
            compute_capability: capability,
            memory_gib: None,
            flavor: Flavor::Rtx,
            tensorrt,
            os: None,
            arch: None,
            cuda: None,
            l4t: None,
        })
    }

    pub fn id(&self) -> &TargetId {
        &self.id
    }
}

impl TargetFacts {
    pub fn is_device(&self) -> bool {
        self.kind == TargetKind::Device
    }

    /// One fact as text, if it is set. Drivers differ in a GPU's vendor words, so those are left out.
    fn value(&self, fact: Fact) -> Option<String> {
        match fact {
            Fact::Kind => Some(self.kind.to_string()),
            Fact::Gpu => Some(gpu_slug(&self.gpu)),
            Fact::ComputeCapability => Some(self.compute_capability.to_string()),
            Fact::MemoryGib => self.memory_gib.map(|gib| gib.to_string()),
            Fact::Flavor => Some(self.flavor.to_string()),
            Fact::TensorRt => Some(self.tensorrt.to_string()),
            Fact::Os => self.os.clone(),
            Fact::Arch => self.arch.clone(),
            Fact::Cuda => self.cuda.map(|major| major.to_string()),
            Fact::L4t => self.l4t.clone(),
        }
    }

    /// The target's whole identity. Unset facts are not in it, so adding one renames no target.
    pub fn digest(&self) -> Digest {
        let entry = |fact: &Fact| Some((fact.as_str(), self.value(*fact)?));
        let fields: BTreeMap<_, _> = Fact::ALL.iter().filter_map(entry).collect();
        Digest::of_json("trtfarm target 1", &fields)
    }

    /// Each fact that both have and that differs.
    pub fn mismatches(&self, other: &Self) -> Vec<Mismatch> {
        let mut mismatches = Vec::new();
        for &fact in Fact::ALL {
            if let Some(ours) = self.value(fact)
                && let Some(theirs) = other.value(fact)
                && ours != theirs
            {
                mismatches.push(Mismatch { fact, ours, theirs });
            }
        }
        mismatches
    }

    /// Whether it is the same hardware and system as `other`, with another version of its TensorRT.
    pub fn is_other_version_of(&self, other: &Self) -> bool {
        let comes_with_it =
            |it: &Mismatch| matches!(it.fact, Fact::TensorRt | Fact::Cuda | Fact::L4t);
        self.tensorrt != other.tensorrt && self.mismatches(other).iter().all(comes_with_it)
    }
}

impl Capabilities {
    pub fn of(target: &TargetFacts) -> Self {
        Self::of_release(target.flavor, target.tensorrt)
    }
}

/// Prints as a selector that picks this target: `a16-1q:1g@8.0.1.6`.
impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let memory = self.memory_gib.map(|gib| format!(":{gib}g")).unwrap_or_default();
        f.pad(&format!("{}{memory}@{}", gpu_slug(&self.gpu), self.tensorrt))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::device;
    use trtfarm_base::size::MIB;

    #[test]
    fn memory_classes_absorb_small_differences_only() {
        assert_eq!(memory_class(3955 * MIB), memory_class(3964 * MIB));
        assert_eq!(memory_class(1972 * MIB), 2);
        assert_eq!(memory_class(1024 * MIB), 1);
    }

    #[test]
    fn every_fact_but_vendor_words_changes_the_id() {
        let base = device("NVIDIA GeForce RTX 2070", 8, "8.2.1.8");
        assert_eq!(base.id(), device("GeForce RTX 2070", 8, "8.2.1.8").id());
        let changes: [fn(&mut TargetFacts); 9] = [
            |t| t.gpu.push_str(" SUPER"),
            |t| t.compute_capability.1 += 1,
            |t| t.memory_gib = Some(9),
            |t| t.flavor = Flavor::Rtx,
            |t| t.tensorrt.0[3] += 1,
            |t| t.os = Some("windows".into()),
            |t| t.arch = Some("aarch64".into()),
            |t| t.cuda = Some(13),
            |t| t.l4t = Some("32.7".into()),
        ];
        for change in changes {
            let mut facts = base.facts.clone();
            change(&mut facts);
            assert_ne!(Target::from(facts).id(), base.id());
        }
    }

    #[test]
    fn a_claimed_id_is_not_believed() {
        let target = device("Tesla T4", 15, "8.6.1.6");
        let mut json = serde_json::to_value(&target).unwrap();
        json["id"] = "../other".into();
        assert_eq!(serde_json::from_value::<Target>(json).unwrap(), target);
    }
}
