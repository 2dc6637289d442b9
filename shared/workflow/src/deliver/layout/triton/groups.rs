//! The `instance_group`s, which say what runs a plan and with which of its profiles.

use trtfarm_core::record::Manifest;
use trtfarm_core::shape::Profile;

use super::config::Subject;
use super::pbtxt::{Message, Value};
use crate::deliver::layout::settings::Fault;

/// The user's groups with what the plans need added to each, or else one group if they need any.
pub fn merged(Subject { plans, own, .. }: Subject<'_>) -> Result<Vec<Message>, Fault> {
    let counts = plans.iter().map(|plan| plan.spec.options.profiles.len().max(1));
    let profiles = counts.min().unwrap_or(1);
    let dla =
        plans[0].spec.options.dla.filter(|_| plans.iter().all(|it| it.spec.options.dla.is_some()));

    let mut needed = Message::default();
    if profiles > 1 {
        needed.add("profile", Value::List((0..profiles).map(Value::text).collect()));
    }
    if let Some(dla) = dla {
        let device = Message::default()
            .with("kind", Value::word("KIND_NVDLA"))
            .with("device_id", Value::word(dla.core));
        needed.add("secondary_devices", Value::Message(device));
    }
    if !needed.0.is_empty() {
        needed = Message(
            [Message::default().with("kind", Value::word("KIND_GPU")).0, needed.0].concat(),
        );
    }

    let mut groups = Vec::new();
    for value in own.values("instance_group") {
        let mut group = value.fields().clone();
        check(&group, profiles, plans.iter().any(|plan| plan.spec.options.dla.is_some()))?;
        group.0.extend(needed.0.iter().filter(|field| !value.fields().has(&field.name)).cloned());
        groups.push(group);
    }
    if groups.is_empty() && !needed.0.is_empty() {
        groups.push(needed);
    }
    Ok(groups)
}

fn check(group: &Message, profiles: usize, is_for_dla: bool) -> Result<(), Fault> {
    if let Some(kind) = group.get("kind").filter(|it| it.value.as_str() == Some("KIND_CPU")) {
        return Err(Fault::at(kind.line, "a plan cannot run on KIND_CPU", "Use KIND_GPU."));
    }
    if let Some(device) = group.get("secondary_devices").filter(|_| !is_for_dla) {
        let hint = "Leave out secondary_devices, or build the plan for the DLA.";
        return Err(Fault::at(device.line, "the plan was not built for a DLA", hint));
    }
    let is_missing = |value: &&Value| index(value).is_none_or(|index| index >= profiles);
    if let Some((field, value)) = group.get("profile").zip(group.values("profile").find(is_missing))
    {
        let hint = format!(
            "Profiles are numbered from \"0\", in quotes, and the last is \"{}\". Leave out \
             `profile` to use them all.",
            profiles - 1
        );
        return Err(Fault::at(field.line, format!("the plan has no profile {value}"), hint));
    }
    Ok(())
}

fn index(profile: &Value) -> Option<usize> {
    let Value::Text(_) = profile else { return None };
    profile.as_str()?.parse().ok()
}

/// The profiles of `plan` that `group` uses.
pub fn profiles(group: &Message, plan: &Manifest) -> Vec<Profile> {
    let mut indices: Vec<usize> = group.values("profile").filter_map(index).collect();
    if indices.is_empty() {
        indices.push(0);
    }
    indices.into_iter().filter_map(|index| plan.spec.options.profiles.get(index).cloned()).collect()
}
