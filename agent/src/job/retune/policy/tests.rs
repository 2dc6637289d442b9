use trtfarm_base::size::GIB;
use trtfarm_core::diagnosis::Signs;
use trtfarm_core::fixtures::{ahead_of_time, device, spec};

use super::*;

fn policy<'a>(target: &'a Target, spec: &'a Spec) -> RetryPolicy<'a> {
    RetryPolicy {
        target,
        spec,
        recipe: None,
        free_memory: target.memory_gib.map(|gib| gib * GIB),
        default_workspace: Capabilities::of(target).needs_a_workspace_set().then_some(GIB),
        limits_tactics: true,
        has_timing_caches: false,
        may_lift_watchdog: false,
    }
}

/// Every try of a job whose nth build fails with the nth cause, and later ones with the last.
fn tries(policy: &RetryPolicy<'_>, step: Step, causes: &[Cause]) -> Vec<Try> {
    let mut tries = Vec::new();
    let mut next = Some(policy.first());
    while let Some(tuning) = next {
        let cause = causes[tries.len().min(causes.len() - 1)];
        let diagnosis = Some(Diagnosis::new(cause, cause.as_str()));
        tries.push(Try { tuning, step, milliseconds: 0, diagnosis });
        next = policy.next(&tries);
    }
    tries
}

fn tunings(policy: &RetryPolicy<'_>, causes: &[Cause]) -> Vec<String> {
    tries(policy, Step::Build, causes).iter().map(|one| one.tuning.to_string()).collect()
}

#[test]
fn running_out_of_memory_gives_up_one_thing_after_another() {
    let target = device("T4", 16, "8.6.1.6");
    let spec = spec();
    let lean = "no cuDNN or cuBLAS, lazy loading";
    let leaner = format!("{lean}, a workspace of 4.0 GiB, 8.0 GiB for timing tactics");
    assert_eq!(
        tunings(&policy(&target, &spec), &[Cause::OutOfDeviceMemory]),
        ["the settings asked for", lean, &leaner, &format!("{leaner}, optimisation level 1")]
    );
}

#[test]
fn nothing_is_retried_where_no_change_can_help() {
    let classic = device("T4", 16, "10.3.0.26");
    let rtx = ahead_of_time("8.6", "1.7.1.116");
    let spec = spec();
    for cause in Cause::ALL {
        assert_eq!(tunings(&policy(&rtx, &spec), &[*cause]).len(), 1, "{cause}");
        let retried = tunings(&policy(&classic, &spec), &[*cause]).len() > 1;
        assert_eq!(retried, cause.is_exhaustion(), "{cause}");
        assert_eq!(tries(&policy(&classic, &spec), Step::Verify, &[*cause]).len(), 1);
    }
}

#[test]
fn what_the_user_set_is_never_moved() {
    let mut spec = spec();
    spec.options.workspace = Some(64 * MIB);
    spec.options.optimization_level = Some(5);
    spec.options.tactic_sources = TacticSource::LIBRARIES.map(|source| (source, true)).into();
    for version in ["8.0.1.6", "8.6.1.6", "10.3.0.26"] {
        let target = device("A16-1Q", 1, version);
        for cause in Cause::ALL {
            for one in tries(&policy(&target, &spec), Step::Build, &[*cause]) {
                assert_eq!(one.tuning.apply(&spec.options), spec.options);
                assert!(one.tuning.workspace.is_none() && !one.tuning.without_libraries);
            }
        }
    }
}

#[test]
fn a_small_device_starts_frugally_and_is_given_room_when_a_node_needs_it() {
    let target = device("A16-1Q", 1, "8.5.3.1");
    let spec = spec();
    let frugal = "no cuDNN or cuBLAS, lazy loading";
    assert_eq!(
        tunings(&policy(&target, &spec), &[Cause::InsufficientWorkspace]),
        [&format!("{frugal}, a workspace of 256.0 MiB"), frugal]
    );
}

#[test]
fn a_recipe_keeps_cudnn_until_it_fails_and_is_handed_only_what_it_honours() {
    let target = device("A16-1Q", 1, "8.0.1.6");
    let spec = spec();
    let mut recipe = RecipeInfo::default();
    let run = |recipe: &RecipeInfo| {
        let policy = RetryPolicy { recipe: Some(recipe), ..policy(&target, &spec) };
        let tries = tries(&policy, Step::Verify, &[Cause::LibraryAllocFailed]);
        tries.iter().map(|one| one.tuning.without_libraries).collect::<Vec<_>>()
    };
    assert_eq!(run(&recipe), [false]);
    recipe.options.insert(StandardOption::TacticSources);
    assert_eq!(run(&recipe), [false, true]);
}

#[test]
fn the_watchdog_is_lifted_only_for_a_build_and_only_if_allowed() {
    let target = device("T4", 16, "8.2.1.8");
    let spec = spec();
    let plain = policy(&target, &spec);
    let allowed = RetryPolicy { may_lift_watchdog: true, ..plain };
    assert_eq!(tunings(&plain, &[Cause::WatchdogTimeout]).len(), 1);
    assert_eq!(tunings(&allowed, &[Cause::WatchdogTimeout])[1..], ["the watchdog lifted"]);
    assert_eq!(tries(&allowed, Step::Verify, &[Cause::WatchdogTimeout]).len(), 1);
}

#[test]
fn a_crash_with_a_timing_cache_is_tried_without_it() {
    let target = device("T4", 16, "10.3.0.26");
    let spec = spec();
    let cached = RetryPolicy { has_timing_caches: true, ..policy(&target, &spec) };
    assert_eq!(tunings(&cached, &[Cause::Unknown])[1..], ["no timing cache"]);
}

#[test]
fn a_failure_that_the_farms_own_thrift_caused_is_not_the_verdict() {
    let target = device("T4", 16, "10.3.0.26");
    let spec = spec();
    let causes = [Cause::OutOfDeviceMemory, Cause::InsufficientWorkspace];
    let tries = tries(&policy(&target, &spec), Step::Build, &causes);
    let verdict = verdict(&tries).unwrap();
    assert_eq!((tries.len(), verdict.cause), (2, Cause::OutOfDeviceMemory));
    assert!(verdict.hints[0].contains("it failed too: insufficient_workspace"), "{verdict:?}");
}

#[test]
fn the_signs_in_a_log_decide_a_retry() {
    let target = device("A16-1Q", 1, "10.3.0.26");
    let spec = spec();
    let policy = RetryPolicy { has_timing_caches: true, ..policy(&target, &spec) };
    let after = |signs| {
        let diagnosis = Some(Diagnosis { signs, ..Diagnosis::new(Cause::NoImplementation, "") });
        policy.next(&[Try {
            tuning: policy.first(),
            step: Step::Build,
            milliseconds: 0,
            diagnosis,
        }])
    };
    assert_eq!(after(Signs::default()), None);
    let roomier = after(Signs { found_no_kernel: true, ..Signs::default() }).unwrap();
    assert!(policy.first().workspace.is_some() && roomier.workspace.is_none());
    let uncached = after(Signs { involves_timing_cache: true, ..Signs::default() }).unwrap();
    assert!(uncached.without_timing_cache);
}
