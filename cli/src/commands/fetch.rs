//! `trtfarm fetch`.

use serde::Serialize;
use trtfarm_client::Client;
use trtfarm_core::choose::{self, Plan};
use trtfarm_core::name::Reference;
use trtfarm_core::selector::Selector;
use trtfarm_core::target::Target;
use trtfarm_core::{Code, Digest, Problem, Result};

use crate::args::Fetch;
use crate::context::Context;
use crate::deliver;

#[derive(Serialize)]
struct Fetched<'a> {
    path: String,
    sha256: Digest,
    size: u64,
    downloaded_bytes: u64,
    target: &'a Target,
}

pub async fn run(context: &Context<'_>, args: &Fetch) -> Result<()> {
    let path = args.out.display().to_string();
    if args.out.is_dir() || path.ends_with(std::path::is_separator) {
        return Err(Problem::input(format!("{path} is a folder, and --out names the plan's file"))
            .hint(format!("Write it like --out {}.", args.out.join("model.plan").display())));
    }
    let client = context.farm().await?;
    let mut manifests = deliver::manifests(&client, &args.plan).await?;
    // One plan can have several manifests for a target, as after a rebuild to the same bytes.
    manifests.sort_by(|(_, a), (_, b)| a.target.id().cmp(b.target.id()));
    manifests.dedup_by(|(_, a), (_, b)| a.target == b.target);

    let plans: Vec<Plan<'_>> = manifests.iter().map(|(_, manifest)| manifest.into()).collect();
    let what = args.plan.to_string();
    let chosen = match (&context.selectors(args.target.as_slice())?.pop(), &args.plan) {
        (Some(selector), _) if !selector.is_local() => {
            for_selector(&client, &plans, selector, &what).await?
        }
        // A digest has named the bytes already.
        (None, Reference::Plan(_)) if !plans.is_empty() => 0,
        (local, _) => for_this_host(context, &client, &plans, local.as_ref(), &what).await?,
    };
    let (_, manifest) = &manifests[chosen];
    let patient = client.with_patience(std::time::Duration::from_secs(30));
    let downloaded_bytes = deliver::write(&patient, context.ui, manifest, &args.out).await?;
    let plan = manifest.product.plan;
    let fetched = Fetched {
        path,
        sha256: plan.sha256,
        size: plan.size,
        downloaded_bytes,
        target: &manifest.target,
    };
    let state = if downloaded_bytes == 0 { "was up to date" } else { "is fetched" };
    context.ui.say(&format!(
        "{what} for {} {state} (sha256:{})",
        manifest.target,
        plan.sha256.short()
    ));
    if let Some(os) = manifest.target.os.as_ref().filter(|os| *os != std::env::consts::OS) {
        context.ui.warn(&format!("this plan loads only on {os}, so not on this host"));
    }
    context.ui.result(&fetched, || format!("{}\n", fetched.path));
    Ok(())
}

async fn known_targets(client: &Client) -> Result<Vec<Target>> {
    Ok(client.targets().await?.targets.into_iter().map(|status| status.target).collect())
}

/// The plan built for `selector`, or else one that loads on the one device that it names.
async fn for_selector(
    client: &Client,
    plans: &[Plan<'_>],
    selector: &Selector,
    what: &str,
) -> Result<usize> {
    let targets: Vec<&Target> = plans.iter().map(|plan| plan.target).collect();
    let refusal = match choose::by_selector(&targets, selector, what) {
        Err(refusal) if refusal.code == Code::NotFound => refusal,
        answer => return answer,
    };
    let mut named = known_targets(client).await?;
    named.retain(|target| target.is_device() && selector.matches(target));
    match &named[..] {
        [device] => choose::for_device(plans, device, what),
        _ => Err(refusal),
    }
}

/// The plan for this host's first GPU. `local` may narrow down its TensorRT versions.
async fn for_this_host(
    context: &Context<'_>,
    client: &Client,
    plans: &[Plan<'_>],
    local: Option<&Selector>,
    what: &str,
) -> Result<usize> {
    let mut own = context.host().await?.own_targets();
    own.retain(|target| local.is_none_or(|local| local.matches_but_for_gpu(target)));
    match choose::for_host(plans, &own, what) {
        Err(refusal) if refusal.code == Code::NotFound && !context.is_local() => {
            Err(choose::with_missing_builder(refusal, &own, &known_targets(client).await?))
        }
        answer => answer,
    }
}
