//! Which offer serves a request.

use std::collections::{BTreeMap, BTreeSet};

use trtfarm_base::text::join;
use trtfarm_core::check::Check;
use trtfarm_core::fleet::{BuilderId, Feature, Offer};
use trtfarm_core::options::later;
use trtfarm_core::recipe::RecipeInfo;
use trtfarm_core::spec::Spec;
use trtfarm_core::target::Target;
use trtfarm_core::tune::TuneRequest;
use trtfarm_core::{Code, Problem, Result, benchmark, record};

fn no_agent(target: &Target, what: &str) -> Problem {
    Problem::new(Code::Unsupported, format!("no agent for {target} {what}"))
}

/// The first of `offers` that can do all that is asked for `target`, or why none can.
pub fn offer_for<'a>(
    spec: &Spec,
    check: Option<&Check>,
    target: &Target,
    offers: &'a [Offer],
) -> Result<&'a Offer> {
    let unsupported = |what: String| no_agent(target, &what);
    let own = || offers.iter().filter(|offer| offer.target.id() == target.id());
    let name = BuilderId::name_for(spec.recipe.as_deref());
    let mut needs = record::needs(spec, check, target);
    let options = later::set_in(&spec.in_force(target).options);
    let is_converted = spec.is_converted_for(target);
    let best = own().filter(|offer| offer.builder.name == name).min_by_key(|offer| {
        let lacks = offer.lacks(&needs).len() + options.difference(&offer.later_options).count();
        (lacks, is_converted && !offer.has_safe_fp16())
    });
    let best = best.ok_or_else(|| {
        let names: BTreeSet<&str> = own().map(|offer| offer.builder.name.as_str()).collect();
        let hint = format!(
            "Its builders are: {}. An agent's owner lists recipes in agent.toml.",
            join(names, ", ")
        );
        unsupported(format!("has the builder `{name}`")).hint(hint)
    })?;
    if let Some(option) = options.difference(&best.later_options).next() {
        return Err(unsupported(format!("knows the option `{option}`"))
            .hint("Upgrade trtfarm on that host."));
    }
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
    match best.lacks(&needs).first() {
        Some(lacking) => {
            Err(unsupported(format!("can {}", lacking.ability())).hint(lacking.remedy()))
        }
        None => Ok(best),
    }
}

/// An offer that can time a plan of `spec`.
pub fn to_time<'a>(spec: &Spec, target: &Target, offers: &'a [Offer]) -> Result<&'a Offer> {
    let name = BuilderId::name_for(spec.recipe.as_deref());
    let needs = benchmark::needs(spec);
    let own = offers.iter().filter(|it| it.target.id() == target.id() && it.builder.name == name);
    let best = own.min_by_key(|offer| offer.lacks(&needs).len());
    let best = best.ok_or_else(|| {
        no_agent(target, &format!("has the builder `{name}`")).hint("`trtfarm agents` lists them.")
    })?;
    let Some(lacking) = best.lacks(&needs).pop() else { return Ok(best) };
    let remedy = match lacking {
        Feature::Run => "Timing a plan takes an agent with a GPU of that compute capability.",
        other => other.remedy(),
    };
    Err(no_agent(target, &format!("can {}", lacking.ability())).hint(remedy))
}

/// An offer for a tuning, and by their positions why some of its candidates cannot be built.
pub fn to_tune(
    tuning: &TuneRequest,
    target: &Target,
    offers: &[Offer],
) -> Result<(Offer, BTreeMap<usize, String>)> {
    tuning.validate()?;
    let offer = to_time(&tuning.candidates[0].spec, target, offers)?;
    let mut refused = BTreeMap::new();
    for (position, candidate) in tuning.candidates.iter().enumerate() {
        let of_farm = offer_for(&candidate.spec, candidate.check.as_ref(), target, offers).err();
        let why = candidate.refused.clone().or(of_farm.map(|problem| problem.message));
        refused.extend(why.map(|why| (position, why)));
    }
    match refused.values().next() {
        Some(why) if refused.len() == tuning.candidates.len() => {
            Err(Problem::new(Code::Unsupported, format!("no candidate can be built: {why}"))
                .hint("Give other precisions, or leave that target out."))
        }
        _ => Ok((offer.clone(), refused)),
    }
}
