//! What trtexec's output says: its verdict, its errors, and its figures.

use trtfarm_core::diagnosis::{Cause, Diagnosis};
use trtfarm_core::record::PlanMemory;

/// A longer list loses its middle: skipped tactics can fill it before the fatal error comes.
const MAX_ERRORS: usize = 200;
const EVIDENCE_LINES: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Passed,
    Failed,
}

#[derive(Default)]
pub struct Log {
    pub verdict: Option<Verdict>,
    /// Error messages without their prefix, a line each.
    pub errors: Vec<String>,
    /// Why the plan is not the one asked for, though trtexec may go on and pass.
    pub false_success: Option<Diagnosis>,
    pub rejected_timing_cache: bool,
    pub memory: PlanMemory,
    /// The median time of one run on the GPU, without copies.
    pub latency_ms: Option<f64>,
    /// Whether a line with no prefix continues an error.
    in_error: bool,
}

/// The words that show something, its cause, its summary and its hint.
struct Sign(&'static [&'static str], Cause, &'static str, &'static str);

impl Sign {
    fn is_in(&self, line: &str) -> bool {
        self.0.iter().any(|words| line.contains(words))
    }

    fn diagnosis(&self, evidence: Vec<String>) -> Diagnosis {
        Diagnosis { evidence, ..Diagnosis::new(self.1, self.2).hint(self.3) }
    }
}

const FALSE_SUCCESSES: [Sign; 3] = [
    Sign(
        &["Automatically overriding shape to"],
        Cause::BadShapes,
        "trtexec had no shape for a dynamic input, and took 1 for each open axis",
        "Give that input a --shape.",
    ),
    Sign(
        &["Could not load plugin library", "Unable to open library"],
        Cause::Environment,
        "trtexec could not load a library",
        "A plugin must be built for that host's OS, CPU and TensorRT, and find what it links to.",
    ),
    Sign(
        &["Starting Calibration", "Calibrated batch"],
        Cause::Calibration,
        "TensorRT did not take the calibration cache, and calibrated on random numbers",
        "Give a cache that entropy calibration wrote for this model.",
    ),
];

/// Causes come before their consequences, since most failures end in a node with no implementation.
const FAILURES: [Sign; 9] = [
    Sign(
        &["Unknown option", "Unknown tactic source"],
        Cause::Environment,
        "trtexec does not take the flags of its TensorRT version",
        "Use the trtexec that came with that TensorRT.",
    ),
    Sign(
        &["launch timed out"],
        Cause::WatchdogTimeout,
        "the GPU's watchdog ended a kernel",
        "Run `trtfarm probe` on that host to see how to lift it.",
    ),
    Sign(
        &["CUDNN_STATUS_ALLOC_FAILED", "CUBLAS_STATUS_ALLOC_FAILED"],
        Cause::LibraryAllocFailed,
        "cuDNN or cuBLAS could not get GPU memory",
        "Leave them out with --tactic-sources -cudnn,-cublas,-cublas_lt.",
    ),
    Sign(
        &["Plugin not found", "No importer registered for op"],
        Cause::UnsupportedOperator,
        "TensorRT does not have an operator of the model",
        "Give the library that has it with --plugin, or export the model without it.",
    ),
    Sign(
        &["Failed to parse onnx file"],
        Cause::InvalidModel,
        "TensorRT could not read the model",
        "Check it with onnx.checker, or export it with an opset that this TensorRT has.",
    ),
    Sign(
        &["Cuda failure: out of memory", "(out of memory)", ": out of memory"],
        Cause::OutOfDeviceMemory,
        "the GPU ran out of memory",
        "Use smaller shapes, or FP16.",
    ),
    Sign(
        &["Could not find any implementation for node"],
        Cause::NoImplementation,
        "TensorRT found no implementation for a node",
        "That is often too little workspace or GPU memory. Raise --workspace, or use smaller shapes.",
    ),
    Sign(
        &["is not supported by this TensorRT release"],
        Cause::Environment,
        "this TensorRT does not support the GPU",
        "Install a version that does.",
    ),
    Sign(
        &[
            "The engine plan file is",
            "tag does not match",
            "tag mismatch",
            "Engine deserialization",
        ],
        Cause::PlanIncompatible,
        "the plan does not load",
        "The builder's log may say what went wrong before it was written.",
    ),
];

const REJECTED_CACHE: [&str; 3] = [
    "Timing cache header mismatch",
    "The timing cache will not be used",
    "Magic tag does not match",
];

/// The severity and message of `[07/14/2023-11:52:09] [I] [TRT] message`.
fn split(line: &str) -> Option<(&str, &str)> {
    let (_, rest) = line.strip_prefix('[')?.split_once("] [")?;
    let (severity, message) = rest.split_once(']')?;
    let message = message.trim_start();
    let known = ["F", "E", "W", "I", "V"].contains(&severity);
    known.then(|| (severity, message.strip_prefix("[TRT] ").unwrap_or(message)))
}

fn figure<T: std::str::FromStr>(text: &str, label: &str) -> Option<T> {
    text.split_once(label)?.1.split_whitespace().next()?.parse().ok()
}

