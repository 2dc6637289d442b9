//! Settles `max_batch_size`, between what the plans allow and what the user asks for.

use super::batching::{Batches, FirstAxis, batches, first_axis};
use super::config::Subject;
use super::pbtxt::{Field, Message};
use super::{groups, tensors};
use crate::deliver::layout::settings::Fault;

pub fn decide(
    subject: Subject<'_>,
    groups: &[Message],
    warnings: &mut Vec<String>,
) -> Result<u64, Fault> {
    let Subject { model, plans, own } = subject;
    let axes: Vec<FirstAxis> = plans.iter().map(|plan| first_axis(plan)).collect();
    let batches = common_batches(subject, groups);
    let max_batch = match own.get("max_batch_size") {
        Some(field) => asked(subject, field, &axes, batches)?,
        None => {
            let (max_batch, remark) = unasked(&axes, batches);
            warnings.extend(
                remark.map(|it| format!("{model} has max_batch_size {max_batch}, as {it}")),
            );
            max_batch
        }
    };
    // Where the shapes are unknown, Triton reads the largest batch from the plan.
    let is_settled = max_batch > 0 || plans.iter().all(|plan| !plan.product.outputs.is_empty());
    if is_settled {
        check_sizes(own, max_batch)?;
    }
    if is_settled && max_batch == 0 && own.has("dynamic_batching") {
        warnings.push(format!(
            "dynamic_batching merges no requests to {model}, whose max_batch_size is 0"
        ));
    }
    Ok(max_batch)
}

/// What holds for every plan and group, since a batch may go to any of them.
fn common_batches(Subject { plans, .. }: Subject<'_>, groups: &[Message]) -> Option<Batches> {
    let default = [Message::default()];
    let mut common = Batches { safe: u64::MAX, largest: u64::MAX };
    for plan in plans {
        for group in if groups.is_empty() { &default } else { groups } {
            let Batches { safe, largest } = batches(plan, &groups::profiles(group, plan))?;
            common = Batches { safe: safe.min(common.safe), largest: largest.min(common.largest) };
        }
    }
    Some(common)
}

/// The size, and the reason for it if the user would expect another.
fn unasked(axes: &[FirstAxis], batches: Option<Batches>) -> (u64, Option<String>) {
    let Some(Batches { safe, largest }) = batches else { return (0, None) };
    match axes.iter().find(|axis| **axis != FirstAxis::Batch) {
        Some(FirstAxis::Other(why)) => (0, Some(why.clone())),
        Some(FirstAxis::Unproven(why)) if safe > 0 => (
            0,
            Some(format!("{why}. If that is a batch, set max_batch_size: {safe} in --settings")),
        ),
        Some(_) => (0, None),
        None if safe < largest => (
            safe,
            Some("Triton could otherwise merge requests into a batch that fits no profile".into()),
        ),
        None => (safe, None),
    }
}

/// A user who sets it vouches for a first axis that is unproven.
fn asked(
    subject: Subject<'_>,
    field: &Field,
    axes: &[FirstAxis],
    batches: Option<Batches>,
) -> Result<u64, Fault> {
    let size = field.value.integer().and_then(|size| i32::try_from(size).ok());
    let size = size.and_then(|size| u64::try_from(size).ok()).ok_or_else(|| {
        let message = format!("max_batch_size cannot be {}", field.value);
        Fault::at(field.line, message, "Write a whole number, without quotes.")
    })?;
    if size == 0 || tensors::are_ragged(subject.own) {
        return Ok(size);
    }
    let refuse = |why: String, most: u64| {
        let hint = match most {
            0 => "Leave it out, or set it to 0.".to_owned(),
            _ => format!("Set it to {most} or less, or build the plan for larger batches."),
        };
        Err(Fault::at(field.line, format!("max_batch_size cannot be {size}, as {why}"), hint))
    };
    for axis in axes {
        match axis {
            FirstAxis::Other(why) => return refuse(why.clone(), 0),
            // That is a batch of one, and nothing is merged.
            FirstAxis::Fixed(_) if size == 1 && tensors::all_start_with_one(subject.plans) => {}
            FirstAxis::Fixed(name) => {
                return refuse(format!("the first axis of `{name}` is fixed"), 0);
            }
            FirstAxis::Batch | FirstAxis::Unproven(_) => {}
        }
    }
    match batches {
        Some(Batches { safe, largest }) if size > largest => {
            refuse(format!("the plan's largest batch is {largest}"), safe)
        }
        Some(Batches { safe, .. }) if size > safe => {
            refuse("a merged batch could fit none of the profiles".into(), safe)
        }
        _ => Ok(size),
    }
}

/// Triton does not load a model that prefers or warms up with a batch that it does not take.
fn check_sizes(own: &Message, max_batch: u64) -> Result<(), Fault> {
    let oldest = own.inner("sequence_batching").inner("oldest");
    let preferred =
        [own.inner("dynamic_batching"), oldest].map(|it| (it, "preferred_batch_size", max_batch));
    let warmups =
        own.values("model_warmup").map(|it| (it.fields(), "batch_size", max_batch.max(1)));
    for (message, name, most) in preferred.into_iter().chain(warmups) {
        let largest = message.values(name).filter_map(|size| size.integer()).max();
        if let Some((field, size)) = message.get(name).zip(largest)
            && u64::try_from(size).is_ok_and(|size| size > most)
        {
            let message = format!("{name} has {size}, and max_batch_size is {max_batch}");
            return Err(Fault::at(
                field.line,
                message,
                "Lower it, or build the plan for larger batches.",
            ));
        }
    }
    Ok(())
}
