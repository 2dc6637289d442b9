//! The comments at the top of a configuration, which say whose it is and whether it was edited.

use trtfarm_base::text::join;
use trtfarm_core::Digest;

const OWNER: &str = "# Written by trtfarm for ";
const ADVICE: &str = "# Do not edit it. Give your own settings to `trtfarm fetch --settings`.";
const MERGED: &str = "# A file of such settings is merged in.";
const LABELS: &str = "# Checksum of the labels: ";
const CHECKSUM: &str = "# Checksum of this file: ";

pub struct Seal {
    /// The model's full name, or its plan's digest.
    pub owner: String,
    pub is_intact: bool,
    pub has_settings: bool,
    labels: Option<String>,
}

/// Line endings and blank lines do not count, since git and editors change them unasked.
fn checksum(text: &str) -> String {
    let lines = text.lines().map(str::trim_end);
    let counted = lines.filter(|line| !line.is_empty() && !line.starts_with(CHECKSUM));
    Digest::of(join(counted, "\n")).short()
}

impl Seal {
    /// `body` under a seal, which also covers the text of a file of `labels`.
    pub(super) fn put_on(
        body: &str,
        owner: &str,
        has_settings: bool,
        labels: Option<&str>,
    ) -> String {
        let mut heading = format!("{OWNER}{owner}\n{ADVICE}\n");
        if has_settings {
            heading += &format!("{MERGED}\n");
        }
        if let Some(labels) = labels {
            heading += &format!("{LABELS}{}\n", checksum(labels));
        }
        let sum = checksum(&format!("{heading}{body}"));
        format!("{heading}{CHECKSUM}{sum}\n{body}")
    }

    pub fn of(text: &str) -> Option<Self> {
        let after = |start| text.lines().find_map(|line| line.strip_prefix(start)).map(str::trim);
        Some(Self {
            owner: after(OWNER)?.to_owned(),
            is_intact: after(CHECKSUM) == Some(&checksum(text)),
            has_settings: after(MERGED).is_some(),
            labels: after(LABELS).map(str::to_owned),
        })
    }

    /// Whether these are the labels that were written with it, if any were.
    pub fn vouches_for(&self, labels: &str) -> Option<bool> {
        self.labels.as_ref().map(|sum| *sum == checksum(labels))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_edit_breaks_it_but_for_line_endings() {
        let text = Seal::put_on("a: 1\nb: 2\n", "vision/kws", true, Some("cat\n"));
        let seal = Seal::of(&text.replace('\n', " \r\n\r\n")).unwrap();
        assert!(seal.is_intact && seal.has_settings && seal.owner == "vision/kws");
        assert_eq!(
            [seal.vouches_for("cat\r\n"), seal.vouches_for("Katze")],
            [true, false].map(Some)
        );
        for edited in [
            text.replace("b: 2", "b: 3"),
            text.replace("a: 1\n", ""),
            text.replace(CHECKSUM, "# "),
            format!("c: 3\n{text}"),
            format!("{text}# mine"),
        ] {
            assert!(!Seal::of(&edited).unwrap().is_intact, "{edited}");
        }
    }
}
