//! Builds, targets and times as text.

use serde::Deserialize;
use trtfarm_base::text::join;
use trtfarm_base::{size, time};
use trtfarm_core::Timestamp;
use trtfarm_core::api::Build;
use trtfarm_core::batch::{BatchSearch, BatchTrial, Limit};
use trtfarm_core::diagnosis::Diagnosis;
use trtfarm_core::job::Status;
use trtfarm_core::record::{Level, Lineage, Measurement};
use trtfarm_core::recovery::BuilderTuning;
use trtfarm_core::survey::{Agreement, InputOrigin};
use trtfarm_core::target::Target;
use trtfarm_core::waiting::WaitReason;

use super::{Ui, speed, table};

/// How many nodes a note names. `--json` and the log have them all.
pub const NAMED_NODES: usize = 3;
pub const UNCOUNTED_LOSS: &str = "the model came quantised, and what that lost is not counted; \
    --reference MODEL compares it with the FP32 model";

pub fn now() -> Timestamp {
    std::time::SystemTime::now().into()
}

pub fn ago(then: Timestamp) -> String {
    format!("{} ago", time::span(now().since(then)))
}

pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

/// Where a target's plans are built and run.
pub fn platform(target: &Target) -> String {
    match (&target.os, &target.arch) {
        (Some(os), Some(arch)) => format!("{os} {arch}, CUDA {}", or_dash(target.cuda)),
        _ => "ahead of time".to_owned(),
    }
}

/// What a job is doing, or how it ended, in a few words.
pub fn activity(build: &Build) -> String {
    match (&build.waiting, &build.progress, &build.diagnosis, &build.plan) {
        (Some(waiting), ..) => waiting.message.clone(),
        (_, Some(progress), ..) if !progress.phase.is_empty() => progress.phase.clone(),
        (_, Some(_), ..) => "starting".to_owned(),
        (_, _, Some(diagnosis), _) => diagnosis.cause.to_string(),
        _ if let Some(timing) = build.benchmark.as_ref().and_then(|it| it.largest()) => {
            format!("timed at {:.3} ms", timing.median_ms)
        }
        (.., Some(plan)) => {
            format!("{}, sha256:{}", size::show(plan.file.size), plan.file.sha256.short())
        }
        _ => String::new(),
    }
}

/// The outcome of `build` or `wait`.
pub fn builds(builds: &[Build]) -> String {
    let of_speed: Option<Vec<String>> = builds.iter().map(speed::describe).collect();
    if let Some(parts) = of_speed.filter(|parts| !parts.is_empty()) {
        return parts.join("\n");
    }
    let row = |build: &Build| {
        let plan = build.plan.as_ref();
        [
            build.job.to_string(),
            build.target.to_string(),
            if build.cached { "cached".to_owned() } else { build.status.to_string() },
            or_dash(build.verification),
            or_dash(plan.map(|plan| size::show(plan.file.size))),
            or_dash(plan.map(|plan| {
                plan.path.clone().unwrap_or_else(|| format!("sha256:{}", plan.file.sha256))
            })),
        ]
    };
    table(["JOB", "TARGET", "STATUS", "VERIFICATION", "SIZE", "PLAN"], builds.iter().map(row))
        + &notes(builds)
}

/// What the farm chose for these builds, and what limits their measurements.
pub fn notes(builds: &[Build]) -> String {
    let notes = builds.iter().flat_map(|build| {
        let measured = build.measured.as_ref();
        let mut notes = Vec::from_iter(build.batch_search.as_ref().and_then(largest_batch));
        notes.extend(retuned(build));
        notes.extend(build.survey.iter().flat_map(|survey| survey.summary(NAMED_NODES)));
        notes.extend(measured.into_iter().flat_map(accuracy));
        if build.quantisation_loss_uncounted {
            notes.push(UNCOUNTED_LOSS.to_owned());
        }
        notes.extend(lineage(build));
        notes.extend(
            measured.and_then(Measurement::disturbance).map(|why| format!("timed while {why}")),
        );
        notes.into_iter().map(|note| format!("{} for {}: {note}\n", build.name, build.target))
    });
    notes.collect()
}

/// What a comparison showed, where its level does not say enough.
pub fn accuracy(measured: &Measurement) -> Vec<String> {
    if let Some(why) = &measured.not_compared {
        return vec![format!("its outputs were not compared, because {why}")];
    }
    let (Some(error), Some(origin)) = (measured.error, measured.origin) else { return Vec::new() };
    let is_on_cpu = measured.level == Level::Built;
    let has_real_inputs = origin != InputOrigin::Seeded;
    let mut lines = Vec::new();
    if is_on_cpu || has_real_inputs || measured.reference.is_some() {
        let place = if is_on_cpu { "on the CPU with its rounding, " } else { "" };
        let against = if measured.reference.is_some() { " against the reference" } else { "" };
        lines.push(format!("{place}the error on {}{against} is {error:.1e}", origin.phrase()));
    }
    for Agreement { output, samples, top1, cosine } in &measured.agreement {
        if has_real_inputs {
            let top1 = top1.map(|share| format!("top-1 agreement {:.1}%, ", share * 100.0));
            let top1 = top1.unwrap_or_default();
            lines.push(format!("`{output}` has {top1}cosine {cosine:.4} over {samples} vectors"));
        }
    }
    lines
}

