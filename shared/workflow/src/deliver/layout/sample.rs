//! Plans for the tests of the layouts.

use std::path::Path;

use serde_json::json;
use trtfarm_core::file::Blob;
use trtfarm_core::record::{Format, Manifest};
use trtfarm_core::shape::{Axis, Named, Tensor};
use trtfarm_core::{Digest, Result, fixtures};

use super::{Laid, Layout, Model, Served, Settings};

/// `tensors` is like `x:b,4 mask:b -> y:b,?`, and each profile like `x=1..8x4 mask=1..8`.
pub fn plan(tensors: &str, profiles: &[&str]) -> Manifest {
    let axis = |text: &str| match text.parse() {
        Ok(size) => Axis::Fixed(size),
        Err(_) if text == "?" => Axis::Unnamed,
        Err(_) => Axis::Named(text.into()),
    };
    let tensor = |text: &str| {
        let (name, axes) = text.split_once(':').unwrap();
        Tensor {
            name: name.into(),
            dtype: "float32".into(),
            axes: axes.split(',').map(axis).collect(),
        }
    };
    let (inputs, outputs) = tensors.split_once("->").unwrap();
    let [inputs, outputs] =
        [inputs, outputs].map(|it| Vec::from_iter(it.split_whitespace().map(tensor)));
    let product = json!({"plan": Blob::of(b"plan"), "companions": [], "inputs": inputs, "outputs": outputs,
        "settings": {}, "memory": {}, "precision": "fp32", "build_seconds": 0, "build_memory": {}});
    let shape = |text: &str| text.parse().map(|Named(name, shape)| (name, shape)).unwrap();
    let mut spec = fixtures::spec();
    spec.options.profiles = profiles.iter().map(|it| it.split(' ').map(shape).collect()).collect();
    let target = fixtures::device("A10", 23, "10.3.0.26");
    Manifest {
        format: Format::default(),
        namespace: Default::default(),
        key: Digest::of("key"),
        job: fixtures::job("default", 0, &target).id,
        spec,
        target,
        builder: fixtures::builder(),
        imported: false,
        product: serde_json::from_value(product).unwrap(),
        created: fixtures::at(0),
    }
}

/// Lays out the model `m`, with any `settings` from the file `own`.
pub fn lay(layout: Layout, plans: &[&Manifest], settings: &str) -> Result<Laid> {
    let settings = (!settings.is_empty()).then(|| Settings::new(Path::new("own"), settings));
    let model = Model { name: &"m".parse()?, owner: "m", settings: settings.as_ref() };
    let served = plans
        .iter()
        .map(|manifest| Served { manifest, capability: manifest.target.compute_capability });
    layout.lay(model, &Vec::from_iter(served), Path::new("out"))
}

/// The lines of the last configuration, without its comments.
#[track_caller]
pub fn lines(laid: Result<Laid>) -> Vec<String> {
    let text = laid.unwrap().configs.pop().unwrap().text;
    text.lines().filter(|line| !line.starts_with('#')).map(str::to_owned).collect()
}

#[track_caller]
pub fn assert_refused(laid: Result<Laid>, reason: &str) {
    let Err(problem) = laid else { panic!("expected `{reason}`, and it was accepted") };
    let said = format!("{} {}", problem.message, problem.hint.unwrap());
    assert!(said.contains(reason), "expected `{reason}` in: {said}");
}
