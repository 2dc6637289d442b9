//! Shows the library's progress.

use std::time::Duration;

use trtfarm_base::{size, time};
use trtfarm_core::api::Build;
use trtfarm_core::batch::BatchTrial;
use trtfarm_core::tune::Trial;
use trtfarm_workflow::{Meter, Progress};

use super::{Ui, report, speed};

impl Progress for Ui {
    fn say(&self, text: &str) {
        Ui::say(self, text);
    }

    fn warn(&self, text: &str) {
        Ui::warn(self, text);
    }

    fn hint(&self, text: &str) {
        Ui::hint(self, text);
    }

    fn idle_flag(&self, flag: &str, why: &str) {
        Ui::say(self, &format!("{} changes nothing {why}.", self.as_typed(flag)));
    }

    fn meter(&self, label: &str) -> Meter {
        Ui::meter(self, label)
    }

    fn job_is(&self, meter: &Meter, build: &Build, waited: Duration) {
        let Some(progress) = &build.progress else {
            let state = report::why_queued(build).unwrap_or_else(|| "queued".into());
            return meter.show(&state, &time::span(waited));
        };
        let mut details = Vec::new();
        if let Some(attempt) = build.attempts.iter().rfind(|attempt| attempt.lost.is_none()) {
            let running = time::span(report::now().since(attempt.started));
            details.push(format!("{running} on {}", attempt.agent_name));
        }
        details.extend(progress.host_memory.map(size::show));
        // TensorRT's own phases change many times a second, so they are detail.
        let activity = report::activity(build);
        let (state, step) = activity.split_once(": ").unwrap_or((&activity, ""));
        if !step.is_empty() {
            details.push(step.to_owned());
        }
        meter.show(state, &details.join(", "));
    }

    fn trial_ended(&self, build: &Build, trial: &BatchTrial, budget: u64) {
        Ui::say(self, &format!("{}: {}", build.target, report::trial(trial, budget)));
    }

    fn candidate_ended(&self, build: &Build, trial: &Trial) {
        Ui::say(self, &format!("{}: {}: {}", build.target, trial.label(), speed::finding(trial)));
    }
}
