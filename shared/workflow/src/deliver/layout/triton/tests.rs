use trtfarm_core::options::{Dla, TensorFormat};
use trtfarm_core::record::Manifest;
use trtfarm_core::{Result, fixtures};

use super::parse::parse;
use crate::deliver::layout::sample::{self, assert_refused, lines, plan};
use crate::deliver::layout::{Laid, Layout};

fn lay(plan: &Manifest, settings: &str) -> Result<Laid> {
    sample::lay(Layout::Triton, &[plan], settings)
}

fn tokens() -> Manifest {
    plan("x:b,n -> y:b", &["x=1x16..128", "x=2..8x16..128"])
}

#[test]
fn a_batch_is_limited_to_what_always_fits_a_profile() {
    for (profiles, max_batch) in [
        (&["x=1..8x16"][..], 8),
        (&["x=0..8x16"], 8),
        (&["x=2..8x16"], 0),
        (&["x=2..8x16", "x=1x16"], 8),
        (&["x=1x16", "x=8..32x16"], 0),
        (&["x=1..8x16..128", "x=1..2x129..512"], 2),
        (&["x=1x16..128", "x=2..8x16..512"], 0),
        (&["x=1..2x16..512", "x=3..8x16..128"], 0),
    ] {
        let written = lines(lay(&plan("x:b,n -> y:b,n", profiles), ""));
        assert_eq!(written[2], format!("max_batch_size: {max_batch}"), "{profiles:?}");
    }
}

#[test]
fn names_prove_a_batch_only_where_tensorrt_was_not_asked() {
    for (tensors, asked, max_batch, can_be_vouched_for) in [
        ("x:b,4 z:b -> y:b", None, 8, true),
        ("x:b,4 z:b -> y:b", Some(false), 0, false),
        ("x:b,4 z:b -> y:rows", None, 0, true),
        ("x:b,4 z:b -> y:?", Some(true), 8, true),
        ("x:?,4 z:? -> y:?", None, 0, true),
        ("x:b,4 z:c -> y:b", Some(true), 0, true),
        ("x:b,4 z:b -> y:b,b", None, 0, false),
        ("x:b,4 z:b -> y:1,4", None, 0, false),
    ] {
        let mut manifest = plan(tensors, &["x=1..8x4 z=1..8"]);
        manifest.product.keeps_first_axis = asked;
        assert_eq!(
            lines(lay(&manifest, ""))[2],
            format!("max_batch_size: {max_batch}"),
            "{tensors}"
        );
        assert_eq!(lay(&manifest, "max_batch_size: 8").is_ok(), can_be_vouched_for, "{tensors}");
    }
}

