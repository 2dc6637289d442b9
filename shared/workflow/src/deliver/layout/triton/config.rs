//! One configuration: what its plans need, with the user's own settings merged in.

use trtfarm_core::name::ModelName;
use trtfarm_core::record::Manifest;

use super::pbtxt::{Message, Value};
use super::{PLATFORM, groups, max_batch, tensors};
use crate::deliver::layout::settings::Fault;
use crate::deliver::layout::ultralytics;

/// The user's fields that are not copied, because they are merged or only checked.
const MERGED: [&str; 8] = [
    "name",
    "platform",
    "max_batch_size",
    "input",
    "output",
    "default_model_filename",
    "cc_model_filenames",
    "instance_group",
];

#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub model: &'a ModelName,
    /// The configuration must be right for each of them.
    pub plans: &'a [&'a Manifest],
    /// The user's settings.
    pub own: &'a Message,
}

/// `choice` has the fields that say which file to load.
pub fn write(
    subject: Subject<'_>,
    choice: Message,
    warnings: &mut Vec<String>,
) -> Result<Message, Fault> {
    let Subject { model, plans, own } = subject;
    let groups = groups::merged(subject)?;
    let max_batch = max_batch::decide(subject, &groups, warnings)?;
    let tensors = tensors::merged(subject, max_batch > 0, warnings)?;

    let mut config =
        Message::default().with("name", Value::text(model)).with("platform", Value::text(PLATFORM));
    if max_batch > 0 || !tensors.0.is_empty() {
        config.add("max_batch_size", Value::word(max_batch));
    }
    config.0.extend(tensors.0);
    config.0.extend(choice.0);
    for group in groups {
        config.add("instance_group", Value::Message(group));
    }
    let has_own_metadata =
        own.values("parameters").any(|it| it.fields().str("key") == Some("metadata"));
    if plans[0].product.metadata.contains_key("names") && !has_own_metadata {
        let text = Value::text(ultralytics::for_triton(plans[0], warnings));
        let value = Value::Message(Message::default().with("string_value", text));
        let pair = Message::default().with("key", Value::text("metadata")).with("value", value);
        config.add("parameters", Value::Message(pair));
    }
    config.0.extend(own.0.iter().filter(|field| !MERGED.contains(&field.name.as_str())).cloned());
    Ok(config)
}
