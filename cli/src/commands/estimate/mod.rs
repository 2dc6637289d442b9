//! `trtfarm estimate`.

mod predictor;

use std::process::ExitCode;

use trtfarm_core::precision::Precision;
use trtfarm_core::shape::{self, Extent, Named, Shape};
use trtfarm_core::{Result, size};

pub use self::predictor::Predictor;
use crate::context::Context;
use crate::source::{Graph, Location};

#[derive(clap::Args)]
pub struct Arguments {
    /// An ONNX file: a path, hf://OWNER/REPO[@REVISION]/FILE, https://… or s3://…
    model: String,
    /// An input's shape, such as images=8x3x640x640. A range counts at its largest; repeatable
    #[arg(long, value_name = "INPUT=SHAPE")]
    shape: Vec<Named<Shape>>,
    /// A named axis in every input, such as batch=8; repeatable
    #[arg(long, value_name = "AXIS=SIZE")]
    dim: Vec<Named<Extent>>,
    /// fp32, fp16, bf16 or int8 [default: the model's own]
    #[arg(long)]
    precision: Option<Precision>,
}

pub async fn run(context: &Context<'_>, args: &Arguments) -> Result<ExitCode> {
    let graph = Graph::load(context, Location::parse(&args.model)?).await?;
    let profile = shape::resolve(&graph.model.inputs, &args.shape, &args.dim)?;
    let largest = |shape: Shape| shape.0.iter().map(|extent| extent.max).collect();
    let shapes = profile.into_iter().map(|(name, shape)| (name, largest(shape))).collect();
    let estimate = Predictor::open(context, &graph).await?.at(&shapes, args.precision).await?;
    context.ui.result(&estimate, || format!("{}\n", size::show(estimate.total().expected)));
    Ok(ExitCode::SUCCESS)
}
