//! `trtfarm gc`, `fsck`, `pin` and `key`.

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;

use serde_json::json;
use trtfarm_base::size;
use trtfarm_base::text::join;
use trtfarm_coordinator::auth::secrets;
use trtfarm_core::api::{
    AffectedPlan, Checked, Expired, Keys, PinSet, Pins, Retention, Task, TaskResult,
};
use trtfarm_core::name::Reference;
use trtfarm_core::{Code, Context as _, Problem, Result};

use super::devices::name_some;
use crate::args::{Gc, Key, Pin};
use crate::context::Context;
use crate::ui::{report, table};
use trtfarm_workflow::deliver::Origin;
use trtfarm_workflow::project::lock::Lock;

pub(super) async fn perform(context: &Context<'_>, doing: &str, task: Task) -> Result<TaskResult> {
    let client = context.connect().await?;
    let meter = context.ui.meter("store");
    meter.show(doing, "");
    meter.ticking(client.perform(&task)).await
}

pub(super) fn other_answer() -> Problem {
    Problem::new(Code::NewerFormat, "the farm answered for another task").hint("Upgrade trtfarm.")
}

pub async fn gc(context: &Context<'_>, args: &Gc) -> Result<()> {
    let gc =
        Retention { keep: args.keep, seconds: args.retention.as_secs(), dry_run: args.dry_run };
    let rules = args.expire_tags.clone();
    let task = if rules.is_empty() { Task::Gc(gc) } else { Task::ExpireTags { rules, gc } };
    let TaskResult::Gc(it) = perform(context, "collecting garbage", task).await? else {
        return Err(other_answer());
    };
    let verb = if it.dry_run { "would delete" } else { "deleted" };
    for Expired { name, tag, devices, has_more_devices } in &it.expired {
        context.ui.say(&format!("{verb} the tag {name}:{tag}"));
        if !devices.is_empty() {
            let devices = name_some(devices, *has_more_devices);
            context.ui.warn(&format!("these devices follow {name}:{tag}: {devices}"));
        }
    }
    let freed = size::show(it.bytes);
    let kept = size::show(it.kept_bytes);
    context.ui.result(&it, || {
        format!(
            "{verb} {freed} (plans: {}, files: {}, jobs: {}), leaving {kept}\n",
            it.plans, it.files, it.jobs
        )
    });
    Ok(())
}

