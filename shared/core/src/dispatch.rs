//! Which offer serves a request, and which job a free slot gets.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use crate::check::Check;
use crate::fleet::{BuilderId, Offer};
use crate::job::Job;
use crate::recipe::RecipeInfo;
use crate::spec::Spec;
use crate::target::Target;
use crate::text::join;
use crate::{Code, Problem, Result, Timestamp, record};

/// The first of `offers` that can do all that is asked for `target`, or why none can.
pub fn offer_for<'a>(
    spec: &Spec,
    check: Option<&Check>,
    target: &Target,
    offers: &'a [Offer],
) -> Result<&'a Offer> {
    let unsupported =
        |what: String| Problem::new(Code::Unsupported, format!("no agent for {target} {what}"));
    let own = || offers.iter().filter(|offer| offer.target.id() == target.id());
    let (name, mut needs) =
        (BuilderId::name_for(spec.recipe.as_deref()), record::needs(spec, check, target));
    let best = own()
        .filter(|offer| offer.builder.name == name)
        .min_by_key(|offer| needs.difference(&offer.features).count());
    let best = best.ok_or_else(|| {
        let names: BTreeSet<&str> = own().map(|offer| offer.builder.name.as_str()).collect();
        let hint = format!(
            "Its builders are: {}. An agent's owner lists recipes in agent.toml.",
            join(names, ", ")
        );
        unsupported(format!("has the builder `{name}`")).hint(hint)
    })?;
    match &best.recipe {
        Some(recipe) => {
            recipe.check(spec)?;
            RecipeInfo::check_target(spec, target)?;
            if recipe.exports_onnx {
                needs.extend(Spec { recipe: None, ..spec.clone() }.needs(target));
            }
        }
        None => spec.options.check(target)?,
    }
    match needs.difference(&best.features).next() {
        Some(lacking) => {
            Err(unsupported(format!("can {}", lacking.ability())).hint(lacking.remedy()))
        }
        None => Ok(best),
    }
}

/// The jobs that a slot may claim, best first: by priority, then the namespace with the fewest
/// running jobs, then age.
pub fn rank<'a>(jobs: &[&'a Job], offers: &[Offer], now: Timestamp) -> Vec<&'a Job> {
    let mut running: HashMap<_, usize> = HashMap::new();
    for job in jobs.iter().filter(|job| job.lease.is_some()) {
        *running.entry(&job.id.namespace).or_default() += 1;
    }
    let suits = |job: &&Job| job.is_claimable(now) && offers.iter().any(|offer| offer.covers(job));
    let mut ranked: Vec<&Job> = jobs.iter().copied().filter(suits).collect();
    ranked.sort_by_key(|job| (Reverse(job.priority), running.get(&job.id.namespace), &job.id));
    ranked
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{LEASE, at, attempt, device, job, offer};
    use crate::job::{Event, Priority};

    #[test]
    fn a_job_goes_only_to_its_exact_target_and_builder() {
        let wanted = device("NVIDIA A16-1Q", 1, "8.0.1.6");
        let job = job("default", 0, &wanted);
        let mut other_builder = offer(&wanted);
        other_builder.builder.revision = "0".into();
        let near = [
            offer(&device("NVIDIA A16-2Q", 2, "8.0.1.6")),
            offer(&device("NVIDIA A16-1Q", 2, "8.0.1.6")),
            offer(&device("NVIDIA A16-1Q", 1, "8.0.1.7")),
            other_builder,
        ];
        assert!(rank(&[&job], &near, at(1)).is_empty());
        assert_eq!(rank(&[&job], &[offer(&wanted)], at(1)), [&job]);
    }

    #[test]
    fn priority_beats_fairness_which_beats_age() {
        let target = device("Tesla T4", 15, "8.6.1.6");
        let running =
            job("big", 0, &target).after(&Event::Claim(attempt(1)), at(0), LEASE).unwrap();
        let [old, new, small] =
            [("big", 1), ("big", 2), ("small", 3)].map(|(n, t)| job(n, t, &target));
        let urgent = Job { priority: Priority::High, ..job("big", 4, &target) };
        let ranked = rank(&[&running, &new, &old, &small, &urgent], &[offer(&target)], at(5));
        assert_eq!(ranked, [&urgent, &small, &old, &new]);
    }
}
