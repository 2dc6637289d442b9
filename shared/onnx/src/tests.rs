use tempfile::NamedTempFile;
use trtfarm_core::shape::Axis;

use super::*;
use crate::protobuf::{nest, number};

fn value(field: u64, name: &str, axes: &[&str]) -> Vec<u8> {
    let axis = |text: &&str| match text.parse::<i64>() {
        Ok(size) => nest(1, &[&number(1, size as u64)]),
        Err(_) => nest(1, &[&nest(2, &[text.as_bytes()])]),
    };
    let shape: Vec<u8> = axes.iter().flat_map(axis).collect();
    let tensor_type = nest(1, &[&number(1, 1), &nest(2, &[&shape])]);
    nest(field, &[&nest(1, &[name.as_bytes()]), &nest(2, &[&tensor_type])])
}

fn external(location: &str) -> Vec<u8> {
    let entry = |key: &str, value: &str| {
        nest(13, &[&nest(1, &[key.as_bytes()]), &nest(2, &[value.as_bytes()])])
    };
    let place = [entry("location", location), entry("offset", "8"), entry("length", "16")];
    nest(5, &[&number(1, 4), &number(2, 1), &nest(8, &[b"w"]), &place.concat(), &number(14, 1)])
}

fn model_of(graph: &[&[u8]]) -> Vec<u8> {
    let graph = nest(7, &[&graph.concat(), &value(12, "y", &["1"])]);
    [number(1, 8), graph, nest(8, &[&number(2, 17)])].concat()
}

fn saved(bytes: &[u8]) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    file
}

fn open(bytes: &[u8]) -> Result<Model> {
    Model::open(saved(bytes).path(), "m.onnx")
}

#[test]
fn weights_are_not_inputs_and_minus_one_is_dynamic() {
    let inputs = [value(11, "x", &["-1", "3", "h"]), value(11, "w", &["4"])].concat();
    let model = open(&model_of(&[&external("w.bin"), &inputs])).unwrap();
    assert_eq!(model.inputs.len(), 1);
    assert_eq!(model.inputs[0].axes, [Axis::Unnamed, Axis::Fixed(3), Axis::Named("h".into())]);
    assert_eq!((model.opset, model.weights["float32"]), (Some(17), 4));
}

#[test]
fn external_files_are_found_in_subgraphs_and_checked() {
    let branch = nest(1, &[&nest(4, &[b"If"]), &nest(5, &[&nest(6, &[&external("w.bin")])])]);
    let model = open(&model_of(&[&branch])).unwrap();
    let check = |bytes: &[u8]| model.check_external(&"w.bin".parse().unwrap(), saved(bytes).path());
    assert_eq!(check(&[0; 24]), Ok(()));
    assert!(check(&[0; 23]).unwrap_err().message.contains("cut short"));
}

#[test]
fn external_files_cannot_be_outside_the_models_folder() {
    for location in ["../w.bin", "/etc/passwd", r"C:\w.bin"] {
        let problem = open(&model_of(&[&external(location)])).unwrap_err();
        assert!(problem.message.contains("outside its folder"), "{problem}");
    }
}

#[test]
fn preparing_hides_false_names_and_mends_windows_paths() {
    let bytes = model_of(&[&external(r"data\w.bin"), &value(11, "x", &["batch", "?", "?"])]);
    let file = saved(&bytes);
    let profile = Profile::from([("x".into(), "1x48x192".parse().unwrap())]);
    open(&bytes).unwrap().prepare(file.path(), &[profile]).unwrap();

    let prepared = Model::open(file.path(), "m.onnx").unwrap();
    assert_eq!(
        prepared.inputs[0].axes,
        [Axis::Named("batch".into()), Axis::Unnamed, Axis::Unnamed]
    );
    assert!(prepared.backslashes.is_empty());
    assert_eq!(prepared.external.keys().next().unwrap().as_str(), "data/w.bin");
}

#[test]
fn a_model_cut_anywhere_is_called_cut_short() {
    let bytes = model_of(&[&external("w.bin"), &value(11, "x", &["n"])]);
    for length in 1..bytes.len() {
        let problem = open(&bytes[..length]).unwrap_err();
        assert!(problem.message.contains("cut short"), "at {length}: {problem}");
    }
}

#[test]
fn no_changed_byte_causes_a_panic() {
    let bytes = model_of(&[&external("w.bin"), &value(11, "x", &["n", "3"])]);
    let changes = (0..bytes.len()).flat_map(|at| [0, 0x0a, 0x7f, 0xff].map(|byte| (at, byte)));
    let refused = changes.filter(|(at, byte)| {
        let mut changed = bytes.clone();
        changed[*at] = *byte;
        open(&changed).is_err()
    });
    assert!(refused.count() > bytes.len());
}

#[test]
fn endless_nesting_is_refused() {
    let deep = (0..200).fold(Vec::new(), |inner, _| nest(1, &[&nest(5, &[&nest(6, &[&inner])])]));
    assert!(open(&model_of(&[&deep])).unwrap_err().message.contains("levels deep"));
}

#[test]
fn other_files_are_called_what_they_are() {
    let plan = [&b"ftrt"[..], &[0; 60]].concat();
    for (bytes, expected) in [
        (&b""[..], "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\r\noid sha256:00\r\n", "Git LFS pointer"),
        (b"\xef\xbb\xbf\n\n<!DOCTYPE html><html>", "HTML page"),
        (b"\xff\xfe<\0h\0t\0m\0l\0>\0", "HTML page"),
        (b"<?xml version=\"1.0\"?><Error>", "XML"),
        (b"Entry not found", "text file"),
        (b"PK\x03\x04\0\0", "PyTorch"),
        (b"\x10\0\0\0\0\0\0\0{\"a\":1}", "safetensors"),
        (&plan, "TensorRT plan"),
        (&[0; 64], "not an ONNX model"),
    ] {
        let problem = open(bytes).unwrap_err();
        assert!(problem.message.contains(expected) && problem.hint.is_some(), "{problem}");
    }
}
