//! The command line that asks for what a job was given.

use trtfarm_base::text::join;
use trtfarm_core::api::JobInputs;
use trtfarm_core::precision::Precision;
use trtfarm_core::record::Level;
use trtfarm_core::spec::{Role, Spec};

use super::place;

/// Each value is joined to its flag, so that none can be read as another flag. `inputs` is the file
/// of the samples that it was compared on, if they were the user's own.
pub fn command(job: &JobInputs, inputs: Option<&str>) -> Vec<String> {
    let JobInputs { name, target, spec, check, .. } = job;
    let is_import = spec.has(Role::Plan);
    let mut words =
        vec!["trtfarm".to_owned(), if is_import { "import" } else { "build" }.to_owned()];
    let main = spec.sources(Role::Model).chain(spec.sources(Role::Plan));
    words.extend(main.map(|source| place(job, source)));
    words.extend([format!("--name={name}"), format!("--target={target}")]);
    words.extend(spec.recipe.iter().map(|recipe| format!("--recipe={recipe}")));
    words.extend(of_options(spec));
    for source in &spec.sources {
        let path = place(job, source);
        words.extend(match source.role {
            Role::Plugin => Some(format!("--plugin={path}")),
            Role::File => source.path.as_ref().map(|name| format!("--file={name}={path}")),
            Role::CalibrationCache => Some(format!("--calibration-cache={path}")),
            Role::CalibrationData => Some(format!("--calibration-data={path}")),
            Role::Model | Role::Plan | Role::Weights => None,
        });
    }
    if !is_import {
        if let Some(check) = check {
            words
                .extend((check.level > Level::Built).then(|| format!("--require={}", check.level)));
            words.extend(check.tolerance.map(|tolerance| format!("--tolerance={tolerance}")));
        }
        words.extend(inputs.map(|path| format!("--inputs={path}")));
        words.extend(["--rebuild".into(), "--no-tag".into()]);
    }
    // With no URL, it runs on this host.
    words.push("--url=".into());
    words
}

fn of_options(spec: &Spec) -> Vec<String> {
    let mut words = Vec::new();
    let mut options = spec.options.clone();
    match &options.profiles[..] {
        [only] => {
            words.extend(only.iter().map(|(input, shape)| format!("--shape={input}={shape}")))
        }
        profiles => words.extend(profiles.iter().map(|profile| {
            let shapes = profile.iter().map(|(input, shape)| format!("{input}={shape}"));
            format!("--profile={}", join(shapes, " "))
        })),
    }
    if spec.has_fp16_fallback() {
        options.precision = Some(Precision::Int8);
        words.push("--fp16-fallback".into());
    }
    words.extend(options.flags());
    words
}
