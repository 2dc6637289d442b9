//! An attempt's log and progress, gathered into frames for the coordinator, and its tries.

use std::collections::VecDeque;

use parking_lot::Mutex;
use trtfarm_base::text::printable;
use trtfarm_core::api::Gauges;
use trtfarm_core::diagnosis::Diagnosis;
use trtfarm_core::recovery::Try;
use trtfarm_core::wire::{Frame, MAX_FRAME_TEXT};
use trtfarm_diagnosis::{Milestone, NOTE_PREFIX};

/// A longer log loses its middle. Causes are at the start, and consequences at the end.
const HEAD_BYTES: usize = 8 << 20;
const TAIL_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Journal(Mutex<State>);

#[derive(Default)]
struct State {
    phase: String,
    host_memory: Option<u64>,
    gauges: Gauges,
    tries: Vec<Try>,
    /// Whole lines. They are kept as bytes, so that many short ones take no more than a few long.
    unsent: VecDeque<u8>,
    head_bytes: usize,
    tail: VecDeque<u8>,
    dropped_lines: usize,
    /// The last frame, and whether the coordinator has it.
    last: Frame,
    acknowledged: bool,
}

impl Journal {
    /// Adds a line of a child's output.
    pub fn line(&self, text: &str) {
        let mut line = printable(text).into_owned();
        line.truncate(line.floor_char_boundary(MAX_FRAME_TEXT / 2));
        line.push('\n');
        let mut state = self.0.lock();
        if state.head_bytes < HEAD_BYTES {
            state.head_bytes += line.len();
            state.unsent.extend(line.as_bytes());
            return;
        }
        state.tail.extend(line.as_bytes());
        while state.tail.len() > TAIL_BYTES {
            let first_line = state.tail.iter().take_while(|byte| **byte != b'\n').count() + 1;
            state.tail.drain(..first_line);
            state.dropped_lines += 1;
        }
    }

    /// Adds a line of the agent's own.
    pub fn note(&self, text: impl std::fmt::Display) {
        self.line(&format!("{NOTE_PREFIX}{text}"));
    }

    /// Adds a line by which `trtfarm explain` follows the job.
    pub fn milestone(&self, milestone: Milestone, text: impl std::fmt::Display) {
        self.note(format_args!("{milestone}{text}"));
    }

    /// Records a child's failure, so that `trtfarm explain` has what only the agent knew.
    pub fn diagnosis(&self, diagnosis: &Diagnosis) {
        self.milestone(Milestone::Diagnosis(diagnosis.cause), diagnosis.summary.replace('\n', " "));
    }

    pub fn phase(&self, name: &str) {
        name.clone_into(&mut self.0.lock().phase);
    }

    pub fn memory(&self, bytes: Option<u64>) {
        self.0.lock().host_memory = bytes;
    }

    pub fn device_memory(&self, bytes: Option<u64>) {
        let gauges = &mut self.0.lock().gauges;
        gauges.device_memory = gauges.device_memory.max(bytes);
    }

    /// The peaks since this was last called.
    pub fn take_gauges(&self) -> Gauges {
        std::mem::take(&mut self.0.lock().gauges)
    }

    pub fn tried(&self, one: Try) {
        self.0.lock().tries.push(one);
    }

    pub fn tries(&self) -> Vec<Try> {
        self.0.lock().tries.clone()
    }

    /// Releases the end of a long log, which was held back.
    pub fn close(&self) {
        let state = &mut *self.0.lock();
        if state.dropped_lines > 0 {
            let note = format!("{NOTE_PREFIX}{} lines are left out here\n", state.dropped_lines);
            state.unsent.extend(note.as_bytes());
        }
        state.unsent.append(&mut state.tail);
    }

    /// The log of work that no coordinator hears of.
    pub fn into_lines(self) -> Vec<String> {
        self.close();
        let bytes = Vec::from(self.0.into_inner().unsent);
        String::from_utf8_lossy(&bytes).lines().map(|line| line.trim_end().to_owned()).collect()
    }

    /// Whether the coordinator lacks any lines or the current phase.
    pub fn has_news(&self) -> bool {
        let state = self.0.lock();
        !state.acknowledged || !state.unsent.is_empty() || state.phase != state.last.phase
    }

    /// The frame to send. It stays the same until it is acknowledged, so that the coordinator can
    /// recognise a repeat.
    pub fn frame(&self) -> Frame {
        let state = &mut *self.0.lock();
        if state.acknowledged || state.last.sequence == 0 {
            state.acknowledged = false;
            let last_end =
                state.unsent.iter().take(MAX_FRAME_TEXT).rposition(|byte| *byte == b'\n');
            let lines: Vec<u8> = state.unsent.drain(..last_end.map_or(0, |end| end + 1)).collect();
            let text = String::from_utf8_lossy(&lines).into_owned();
            let phase = state.phase.clone();
            let host_memory = state.host_memory;
            state.last = Frame { sequence: state.last.sequence + 1, phase, host_memory, text };
        }
        state.last.clone()
    }

    pub fn acknowledge(&self) {
        self.0.lock().acknowledged = true;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_is_repeated_unchanged_until_acknowledged() {
        let journal = Journal::default();
        journal.line("one");
        let first = journal.frame();
        journal.line("two");
        assert_eq!(journal.frame(), first);
        journal.acknowledge();
        assert_eq!((journal.frame().sequence, journal.frame().text.as_str()), (2, "two\n"));
    }

    #[test]
    fn empty_lines_take_a_byte_each() {
        let journal = Journal::default();
        for _ in 0..100_000 {
            journal.line("");
        }
        assert!(journal.0.lock().unsent.capacity() < 200_000);
        assert_eq!(journal.into_lines().len(), 100_000);
    }

    #[test]
    fn an_endless_log_keeps_its_start_and_its_end() {
        let journal = Journal::default();
        for number in 0..20_000 {
            journal.line(&format!("{number} {}", "x".repeat(1000)));
        }
        journal.close();
        let mut log = String::new();
        while journal.has_news() {
            log.push_str(&journal.frame().text);
            journal.acknowledge();
        }
        assert!(
            log.starts_with("0 x")
                && log.contains("lines are left out")
                && log.contains("\n19999 x")
        );
        assert!(log.len() < HEAD_BYTES + TAIL_BYTES + 2000);
    }
}
