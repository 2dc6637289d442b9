//! Times a plan with trtexec, from the files that it exports.

use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use trtfarm_core::diagnosis::{Cause, Diagnosis};

use super::call::{call, plugins};
use super::{arguments, verify};
use crate::builder::context::JobContext;
use crate::builder::error::JobError;
use crate::builder::interface::Timetable;
use crate::builder::protocol::{Benchmarked, Timed, TimedLayer};
use crate::builder::role::ChildRole;

const TIMES: &str = "times.json";
const PROFILE: &str = "profile.json";
const LAYER_INFORMATION: &str = "layers.json";

/// One run, in milliseconds.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Run {
    compute_ms: f64,
    h2d_ms: f64,
    d2h_ms: f64,
    start_compute_ms: f64,
    end_compute_ms: f64,
}

/// The first entry has only a count, and early versions have no median.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ProfileEntry {
    name: Option<String>,
    median_ms: Option<f64>,
    average_ms: Option<f64>,
}

pub async fn run(
    program: &Path,
    job: &JobContext<'_>,
    timetable: &Timetable,
) -> Result<Benchmarked, JobError> {
    let (options, plugins) = (&job.spec.options, plugins(job));
    let mut benchmarked = Benchmarked::default();
    for position in 0..timetable.stops.len() {
        job.journal().phase("timing the plan");
        let run = timetable.runs.get(position);
        let briefly = match run {
            Some(run) => {
                arguments::run(job.target, options, &plugins, run, &verify::held(job, run)?)?
            }
            None => arguments::run_largest(job.target, options, &plugins)?,
        };
        let with = async |words: Vec<String>, more: &[String]| {
            call(program, job, ChildRole::Verifier, &[&words, more].concat()).await
        };
        let export = [format!("--exportTimes={TIMES}")];
        with(briefly.clone(), &export).await?;
        let with_copies: Vec<Run> = read(job, TIMES)?;
        with(at_length(job, &briefly), &export).await?;
        let shapes = run.map(|run| run.shapes()).unwrap_or_default();
        let timed = summarise(&read::<Vec<Run>>(job, TIMES)?, &with_copies);
        benchmarked.runs.push(Timed { shapes, ..timed.ok_or_else(|| unreadable(TIMES))? });

        if timetable.profiled == Some(position) {
            job.journal().phase("timing the layers");
            let mut exports = vec![format!("--exportProfile={PROFILE}")];
            if job.capabilities().has_engine_inspector() {
                exports.push(format!("--exportLayerInfo={LAYER_INFORMATION}"));
                benchmarked.layer_information = Some(LAYER_INFORMATION.into());
            }
            with(at_length(job, &briefly), &exports).await?;
            let layer = |entry: ProfileEntry| {
                let median_ms = entry.median_ms.or(entry.average_ms)?;
                Some(TimedLayer { name: entry.name?, median_ms, spread_ms: None })
            };
            let entries: Vec<ProfileEntry> = read(job, PROFILE)?;
            benchmarked.layers = entries.into_iter().filter_map(layer).collect();
        }
    }
    Ok(benchmarked)
}

/// The arguments of a verification, for a longer run whose inputs stay on the GPU.
fn at_length(job: &JobContext<'_>, briefly: &[String]) -> Vec<String> {
    let is_kept =
        |word: &&String| !["--duration=0", "--includeDataTransfers"].contains(&word.as_str());
    let mut words = Vec::from_iter(briefly.iter().filter(is_kept).cloned());
    words.push("--duration=2".into());
    if !job.capabilities().trtexec().skips_data_transfers {
        words.push("--noDataTransfers".into());
    }
    words
}

fn unreadable(file: &str) -> JobError {
    Diagnosis::new(Cause::Unknown, format!("trtexec passed, and its {file} cannot be read"))
        .hint("Install TensorRT's Python bindings on that host.")
        .into()
}

fn read<T: DeserializeOwned>(job: &JobContext<'_>, file: &str) -> Result<T, JobError> {
    let bytes = std::fs::read(job.folder.join(file)).map_err(|_| unreadable(file))?;
    serde_json::from_slice(&bytes).map_err(|_| unreadable(file))
}

fn percentile(runs: &[Run], figure: fn(&Run) -> f64, percent: usize) -> Option<f64> {
    let mut figures = Vec::from_iter(runs.iter().map(figure));
    figures.sort_by(f64::total_cmp);
    figures.get((figures.len() * percent).div_ceil(100).checked_sub(1)?).copied()
}

fn summarise(runs: &[Run], with_copies: &[Run]) -> Option<Timed> {
    let elapsed_ms = runs.last()?.end_compute_ms - runs.first()?.start_compute_ms;
    Some(Timed {
        shapes: Default::default(),
        median_ms: percentile(runs, |run| run.compute_ms, 50)?,
        p99_ms: percentile(runs, |run| run.compute_ms, 99),
        runs_per_second: runs.len() as f64 * 1000.0 / elapsed_ms,
        copy_in_ms: percentile(with_copies, |run| run.h2d_ms, 50),
        copy_out_ms: percentile(with_copies, |run| run.d2h_ms, 50),
    })
}
