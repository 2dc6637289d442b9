//! `trtfarm bundle`.

use serde_json::json;
use trtfarm_base::size;
use trtfarm_base::text::join;
use trtfarm_core::api::SnapshotQuery;
use trtfarm_core::name::{Reference, Tag};
use trtfarm_core::record::Manifest;
use trtfarm_core::selector::Selector;
use trtfarm_core::{Code, Problem, Result, choose};
use trtfarm_workflow::deliver::bundle::{self, Held};
use trtfarm_workflow::deliver::{Origin, Verified};
use trtfarm_workflow::follow::RETRY_DEADLINE;

use crate::args::Bundle;
use crate::context::Context;
use crate::subject::{AtRevision, Several, Subject};

pub async fn run(context: &Context<'_>, args: &Bundle) -> Result<()> {
    let origin = Origin::farm(context, context.connect().await?);
    let (held, tag) = records(context, &origin, args).await?;
    let selectors = context.selectors(&args.target)?;
    let mut manifests = Vec::new();
    let mut models = Vec::new();
    let mut keys = Vec::new();
    for (name, release) in held.releases() {
        let reference = Reference::Tagged(name.clone(), tag.clone());
        let verified = origin.verify(context, release, &reference)?;
        let own = chosen(&verified, &selectors, &reference)?;
        let targets = Vec::from_iter(own.iter().map(|manifest| &manifest.target));
        context.ui.say(&format!("{reference} for {}", join(&targets, ", ")));
        models.push(json!({"name": name, "revision": verified.revision, "targets": targets}));
        manifests.extend(own);
        keys =
            Vec::from_iter(release.keys.iter().filter(|key| !key.retired).map(ToString::to_string));
    }

    let path = args.out.display().to_string();
    let is_one = matches!(held, Held::One { .. });
    let meter = context.ui.meter(&path);
    let count = |bytes| meter.count("writing", bytes, None);
    let client = origin.client.with_retries_for(RETRY_DEADLINE);
    let bytes =
        bundle::write(&client, &tag, held, &Vec::from_iter(&manifests), &args.out, &count).await?;
    drop(meter);

    context.ui.say(&format!("The bundle takes {}.", size::show(bytes)));
    context.ui.say(&format!("On the device: trtfarm fetch --bundle FILE --key {}", keys.join(",")));
    let mut result =
        json!({"path": path, "size": bytes, "tag": tag, "keys": keys, "models": models});
    for field in ["name", "revision", "targets"].into_iter().filter(|_| is_one) {
        result[field] = models[0][field].clone();
    }
    context.ui.result(&result, || format!("{path}\n"));
    Ok(())
}

async fn records(context: &Context<'_>, origin: &Origin, args: &Bundle) -> Result<(Held, Tag)> {
    let client = &origin.client;
    let release = args.release.as_deref().filter(|_| !args.locked).ok_or_else(|| {
        Problem::input("a bundle holds a tag's signed revisions, and the lock file names no tag")
            .hint("Write `trtfarm bundle --all TAG`. `fetch --locked --bundle FILE` then checks it against the lock file.")
    })?;
    Ok(match Subject::read(context, client, release, args.all).await? {
        Subject::One(AtRevision { tagged, revision }) => {
            let release = match revision {
                Some(number) => client.release_at(&tagged.name, &tagged.tag, number).await?,
                None => client.release(&tagged.reference()).await?,
            };
            (Held::One { name: tagged.name, release }, tagged.tag)
        }
        Subject::Several(Several { names, tag }) => {
            (Held::Whole(client.snapshot(&SnapshotQuery { names, tag: tag.clone() }).await?), tag)
        }
    })
}

/// The plans that `selectors` match, each of which must match some. With none, they are all.
fn chosen(
    release: &Verified,
    selectors: &[Selector],
    reference: &Reference,
) -> Result<Vec<Manifest>> {
    let manifests = release.plans.iter().map(|plan| &plan.manifest);
    let all = Vec::from_iter(manifests.clone().map(choose::Plan::from));
    for selector in selectors {
        if let Err(miss @ Problem { code: Code::NotFound, .. }) =
            choose::by_selector(&all, selector, &reference.to_string())
        {
            return Err(miss);
        }
    }
    let is_wanted = |it: &&Manifest| {
        selectors.is_empty() || selectors.iter().any(|own| own.matches(&it.target))
    };
    Ok(manifests.filter(is_wanted).cloned().collect())
}
