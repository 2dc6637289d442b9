//! A real Triton loads each configuration and answers with it.

use serde_json::json;

use super::server::{Triton, script_for};
use super::{TRITON, config, with_models};
use crate::support::*;

/// A model and its shapes, the batch, the warning, a request, and the shape of its answer.
type Case<'a> = (&'a str, &'a str, u64, &'a str, &'a [&'a [usize]], &'a [usize]);

/// Builds `model` with `shapes`, fetches it as `name`, and returns the fetch's warnings.
fn fetch(user: &User, name: &str, model: &str, shapes: &str) -> String {
    user.build(&format!("{model}.onnx {shapes} -t rtx-sm86 --name {name}"), 0);
    user.run(&format!("fetch {name} {TRITON}"), 0).stderr
}

#[test]
fn only_a_first_axis_that_tensorrt_shows_to_be_a_batch_is_batched() {
    let user = with_models(User::with_tensorrt());
    let triton = Triton::start(&user, &[]);
    let rows = "one row for each input row";
    let cases: [Case; 10] = [
        ("flattened", "--dim batch=1..8", 0, rows, &[&[2, 100, 4]], &[200, 4]),
        ("transposed", "--shape x=1..8x1..8", 0, rows, &[&[2, 5]], &[5, 2]),
        ("pairs", "--dim batch=1..8", 0, rows, &[&[3, 4]], &[3, 3]),
        (
            "attention",
            "--dim queries=1..8 --dim keys=1..500",
            0,
            "differ in size",
            &[&[2, 16], &[300, 16]],
            &[2, 300],
        ),
        (
            "attention",
            "--dim queries=1..8 --dim keys=1..8",
            0,
            "max_batch_size 0",
            &[&[2, 16], &[5, 16]],
            &[2, 5],
        ),
        ("twos", "--shape x=2..7x3..6", 0, rows, &[&[2, 3]], &[2, 3]),
        ("nameless", "--shape x=1..8x4", 8, "", &[&[8, 4]], &[8, 4]),
        ("score", "--dim batch=1..8", 8, "", &[&[3, 4]], &[3, 1]),
        ("lookup", "--dim batch=1..8", 8, "", &[&[2, 6]], &[2, 6, 4]),
        ("fixed", "", 0, "", &[&[1, 3, 16, 16]], &[1, 32, 16, 16]),
    ];
    for (index, (model, shapes, batch, warning, request, answer)) in cases.into_iter().enumerate() {
        let name = format!("{model}{index}");
        let warned = fetch(&user, &name, model, shapes);
        assert_has(&warned, warning);
        assert_eq!(warned.contains("max_batch_size"), !warning.is_empty(), "{warned}");
        triton.load(&name, &format!("{model}.onnx"));
        assert_eq!(triton.config(&name)["max_batch_size"], batch, "{name}");
        assert_eq!(triton.infer(&name, request).unwrap()["shape"], json!(answer), "{name}");
    }
    assert_has(&triton.infer("nameless6", &[&[9, 4]]).unwrap_err(), "must be <= 8");

    let twos = user.jobs().into_iter().find(|job| job["name"] == "twos5").unwrap();
    let log = user.run(&format!("logs {}", text(&twos["job"])), 0).stdout;
    assert!(log.contains("[I]") && !log.contains("Shape Error"), "{log}");

    user.write("own.pbtxt", "max_batch_size: 8");
    let unsafe_batch = format!("fetch flattened0 {TRITON} --settings own.pbtxt");
    assert_has(&user.refusal(&unsafe_batch, 2, "bad_input"), rows);
    user.build("scalar.onnx --dim batch=1..8 -t rtx-sm86", 0);
    assert_has(&user.refusal(&format!("fetch scalar {TRITON}"), 2, "unsupported"), "`s` of scalar");
    assert!(!user.path("repo/scalar").exists());
}

#[test]
fn requests_are_merged_as_the_settings_say_and_only_into_batches_that_fit_a_profile() {
    let user = with_models(User::with_tensorrt());
    let triton = Triton::start(&user, &[]);
    let gap = "--dim length=16 --profile batch=1 --profile batch=8..32";
    assert_has(&fetch(&user, "gap", "tokens", gap), "fits no profile");
    triton.load("gap", "tokens.onnx");
    assert_eq!(triton.infer("gap", &[&[32, 16]]).unwrap()["shape"], json!([32, 16]));

    let profiles = "--profile batch=1..8␣length=16..128 --profile batch=1..2␣length=129..512";
    assert_has(&fetch(&user, "m", "tokens", profiles), "m has max_batch_size 2");
    // With so long a delay, a batch starts only once it is full.
    let settings = r#"
        dynamic_batching { max_queue_delay_microseconds: 170000000 }
        instance_group [ { count: 1 } ]
        model_warmup [ {
          name: "warm", batch_size: 1
          inputs: { key: "x" value: { data_type: TYPE_FP32 dims: [ 16 ] zero_data: true } }
        } ]
        parameters: { key: "note" value: { string_value: "café # \"1\"" } }
    "#;
    user.write("own.pbtxt", settings);
    user.run(&format!("fetch m {TRITON} --settings own.pbtxt"), 0);
    let groups = json!([{"count": 1, "kind": "KIND_GPU", "profile": ["0", "1"]}]);
    assert_eq!(config(&user, "m/config.pbtxt")["instance_group"], groups);
    triton.load("m", "tokens.onnx");
    assert_eq!(triton.config("m")["parameters"]["note"]["string_value"], "café # \"1\"");
    std::thread::scope(|threads| {
        for _ in 0..4 {
            threads.spawn(|| {
                assert_eq!(triton.infer("m", &[&[1, 200]]).unwrap()["shape"], json!([1, 200]))
            });
        }
    });
    let pair = json!([[1, 200], [1, 200]]);
    assert_eq!(triton.batches("m"), [json!([[1, 16]]), pair.clone(), pair]);
}

#[test]
fn a_repository_for_several_gpus_loads_with_its_common_configuration_or_one_targets() {
    let user = User::with_tensorrt();
    user.build("conv.onnx --dim batch=1..4 -t rtx-sm89", 0);
    let built = user.build("conv.onnx --dim batch=1..4 -t rtx-sm86", 0);
    user.write("own.pbtxt", "max_batch_size: 3");
    user.run(&format!("fetch conv {TRITON} -t rtx-sm89 --settings own.pbtxt"), 0);
    let id = text(&built["target"]["id"]);
    let chosen = format!("--model-config-name={id}");
    for (flags, field) in
        [(&[][..], "/cc_model_filenames/8.6"), (&[&*chosen], "/default_model_filename")]
    {
        let triton = Triton::start(&user, flags);
        triton.load("conv", "conv.onnx");
        let loaded = triton.config("conv");
        assert_eq!(loaded.pointer(field), Some(&json!(script_for(id))));
        assert_eq!(loaded["max_batch_size"], 3);
        assert_eq!(
            triton.infer("conv", &[&[3, 3, 16, 16]]).unwrap()["shape"],
            json!([3, 32, 16, 16])
        );
    }
}
