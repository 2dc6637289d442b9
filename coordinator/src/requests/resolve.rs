//! Turns what was asked into exact targets, each with the offer that will serve it. It only reads.

use futures::future::try_join_all;
use trtfarm_base::size::MIB;
use trtfarm_core::api::{Lookup, Prospect, Submission};
use trtfarm_core::batch::{Budget, SearchRequest};
use trtfarm_core::check::Check;
use trtfarm_core::fleet::{Feature, Offer};
use trtfarm_core::managed::{Model, ModelTarget, SearchStart, TuneStart, Twin};
use trtfarm_core::record::Effect;
use trtfarm_core::selector::Selector;
use trtfarm_core::spec::Role;
use trtfarm_core::target::Target;
use trtfarm_core::{Code, Problem, Result, scope, twin};
use trtfarm_estimate::overhead;

use super::intake::{Intake, Wanted};
use crate::check_size;
use crate::directory::distinct_targets;
use crate::dispatch;
use crate::order::next_order;

const MAX_SELECTORS: usize = 1000;
/// Free memory wavers. Rounding it down lets an equal request find its stored search.
const FREE_MEMORY_STEP: u64 = 16 * MIB;

/// The plans that a model needs first. For a search that is its stored answer, or else a batch of 1.
/// For a tuning it is the first candidate that can be built.
pub(super) fn first_wanted(model: &Model) -> Vec<Wanted<'_>> {
    let mut all = Vec::new();
    for ModelTarget { offer, search, tuning, .. } in &model.targets {
        let stored = search.as_ref().and_then(|search| search.stored.as_ref()?.max_batch);
        let mut own = model.asked.for_target(&offer.target).at_batch(stored.unwrap_or(1));
        if let Some((start, request)) = tuning.as_ref().zip(own.tuning.as_ref()) {
            let mut candidates = request.candidates.iter().enumerate();
            if let Some((_, first)) = candidates.find(|(at, _)| !start.refused.contains_key(at)) {
                own = own.as_candidate(first);
            }
        }
        all.push(Wanted { asked: &model.asked, offer, own });
    }
    all
}

impl Intake {
    pub(super) async fn resolve(&self, asked: Submission, effect: Effect) -> Result<Model> {
        asked.spec.validate()?;
        asked.note.validate()?;
        if !(1..=MAX_SELECTORS).contains(&asked.targets.len()) {
            return Err(Problem::input(format!("a request needs 1 to {MAX_SELECTORS} targets")));
        }
        check_size("a plan's metadata", &asked.metadata)?;
        let mut offers = self.directory.offers(&asked.targets).await?;
        // This tells a target that was never seen from one that is only for others.
        Selector::resolve(&asked.targets, &distinct_targets(&offers))?;
        offers.retain(|offer| offer.serves(&asked.name.namespace));
        let targets = Selector::resolve(&asked.targets, &distinct_targets(&offers))
            .map_err(|_| scope::only_for_others(&asked.name.namespace))?;
        let varied = asked.variations.iter().map(|it| (&it.target, "a variation"));
        for (id, what) in varied.chain(asked.limits.keys().map(|id| (id, "limits"))) {
            if targets.iter().all(|target| target.id() != id) {
                return Err(Problem::input(format!(
                    "{id} has {what}, and is not among the targets"
                )));
            }
        }
        let mut targets =
            try_join_all(targets.iter().map(|it| self.resolve_target(&asked, it, &offers))).await?;
        self.find_twins(&asked, &mut targets).await?;
        Ok(Model { asked, effect, targets })
    }

    async fn resolve_target(
        &self,
        asked: &Submission,
        target: &Target,
        offers: &[Offer],
    ) -> Result<ModelTarget> {
        let own = asked.for_target(target);
        own.spec.validate()?;
        check_size("the list of a build's files and options", &own.spec)?;
        let usual = |offer: &Offer| ModelTarget {
            offer: offer.clone(),
            search: None,
            tuning: None,
            twin: None,
        };
        if own.benchmark.is_some() {
            return dispatch::to_time(&own.spec, target, offers).map(usual);
        }
        let chooses = own.search.is_some() || own.tuning.is_some() || own.build_on.is_some();
        if own.spec.has(Role::Plan) && (own.rebuild || own.spec.recipe.is_some() || chooses) {
            return Err(Problem::input("an imported plan has no model to build")
                .hint("Leave out `rebuild`, `recipe`, `search`, `tuning` and `build_on`."));
        }
        if target.is_device() && own.checks().any(Check::is_on_cpu) {
            return Err(Problem::input(
                "a device plan is always run, so its check cannot be `built`",
            )
            .hint("Use `ran` or `matched`."));
        }
        if let Some(tuning) = &own.tuning {
            if own.search.is_some() || !asked.trial {
                return Err(Problem::input("a tuning has no search, and releases nothing")
                    .hint("Leave out `search`, and set `trial`."));
            }
            let (offer, refused) = dispatch::to_tune(tuning, target, offers)?;
            let tuning = Some(TuneStart { refused, free_memory: self.free_memory(target) });
            return Ok(ModelTarget { tuning, ..usual(&offer) });
        }
        let smallest = own.at_batch(1);
        let offer = dispatch::offer_for(&smallest.spec, smallest.check.as_ref(), target, offers)?;
        let search = match &own.search {
            Some(search) => {
                Some(self.start_search(&Wanted { asked, offer, own: smallest }, search).await?)
            }
            None => None,
        };
        Ok(ModelTarget { search, ..usual(offer) })
    }

