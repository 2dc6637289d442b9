//! A project's lock file, before and after a build.

use trtfarm_base::text::listing;
use trtfarm_client::Client;
use trtfarm_core::api::Build;
use trtfarm_core::limits::Finding;
use trtfarm_core::lock::{Pin, ProjectLock, has_passed};
use trtfarm_core::misread::inflated_activations;
use trtfarm_core::name::Reference;
use trtfarm_core::{Code, Problem, Result};

use super::forecast::Forecast;
use super::prepare::PreparedModel;
use crate::Progress;
use crate::deliver::Verified;
use crate::project::Project;
use crate::project::lock::Lock;

pub struct LockFile {
    file: Lock,
    lock: ProjectLock,
    /// Whether one model that does not pass holds back the others.
    together: bool,
}

impl LockFile {
    /// With `enforced`, nothing is released if the file would change.
    pub fn of(project: &Project, enforced: bool, has_all_targets: bool) -> Result<Self> {
        let file = Lock::of(project)?;
        let models = project.models()?.into_iter().map(|model| model.name).collect();
        let lock =
            ProjectLock { pins: file.pins().cloned().collect(), enforced, models, has_all_targets };
        Ok(Self { file, lock, together: project.moves_together() })
    }

    /// What the farm must know of it, if anything: it enforces it, and counts the models that are
    /// not being built towards a shared budget.
    pub async fn for_request(
        &self,
        client: &Client,
        models: &[PreparedModel<'_>],
    ) -> Result<Option<ProjectLock>> {
        let mut asked = models.iter().flat_map(|model| &model.matches).map(|(asked, _)| asked);
        if !asked.any(|asked| asked.limits.shared_memory.is_some()) {
            return Ok(self.lock.enforced.then(|| self.lock.clone()));
        }
        let mut lock = self.lock.clone();
        for pin in &mut lock.pins {
            if pin.optional || models.iter().all(|model| *model.name != pin.name) {
                correct_memory(client, pin).await?;
            }
        }
        Ok(Some(lock))
    }

    /// Refuses, before any GPU is taken, what cannot come out as the file has it.
    pub fn check(&self, forecasts: &[Forecast]) -> Result<()> {
        let stale = |it: &Forecast| match self.file.get(&it.name, it.target.id()) {
            _ if it.optional => None,
            None => Some(format!("{} for {} is not in it", it.name, it.target)),
            Some(pin) if it.key.is_some_and(|key| key != pin.key) => {
                Some(format!("{} for {} has another model or other settings", it.name, it.target))
            }
            Some(_) => None,
        };
        let stale: Vec<String> = forecasts.iter().filter_map(stale).collect();
        if stale.is_empty() {
            return Ok(());
        }
        let heading = format!(
            "{} is out of date, and --locked forbids changing it:",
            self.file.path().display()
        );
        Err(Problem::new(Code::CheckFailed, listing(&heading, stale))
            .hint("Run `trtfarm build`, and commit the lock file."))
    }

    /// Pins the plans of the models that have passed.
    pub async fn update(
        &self,
        progress: &dyn Progress,
        builds: &[Build],
        findings: &[Finding],
    ) -> Result<()> {
        if self.together && !builds.iter().all(|build| has_passed(&build.name, builds, findings)) {
            return Ok(());
        }
        let next = self.file.with_pins(self.lock.after(builds, findings));
        if !self.lock.enforced && next != self.file {
            next.write().await?;
            progress.say(&format!("wrote {}", next.path().display()));
        }
        Ok(())
    }
}

/// An earlier release may have pinned a wrong figure, which the farm knows better now.
async fn correct_memory(client: &Client, pin: &mut Pin) -> Result<()> {
    let reference = Reference::Plan(pin.sha256);
    let release = match client.release(&reference).await {
        Err(Problem { code: Code::NotFound, .. }) => return Ok(()),
        release => release?,
    };
    let plans = Verified::of(&release, &reference, &release.keys)?.plans;
    if let Some(plan) = plans.iter().find(|plan| plan.manifest.key == pin.key)
        && inflated_activations(&plan.manifest).is_some()
    {
        pin.memory = plan.memory.total(plan.manifest.product.plan);
    }
    Ok(())
}
