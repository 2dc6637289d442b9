//! An engine with the EPContext model through which ONNX Runtime loads it.

use std::path::Path;

use trtfarm_core::name::ModelName;
use trtfarm_core::version::Flavor;
use trtfarm_core::{Code, Problem, Result};
use trtfarm_onnx::write::ep_context;

use super::signature::Signature;
use super::{Laid, Served};

pub fn provider(flavor: Flavor) -> &'static str {
    match flavor {
        Flavor::Classic => "TensorrtExecutionProvider",
        Flavor::Rtx => "NvTensorRTRTXExecutionProvider",
    }
}

pub fn lay(laid: &mut Laid, model: &ModelName, plan: Served<'_>, folder: &Path) -> Result<()> {
    let Served { manifest, capability } = plan;
    let Signature { inputs, outputs, .. } = Signature::of_first_profile(manifest);
    if outputs.is_empty() {
        let message = format!("the farm does not know the inputs and outputs of {model}");
        return Err(Problem::new(Code::Unsupported, message)
            .hint("An EPContext model lists them. Build the plan from its ONNX model."));
    }
    let engine = format!("{model}.engine");
    laid.plan(manifest, folder.join(&engine), Vec::new());
    let provider = provider(manifest.target.flavor);
    let context = ep_context(model.as_str(), &engine, provider, capability, &inputs, &outputs)?;
    laid.file(folder.join(format!("{model}_ctx.onnx")), context);
    Ok(())
}
