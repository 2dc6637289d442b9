//! `trtfarm fetch`.

use serde_json::{Value, json};
use trtfarm_base::size;
use trtfarm_core::Result;
use trtfarm_workflow::fetch::{self, Done, Fetch, Fetched, FetchedPlan};

use crate::args;
use crate::context::Context;
use crate::ui::Ui;

pub async fn run(context: &Context<'_>, args: args::Fetch) -> Result<()> {
    let args::Fetch {
        plan,
        target,
        out,
        layout,
        settings,
        name,
        locked,
        bundle,
        check,
        on_change,
        limit_rate,
        cache_size,
        allow_imported,
        force,
        device,
        quiet,
    } = args;
    let asked = Fetch {
        plan,
        target,
        out,
        layout,
        settings,
        name,
        locked,
        bundle,
        check,
        on_change,
        limit_rate,
        cache_size,
        allow_imported,
        force,
        device,
    };
    let ui = context.ui;
    if quiet {
        ui.hold_messages();
    }
    let done = fetch::run(context, &asked, context.connect()).await;
    if quiet && done.as_ref().is_ok_and(|done| done.downloaded.is_none()) {
        return done.map(|done| ui.result(&json(&done), String::new));
    }
    ui.release_messages();
    show(ui, &done?);
    Ok(())
}

fn show(ui: &Ui, done: &Done) {
    let Done { fetched: Fetched { path, plans, .. }, downloaded } = done;
    let state = if downloaded.is_some() { "is fetched" } else { "was up to date" };
    for FetchedPlan { name, plan, target, .. } in plans {
        ui.say(&format!("{name} for {target} {state} (sha256:{})", plan.sha256.short()));
    }
    if let Some(bytes) = downloaded {
        let total = plans.iter().map(|it| it.plan.size).sum();
        ui.say(&format!("downloaded {} of {}", size::show(*bytes), size::show(total)));
    }
    ui.result(&json(done), || format!("{path}\n"));
}

fn json(Done { fetched: Fetched { path, revision, plans, .. }, downloaded }: &Done) -> Value {
    let FetchedPlan { plan, target, .. } = &plans[0];
    json!({
        "path": path,
        "sha256": plan.sha256,
        "size": plan.size,
        "downloaded_bytes": downloaded.unwrap_or(0),
        "target": target,
        "revision": revision,
        "changed": downloaded.is_some(),
        "plans": plans,
    })
}
