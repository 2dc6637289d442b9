use super::*;
use crate::fixtures::at;

/// Applies the request submitted at `second` for `model`, with `target=plan` pairs.
fn apply(
    current: Option<&TagRevision>,
    second: u64,
    model: &str,
    plans: &str,
    pending: bool,
) -> Option<TagRevision> {
    advance(current, &request(second, model), &set(plans), pending, at(99))
}

fn request(second: u64, model: &str) -> Change {
    Change {
        name: "m".parse().unwrap(),
        tag: Tag::default(),
        effect: Effect::Release,
        spec: Digest::of(model),
        request: Serial::new(at(second), 0),
        order: Serial::new(at(second), 0),
        budgets: BTreeMap::new(),
        limits: BTreeMap::new(),
        provenance: Provenance::default(),
    }
}

fn set(plans: &str) -> BTreeMap<TargetId, Digest> {
    let pairs = plans.split(' ').map(|pair| pair.split_once('=').unwrap());
    pairs.map(|(target, plan)| (target.parse().unwrap(), Digest::of(plan))).collect()
}

#[test]
fn the_same_model_adds_targets_and_another_replaces_them() {
    let first = apply(None, 1, "x", "a=1", false);
    let second = apply(first.as_ref(), 2, "x", "b=2", false).unwrap();
    assert_eq!((second.number, &second.manifests), (2, &set("a=1 b=2")));
    assert_eq!(apply(Some(&second), 3, "y", "b=3", false).unwrap().manifests, set("b=3"));
}

#[test]
fn repeating_a_request_adds_no_revision() {
    let first = apply(None, 1, "x", "a=1", false);
    assert_eq!(apply(first.as_ref(), 1, "x", "a=1", true), None);
    assert_eq!(apply(first.as_ref(), 2, "x", "a=1", false), None);
}

#[test]
fn an_earlier_request_never_overwrites_a_later_one() {
    let later = apply(None, 5, "x", "a=1", false);
    assert_eq!(apply(later.as_ref(), 4, "y", "a=2", false), None);
    let merged = apply(later.as_ref(), 4, "x", "a=2 b=3", false).unwrap();
    assert_eq!(merged.manifests, set("a=1 b=3"));
    assert_eq!(merged.request, later.unwrap().request);
}

#[test]
fn a_revert_holds_against_a_slow_build_submitted_before_it() {
    let original = apply(None, 1, "x", "a=1", false);
    let reverted = apply(original.as_ref(), 3, "x", "a=1", true);
    assert!(reverted.is_some());
    assert_eq!(apply(reverted.as_ref(), 2, "y", "a=2", false), None);
}

#[test]
fn a_fill_adds_to_its_own_release_only_and_holds_up_no_build() {
    let fill = |current, model| {
        let request = Change { effect: Effect::Fill, ..request(5, model) };
        advance(current, &request, &set("a=9 b=2"), true, at(99))
    };
    let first = apply(None, 1, "x", "a=1", false);
    assert_eq!((fill(first.as_ref(), "y"), fill(None, "x")), (None, None));
    let filled = fill(first.as_ref(), "x").unwrap();
    assert_eq!(filled.manifests, set("a=1 b=2"));
    assert_eq!(apply(Some(&filled), 3, "y", "a=3", false).unwrap().manifests, set("a=3"));
}

#[test]
fn new_budgets_for_the_same_plans_are_recorded_once() {
    let first = apply(None, 1, "x", "a=1", false);
    let target: TargetId = "a".parse().unwrap();
    let limits = Limits { latency_ms: Some(5.0), ..Limits::default() };
    let stricter = Change { limits: [(target.clone(), limits)].into(), ..request(2, "x") };
    let second = advance(first.as_ref(), &stricter, &set("a=1"), false, at(99)).unwrap();
    assert_eq!(second.limits_of(&target), limits);
    assert_eq!(advance(Some(&second), &stricter, &set("a=1"), false, at(99)), None);
    let added = apply(Some(&second), 3, "x", "b=2", false).unwrap();
    assert_eq!(added.limits_of(&target), limits);
}

#[test]
fn a_request_counts_from_when_its_command_began() {
    let later = apply(None, 5, "x", "a=1", false);
    let slow = Change { order: Serial::new(at(2), 0), ..request(9, "y") };
    assert_eq!(advance(later.as_ref(), &slow, &set("a=2"), false, at(99)), None);
}

#[test]
fn rollbacks_keep_going_back_and_skip_what_they_undid() {
    let mut history: Vec<TagRevision> = Vec::new();
    let earlier = |history: &[TagRevision]| {
        earlier_releases(history).iter().map(|it| it.position()).collect::<Vec<_>>()
    };
    for (second, (model, plans)) in
        [("x", "a=1"), ("y", "a=2"), ("y", "b=2"), ("z", "a=3")].into_iter().enumerate()
    {
        history.insert(0, apply(history.first(), second as u64, model, plans, false).unwrap());
    }
    assert_eq!(earlier(&history), [3, 1]);
    history.insert(
        0,
        TagRevision { number: 5, moved_by: Move::Rollback { to: 3 }, ..history[1].clone() },
    );
    assert_eq!(earlier(&history), [1]);
    history.insert(0, apply(history.first(), 9, "w", "a=4", false).unwrap());
    assert_eq!(earlier(&history), [3, 1]);
}

#[test]
fn only_a_later_request_brings_a_deleted_tag_back_and_its_count_goes_on() {
    let first = apply(None, 1, "x", "a=1", false).unwrap();
    let gone = TagRevision { number: 2, request: Serial::new(at(5), 0), ..first.deletion() };
    for effect in [Effect::Release, Effect::Import, Effect::Fill] {
        let slow = Change { effect, ..request(4, "x") };
        assert_eq!(advance(Some(&gone), &slow, &set("a=1"), true, at(99)), None);
        assert!(slow.leaving(&gone).superseded);
    }
    let again = apply(Some(&gone), 6, "y", "a=2", false).unwrap();
    assert_eq!((again.number, again.deleted), (3, false));
    assert_eq!(earlier_releases(&[again, gone, first.clone()]), [&first]);
}

#[test]
fn a_release_dates_from_its_first_revision_even_after_a_rollback() {
    let mut history: Vec<TagRevision> = Vec::new();
    for (second, model, plans) in
        [(1, "x", "a=1"), (2, "y", "a=2"), (3, "y", "b=2"), (4, "z", "a=3")]
    {
        history.insert(0, apply(history.first(), second, model, plans, false).unwrap());
    }
    assert_eq!(released_at(&history), Some(&Serial::new(at(4), 0)));
    let back = TagRevision {
        number: 5,
        moved_by: Move::Rollback { to: 3 },
        request: Serial::new(at(5), 0),
        ..history[1].clone()
    };
    history.insert(0, back);
    assert_eq!(released_at(&history), Some(&Serial::new(at(2), 0)));
}
