//! `trtfarm init`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::json;
use toml_edit::{Key, Value};
use trtfarm_base::text::join;
use trtfarm_client::staged::Staged;
use trtfarm_core::name::Name;
use trtfarm_core::selector::Selector;
use trtfarm_core::shape::{self, Axis, Tensor};
use trtfarm_core::target::gpu_slug;
use trtfarm_core::{Problem, Result};
use trtfarm_onnx::Model;

use crate::args::Init;
use crate::context::Context;
use trtfarm_workflow::project::FILE_NAME;

const MAX_DEPTH: usize = 8;
/// Folders whose models are somebody else's.
const FOREIGN: [&str; 3] = ["node_modules", "site-packages", "target"];

pub async fn run(context: &Context<'_>, args: &Init) -> Result<()> {
    let path =
        if args.folder == Path::new(".") { FILE_NAME.into() } else { args.folder.join(FILE_NAME) };
    let shown = path.display().to_string();
    if path.exists() && !args.force {
        return Err(Problem::input(format!("{shown} exists"))
            .hint("Edit it, or add --force to replace it."));
    }
    let mut names = Vec::<Name>::new();
    let mut models = String::new();
    for file in onnx_files(&args.folder, MAX_DEPTH) {
        let relative =
            file.strip_prefix(&args.folder).unwrap_or(&file).to_string_lossy().replace('\\', "/");
        match Model::open(&file, &relative) {
            Ok(model) => {
                let name = name_for(&relative, &names);
                models += &describe(&name, &relative, &model.inputs);
                names.push(name);
            }
            Err(problem) => context.ui.warn(&format!("leaving out a model: {problem}")),
        }
    }
    if names.is_empty() {
        return Err(Problem::input(format!(
            "there is no ONNX model in or below {}",
            args.folder.display()
        ))
        .hint("Name the folder that has them: trtfarm init FOLDER."));
    }
    let selectors = selectors(context, args).await?;
    let mut labels = BTreeSet::new();
    let mut targets = String::new();
    for selector in &selectors {
        let label = if labels.insert(selector.gpu_slug()) {
            selector.gpu_slug()
        } else {
            gpu_slug(&selector.to_string())
        };
        targets += &format!("{} = {}\n", Key::new(label), Value::from(selector.to_string()));
    }
    let text = format!(
        "# `trtfarm build` builds every model here for every target.\n\n# Their tags move all at once, or not at all.\ntogether = true\n\n[targets]\n{targets}{models}"
    );
    Staged::holding(&path, text.as_bytes())?.commit().await?;
    context.ui.say(&format!("wrote {}, for {}", join(&names, ", "), join(&selectors, ", ")));
    context.ui.hint("Check its shapes and targets, then run `trtfarm build`.");
    context.ui.result(&json!({"path": shown, "models": names, "targets": selectors}), || {
        format!("{shown}\n")
    });
    Ok(())
}

fn onnx_files(folder: &Path, depth: usize) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let visit = |entry: std::fs::DirEntry| {
        let name = entry.file_name().to_string_lossy().to_lowercase();
        let path = entry.path();
        match entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            _ if name.starts_with('.') || FOREIGN.contains(&name.as_str()) => Vec::new(),
            true if depth > 0 => onnx_files(&path, depth - 1),
            _ => Vec::from_iter(name.ends_with(".onnx").then_some(path)),
        }
    };
    let mut files: Vec<PathBuf> = entries.flat_map(visit).collect();
    files.sort();
    files
}

/// The file's stem, unless that says nothing, as in `bert/onnx/model.onnx`, or is `taken`.
fn name_for(path: &str, taken: &[Name]) -> Name {
    let stem = &path[..path.len() - ".onnx".len()];
    let telling = stem
        .rsplit('/')
        .find(|part| !["model", "models", "onnx"].contains(part) && part.parse::<u32>().is_err());
    let numbered = (2..).map(|number| format!("{stem}-{number}"));
    let candidates = telling.into_iter().chain([stem]).map(str::to_owned).chain(numbered);
    candidates
        .map(|it| Name::from_stem(&it))
        .find(|name| !taken.contains(name))
        .expect("there is always another number")
}

fn describe(name: &Name, path: &str, inputs: &[Tensor]) -> String {
    let key = Key::new(name.to_string());
    let mut text = format!("\n[models.{key}]\npath = {}\n", Value::from(path));
    let (by_shape, by_name): (Vec<&Tensor>, Vec<&Tensor>) =
        inputs.iter().filter(|input| input.is_dynamic()).partition(|input| input.needs_a_shape());
    let mut dims = BTreeMap::new();
    for input in &by_name {
        for (index, axis) in input.axes.iter().enumerate() {
            if let Axis::Named(name) = axis {
                dims.entry(name.as_str()).or_insert((guess(inputs, input, index), &input.name));
            }
        }
    }
    let names = Vec::from_iter(dims.keys().copied());
    dims.retain(|name, _| !shape::follows_from(name, &names));
    let one_line = |text: String| text.replace(char::is_control, " ");

    if !dims.is_empty() {
        text += &format!(
            "\n# These axes are dynamic, and their sizes here are guesses. A range is written \"1..8\".\n[models.{key}.dims]\n"
        );
    }
    for (name, (size, input)) in &dims {
        text += &format!("{} = {size}  # as in {}\n", Key::new(*name), one_line(input.to_string()));
    }
    if !by_shape.is_empty() {
        text += &format!(
            "\n# These inputs have axes with no name, and their sizes here are guesses. A range is written 1..8.\n[models.{key}.shapes]\n"
        );
    }
    for input in by_shape {
        let size = |(index, axis): (usize, &Axis)| match axis {
            Axis::Named(name) if dims.contains_key(name.as_str()) => dims[name.as_str()].0,
            _ => guess(inputs, input, index),
        };
        let shape = Value::from(join(input.axes.iter().enumerate().map(size), "x"));
        text +=
            &format!("{} = {shape}  # {}\n", Key::new(&input.name), one_line(input.to_string()));
    }
    text
}

/// A size for one axis of `input`.
fn guess(inputs: &[Tensor], input: &Tensor, index: usize) -> u64 {
    let axis = &input.axes[index];
    match (axis, index, input.axes.len()) {
        (Axis::Fixed(size), ..) => *size,
        // An axis of one name must have one size.
        (Axis::Named(_), ..) if inputs.iter().any(|it| it.axes.first() == Some(axis)) => 1,
        (_, 0, _) => 1,
        (Axis::Named(name), ..) if name.contains("seq") || name.contains("length") => 128,
        (_, 1, 4) => 3,
        (_, _, 4) => 224,
        _ => 128,
    }
}

async fn selectors(context: &Context<'_>, args: &Init) -> Result<Vec<Selector>> {
    if !args.target.is_empty() {
        return Ok(args.target.clone());
    }
    let known = context.farm.catalog(context, &[], &[]).await?.targets;
    let devices: BTreeSet<String> =
        known.iter().filter(|it| it.is_device()).map(ToString::to_string).collect();
    if devices.is_empty() {
        Ok(vec!["rtx-sm86".parse()?])
    } else {
        devices.iter().map(|it| it.parse()).collect()
    }
}
