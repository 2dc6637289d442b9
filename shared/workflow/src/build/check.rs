//! Decides what a request's plans must pass, and has the reference computed if that is needed.

use std::path::Path;
use std::sync::Arc;

use trtfarm_client::Client;
use trtfarm_client::split::LocalFile;
use trtfarm_core::api::{Lookup, Submission};
use trtfarm_core::batch::BatchCheck;
use trtfarm_core::check::Check;
use trtfarm_core::options::Options;
use trtfarm_core::precision::Precision;
use trtfarm_core::record::Level;
use trtfarm_core::spec::Spec;
use trtfarm_core::target::Target;
use trtfarm_core::{Code, Digest, Problem, Result};

use super::inputs::Attached;
use super::prepare::Variant;
use super::reference::{self, Ask};
use super::survey;
use crate::settings::VerifySettings;
use crate::source;
use crate::{Context, Meter};

/// A search's batches are not known when its references are computed, so they are for these.
const COMPARED_BATCHES: [u64; 3] = [1, 2, 8];

/// The check that needs no reference. Only ahead-of-time plans are not run without it.
fn least(submission: &Submission) -> Option<Check> {
    submission.check_ahead_of_time.then_some(Check::RAN)
}

/// The most that a submission's plans could be checked for, and what the farm has of that.
pub struct Aim {
    /// The comparison, if there is a graph to compare with. It has no cases yet.
    pub check: Option<Check>,
    /// The ahead-of-time targets whose graph is held to it on the CPU.
    pub on_cpu: Vec<Target>,
    /// Whether stored plans have passed it.
    pub lookup: Lookup,
}

/// Also gives `submission` the least check, which is all that a cache hit needs.
pub async fn aim(
    client: &Client,
    submission: &mut Submission,
    variant: &Variant<'_>,
) -> Result<Aim> {
    let verify = &variant.settings.verify;
    submission.check_ahead_of_time = verify.require >= Some(Level::Ran);
    submission.check = least(submission);
    let runs = submission.check_ahead_of_time || variant.targets.iter().any(|it| it.is_device());
    let mut on_cpu = Vec::new();
    if verify.compares() && !submission.check_ahead_of_time {
        on_cpu.extend(variant.targets.iter().filter(|it| can_differ_on_cpu(variant, it)).cloned());
    }
    if verify.compares() && !runs && on_cpu.is_empty() {
        return Err(Problem::input(
            "ahead-of-time plans are not run, so --inputs and --tolerance would do nothing",
        )
        .hint("Add --require matched, which takes an agent with such a GPU."));
    }
    let check = if runs || !on_cpu.is_empty() { comparison(variant).await? } else { None };

    let mut aimed = submission.clone();
    aimed.check = check.clone().or(aimed.check);
    if runs && !on_cpu.is_empty() {
        // The devices' plans are compared in any case, so an older agent need not fail the request.
        let prospects = client.look_up(&aimed).await?.targets;
        on_cpu.retain(|own| prospects.iter().any(|it| it.target == *own && it.checks_on_cpu));
    }
    extend_to_cpu(&mut aimed, &on_cpu);
    Ok(Aim { check, on_cpu, lookup: client.look_up(&aimed).await? })
}

/// Whether running `target`'s graph on the CPU could give anything but the reference.
fn can_differ_on_cpu(variant: &Variant<'_>, target: &Target) -> bool {
    let inputs = &variant.inputs;
    let Some(graph) = inputs.graph.as_ref().filter(|_| !target.is_device()) else { return false };
    inputs.spec.is_converted_for(target)
        || inputs.reference.is_some()
        || graph.model.precision() == Precision::Fp16
}

pub async fn comparison(variant: &Variant<'_>) -> Result<Option<Check>> {
    let verify = &variant.settings.verify;
    let Some(graph) = &variant.inputs.graph else {
        if verify.compares() || verify.require == Some(Level::Matched) {
            return Err(Problem::new(
                Code::Unsupported,
                "a recipe's plan has no ONNX model here to be compared with",
            )
            .hint("Leave out --inputs and --tolerance, and use --require ran at most."));
        }
        return Ok(None);
    };
    let given = match &verify.inputs {
        Some(path) => Some(LocalFile::read(&source::local_file(path)?).await?.index.file.sha256),
        None => None,
    };
    // The first release's agents refuse a check with a field that they do not know.
    let inputs = match &variant.inputs.reference {
        Some(reference) => Some(Digest::of_json("trtfarm inputs 1", &(given, reference.digest))),
        None => given,
    };
    let tolerance =
        verify.tolerance.or(Some(variant.inputs.spec.tolerance(graph.model.precision())));
    Ok(Some(Check { level: Level::Matched, inputs, tolerance, cases: None }))
}