#[test]
fn what_triton_must_read_from_the_plan_is_only_named_and_the_rest_keeps_it_from_batching() {
    let mut formatted = plan("x:b,4 -> y:rows,4", &["x=1..8x4"]);
    formatted.spec.options.io_format.insert("x".into(), TensorFormat::Chw2);
    let output = r#"output { name: "y" data_type: TYPE_FP32 dims: [ -1, 4 ] }"#;
    assert_eq!(
        lines(lay(&formatted, ""))[2..],
        ["max_batch_size: 0", r#"input { name: "x" }"#, output]
    );

    let mut other = plan("x:b,n -> y:rows,4", &["x=1..8x16"]);
    other.target = fixtures::device("A40", 45, "10.3.0.26");
    let mixed =
        sample::lay(Layout::Triton, &[&plan("x:b,n -> y:rows,4", &["x=1..8x32"]), &other], "");
    assert_eq!(lines(mixed)[2..], ["max_batch_size: 0", r#"input { name: "x" }"#, output]);

    let imported = plan("->", &[]);
    assert!(lay(&imported, "").unwrap().warnings[0].contains("takes the first axis for a batch"));
    let told = lay(&imported, r#"input { name: "x" dims: [-1, 4] }"#);
    assert_eq!(told.as_ref().unwrap().warnings, [""; 0]);
    assert_eq!(lines(told)[2..], ["max_batch_size: 0", r#"input { name: "x" dims: [ -1, 4 ] }"#]);
}

#[test]
fn a_users_values_win_and_their_groups_get_what_the_plan_needs() {
    let mut manifest = tokens();
    manifest.spec.options.dla = Some(Dla { core: 1, gpu_fallback: true });
    let settings = r#"
        name: 'm'; max_batch_size: 0x4
        input [ { name: "x", dims: [ 64 ] }, ]
        output: < name: "y" label_filename: "a" "b\x21\u00e9.txt" >  # Two strings are one.
        instance_group [ { count: 2 gpus: [ 0, 1 ] } ]
        optimization { cuda { graphs: true } }
    "#;
    let dla = "secondary_devices { kind: KIND_NVDLA device_id: 1 }";
    let expected = [
        r#"name: "m""#,
        r#"platform: "tensorrt_plan""#,
        "max_batch_size: 4",
        r#"input { name: "x" dims: [ 64 ] data_type: TYPE_FP32 }"#,
        r#"output { name: "y" label_filename: "ab!\303\251.txt" data_type: TYPE_FP32 dims: [ 1 ] reshape { shape: [ ] } }"#,
        &format!(
            r#"instance_group {{ count: 2 gpus: [ 0, 1 ] kind: KIND_GPU profile: [ "0", "1" ] {dla} }}"#
        ),
        "optimization { cuda { graphs: true } }",
    ];
    let written = lines(lay(&manifest, settings));
    assert_eq!(written, expected);
    assert_eq!(lines(lay(&manifest, &written.join("\r\n"))), expected, "a copy of it will do");

    let unbatched = lines(lay(&manifest, "max_batch_size: 0"));
    assert!(unbatched[3].ends_with("dims: [ -1, -1 ] }"), "{unbatched:?}");
    assert_eq!(lines(lay(&manifest, r#"instance_group { profile: "0" }"#))[2], "max_batch_size: 1");
}

#[test]
fn tensors_that_triton_feeds_itself_are_not_listed() {
    let manifest =
        plan("x:b,4 start:b,1 h:b,4 -> y:b,4 h2:b,4", &["x=1..8x4 start=1..8x1 h=1..8x4"]);
    let settings = r#"sequence_batching {
        control_input [ { name: "start" } ] state [ { input_name: "h" output_name: "h2" } ] }"#;
    let written = parse(&lines(lay(&manifest, settings)).join("\n")).unwrap();
    let listed = written.values("input").chain(written.values("output"));
    assert!(listed.map(|it| it.fields().str("name").unwrap()).eq(["x", "y"]));
}

#[test]
fn a_setting_that_contradicts_the_plan_is_refused_with_its_line() {
    for (settings, reason) in [
        ("\n# big\nmax_batch_size: 9", "own, line 3, for m: max_batch_size cannot be 9"),
        ("max_batch_size: -1", "whole number"),
        ("max_batch_size: 4 max_batch_size: 2", "set twice"),
        ("max_batch_size: 4 instance_group { profile: '1' }", "none of the profiles"),
        ("name: 'other'", "--name"),
        ("backend: 'onnxruntime'", "loads no plan"),
        ("platform: 'onnxruntime_onnx'", "loads no plan"),
        ("default_model_filename: 'old.plan'", "not fetched"),
        ("version_policy { specific { versions: [2] } }", "leaves out version 1"),
        (
            "input [\n{ name: 'x' },\n{ name: 'xx' } ]",
            "line 3, for m: the plan has no input named `xx`",
        ),
        ("input { name: 'x' } input { name: 'x' }", "listed twice"),
        ("input { name: 'x' data_type: TYPE_FP16 }", "is TYPE_FP32 in the plan"),
        ("input { name: 'x' dims: [ 256 ] }", "cannot take [ 256 ]"),
        ("input { name: 'x' dims: [ -1, -1 ] }", "lack the batch axis"),
        ("instance_group { kind: KIND_CPU }", "cannot run on KIND_CPU"),
        ("instance_group { profile: ['2'] }", "no profile \"2\""),
        ("instance_group { secondary_devices { device_id: 0 } }", "not built for a DLA"),
        ("dynamic_batching { preferred_batch_size: [4, 16] }", "has 16, and max_batch_size is 8"),
        ("model_warmup { batch_size: 9 }", "has 9"),
        ("model_warmup { inputs { key: 'z' } }", "no input named `z`"),
        ("dynamic_batching {} sequence_batching {}", "not both"),
        ("dynamic_batching: true", "dynamic_batching { FIELD"),
        ("dynamic_bathing {}", "Did you mean `dynamic_batching`?"),
    ] {
        assert_refused(lay(&tokens(), settings), reason);
    }
    assert!(lay(&tokens(), "future: 1").unwrap().warnings[0].contains("`future` is no field"));
    assert_eq!(lay(&tokens(), "\r\n").unwrap().warnings, ["own is empty, so no settings apply"]);
}

#[test]
fn text_that_is_no_protobuf_is_refused_with_its_line() {
    for (settings, reason) in [
        ("\ndynamic_batching {\n", "line 2, for m: no `}` closes this"),
        ("max_batch_size = 4", "expected `:` or `{` after `max_batch_size`, and found `=`"),
        ("{\"max_batch_size\": 4}", "expected a field's name"),
        ("name: “m”", "found `“`"),
        ("name: 'm\n'", "not closed"),
        (r"name: 'C:\models'", "backslash"),
        (r"name: '\777'", "backslash"),
        ("name: 'caf\u{fffd}'", "Save the file as UTF-8"),
        ("input { dims: [ 1 2 ] }", "expected `,` or `]`"),
        ("input [", "found the end of the file"),
        (&"a {".repeat(100_000), "nested too deeply"),
    ] {
        assert_refused(lay(&tokens(), settings), reason);
    }
}
