//! Times a stored plan at the corners of its profiles.

use trtfarm_core::benchmark::{Benchmark, BenchmarkOptions, Corner, Timing};
use trtfarm_core::file::RelativePath;
use trtfarm_core::record::Product;
use trtfarm_core::shape::Tensor;
use trtfarm_core::{Context, Result};
use trtfarm_host::toolchain::Interface;
use trtfarm_tensors::seeded::{self, Point};

use super::inputs::RunWriter;
use super::verify::blocking;
use super::{disturbance, layers};
use crate::builder::context::JobContext;
use crate::builder::error::JobError;
use crate::builder::interface::Timetable;
use crate::builder::offered::OfferedBuilder;
use crate::builder::protocol::{Benchmarked, Timed};

pub async fn run(
    offered: &OfferedBuilder,
    job: &JobContext<'_>,
    product: &Product,
    options: BenchmarkOptions,
) -> Result<Benchmark, JobError> {
    job.journal().phase("preparing to run the plan");
    let spec = job.for_plan(&product.inputs)?;
    let job = &JobContext { spec: &spec, ..*job };
    let timetable = timetable(offered, job, &product.inputs, options).await?;
    let (benchmarked, disturbed) =
        disturbance::during(job, offered.builder.benchmark(job, &timetable)).await;
    let Benchmarked { runs, layers, layer_information } = benchmarked?;

    let mut timings: Vec<Timing> = Vec::new();
    for ((profile, corners), timed) in timetable.stops.into_iter().zip(runs) {
        // The corners of an imported plan may turn out to be the same.
        match timings.last_mut().filter(|it| it.profile == profile && it.shapes == timed.shapes) {
            Some(same) => same.corners.extend(corners),
            None => timings.push(timing(profile, corners, timed, product)),
        }
    }
    let mut information = serde_json::Value::Null;
    if let Some(file) = layer_information {
        let path = job.folder.join(file.parse::<RelativePath>()?.as_str());
        let bytes = std::fs::read(path).context("could not read the plan's layers")?;
        match serde_json::from_slice(&bytes) {
            Ok(parsed) => information = parsed,
            Err(error) => job
                .journal()
                .note(format_args!("TensorRT's account of the layers is no JSON: {error}")),
        }
    }
    Ok(Benchmark {
        device: offered.device.clone(),
        timings,
        layers: layers::describe(layers, &information),
        gpu_shared: disturbed.gpu_shared,
        throttled: disturbed.throttled,
    })
}

async fn timetable(
    offered: &OfferedBuilder,
    job: &JobContext<'_>,
    inputs: &[Tensor],
    asked: BenchmarkOptions,
) -> Result<Timetable, JobError> {
    let options = job.spec.options.clone();
    let is_ours = offered.offer.recipe.as_ref().is_none_or(|recipe| recipe.exports_onnx);
    let can_feed = is_ours && !inputs.is_empty() && options.hides_values().is_none();
    let reads_engine = is_ours && offered.interface == Interface::Python;
    let only_largest = asked.only_largest || !(can_feed || reads_engine);
    let corners = if only_largest { &[Corner::Largest] } else { Corner::ALL };
    let mut stops: Vec<(usize, Vec<Corner>)> = Vec::new();
    let mut points: Vec<Point> = Vec::new();
    if can_feed {
        for profile in 0..options.profiles.len().max(1) {
            for &corner in corners {
                let point = seeded::at(inputs, &options, profile, corner)?;
                match stops.last_mut().filter(|_| points.last() == Some(&point)) {
                    Some((_, same)) => same.push(corner),
                    None => {
                        stops.push((profile, vec![corner]));
                        points.push(point);
                    }
                }
            }
        }
    } else {
        stops.extend(corners.iter().map(|corner| (0, vec![*corner])));
    }
    let tuned = stops.iter().position(|(_, corners)| corners.contains(&Corner::Tuned));
    let profiled = asked.layers.then_some(tuned.unwrap_or(0));

    let (folder, inputs) = (job.folder.to_owned(), inputs.to_vec());
    let runs = blocking(move || {
        let writer = RunWriter { folder: &folder, inputs: &inputs, options: &options };
        let write = |(number, point)| writer.seeded(number, point, seeded::ZEROS_AND_ONES);
        Ok(points.iter().enumerate().map(write).collect::<Result<_>>()?)
    })
    .await?;
    Ok(Timetable { stops, runs, profiled })
}

fn timing(profile: usize, corners: Vec<Corner>, timed: Timed, product: &Product) -> Timing {
    let Timed { shapes, median_ms, p99_ms, runs_per_second, copy_in_ms, copy_out_ms } = timed;
    let first_input = product.inputs.first().and_then(|input| shapes.get(&input.name));
    let first_axis = first_input.or(shapes.values().next()).and_then(|shape| shape.first());
    let batch = first_axis.filter(|_| product.keeps_first_axis != Some(false)).map_or(1, |it| *it);
    let throughput = runs_per_second * batch as f64;
    Timing {
        profile,
        corners,
        shapes,
        batch,
        median_ms,
        p99_ms,
        throughput,
        copy_in_ms,
        copy_out_ms,
    }
}
