//! Builds what a tag lacks for some targets, from its stored models and under its budgets.

use trtfarm_core::api::{Builds, Fills, Submission, Variation};
use trtfarm_core::check::Check;
use trtfarm_core::lock::ProjectLock;
use trtfarm_core::name::{Name, Tagged};
use trtfarm_core::record::{Effect, Level};
use trtfarm_core::selector::Selector;
use trtfarm_core::tag::{self, TagRevision};
use trtfarm_core::target::Target;
use trtfarm_core::{Code, Problem, Result};

use super::Requests;
use crate::auth::Caller;
use crate::directory::distinct_targets;
use crate::releases::check_count;

const MAX_FILLED_RELEASES: usize = 20;

impl Requests {
    /// The plans of the newest revisions join their tags once all of a target's are built and
    /// within budget. Those of earlier releases are only stored, for a rollback to find.
    pub async fn fill(&self, caller: &Caller, fill: &Fills) -> Result<Builds> {
        check_count(fill.models.len())?;
        fill.models.keys().try_for_each(|name| caller.allow_moving(name, &fill.tag))?;
        if fill.history > MAX_FILLED_RELEASES {
            let message = format!("at most {MAX_FILLED_RELEASES} earlier releases can be filled");
            return Err(Problem::input(message).hint("Lower --history."));
        }
        let tagged = |name: &Name| Tagged { name: name.clone(), tag: fill.tag.clone() };
        let tags = Vec::from_iter(fill.models.keys().map(tagged));
        let currents = self.releases.live_together(&tags).await?;
        let offers = self.intake.directory.offers(&[]).await?;

        let mut models = Vec::new();
        let mut lock: Option<ProjectLock> = None;
        let mut trials = Vec::new();
        for (current, selectors) in currents.iter().zip(fill.models.values()) {
            let namespace = &current.name.namespace;
            let known = distinct_targets(offers.iter().filter(|offer| offer.serves(namespace)));
            let targets = Selector::resolve(selectors, &known)?;
            if let Some(asked) = self.filling(current, &targets, fill).await? {
                if let Some(own) = self.neighbours(current, &asked, &targets).await? {
                    let lock = lock.get_or_insert_default();
                    lock.pins.extend(own.pins);
                    lock.models.extend(own.models);
                }
                models.push((Effect::Fill, asked));
            }
            trials.extend(self.filling_earlier(current, &targets, fill).await?);
        }

        let mut answer = Builds { request: None, builds: Vec::new() };
        if !models.is_empty() {
            answer = self.accept(caller, models, lock, true).await?.into();
        }
        for asked in trials {
            let state = self.accept(caller, vec![(Effect::Trial, asked)], None, false).await?;
            answer.builds.extend(state.builds);
        }
        Ok(answer)
    }

    /// The requests for what the releases before `current` lack.
    async fn filling_earlier(
        &self,
        current: &TagRevision,
        targets: &[Target],
        fill: &Fills,
    ) -> Result<Vec<Submission>> {
        let mut all = Vec::new();
        for earlier in self.releases.earlier(current, fill.history).await? {
            let mut asked = match self.filling(&earlier, targets, fill).await {
                Ok(Some(asked)) => asked,
                Ok(None) | Err(Problem { code: Code::Unsupported, .. }) => continue,
                Err(problem) => return Err(problem),
            };
            // A rollback holds them to their budgets.
            asked.limits.clear();
            asked.optional.clear();
            all.push(asked);
        }
        Ok(all)
    }

    /// The request for those of `targets` that `revision` lacks, if it lacks any.
    async fn filling(
        &self,
        revision: &TagRevision,
        targets: &[Target],
        fill: &Fills,
    ) -> Result<Option<Submission>> {
        let TagRevision { name, tag, .. } = revision;
        let manifests = self.releases.manifests(revision).await?;
        let lacking: Vec<&Target> =
            targets.iter().filter(|it| !revision.manifests.contains_key(it.id())).collect();
        let mut templates = Vec::new();
        for target in &lacking {
            templates.push(tag::template(&manifests, target).ok_or_else(|| {
                Problem::new(Code::Unsupported, format!("{name}:{tag} has only imported plans"))
                    .hint("The farm has no model to build from. Import a plan for that target too.")
            })?);
        }
        let Some(first) = templates.first() else { return Ok(None) };
        let mut asked =
            Submission::new(name.clone(), tag.clone(), first.spec.clone(), lacking.iter().copied());
        asked.set = Some(revision.spec);
        asked.priority = fill.priority;
        asked.note = fill.note.clone();
        for (target, template) in lacking.into_iter().zip(templates) {
            let id = target.id().clone();
            let limits = revision.limits_of(template.target.id());
            let is_run = target.is_device() || limits.need_a_run();
            // Its reference outputs are stored, so the new plan can be held to them too.
            let check = match self.store.require_job(&template.job).await?.check.clone() {
                Some(check) if is_run => {
                    Some(Check { level: check.level.max(Level::Ran), ..check })
                }
                check => check.filter(Check::is_on_cpu),
            };
            asked.variations.push(Variation::new(id.clone(), template.spec.clone(), check));
            if limits.is_set() {
                asked.limits.insert(id.clone(), limits);
            }
            asked.optional.push(id);
        }
        Ok(Some(asked))
    }

    /// The other models that will share a budget with those being filled in, as a lock file.
    async fn neighbours(
        &self,
        own: &TagRevision,
        asked: &Submission,
        targets: &[Target],
    ) -> Result<Option<ProjectLock>> {
        let shares = |target: &&Target| {
            asked.limits.get(target.id()).is_some_and(|it| it.shared_memory.is_some())
        };
        let shared: Vec<&Target> = targets.iter().filter(shares).collect();
        if shared.is_empty() {
            return Ok(None);
        }
        let pins = self.releases.neighbours(own, &shared).await?;
        let models = self.store.names(&own.name.namespace).await?;
        Ok(Some(ProjectLock { pins, models, ..ProjectLock::default() }))
    }
}
