//! Gets the signed records of what a fetch asks for.

use futures::future::join_all;
use trtfarm_core::api::SnapshotQuery;
use trtfarm_core::name::{Name, Reference};
use trtfarm_core::{Code, Digest, Problem, Result};

use super::wanted::Wanted;
use crate::Context;
use crate::deliver::{Origin, Plan, Verified};

/// Each model's name, what to call it in messages, and its plans. There is at least one.
pub async fn releases(
    context: &Context<'_>,
    origin: &Origin,
    wanted: &Wanted,
) -> Result<Vec<(Name, String, Verified)>> {
    let mut releases = Vec::new();
    match wanted {
        Wanted::Named(reference) => {
            let name = match reference {
                Reference::Tagged(name, _) => name.clone(),
                Reference::Plan(_) => Name::from_stem("model"),
            };
            releases.push((name, reference.to_string(), origin.release(context, reference).await?));
        }
        Wanted::Revision(name, tag, number) => {
            let reference = Reference::Tagged(name.clone(), tag.clone());
            let release = origin.client.release_at(name, tag, *number).await?;
            let verified = origin.verify(context, &release, &reference)?;
            if let Some(other) = verified.revision.filter(|offered| offered != number) {
                let message =
                    format!("revision {other} of {reference} is on offer, and not {number}");
                return Err(Problem::new(Code::NotFound, message)
                    .hint("A bundle holds one revision, and a coordinator of the first release serves only the newest."));
            }
            releases.push((name.clone(), reference.to_string(), verified));
        }
        Wanted::Whole(patterns, tag) => {
            let query = SnapshotQuery { names: patterns.clone(), tag: tag.clone() };
            for (name, release) in origin.client.snapshot(&query).await?.models {
                let reference = Reference::Tagged(name.clone(), tag.clone());
                if patterns.iter().any(|pattern| pattern.matches(&name)) {
                    releases.push((
                        name,
                        reference.to_string(),
                        origin.verify(context, &release, &reference)?,
                    ));
                }
            }
        }
        Wanted::Locked(models) => {
            for (name, pins) in models {
                releases.push((
                    name.clone(),
                    name.to_string(),
                    locked(context, origin, name, pins).await?,
                ));
            }
        }
    }
    if releases.is_empty() {
        return Err(Problem::new(
            Code::NotFound,
            format!("no model matches {}", wanted.identity()),
        ));
    }
    Ok(releases)
}

/// The plans that the lock file pins for one model. A bundle may hold only some.
async fn locked(
    context: &Context<'_>,
    origin: &Origin,
    name: &Name,
    pins: &[(Digest, String)],
) -> Result<Verified> {
    let one = async |(sha256, target): &(Digest, String)| {
        let mut plans = origin.release(context, &Reference::Plan(*sha256)).await?.plans;
        plans.retain(|Plan { manifest, .. }| {
            manifest.target.id().as_str() == target && manifest.namespace == name.namespace
        });
        Ok(plans)
    };
    let mut plans = Vec::new();
    let mut missing = None;
    for answer in join_all(pins.iter().map(one)).await {
        match answer {
            Ok(found) => plans.extend(found),
            Err(problem @ Problem { code: Code::NotFound, .. }) => missing = Some(problem),
            Err(problem) => return Err(problem),
        }
    }
    if plans.is_empty() {
        let message =
            format!("{} has none of the plans that the lock file pins for {name}", origin.name());
        return Err(missing
            .unwrap_or_else(|| Problem::new(Code::NotFound, message))
            .hint("Run `trtfarm build` against it."));
    }
    Ok(Verified { revision: None, revision_digest: None, plans })
}