pub async fn fsck(context: &Context<'_>, repair: bool) -> Result<ExitCode> {
    let TaskResult::Fsck(checked) =
        perform(context, "reading every byte", Task::Fsck { repair }).await?
    else {
        return Err(other_answer());
    };
    let is_served =
        |plan: &AffectedPlan| !plan.only_sources && (plan.is_hit || !plan.tags.is_empty());
    let is_damaged = checked.damaged.iter().any(|it| !it.repaired);
    let lacks_plans = checked.plans.iter().any(is_served);
    context.ui.result(&checked, || describe(&checked));
    match (is_damaged, repair) {
        (true, false) => context
            .ui
            .hint("Restore those from a backup, or run `trtfarm fsck --repair` and build again."),
        (true, true) => {
            context.ui.hint("What is not repaired says who is trusted. Restore it from a backup.")
        }
        _ if lacks_plans => context
            .ui
            .hint("Run the same `trtfarm build` again for each of those tags, or roll it back."),
        _ => {}
    }
    Ok(if is_damaged || (lacks_plans && !repair) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn describe(Checked { objects, bytes, damaged, plans }: &Checked) -> String {
    let mut text =
        format!("checked {objects} objects ({}): {} damaged\n", size::show(*bytes), damaged.len());
    for it in damaged {
        text += &format!(
            "  {}: {}{}\n",
            it.path,
            it.why,
            if it.repaired { "; moved to quarantine/" } else { "" }
        );
    }
    let row = |plan: &AffectedPlan| {
        [
            report::or_dash(Some(join(&plan.tags, " ")).filter(|tags| !tags.is_empty())),
            report::or_dash(plan.target.as_ref()),
            if plan.only_sources { "its model" } else { "the plan" }.to_owned(),
            plan.sha256.map_or_else(
                || format!("manifest {}", plan.manifest.short()),
                |it| format!("sha256:{it}"),
            ),
        ]
    };
    if !plans.is_empty() {
        text += &table(["TAGS", "TARGET", "LOST", "PLAN"], plans.iter().map(row));
    }
    text
}

pub async fn pin(context: &Context<'_>, action: Pin) -> Result<()> {
    let origin = Origin::farm(context, context.connect().await?);
    let pins = match action {
        Pin::List => origin.client.pins().await?.pins,
        Pin::Remove { label } => {
            let mut pins = origin.client.pins().await?.pins;
            pins.retain(|set| set.label == label);
            if pins.is_empty() {
                return Err(Problem::new(Code::NotFound, format!("nothing is pinned as {label}"))
                    .hint("`trtfarm pin list` shows the labels."));
            }
            for set in &pins {
                origin.client.unpin(&set.namespace, &label).await?;
            }
            context.ui.say("These may be collected now:");
            pins
        }
        Pin::Add { label, plans } => {
            // A lock file says in which namespace it means each digest.
            let mut wanted: Vec<_> = plans.into_iter().map(|reference| (reference, None)).collect();
            if wanted.is_empty() {
                let lock = Lock::find(context.global.project.as_deref())?;
                wanted.extend(
                    lock.pins_of(None)?
                        .iter()
                        .map(|pin| (Reference::Plan(pin.sha256), Some(pin.name.namespace.clone()))),
                );
            }
            let mut sets = BTreeMap::<_, BTreeSet<_>>::new();
            for (reference, namespace) in wanted {
                let plans = origin.release(context, &reference).await?.plans.into_iter();
                for plan in plans.filter(|plan| {
                    namespace.as_ref().is_none_or(|it| *it == plan.manifest.namespace)
                }) {
                    sets.entry(plan.manifest.namespace).or_default().insert(plan.digest);
                }
            }
            let mut pins = Vec::new();
            for (namespace, manifests) in sets {
                let set = PinSet {
                    namespace,
                    label: label.clone(),
                    manifests: manifests.into_iter().collect(),
                };
                origin.client.pin(&set.namespace, &label, set.manifests.clone()).await?;
                pins.push(set);
            }
            pins
        }
    };
    let row = |set: &PinSet| {
        [set.label.to_string(), set.namespace.to_string(), set.manifests.len().to_string()]
    };
    let text = table(["LABEL", "NAMESPACE", "PLANS"], pins.iter().map(row));
    context.ui.result(&Pins { pins }, || text);
    Ok(())
}

pub async fn key(context: &Context<'_>, action: Option<Key>) -> Result<()> {
    match action {
        None => {
            let Keys { mut keys, signing } = context.connect().await?.keys().await?;
            keys.retain(|key| !key.retired);
            if keys.len() > 1
                && let Some(key) = keys.iter().find(|key| Some(&key.key_id) == signing.as_ref())
            {
                context.ui.say(&format!("The coordinator signs with {key}."));
            }
            let text = join(&keys, "\n") + "\n";
            context.ui.result(&Keys { keys, signing }, || text);
        }
        Some(Key::Rotate { signing_key }) => {
            let path = signing_key.unwrap_or_else(|| context.home.join("signing.key"));
            let (next, endorsed) = secrets::next_signing_key(&path)?;
            if let Err(problem) = context.connect().await?.add_key(&endorsed).await {
                // With no answer the farm may have taken it, and then the next try must offer the same.
                if !problem.is_transient() {
                    let _ = std::fs::remove_file(&next);
                }
                return Err(problem);
            }
            std::fs::rename(&next, &path)
                .context(format_args!("could not move {} into place", next.display()))?;
            context.ui.say(&format!(
                "{} has the new key. Back it up, restart every coordinator with it, and then run `trtfarm key retire`.",
                path.display()
            ));
            context.ui.result(
                &json!({"key": endorsed.to_string(), "path": path.display().to_string()}),
                || format!("{endorsed}\n"),
            );
        }
        Some(Key::Retire { lost }) => {
            let result = perform(context, "signing again", Task::RetireKeys { lost }).await?;
            let TaskResult::RetireKeys { signed, retired } = &result else {
                return Err(other_answer());
            };
            context.ui.result(&result, || match &retired[..] {
                [] => "there is no older key to retire\n".into(),
                keys => {
                    format!("signed {signed} records again, and retired {}\n", join(keys, ", "))
                }
            });
            let keys = context.connect().await?.keys().await?.keys;
            if keys.iter().filter(|key| !key.retired).count() > 1 {
                context.ui.hint(
                    "`trtfarm key` lists another key. If that one was lost, name it with --lost.",
                );
            }
        }
    }
    Ok(())
}
