//! Holds the agent's side of the protocol to the golden file.

use std::path::Path;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use trtfarm_core::file::Blob;
use trtfarm_core::fixtures::device;
use trtfarm_core::spec::Spec;
use trtfarm_host::script::{Request, request_json};
use trtfarm_onnx::samples;

use super::*;
use crate::builder::child::{Sandbox, Supervisor};
use crate::builder::protocol::{Event, TensorFile};
use crate::builder::typing::{LayerTypes, Typing};
use crate::journal::Journal;
use trtfarm_core::options::DataType;

fn golden() -> Value {
    serde_json::from_str(include_str!("../../../python/protocol.golden.json")).unwrap()
}

#[track_caller]
fn assert_golden<R: Request>(request: &R) {
    let written: Value = serde_json::from_str(&request_json(request)).unwrap();
    assert_eq!(written, golden()["requests"][R::COMMAND]);
}

#[test]
fn a_job_with_every_option_makes_the_golden_requests() {
    let file = Blob::of(b"");
    let spec = json!({
        "sources": [
            {"role": "plugin", "path": "libours.so", "file": file},
            {"role": "calibration_data", "file": file},
        ],
        "options": {
            "profiles": [{"x": "1..2..8x3"}],
            "precision": "fp16",
            "io_precision": {"x": "fp16"},
            "io_format": {"x": "hwc8"},
            "values": {"size": "2..4"},
            "sparsity": true,
            "aux_streams": 2,
            "preview": {"aliased_plugin_io_10_03": true},
            "profiling_verbosity": "detailed",
            "workspace": 64 << 20,
            "tactic_sources": {"cudnn": false},
            "optimization_level": 4,
            "no_tf32": true,
            "compat": "ampere+",
            "version_compatible": true,
            "dla": {"core": 1, "gpu_fallback": true},
        },
    });
    let spec: Spec = serde_json::from_value(spec).unwrap();
    let folder = Path::new("job");
    let journal = Journal::default();
    let sandbox = Sandbox { command: &[], environment: None, folder };
    let supervisor = Supervisor::new(&journal, None, sandbox, Duration::MAX, None);
    let target = device("A10", 23, "10.3.0.26");
    let layer = LayerTypes {
        name: "Pow_1".into(),
        outputs: vec!["square".into()],
        precision: Some(DataType::Fp32),
        output_type: None,
    };
    let typing = Typing {
        layers: vec![layer],
        constraints: Some(Constraints::Obey),
        boundaries: vec!["square".into()],
        ..Typing::FP32
    };
    let job = JobContext {
        typing: &typing,
        timing_caches: &["timing/earlier".into()],
        tactic_memory: Some(1 << 30),
        ..JobContext::new(&supervisor, &target, &spec, folder, "model.onnx")
    };
    assert_golden(&build_request(&job));

    let input = TensorFile {
        name: "x".into(),
        dtype: "float32".into(),
        shape: vec![8, 3],
        path: "run0/input0".into(),
    };
    let runs = [Run { profile: 0, inputs: vec![input], folder: "run0".into() }];
    assert_golden(&verify_request(&job, &runs));
    let stops = vec![(0, vec![Corner::Tuned, Corner::Largest])];
    let timetable = Timetable { stops, runs: runs.into(), profiled: Some(0) };
    assert_golden(&benchmark_request(&job, &timetable));

    let model = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&model, samples::convolution(Dtype::Float32).model).unwrap();
    let constants = Constants::read(model.path()).unwrap();
    assert_golden(&refit_request(&job, &constants, vec![constants.all[0].name.clone()]));
}

#[test]
fn each_golden_event_has_just_the_fields_of_its_type() {
    for written in golden()["events"].as_array().unwrap() {
        assert_eq!(json!(Event::deserialize(written).unwrap()), *written);
        let mut extended = written.clone();
        extended["surprise"] = true.into();
        assert!(Event::deserialize(&extended).is_err(), "{extended}");
    }
}
