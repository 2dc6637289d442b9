//! Finds a diagnosis's evidence again in its job's log.

use std::collections::BTreeSet;

use trtfarm_core::diagnosis::Diagnosis;

use crate::{Milestone, NOTE_PREFIX};

/// A builder prints much the same on each try, and a diagnosis is of the last. The probes that
/// follow it are experiments, so their lines count only where the evidence is nowhere else.
pub struct EvidenceFinder {
    clues: Vec<Clue>,
    is_in_probe: bool,
}

struct Clue {
    text: String,
    last_in_a_try: Option<usize>,
    last_in_a_probe: Option<usize>,
}

impl EvidenceFinder {
    pub fn new(diagnosis: Option<&Diagnosis>) -> Self {
        let lines = diagnosis.iter().flat_map(|it| &it.evidence).flat_map(|text| text.lines());
        let clue =
            |text: &str| Clue { text: text.to_owned(), last_in_a_try: None, last_in_a_probe: None };
        let clues = lines.map(str::trim).filter(|text| !text.is_empty()).map(clue).collect();
        Self { clues, is_in_probe: false }
    }

    pub fn read(&mut self, number: usize, line: &str) {
        match line.strip_prefix(NOTE_PREFIX).and_then(Milestone::parse) {
            Some((Milestone::Probe, _)) => self.is_in_probe = true,
            Some((Milestone::Attempt(_) | Milestone::Try(_), _)) => self.is_in_probe = false,
            // These repeat the evidence in the agent's words.
            Some(_) => return,
            None => {}
        }
        for clue in self.clues.iter_mut().filter(|clue| line.contains(&clue.text)) {
            if self.is_in_probe {
                clue.last_in_a_probe = Some(number);
            } else {
                clue.last_in_a_try = Some(number);
            }
        }
    }

    /// The numbers of the lines that show the cause.
    pub fn lines(&self) -> BTreeSet<usize> {
        self.clues.iter().filter_map(|clue| clue.last_in_a_try.or(clue.last_in_a_probe)).collect()
    }
}

#[cfg(test)]
mod tests {
    use trtfarm_core::diagnosis::Cause;

    use super::*;

    #[test]
    fn only_the_last_try_is_marked_unless_a_probe_alone_shows_it() {
        let evidence = vec!["skipping a tactic".into(), "out of memory".into()];
        let diagnosis = Diagnosis { evidence, ..Diagnosis::new(Cause::Unknown, "") };
        let log = "[W] skipping a tactic\n[trtfarm] try 2: again\n[W] skipping a tactic\n\
                   [trtfarm] probe: wider\n[W] skipping a tactic\n[E] out of memory\n\
                   [trtfarm] failed: out of memory";
        let mut finder = EvidenceFinder::new(Some(&diagnosis));
        (1..).zip(log.lines()).for_each(|(number, line)| finder.read(number, line));
        assert_eq!(finder.lines(), [3, 6].into());
    }
}