/// Has the submission's comparisons made on the CPU for `targets`.
pub fn extend_to_cpu(submission: &mut Submission, targets: &[Target]) {
    let on_cpu = |check: Check| check.tolerance.map(|_| Check { level: Level::Built, ..check });
    let for_all = Submission { check_ahead_of_time: true, ..submission.clone() };
    for target in targets {
        let mut own = for_all.for_target(target);
        own.check = own.check.and_then(on_cpu);
        if let Some(search) = &mut own.search {
            let each =
                |BatchCheck { batch, check }| Some(BatchCheck { batch, check: on_cpu(check)? });
            search.checks = search.checks.drain(..).filter_map(each).collect();
        }
        submission.variations.push(own);
    }
}

/// Computes the reference outputs for one variant of a model.
pub struct References<'a> {
    pub context: &'a Context<'a>,
    pub meter: &'a Meter,
    pub variant: &'a Variant<'a>,
    /// What [`aim`] came to.
    pub aimed: Check,
    /// Whether some agent will set layer precisions by a survey.
    pub surveys: bool,
}

#[derive(Default)]
pub struct Computed {
    /// The files of cases that the checks name.
    pub files: Vec<Arc<Attached>>,
    /// Why there are no reference outputs, if there are none.
    pub lack: Option<Problem>,
}

impl References<'_> {
    /// Gives `submission` the checks that it can really be held to.
    pub async fn add_to(&self, submission: &mut Submission) -> Result<Computed> {
        let mut computed = Computed::default();
        let options = &submission.spec.options;
        let Some(search) = &mut submission.search else {
            let check = self.check_for(options, &mut computed).await?;
            submission.check = check.or(least(submission));
            return Ok(computed);
        };
        if self.variant.settings.verify.inputs.is_some()
            || self.variant.inputs.calibration().is_some()
        {
            // Real samples go one at a time, so that every trial can take them.
            let check = self.check_for(&search.options_at(options, 1), &mut computed).await?;
            search.checks.extend(check.map(|check| BatchCheck { batch: 1, check }));
            return Ok(computed);
        }
        for batch in COMPARED_BATCHES {
            let options = search.options_at(options, batch);
            let Some(check) = self.check_for(&options, &mut computed).await? else { break };
            search.checks.push(BatchCheck { batch, check });
        }
        Ok(computed)
    }

    /// `None` if there are no cases for the agent to run.
    async fn check_for(&self, options: &Options, all: &mut Computed) -> Result<Option<Check>> {
        let VerifySettings { require, inputs, reference, .. } = &self.variant.settings.verify;
        self.meter.show("computing reference outputs", "");
        let ask = Ask::new(self.context, &self.variant.inputs, options, inputs.as_deref()).await?;
        let computed = self.meter.ticking(reference::computing(ask)).await?;

        let must_match = *require == Some(Level::Matched);
        let check = match computed.lack {
            Some(lack) if must_match || reference.is_some() => return Err(lack),
            Some(lack) => {
                all.lack = Some(lack);
                Check { inputs: self.aimed.inputs, ..Check::RAN }
            }
            None if must_match => self.aimed.clone(),
            // The outputs are still compared, unless the verifier cannot show them.
            None => Check { level: Level::Ran, ..self.aimed.clone() },
        };
        let Some(path) = computed.file else { return Ok(None) };
        if self.surveys {
            self.survey(&path, options).await;
        }
        let file = Attached::temporary(path).await?;
        let cases = Some(file.local.index.file);
        all.files.push(file);
        Ok(Some(Check { cases, ..check }))
    }

    /// Without findings, an agent makes its own or says that it had none.
    async fn survey(&self, cases: &Path, options: &Options) {
        let Some(python) = self.context.onnx_runtime().await.converter.clone() else { return };
        self.meter.show("finding the nodes that FP16 would ruin", "");
        let inputs = &self.variant.inputs;
        let spec = Spec { options: options.clone(), ..inputs.spec.clone() };
        if let Err(problem) =
            self.meter.ticking(survey::add_to(cases, &python, inputs, &spec)).await
        {
            self.context.progress.warn(&format!("the model could not be surveyed: {problem}"));
        }
    }
}
