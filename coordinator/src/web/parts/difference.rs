//! A plan's figures, and how they differ from another's.

use maud::{Markup, html};
use trtfarm_base::text::join;
use trtfarm_core::api::ReleasedPlan;
use trtfarm_core::diff::{self, Difference, PlanChange};

use super::table::{Row, table};
use super::{Tone, faint, target_order, verification};

pub struct Figure {
    pub name: &'static str,
    pub read: fn(&ReleasedPlan) -> Option<f64>,
    pub show: fn(f64) -> String,
    /// Why it may not be what it seems.
    pub caveat: fn(&ReleasedPlan) -> Option<&'static str>,
}

pub const SIZE: Figure = Figure {
    name: "Size",
    read: |it| Some(it.plan.size as f64),
    show: super::bytes,
    caveat: |_| None,
};
pub const MEMORY: Figure = Figure {
    name: "Memory",
    read: |it| it.memory.total(it.plan).map(|bytes| bytes as f64),
    show: super::bytes,
    caveat: |_| None,
};
pub const LATENCY: Figure = Figure {
    name: "Latency",
    read: |it| it.latency_ms,
    show: super::milliseconds,
    caveat: |it| it.gpu_shared.then_some("on a shared GPU"),
};
pub const ERROR: Figure = Figure {
    name: "Error",
    read: |it| it.error,
    show: super::error,
    caveat: |it| {
        if it.verification < trtfarm_core::record::Level::Ran {
            return Some("on the CPU");
        }
        it.quantisation_loss_uncounted.then_some("without the quantisation's loss")
    },
};
pub const FIGURES: [Figure; 4] = [SIZE, MEMORY, LATENCY, ERROR];

impl Figure {
    pub fn of(&self, plan: &ReleasedPlan) -> Markup {
        let Some(value) = (self.read)(plan) else { return faint("not measured") };
        html! { span .figure { ((self.show)(value)) } @if let Some(caveat) = (self.caveat)(plan) { small { (caveat) } } }
    }

    fn change(&self, old: Option<&ReleasedPlan>, new: Option<&ReleasedPlan>) -> Markup {
        let growth = diff::growth(old.and_then(self.read), new.and_then(self.read));
        html! {
            (before_and_after(old.map(|it| self.of(it)), new.map(|it| self.of(it))))
            @if let Some(percent) = growth { small { (format!("{percent:+.1}%")) } }
        }
    }
}

pub fn before_and_after(old: Option<Markup>, new: Option<Markup>) -> Markup {
    match (old, new) {
        (Some(old), Some(new)) if old.0 != new.0 => html! { span .faint { (old) " → " } (new) },
        (old, new) => new.or(old).unwrap_or_default(),
    }
}

pub fn changes<'a>(old: &'a [ReleasedPlan], new: &'a [ReleasedPlan]) -> Vec<PlanChange<'a>> {
    let mut changes = diff::compare(old, new);
    changes.sort_by_cached_key(|change| target_order(change.target));
    changes
}

pub fn of_plans(changes: &[PlanChange<'_>]) -> Markup {
    let row = |PlanChange { target, change, causes, upgrades, old, new }: &PlanChange<'_>| {
        let tone = match change {
            Difference::Same => Tone::Idle,
            Difference::Changed => Tone::Busy,
            Difference::Added => Tone::Good,
            Difference::Removed => Tone::Bad,
        };
        let mut cells = vec![
            super::target(target),
            html! {
                strong class={ "toned " (tone) } { (change) }
                @if !causes.is_empty() { small { (join(causes, ", ")) } }
                @if let Some(earlier) = upgrades { small { "compared with " (earlier) } }
            },
        ];
        cells.extend(FIGURES.iter().map(|figure| figure.change(*old, *new)));
        let [old, new] =
            [old, new].map(|plan| plan.map(|it| html! { (verification(it.verification)) }));
        cells.push(before_and_after(old, new));
        Row::new(target.id(), cells)
    };
    table(
        &["Target", "Change", "Size", "Memory", "Latency", "Error", "Verified"],
        changes.iter().map(row),
    )
}