/// How a plan came about, and what being refittable costs it.
fn lineage(build: &Build) -> Vec<String> {
    let Lineage { refitted_from, not_refitted, built_on } = &build.lineage;
    let latency = build.measured.as_ref().and_then(|measured| measured.latency_ms);
    let cost = latency.zip(build.unrefittable_latency_ms).map(|(own, plain)| {
        let change = (own / plain - 1.0) * 100.0;
        format!("refittable, it takes {own:.3} ms where a plain plan takes {plain:.3} ms ({change:+.0}%)")
    });
    let notes = [
        refitted_from.map(|plan| format!("refitted from sha256:{}", plan.short())),
        not_refitted.as_ref().map(|why| format!("built, and not refitted: {why}")),
        built_on.as_ref().map(|twin| format!("its build was on {twin}")),
        cost,
    ];
    notes.into_iter().flatten().collect()
}

fn retuned(build: &Build) -> Option<String> {
    let tuning = BuilderTuning::deserialize(build.settings.as_ref()?.get("retuned")?).ok()?;
    Some(format!("built with {tuning}"))
}

fn largest_batch(search: &BatchSearch) -> Option<String> {
    let batch = search.max_batch?;
    let next = search.trials.iter().find(|trial| trial.batch == batch + 1);
    let why = match (search.limit?, next) {
        (Limit::Elements, _) => {
            "the next has a tensor of about 2^31 elements, which is TensorRT's limit".into()
        }
        (_, Some(next)) => trial(next, search.budget_bytes),
        (_, None) => "the recipe's parameter goes no higher".into(),
    };
    Some(format!("the largest batch is {batch}; {why}"))
}

/// What one trial of a batch search showed.
pub fn trial(trial: &BatchTrial, budget: u64) -> String {
    let what = match (trial.fits, trial.memory, trial.cause) {
        (true, Some(bytes), _) => {
            format!("fits, in {} of {}", size::show(bytes), size::show(budget))
        }
        (true, None, _) => "fits".into(),
        (false, _, Some(cause)) => format!("fails ({cause})"),
        (false, Some(bytes), None) if bytes > budget => {
            format!(
                "takes {} more than the budget of {}",
                size::show(bytes - budget),
                size::show(budget)
            )
        }
        (false, Some(_), None) => "is too large for TensorRT to count its memory".into(),
        (false, None, None) => "does not fit".into(),
    };
    format!("batch {} {what}", trial.batch)
}

/// Says why a build has no plan, if it failed or was cancelled.
pub fn failure(ui: &Ui, build: &Build) {
    let Some(message) = failure_message(build) else { return };
    if build.optional {
        ui.warn(&message)
    } else {
        ui.error(&message)
    }
    let Some(diagnosis) = &build.diagnosis else { return };
    proof(diagnosis).lines().for_each(|line| ui.say(line));
    for hint in &diagnosis.hints {
        ui.hint(hint);
    }
    ui.hint(&format!("`trtfarm logs {}` prints the whole log.", build.job));
}

pub fn failure_message(build: &Build) -> Option<String> {
    let what = format!("{} for {}", build.name, build.target);
    match &build.diagnosis {
        Some(diagnosis) => {
            Some(format!("{what} failed ({}): {}", diagnosis.cause, diagnosis.summary))
        }
        None => (build.status == Status::Cancelled).then(|| format!("{what} was cancelled")),
    }
}

/// The node, the workspace and the log lines of a diagnosis, indented.
pub fn proof(diagnosis: &Diagnosis) -> String {
    let node = diagnosis.node.iter().map(|node| format!("  at node {node}\n"));
    let needed =
        diagnosis.workspace_needed.map(|it| format!("  workspace needed: {}\n", size::show(it)));
    let lines = diagnosis.evidence.iter().flat_map(|text| text.lines());
    node.chain(needed).chain(lines.map(|line| format!("  | {line}\n"))).collect()
}

/// Why a job is queued, with the nearest targets if it may stay so.
pub fn why_queued(build: &Build) -> Option<String> {
    let waiting =
        build.waiting.as_ref().filter(|waiting| waiting.reason != WaitReason::Starting)?;
    Some(match waiting.nearest.as_slice() {
        [] => format!("queued: {}", waiting.message),
        nearest => format!(
            "queued: {}; the nearest online targets are {}",
            waiting.message,
            join(nearest, ", ")
        ),
    })
}
