//! Writes the plans that builds have ended with.

use std::path::PathBuf;

use trtfarm_base::text::listing;
use trtfarm_client::download::Transfer;
use trtfarm_client::staged::Staged;
use trtfarm_core::api::Build;
use trtfarm_core::job::Status;
use trtfarm_core::name::Reference;
use trtfarm_core::target::Target;
use trtfarm_core::{Code, Problem, Result};

use super::layout::{Layout, Model, Served};
use super::{Installer, Origin, Plan, file_name};
use crate::Context;

/// Where plans are to go: into a folder, or the only one into a file.
pub struct Output {
    pub folder: Option<PathBuf>,
    pub file: Option<PathBuf>,
}

impl Output {
    pub fn is_wanted(&self) -> bool {
        self.folder.is_some() || self.file.is_some()
    }

    /// Refuses, before anything is built, what could not be written afterwards.
    pub fn check(&self, targets: &[Target]) -> Result<()> {
        if self.file.is_some() && targets.len() > 1 {
            let message = format!("one file cannot hold the plans of {} targets", targets.len());
            return Err(Problem::new(Code::Ambiguous, message)
                .hint(listing("Give --out DIR, or pick one:", targets)));
        }
        if let Some(file) = self.file.clone().or_else(|| Some(self.folder.as_ref()?.join("plan"))) {
            Staged::beside(&file)?;
        }
        Ok(())
    }
}

/// Writes the plan of each of `builds` that has one, and notes its path there.
pub async fn write_plans(
    context: &Context<'_>,
    origin: &Origin,
    transfer: &Transfer,
    builds: &mut [Build],
    to: &Output,
) -> Result<()> {
    let mut written = Vec::new();
    for build in builds {
        let Some(plan) = &mut build.plan else {
            if build.status == Status::Succeeded {
                let message =
                    format!("job {} succeeded, and its plan is no longer stored", build.job);
                return Err(Problem::new(Code::NotFound, message).hint("Build it again."));
            }
            continue;
        };
        let release = origin.release(context, &Reference::Plan(plan.file.sha256)).await?;
        let Plan { manifest, .. } =
            release.plans.iter().find(|it| Some(it.digest) == build.manifest).ok_or_else(|| {
                Problem::new(Code::Corrupt, format!("the manifest of job {} is missing", build.job))
                    .hint("Build again with --rebuild.")
            })?;
        let in_folder =
            || to.folder.clone().unwrap_or_default().join(file_name(&build.name, manifest));
        let mut path = to.file.clone().unwrap_or_else(in_folder);
        if written.contains(&path) {
            // `wait` can be given two jobs with one name and target.
            let extension = path.extension().unwrap_or_default().to_string_lossy().into_owned();
            path.set_extension(format!("{}.{extension}", build.job));
        }
        let served = Served { manifest, capability: manifest.target.compute_capability };
        let model =
            Model { name: &build.name.model, owner: &build.name.to_string(), settings: None };
        let items = Layout::Plan.lay(model, &[served], &path)?.items;
        let installer = Installer { client: &origin.client, progress: context.progress, transfer };
        installer.stage(&Installer::lacking(&items).await?, None).await?.commit()?;
        plan.path = Some(path.display().to_string());
        written.push(path);
    }
    Ok(())
}
