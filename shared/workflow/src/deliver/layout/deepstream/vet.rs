//! Refuses those of a user's nvinfer keys that contradict the plan.

use trtfarm_base::text::join;

use super::keyfile::{Key, KeyFile};
use super::network::{GRAY, MAX_BATCH, Network};
use crate::deliver::layout::settings::Fault;
use crate::deliver::layout::signature::{admits, sizes};

/// With any of these, nvinfer builds an engine of its own when the plan does not load.
const MODEL_KEYS: [&str; 5] =
    ["onnx-file", "model-file", "uff-file", "tlt-encoded-model", "engine-create-func-name"];

fn refusal(key: &Key, why: &str) -> Fault {
    let message = format!("{} cannot be `{}`, as {why}", key.name, key.value);
    Fault::at(key.line, message, "Leave it out, and it is set from the plan.")
}

/// `engine` is the name that the plan gets.
pub fn settings(
    own: &KeyFile,
    network: &Network,
    engine: &str,
    warnings: &mut Vec<String>,
) -> Result<(), Fault> {
    if let Some(key) = own.property("model-engine-file")
        && key.value.trim_start_matches("./") != engine
    {
        return Err(refusal(key, &format!("the plan is fetched to {engine}")));
    }
    if let Some(key) = own.property("output-blob-names").filter(|_| !network.outputs.is_empty())
        && key
            .items()
            .iter()
            .any(|name| !network.outputs.iter().any(|it| *it == name.replace(' ', r"\s")))
    {
        return Err(refusal(
            key,
            &format!("the plan's outputs are {}", join(&network.outputs, ";")),
        ));
    }
    check_number(own, "batch-size", |size| match network.batch {
        Some(batch) if !admits(batch, size) => {
            Some(format!("the plan takes a batch of {}", sizes(batch)))
        }
        _ if size == 0 || size > MAX_BATCH => Some(format!("nvinfer takes 1 to {MAX_BATCH}")),
        _ => None,
    })?;
    check_number(own, "network-mode", |asked| {
        let mode = network.mode.filter(|mode| *mode != asked)?;
        Some(format!("the plan's precision is that of mode {mode}"))
    })?;
    if let Some(key) = own.property("enable-dla")
        && matches!(key.value.as_str(), "1" | "true") != network.dla_core.is_some()
        && !network.outputs.is_empty()
    {
        let not = if network.dla_core.is_some() { "" } else { "not " };
        return Err(refusal(key, &format!("the plan was {not}built for a DLA")));
    }
    check_image(own, network)?;
    for name in MODEL_KEYS.into_iter().filter(|name| own.property(name).is_some()) {
        warnings.push(format!("with {name} in the settings, nvinfer builds an engine of its own if {engine} does not load"));
    }
    Ok(())
}

fn check_image(own: &KeyFile, network: &Network) -> Result<(), Fault> {
    let Some(image) = network.image else { return Ok(()) };
    let dims = image.dims();
    if let Some(key) = own.property("infer-dims")
        && !dims.into_iter().zip(key.numbers::<3>()?).all(|(extent, size)| admits(extent, size))
    {
        return Err(refusal(key, &format!("the plan takes {}", join(dims.map(sizes), ";"))));
    }
    check_number(own, "network-input-order", |order| {
        let place = if image.is_channels_last { "last" } else { "first" };
        (order != u64::from(image.is_channels_last))
            .then(|| format!("the plan has its channels {place}"))
    })?;
    check_number(own, "model-color-format", |format| {
        let channels = if format == GRAY { 1 } else { 3 };
        (!admits(dims[0], channels))
            .then(|| format!("the plan's number of channels is {}", sizes(dims[0])))
    })
}

/// `objection` says why a value is wrong.
fn check_number(
    own: &KeyFile,
    name: &str,
    objection: impl Fn(u64) -> Option<String>,
) -> Result<(), Fault> {
    let Some(key) = own.property(name) else { return Ok(()) };
    let [number] = key.numbers()?;
    objection(number).map_or(Ok(()), |why| Err(refusal(key, &why)))
}
