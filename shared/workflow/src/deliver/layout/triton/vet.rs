//! Checks those of a user's settings that are wrong for any plan in this layout.

use trtfarm_base::text::closest;
use trtfarm_core::name::ModelName;

use super::pbtxt::{Field, Message, Value};
use super::{PLATFORM, VERSION};
use crate::deliver::layout::settings::Fault;

/// The fields of Triton's `ModelConfig` that hold one word or string.
const SCALARS: [&str; 6] =
    ["name", "platform", "backend", "runtime", "max_batch_size", "default_model_filename"];
/// Those that hold one message.
const MESSAGES: [&str; 10] = [
    "version_policy",
    "optimization",
    "dynamic_batching",
    "sequence_batching",
    "ensemble_scheduling",
    "model_operations",
    "model_transaction_policy",
    "model_repository_agents",
    "response_cache",
    "model_metrics",
];
/// Those that hold any number of messages.
const REPEATED: [&str; 9] = [
    "input",
    "output",
    "batch_input",
    "batch_output",
    "instance_group",
    "cc_model_filenames",
    "metric_tags",
    "parameters",
    "model_warmup",
];

/// `files` are the names that the plans get.
pub fn settings(
    own: &Message,
    model: &ModelName,
    files: &[String],
    warnings: &mut Vec<String>,
) -> Result<(), Fault> {
    for field in &own.0 {
        check_form(own, field, warnings)?;
        check_value(field, model, files)?;
    }
    match own.get("sequence_batching") {
        Some(field) if own.has("dynamic_batching") => {
            let message = "Triton takes sequence_batching or dynamic_batching, and not both";
            Err(Fault::at(field.line, message, "Leave one out."))
        }
        _ => Ok(()),
    }
}

fn check_form(
    own: &Message,
    Field { name, value, line }: &Field,
    warnings: &mut Vec<String>,
) -> Result<(), Fault> {
    let name = name.as_str();
    let is_repeated = REPEATED.contains(&name);
    let has_its_form = match value {
        _ if !is_repeated && !SCALARS.contains(&name) && !MESSAGES.contains(&name) => {
            let known = SCALARS.into_iter().chain(MESSAGES).chain(REPEATED);
            let message = format!("`{name}` is no field that trtfarm knows Triton to have");
            if let Some(meant) = closest(name, known) {
                return Err(Fault::at(*line, message, format!("Did you mean `{meant}`?")));
            }
            warnings
                .push(format!("{message}, and Triton does not load a model with an unknown one"));
            return Ok(());
        }
        Value::Word(_) | Value::Text(_) => SCALARS.contains(&name),
        Value::Message(_) => !SCALARS.contains(&name),
        Value::List(items) => is_repeated && items.is_empty(),
    };
    if !has_its_form {
        let form = if SCALARS.contains(&name) { ": VALUE" } else { " { FIELD: VALUE }" };
        let hint = format!("Write it like `{name}{form}`.");
        return Err(Fault::at(*line, format!("{name} cannot be {value}"), hint));
    }
    match own.all(name).nth(1) {
        Some(again) if !is_repeated => {
            Err(Fault::at(again.line, format!("{name} is set twice"), "Set it once."))
        }
        _ => Ok(()),
    }
}

fn check_value(
    Field { name, value, line }: &Field,
    model: &ModelName,
    files: &[String],
) -> Result<(), Fault> {
    let text = value.as_str().unwrap_or_default();
    let is_written = |file: Option<&str>| file.is_none_or(|file| files.iter().any(|it| it == file));
    let (message, hint) = match name.as_str() {
        "name" if text != model.as_str() => (
            format!("the name {value} is not that of the model's folder"),
            "Leave out `name`. To rename the model, give --name.",
        ),
        "platform" if text != PLATFORM => {
            (format!("the platform {value} loads no plan"), "Leave it out.")
        }
        "backend" if !matches!(value, Value::Text(it) if it == b"tensorrt") => {
            (format!("the backend {value} loads no plan"), "Leave it out.")
        }
        "ensemble_scheduling" => {
            ("a plan is no ensemble".into(), "Make the ensemble a model of its own.")
        }
        "default_model_filename" | "cc_model_filenames"
            if !is_written(value.as_str().or(value.fields().str("value"))) =>
        {
            (format!("{name} names a file that is not fetched"), "Leave it out. It is set for you.")
        }
        "version_policy" if leaves_out_version(value.fields()) => (
            format!("version_policy leaves out version {VERSION}, which the plan always is"),
            "Leave out version_policy.",
        ),
        _ => return Ok(()),
    };
    Err(Fault::at(*line, message, hint))
}

fn leaves_out_version(policy: &Message) -> bool {
    let mut versions = policy.inner("specific").values("versions");
    policy.has("specific") && !versions.any(|version| version.as_str() == Some(VERSION))
}
