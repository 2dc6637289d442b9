//! How a command's builds ended, and how that is shown.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use trtfarm_base::size;
use trtfarm_base::text::join;
use trtfarm_core::Problem;
use trtfarm_core::api::{Build, Released};
use trtfarm_core::id::RequestId;
use trtfarm_core::job::Status;
use trtfarm_core::limits::{Criterion, Finding};
use trtfarm_core::name::Name;
use trtfarm_core::target::Target;
use trtfarm_core::tune::Trial;
use trtfarm_workflow::follow::Followed;

use crate::ui::{Ui, grid, report};

#[derive(Serialize)]
pub struct Outcome {
    /// Null unless the command was about one request.
    pub request: Option<RequestId>,
    pub builds: Vec<Build>,
    /// What a tuning has tried, on all of its targets.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub candidates: Vec<Tried>,
    /// Its choice for each target that has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub best: Option<Vec<Tried>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
    /// The tags that did not move, because a later request had come first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub superseded: Vec<Released>,
    /// Why the command ended early, if it did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Problem>,
    #[serde(skip)]
    pub is_project: bool,
    /// Whether the models' tags were to move all at once or not at all.
    #[serde(skip)]
    pub together: bool,
}

#[derive(Serialize)]
pub struct Tried {
    name: Name,
    target: Target,
    #[serde(flatten)]
    trial: Trial,
}

impl From<Followed> for Outcome {
    fn from(Followed { requests, builds, findings, superseded, together }: Followed) -> Self {
        let request = if let [only] = &requests[..] { Some(only.clone()) } else { None };
        let mut candidates = Vec::new();
        let mut best = None;
        for build in &builds {
            let Some(tuning) = &build.tuning else { continue };
            let tried = |trial: &Trial| Tried {
                name: build.name.clone(),
                target: build.target.clone(),
                trial: trial.clone(),
            };
            candidates.extend(tuning.candidates.iter().map(tried));
            let chosen = tuning.best().filter(|_| tuning.is_complete);
            best.get_or_insert_with(Vec::new).extend(chosen.map(tried));
        }
        Self {
            request,
            builds,
            candidates,
            best,
            findings,
            superseded,
            error: None,
            is_project: false,
            together,
        }
    }
}

impl Outcome {
    pub fn is_success(&self) -> bool {
        self.error.is_none()
            && self.builds.iter().all(|build| build.optional || build.status == Status::Succeeded)
            && self.findings.iter().all(|finding| finding.optional)
    }

    /// A build's state in a word or two.
    pub fn verdict(&self, build: &Build) -> String {
        match self.findings.iter().find(|finding| finding.is_on(build)) {
            Some(finding) if finding.check == Criterion::Lock => "not as locked".into(),
            Some(_) => "over budget".into(),
            None if build.cached => "cached".into(),
            None => build.status.to_string(),
        }
    }

    /// A row for each model and a column for each target, under their headings.
    pub fn matrix(&self) -> Vec<Vec<String>> {
        let targets: BTreeMap<_, _> =
            self.builds.iter().map(|it| (it.target.id(), &it.target)).collect();
        let cell = |build: &Build| match (&build.plan, &build.diagnosis) {
            (Some(plan), _) => format!("{}, {}", self.verdict(build), size::show(plan.file.size)),
            (_, Some(diagnosis)) => format!("failed: {}", diagnosis.cause),
            _ => self.verdict(build),
        };
        let mut rows = vec![Vec::from_iter(
            ["MODEL".to_owned()].into_iter().chain(targets.values().map(ToString::to_string)),
        )];
        for builds in self.builds.chunk_by(|a, b| a.name == b.name) {
            let cells = targets.keys().map(|id| {
                report::or_dash(builds.iter().find(|it| it.target.id() == *id).map(cell))
            });
            rows.push([builds[0].name.to_string()].into_iter().chain(cells).collect());
        }
        rows
    }

    pub fn show(&self, ui: &Ui) {
        for build in &self.builds {
            report::failure(ui, build);
            if build.optional
                && let Some(why) = report::why_queued(build)
            {
                ui.warn(&format!(
                    "{} for {} is optional, and was left {why}",
                    build.name, build.target
                ));
            }
        }
        for Finding { message, optional, .. } in &self.findings {
            if *optional { ui.warn(message) } else { ui.error(message) }
        }
        if self.findings.iter().any(|it| it.check == Criterion::Lock && !it.optional) {
            ui.hint(
                "No tag moved. Run `trtfarm build` without --locked, and commit the lock file.",
            );
        } else {
            let broken: BTreeSet<Criterion> =
                self.findings.iter().filter(|it| !it.optional).map(|it| it.check).collect();
            let advice: BTreeSet<&str> = broken.iter().copied().filter_map(advice).collect();
            let held_back = if self.together && self.error.is_none() && !self.is_success() {
                Some("These models move together, so none of them was released.")
            } else {
                (!broken.is_empty()).then_some("Their tags did not move.")
            };
            if let Some(held_back) = held_back {
                ui.hint(&join([held_back].into_iter().chain(advice), " "));
            }
        }
        for Released { name, tag, revision, .. } in &self.superseded {
            let why = if self.together {
                "a later request came first, and it stays at"
            } else {
                "a later request gave it"
            };
            ui.warn(&format!("{name}:{tag} does not have these plans: {why} revision {revision}"));
        }
        if !self.superseded.is_empty() {
            ui.hint("To release them all the same, run the build again. It will be a cache hit.");
        }
        ui.result(self, || match self.is_project {
            true => {
                let paths = self
                    .builds
                    .iter()
                    .filter_map(|it| Some(format!("{}\n", it.plan.as_ref()?.path.as_ref()?)));
                grid(&self.matrix()) + &report::notes(&self.builds) + &paths.collect::<String>()
            }
            false => report::builds(&self.builds),
        });
    }
}

fn advice(broken: Criterion) -> Option<&'static str> {
    match broken {
        Criterion::Memory | Criterion::SharedMemory => {
            Some("`trtfarm estimate` shows what takes a model's memory.")
        }
        Criterion::Latency => Some(
            "Latency is measured at the largest shapes, so a smaller batch or a lower precision lowers it.",
        ),
        Criterion::Error => {
            Some("A higher precision, or more nodes in keep_fp32, lowers the error.")
        }
        Criterion::Lock => None,
    }
}
