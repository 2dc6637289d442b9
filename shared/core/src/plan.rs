//! What the first bytes of a plan file say.

use crate::version::{Flavor, TensorRtVersion};

/// How many bytes [`Header::parse`] needs.
pub const HEADER_BYTES: usize = 28;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub flavor: Flavor,
    /// Plans from TensorRT 8.5 and older do not have it at a known place.
    pub version: Option<TensorRtVersion>,
}

impl Header {
    pub fn parse(start: &[u8]) -> Option<Self> {
        let start: &[u8; HEADER_BYTES] = start.first_chunk()?;
        let (flavor, versioned) = match &start[..4] {
            b"vtrt" => (Flavor::Rtx, true),
            b"ftrt" => (Flavor::Classic, true),
            b"ptrt" => (Flavor::Classic, false),
            _ => return None,
        };
        let known_layout = versioned && start[4..8] == [0; 4];
        let version =
            known_layout.then(|| TensorRtVersion([24, 25, 26, 27].map(|i| start[i].into())));
        Some(Self { flavor, version })
    }

    /// Whether that TensorRT could have written it. Each number has only a byte here.
    pub fn is_from(&self, flavor: Flavor, version: TensorRtVersion) -> bool {
        let truncated = TensorRtVersion(version.0.map(|number| number & 0xff));
        self.flavor == flavor && self.version.is_none_or(|version| version == truncated)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plan_names_the_release_that_built_it() {
        let start = [&b"vtrt"[..], &[0; 20], &[1, 7, 1, 116]].concat();
        let header = Header::parse(&start).unwrap();
        assert!(header.is_from(Flavor::Rtx, TensorRtVersion([1, 7, 1, 116])));
        assert!(!header.is_from(Flavor::Rtx, TensorRtVersion([1, 4, 0, 76])));
        assert_eq!(Header::parse(&start[..27]), None);
        assert_eq!(Header::parse(&[0; 64]), None);
    }
}