impl Log {
    pub fn read(&mut self, line: &str) {
        // These lines repeat the command, and so the user's names.
        if let Some(rest) = line.strip_prefix("&&&& ") {
            self.in_error = false;
            self.verdict = match rest.split(' ').next() {
                Some("PASSED") => Some(Verdict::Passed),
                Some("FAILED") => Some(Verdict::Failed),
                _ => None,
            };
            return;
        }
        let message = match split(line) {
            Some((severity, message)) => {
                self.in_error = ["F", "E"].contains(&severity);
                message
            }
            None => {
                // The help text follows an unknown option.
                self.in_error &= !line.starts_with("===");
                self.in_error |= line.starts_with("Cuda failure");
                line
            }
        };
        if self.in_error && !message.is_empty() {
            if self.errors.len() == MAX_ERRORS {
                self.errors.remove(MAX_ERRORS / 2);
            }
            self.errors.push(message.to_owned());
        }
        if let Some(sign) = FALSE_SUCCESSES.iter().find(|sign| sign.is_in(message)) {
            self.false_success.get_or_insert_with(|| sign.diagnosis(vec![message.to_owned()]));
        }
        self.rejected_timing_cache |= REJECTED_CACHE.iter().any(|words| message.contains(words));
        let PlanMemory { weights, activations, .. } = &mut self.memory;
        *weights = figure(message, "Total Weights Memory:").or(*weights);
        *activations = figure(message, "Total Activation Memory:").or(*activations);
        if message.starts_with("GPU Compute Time:") {
            self.latency_ms = figure(message, "median =").or(self.latency_ms);
        }
    }

    /// The cause of a failure where the errors show one, and otherwise `unknown` with the errors.
    pub fn explain(&self, unknown: Diagnosis) -> Diagnosis {
        let lines = |keep: &dyn Fn(&str) -> bool| -> Vec<String> {
            self.errors.iter().filter(|line| keep(line)).take(EVIDENCE_LINES).cloned().collect()
        };
        let shown = |sign: &&Sign| self.errors.iter().any(|line| sign.is_in(line));
        let Some(sign) = FAILURES.iter().find(shown) else {
            return Diagnosis { evidence: lines(&|_| true), ..unknown };
        };
        let mut diagnosis = sign.diagnosis(lines(&|line| sign.is_in(line)));
        let between = |start: &str, end: &str| {
            let part =
                |line: &String| Some(line.split_once(start)?.1.rsplit_once(end)?.0.to_owned());
            self.errors.iter().find_map(part)
        };
        diagnosis.node =
            between("implementation for node ", ".").or_else(|| between("name: \"", "\""));
        if sign.1 == Cause::UnsupportedOperator
            && let Some(operator) = between("op_type: \"", "\"")
        {
            diagnosis.summary = format!("TensorRT does not have the operator `{operator}`");
        }
        diagnosis
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `@` stands for a timestamp.
    fn read(text: &str) -> Log {
        let mut log = Log::default();
        text.replace('@', "[07/14/2023-11:52:09]").lines().for_each(|line| log.read(line.trim()));
        log
    }

    fn explain(text: &str) -> Diagnosis {
        read(text).explain(Diagnosis::new(Cause::Unknown, "it failed"))
    }

    #[test]
    fn figures_are_read_with_or_without_their_unit_and_the_last_one_stands() {
        let log = read(
            "@ [I] [TRT] Total Activation Memory: 900
             @ [I] [TRT] Total Activation Memory: 512 bytes
             @ [I] [TRT] Total Weights Memory: 64
             @ [I] Latency: min = 1 ms, max = 9 ms, mean = 3 ms, median = 2.5 ms
             @ [I] GPU Compute Time: min = 1 ms, max = 2 ms, mean = 1 ms, median = 1.25 ms, x
             @ [I] Total GPU Compute Time: 3 s
             &&&& PASSED TensorRT.trtexec [TensorRT v8201] # trtexec --shapes=Calibrated batch:1",
        );
        assert_eq!((log.memory.activations, log.memory.weights), (Some(512), Some(64)));
        assert_eq!((log.latency_ms, log.verdict), (Some(1.25), Some(Verdict::Passed)));
        assert!(log.false_success.is_none() && log.errors.is_empty());
    }

    #[test]
    fn a_pass_is_not_believed_after_trtexec_has_made_something_up() {
        for (line, cause) in [
            ("@ [W] ... provided. Automatically overriding shape to: 1x3", Cause::BadShapes),
            ("@ [E] Could not load plugin library: p.so", Cause::Environment),
            ("@ [I] [TRT] Starting Calibration.", Cause::Calibration),
        ] {
            assert_eq!(read(line).false_success.unwrap().cause, cause);
        }
    }

    #[test]
    fn the_cause_wins_over_its_consequence_however_many_errors_lie_between() {
        let end = "@ [E] Error[10]: (Could not find any implementation for node Arg.Max_7.)";
        let noise = "@ [E] [TRT] Skipping a tactic\n".repeat(500);
        let diagnosis = explain(&format!("@ [E] [TRT] the launch timed out\n{noise}{end}"));
        assert_eq!(diagnosis.cause, Cause::WatchdogTimeout);
        assert_eq!(diagnosis.node.as_deref(), Some("Arg.Max_7"));
        assert_eq!(explain(end).cause, Cause::NoImplementation);
        assert_eq!(explain("Cuda failure: out of memory").cause, Cause::OutOfDeviceMemory);
    }

    #[test]
    fn an_error_runs_on_to_the_next_prefix_but_not_into_the_help() {
        let diagnosis = explain("@ [E] odd\nand more\n=== Model Options ===\n--onnx\n@ [I] fine");
        assert_eq!(diagnosis.cause, Cause::Unknown);
        assert_eq!(diagnosis.evidence, ["odd", "and more"]);
    }
}