    /// Gives each target the twin that its `build_on` selects. The others build for themselves, but
    /// a selector must be of use to some target.
    async fn find_twins(&self, asked: &Submission, targets: &mut [ModelTarget]) -> Result<()> {
        let selector_of = |it: &ModelTarget| asked.for_target(&it.offer.target).build_on;
        let mut selectors = Vec::from_iter(targets.iter().filter_map(selector_of));
        selectors.sort_by_key(Selector::to_string);
        selectors.dedup();
        for selector in selectors {
            let only = std::slice::from_ref(&selector);
            let mut offers = self.directory.offers(only).await?;
            offers.retain(|offer| offer.serves(&asked.name.namespace));
            let selected = Selector::resolve(only, &distinct_targets(&offers))?;
            let mut lonely = Vec::new();
            let mut is_used = false;
            for own in targets.iter_mut().filter(|it| selector_of(it).as_ref() == Some(&selector)) {
                let target = &own.offer.target;
                let Some(roomy) = twin::roomiest(&selected, target) else {
                    lonely.push(target.to_string());
                    continue;
                };
                let mut first = asked.for_target(target).at_batch(1);
                let tuning = twin::frugal(&first.spec, target, self.free_memory(target));
                first.spec.options = tuning.apply(&first.spec.options);
                let offer = dispatch::offer_for(&first.spec, first.check.as_ref(), roomy, &offers)?;
                own.twin = Some(Twin { offer: offer.clone(), tuning });
                is_used = true;
            }
            if !is_used {
                let message = format!("`{selector}` is no twin of {}", lonely.join(" or "));
                return Err(Problem::new(Code::Unsupported, message).hint(
                    "--build-on takes the same GPU, TensorRT and system with more memory. `trtfarm targets` lists them.",
                ));
            }
        }
        Ok(())
    }

    /// `smallest` has a batch of 1.
    async fn start_search(
        &self,
        smallest: &Wanted<'_>,
        search: &SearchRequest,
    ) -> Result<SearchStart> {
        let Wanted { offer, own, .. } = smallest;
        search.validate(&own.spec)?;
        let mut start = SearchStart {
            key: smallest.key(),
            axis: search.axis_name.clone(),
            budget: self.budget(search, &offer.target)?,
            least_context: overhead::context(&offer.target).low,
            ceiling: search.ceiling(&own.spec.options, offer.recipe.as_ref())?,
            stored: None,
        };
        if !own.rebuild {
            start.stored = self.measurements.batch_search(smallest.namespace(), start.id()).await?;
        }
        Ok(start)
    }

    fn budget(&self, search: &SearchRequest, target: &Target) -> Result<Budget> {
        let why = match (search.memory, self.free_memory(target)) {
            (Some(bytes), _) => return Ok(Budget::Plan(bytes)),
            (None, Some(free)) => {
                let free = free / FREE_MEMORY_STEP * FREE_MEMORY_STEP;
                return Ok(Budget::Free { free, context: overhead::context(target).expected });
            }
            (None, None) if target.is_device() => "no agent has said what is free on",
            (None, None) => "no GPU's memory goes with the ahead-of-time target",
        };
        Err(Problem::input(format!("--max-batch auto needs a budget: {why} {target}")).hint(
            "Add --memory SIZE (in the API, `search.memory`), for the plan's weights, activations and buffers.",
        ))
    }

    fn free_memory(&self, target: &Target) -> Option<u64> {
        self.board.contents().free_memory(target, self.clock.now())
    }

    /// The targets for which a request would need work. Nothing need have been uploaded.
    pub async fn look_up(&self, asked: Submission, with_order: bool) -> Result<Lookup> {
        let model = self.resolve(asked, Effect::Trial).await?;
        let wanted = first_wanted(&model);
        let tags = vec![(model.asked.name.clone(), model.asked.tag.clone())];
        let hits = self.store.read_ahead(|| try_join_all(wanted.iter().map(|it| self.is_hit(it))));
        let order = async {
            match with_order {
                true => next_order(&self.store, &self.clock, tags).await.map(Some),
                false => Ok(None),
            }
        };
        let (hits, order) = tokio::try_join!(hits, order)?;
        let mut lookup = Lookup { missing: Vec::new(), targets: Vec::new(), order };
        for ((wanted, is_hit), ModelTarget { offer, search, .. }) in
            wanted.iter().zip(hits).zip(&model.targets)
        {
            let is_to_be_searched = search.as_ref().is_some_and(|search| search.stored.is_none());
            if is_to_be_searched || !is_hit {
                lookup.missing.push(offer.target.clone());
            }
            let refits = !is_hit && !wanted.own.rebuild && self.to_refit(wanted).await?.is_some();
            lookup.targets.push(Prospect {
                refits: refits && offer.refits(),
                target: offer.target.clone(),
                key: wanted.key(),
                free_memory: self.free_memory(&offer.target),
                recipe: offer.recipe.clone(),
                has_safe_fp16: offer.has_safe_fp16(),
                checks_on_cpu: offer.lacks(&[Feature::CpuCheck].into()).is_empty(),
            });
        }
        Ok(lookup)
    }

    async fn is_hit(&self, wanted: &Wanted<'_>) -> Result<bool> {
        if wanted.own.rebuild {
            return Ok(false);
        }
        let Some((_, manifest)) = self.store.hit(wanted.namespace(), wanted.key()).await? else {
            return Ok(false);
        };
        let plan = self.plans.find(wanted.namespace(), manifest).await?;
        Ok(plan.is_some_and(|plan| plan.is_hit(wanted.own.check.as_ref(), wanted.offer)))
    }
}
