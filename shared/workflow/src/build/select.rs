//! What `build` is asked for: the model on its command line, or those of the project file.

use std::path::Path;

use trtfarm_base::text::join;
use trtfarm_core::name::Name;
use trtfarm_core::selector::Selector;
use trtfarm_core::{Problem, Result};

use crate::project::{FILE_NAME, ModelRequest, Project, TargetRequest, is_same};
use crate::settings::BuildSettings;
use crate::source::Location;

/// What the user has named.
pub struct Selection {
    /// A path or a URL. Without one, the project file says what is built, and how.
    pub model: Option<String>,
    pub name: Option<Name>,
    pub targets: Vec<Selector>,
    pub settings: BuildSettings,
}

pub fn select(selection: &Selection, project: Option<&Project>) -> Result<Vec<ModelRequest>> {
    match (&selection.model, project) {
        (Some(model), _) => Ok(vec![named(model, selection, project)?]),
        (None, Some(project)) => from_file(selection, project),
        (None, None) => Err(Problem::input(format!(
            "no model was given, and there is no {FILE_NAME} here"
        ))
        .hint("Name one, as in `trtfarm build m.onnx --target rtx-sm86`, or run `trtfarm init`.")),
    }
}

fn named(model: &str, selection: &Selection, project: Option<&Project>) -> Result<ModelRequest> {
    let typed = &selection.targets;
    let names = project.and_then(|project| project.names().ok()).unwrap_or_default();
    let is_meant = |name: &Name| name.model.as_str() == model || name.to_string() == model;
    if names.iter().any(is_meant) && !Path::new(model).is_file() {
        return Err(Problem::input(format!("`{model}` is a model of the project, and not a file"))
            .hint(format!("Write `trtfarm build --name {model}`.")));
    }
    if typed.is_empty() {
        return Err(Problem::input("a model on the command line needs --target").hint(
            "Add one, such as --target local or --target rtx-sm86. `trtfarm targets` lists them.",
        ));
    }
    selection.settings.check()?;
    let build_on = Project::expand(project, selection.settings.build_on.as_slice()).pop();
    let target = |(typed, selector): (&Selector, Selector)| TargetRequest {
        label: typed.to_string(),
        selector,
        model: model.to_owned(),
        settings: BuildSettings { build_on: build_on.clone(), ..selection.settings.clone() },
        optional: false,
        limits: Default::default(),
        is_base: true,
        idle: false,
    };
    let stem = Location::parse(model)?.stem();
    Ok(ModelRequest {
        name: selection.name.clone().unwrap_or_else(|| Name::from_stem(&stem)),
        targets: typed.iter().zip(Project::expand(project, typed)).map(target).collect(),
    })
}

/// `--name` and `--target` pick among the project's models and targets.
fn from_file(selection: &Selection, project: &Project) -> Result<Vec<ModelRequest>> {
    let shown = project.path().display();
    let mut models = project.models()?;
    if selection.settings != BuildSettings::default() {
        return Err(Problem::input(format!("with no model given, {shown} says how each is built"))
            .hint("Set that option there, or name a model."));
    }
    if let Some(name) = &selection.name {
        let names = join(models.iter().map(|model| &model.name), ", ");
        models.retain(|model| model.name == *name || model.name.model.as_str() == name.to_string());
        if models.is_empty() {
            return Err(Problem::input(format!("{shown} has no model {name}"))
                .hint(format!("It has: {names}.")));
        }
    }
    let typed = &selection.targets;
    let picks = |typed: &Selector, target: &TargetRequest| {
        is_same(&typed.to_string(), &target.label) || *typed == target.selector
    };
    let all_targets = || models.iter().flat_map(|model| &model.targets);
    if let Some(stray) =
        typed.iter().find(|typed| !all_targets().any(|target| picks(typed, target)))
    {
        let labels: std::collections::BTreeSet<_> =
            all_targets().map(|target| &target.label).collect();
        return Err(Problem::input(format!("{shown} builds nothing for `{stray}`"))
            .hint(format!("Its targets are: {}.", join(labels, ", "))));
    }
    if typed.is_empty() {
        return Ok(models);
    }
    for model in &mut models {
        for target in &mut model.targets {
            target.idle = !typed.iter().any(|typed| picks(typed, target));
        }
        model.targets.retain(|target| target.is_base || !target.idle);
    }
    models.retain(|model| model.targets.iter().any(|target| !target.idle));
    Ok(models)
}
