//! Turns a job into a folder with its sources, and the command that repeats it on this host.

mod flags;

use std::path::{Path, PathBuf};

use trtfarm_base::text::{join, shell_word};
use trtfarm_client::Client;
use trtfarm_client::download::Transfer;
use trtfarm_client::staged::Staged;
use trtfarm_core::api::JobInputs;
use trtfarm_core::file::Blob;
use trtfarm_core::id::JobId;
use trtfarm_core::spec::{Role, Source};
use trtfarm_core::survey::InputOrigin;
use trtfarm_core::{Code, Context as _, Problem, Result};
use trtfarm_tensors::{Array, cases, npz};

use crate::Progress;
use crate::deliver::{Installer, Item};

pub const SCRIPT: &str = "reproduce.sh";
const INPUTS: &str = "inputs.npz";

pub struct Reproduction {
    pub job: JobInputs,
    /// The words of the command, which is run in the folder.
    pub command: Vec<String>,
    /// Where the command cannot be quite what the job was.
    pub caveats: Vec<String>,
}

impl Reproduction {
    pub fn command_line(&self) -> String {
        join(self.command.iter().map(|word| shell_word(word)), " ")
    }
}

/// Where in the folder a source goes. Each kind has a place of its own, so that none can collide.
fn place(job: &JobInputs, source: &Source) -> String {
    let path = source.path.as_ref().map_or("", |path| path.as_str());
    match source.role {
        Role::Model if job.spec.recipe.is_some() => format!("model/{}", job.name.model),
        Role::Model => format!("model/{}.onnx", job.name.model),
        Role::Plan => format!("model/{}.plan", job.name.model),
        Role::Weights => format!("model/{path}"),
        Role::Plugin => format!("plugins/{path}"),
        Role::File => format!("files/{path}"),
        Role::CalibrationCache => "calibration.cache".into(),
        Role::CalibrationData => "calibration.npz".into(),
    }
}

pub async fn write(
    client: &Client,
    progress: &dyn Progress,
    id: &JobId,
    out: &Path,
) -> Result<Reproduction> {
    if out.is_file() || std::fs::read_dir(out).is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(Problem::input(format!("{} is not an empty folder", out.display()))
            .hint("Name a new one with --out."));
    }
    let job = client.job_inputs(id).await?;
    let scratch = tempfile::tempdir().context("could not make a temporary folder")?;
    let item = |path: PathBuf, file: Blob| Item {
        path,
        prefix: Vec::new(),
        stored: Some((id.namespace.clone(), file)),
    };
    // The farm keeps samples cut into batches, and the command takes them as NumPy saves them.
    let is_batches =
        |source: &&Source| source.role == Role::CalibrationData && job.spec.recipe.is_none();
    let (batches, plain): (Vec<&Source>, Vec<&Source>) =
        job.spec.sources.iter().partition(is_batches);
    let (calibration, cases) = (scratch.path().join("calibration"), scratch.path().join("cases"));
    let own_cases =
        job.check.iter().filter(|check| check.inputs.is_some()).find_map(|check| check.cases);
    let mut items = Vec::from_iter(plain.iter().map(|it| item(out.join(place(&job, it)), it.file)));
    items.extend(batches.iter().map(|source| item(calibration.clone(), source.file)));
    items.extend(own_cases.map(|file| item(cases.clone(), file)));
    let installer = Installer { client, progress, transfer: &Transfer::default() };
    let ready = installer.stage(&Installer::lacking(&items).await?, None).await;
    ready.map_err(|problem| explain(id, problem))?.commit()?;

    let mut caveats = Vec::new();
    for source in batches {
        save_samples(&cases::Reader::open(&calibration)?, &out.join(place(&job, source)))?;
        if source.path.is_some() {
            caveats.push(
                "the job was a search's trial, which calibrated on one sample at a time".into(),
            );
        }
    }
    let mut inputs = None;
    if own_cases.is_some() {
        let cases = cases::Reader::open(&cases)?;
        if cases.index.origin.is_none_or(|origin| origin == InputOrigin::Given) {
            save_samples(&cases, &out.join(INPUTS))?;
            inputs = Some(INPUTS);
        }
        if cases.index.reference.is_some() {
            caveats.push(
                "the farm does not keep the model that --reference named, so add that flag".into(),
            );
        }
    }
    let reproduction = Reproduction { command: flags::command(&job, inputs), job, caveats };
    write_script(id, &reproduction, &out.join(SCRIPT))?;
    Ok(reproduction)
}

fn explain(id: &JobId, problem: Problem) -> Problem {
    match problem.code {
        Code::Forbidden => {
            problem.hint("Only a token that has the whole namespace may read its models.")
        }
        Code::NotFound | Code::MissingFile => {
            Problem::new(Code::NotFound, format!("gc has removed the sources of job {id}"))
                .hint("Build it again from its checkout.")
        }
        _ => problem,
    }
}

/// Stacks the inputs of every case that has the first one's shape, but for its batch.
fn save_samples(cases: &cases::Reader, path: &Path) -> Result<()> {
    let mut samples: Vec<Array> = Vec::new();
    for case in &cases.index.cases {
        let batch = cases.arrays(&case.inputs)?;
        let stacks = |(all, one): (&Array, &Array)| all.shape.get(1..) == one.shape.get(1..);
        if samples.is_empty() {
            samples = batch;
        } else if samples.iter().zip(&batch).all(stacks) {
            for (all, one) in samples.iter_mut().zip(batch).filter(|(all, _)| !all.shape.is_empty())
            {
                all.shape[0] += one.shape[0];
                all.bytes.extend(one.bytes);
            }
        }
    }
    npz::write(path, &samples)
}

fn write_script(id: &JobId, reproduction: &Reproduction, path: &Path) -> Result<()> {
    let text = format!(
        "#!/bin/sh\n# Repeats job {id} on this host. On another kind of GPU, give it --target=local in place of its own.\n\
         cd \"$(dirname \"$0\")\" || exit\nexec {} \"$@\"\n",
        reproduction.command_line()
    );
    Staged::holding(path, text.as_bytes())?.commit_now()?;
    #[cfg(unix)]
    std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755))
        .context(format_args!("could not make {} executable", path.display()))?;
    Ok(())
}
