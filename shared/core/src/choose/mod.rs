//! Which of a tag's plans to serve.

mod fit;

pub use self::fit::Plan;
use crate::selector::Selector;
use crate::target::{Mismatch, Target};
use crate::{Code, Problem, Result};
use trtfarm_base::text::{join, listing};

/// The index of the one plan whose target `selector` matches.
pub fn by_selector(plans: &[Plan<'_>], selector: &Selector, what: &str) -> Result<usize> {
    let targets: Vec<&Target> = plans.iter().map(|plan| plan.target).collect();
    let named: Vec<usize> = (0..plans.len()).filter(|&i| selector.matches(targets[i])).collect();
    let is_superseded = |i: usize| named.iter().any(|&j| plans[i].is_superseded_by(&plans[j]));
    let matching: Vec<usize> = named.iter().copied().filter(|&i| !is_superseded(i)).collect();
    match matching[..] {
        [only] => Ok(only),
        [] => Err(Problem::new(Code::NotFound, format!("{what} has no plan for `{selector}`"))
            .hint(listing(
                "`trtfarm tag fill` builds it for that target. It has plans for:",
                describe(&targets),
            ))),
        _ => {
            let matching: Vec<&Target> = matching.iter().map(|&i| targets[i]).collect();
            let message = format!("`{selector}` matches {} plans of {what}", matching.len());
            Err(Problem::new(Code::Ambiguous, message)
                .hint(listing("Pick one:", describe(&matching))))
        }
    }
}

/// The index of the plan for a host with these device targets, one for each TensorRT that it has:
/// an exact device plan, or else one built in a compatibility mode, or else an ahead-of-time one.
pub fn for_host(plans: &[Plan<'_>], host: &[Target], what: &str) -> Result<usize> {
    if host.is_empty() {
        let message = "this host has no GPU with TensorRT, so it has no target of its own";
        let targets: Vec<&Target> = plans.iter().map(|plan| plan.target).collect();
        return Err(Problem::new(Code::NoSuchTarget, message).hint(listing(
            &format!("Name one of the targets of {what} with --target:"),
            describe(&targets),
        )));
    }
    let best_for = |device: &Target| {
        let fitting = plans.iter().enumerate().filter_map(|(i, plan)| Some((plan.fit(device)?, i)));
        fitting.min_by_key(|(fit, i)| (*fit, plans[*i].distance(device)))
    };
    let candidates: Vec<_> = host.iter().filter_map(best_for).collect();
    let best = candidates.iter().map(|(fit, _)| *fit).min();
    let fitting: Vec<usize> = (0..plans.len())
        .filter(|&i| best.is_some_and(|fit| candidates.contains(&(fit, i))))
        .collect();
    match fitting[..] {
        [only] => Ok(only),
        [] => {
            let message = format!("{what} has no plan for this host ({})", join(host, ", "));
            Err(Problem::new(Code::NotFound, message).hint(near_misses(plans, host, "here")))
        }
        _ => {
            let fitting: Vec<&Target> = fitting.iter().map(|&i| plans[i].target).collect();
            let message =
                format!("this host has several TensorRT versions that {what} has a plan for");
            Err(Problem::new(Code::Ambiguous, message)
                .hint(listing("Pick one with --target:", describe(&fitting))))
        }
    }
}

/// The same for a device that the user named, and that has no plan of its own.
pub fn for_device(plans: &[Plan<'_>], device: &Target, what: &str) -> Result<usize> {
    let host = std::slice::from_ref(device);
    for_host(plans, host, what).map_err(|_| {
        let message = format!("{what} has no plan for {device}");
        Problem::new(Code::NotFound, message).hint(near_misses(plans, host, "there"))
    })
}

/// The refusal of an imported plan that nobody asked for. `request` is how to ask.
pub fn unverified(what: &str, target: &Target, request: &str) -> Problem {
    Problem::new(Code::NotFound, format!("the plan of {what} for {target} was imported, and no agent has run it"))
        .hint(format!("Add {request} to take it as it is, or import it again once an agent there has `allow_imports = true`."))
}

fn near_misses(plans: &[Plan<'_>], host: &[Target], place: &str) -> String {
    let miss = |plan: &Plan<'_>| {
        let fewest = host.iter().map(|device| plan.obstacles(device)).min_by_key(Vec::len);
        let field =
            |Mismatch { fact, ours, theirs }| format!("{fact} is {ours}, and {theirs} {place}");
        format!("{}: {}", plan.target, join(fewest.into_iter().flatten().map(field), "; "))
    };
    listing(
        "`trtfarm tag fill` builds it for this target. Its plans differ like this:",
        plans.iter().map(miss),
    )
}

/// Adds to the `refusal` of a host that a farm which knows these targets cannot build for it yet.
pub fn with_missing_builder(mut refusal: Problem, host: &[Target], known: &[Target]) -> Problem {
    let is_known = |own: &Target| known.iter().any(|target| target.id() == own.id());
    let Some(os) = host.first().and_then(|own| own.os.as_deref()) else { return refusal };
    if host.iter().any(is_known) {
        return refusal;
    }
    let lacking = match os {
        _ if known.iter().any(|target| target.os.as_deref() == Some(os)) => "builder like it",
        "windows" => "Windows builder",
        "linux" => "Linux builder",
        _ => "builder like it",
    };
    let news = format!(", and no {lacking} has joined the farm, or its target was retired");
    refusal.message.push_str(&news);
    let rest = refusal.hint.take().unwrap_or_default();
    refusal.hint(format!("First start `trtfarm agent` on this host, or on one like it. {rest}"))
}

/// A selector for each target: its short form, or its id where that is shared.
fn describe(targets: &[&Target]) -> Vec<String> {
    let unique = |target: &Target| {
        targets.iter().filter(|t| t.to_string() == target.to_string()).count() == 1
    };
    let one = |target: &&Target| {
        if unique(target) {
            target.to_string()
        } else {
            format!("{} ({})", target.id(), join(target.os.iter().chain(&target.arch), ", "))
        }
    };
    targets.iter().map(one).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{ahead_of_time, device};
    use crate::options::Compat;
    use crate::target::TargetFacts;
    use crate::version::Flavor;

    fn plain(target: &Target) -> Plan<'_> {
        Plan { target, compat: None, version_compatible: false, may_be_misread: false }
    }

    fn changed(target: &Target, change: impl FnOnce(&mut TargetFacts)) -> Target {
        let mut facts = (**target).clone();
        change(&mut facts);
        facts.into()
    }

    #[test]
    fn a_selector_must_match_exactly_one() {
        let targets = [ahead_of_time("8.6", "1.4.0.76"), ahead_of_time("8.6", "1.7.1.116")];
        let plans = targets.each_ref().map(plain);
        let pick =
            |text: &str| by_selector(&plans, &text.parse().unwrap(), "m").map_err(|p| p.code);
        assert_eq!(pick("rtx-sm86@1.7"), Ok(1));
        assert_eq!(pick("rtx-sm86"), Err(Code::Ambiguous));
        assert_eq!(pick("rtx-sm89"), Err(Code::NotFound));
    }

    #[test]
    fn a_host_prefers_its_own_plan_then_a_compatible_one_then_an_ahead_of_time_one() {
        let host = [changed(&device("RTX 3060", 12, "1.7.1.116"), |t| t.flavor = Flavor::Rtx)];
        let sibling = changed(&host[0], |t| t.gpu = "A10".into());
        let ahead = [ahead_of_time("8.6", "1.7.1.116"), ahead_of_time("8.9", "1.7.1.116")];
        let compatible = Plan { compat: Some(Compat::SameCc), ..plain(&sibling) };
        let plans = [plain(&ahead[1]), plain(&ahead[0]), compatible, plain(&host[0])];
        for best in 1..plans.len() {
            assert_eq!(for_host(&plans[..=best], &host, "m"), Ok(best));
        }
        assert!(for_host(&plans[..1], &host, "m").is_err());
    }

    #[test]
    fn a_plan_under_a_misread_target_is_served_until_it_is_built_again() {
        let host = [device("A10", 23, "10.3.0.26")];
        let misread = changed(&device("A10", 23, "10.3.0.0"), |t| t.cuda = Some(13));
        let plans = [Plan { may_be_misread: true, ..plain(&misread) }, plain(&host[0])];
        assert_eq!(for_host(&plans[..1], &host, "m"), Ok(0));
        assert_eq!(for_host(&plans, &host, "m"), Ok(1));
        assert_eq!(by_selector(&plans, &"a10".parse().unwrap(), "m"), Ok(1));
        assert_eq!(by_selector(&plans, &Selector::from(&misread), "m"), Ok(0));
        assert!(for_host(&[plain(&misread)], &host, "m").is_err(), "a later agent is believed");
    }

    #[test]
    fn of_several_compatible_plans_the_nearest_is_served() {
        let host = [device("RTX 3060", 12, "10.3.0.26")];
        let built = [device("A40", 45, "10.3.0.26"), device("RTX 3050", 8, "10.3.0.26")];
        let plans =
            built.each_ref().map(|target| Plan { compat: Some(Compat::SameCc), ..plain(target) });
        assert_eq!(for_host(&plans, &host, "m"), Ok(1));
    }

    #[test]
    fn a_plan_for_each_of_a_hosts_versions_is_ambiguous() {
        let host = [device("RTX 2070", 8, "8.2.1.8"), device("RTX 2070", 8, "8.6.1.6")];
        let problem = for_host(&host.each_ref().map(plain), &host, "m").unwrap_err();
        assert_eq!(problem.code, Code::Ambiguous);
    }

    #[test]
    fn a_near_miss_is_refused_with_the_field_that_differs() {
        let host = [device("RTX 3060", 8, "8.6.1.6")];
        let problem = for_host(&[plain(&device("RTX 3060", 12, "8.6.1.6"))], &host, "m");
        assert!(problem.unwrap_err().hint.unwrap().ends_with("memory_gib is 12, and 8 here"));
    }

    #[test]
    fn a_windows_host_is_told_that_no_windows_builder_has_joined() {
        let linux = [device("RTX 3090", 24, "8.4.1.5")];
        let host = [changed(&linux[0], |t| t.os = Some("windows".into()))];
        let refusal = for_host(&[plain(&linux[0])], &host, "m").unwrap_err();
        let told = with_missing_builder(refusal.clone(), &host, &linux);
        assert!(told.message.contains("no Windows builder has joined the farm"));
        assert!(told.hint.unwrap().ends_with("os is linux, and windows here"));
        assert_eq!(with_missing_builder(refusal.clone(), &host, &host), refusal);
    }
}
