use trtfarm_core::Result;
use trtfarm_core::record::Manifest;

use crate::deliver::layout::sample::{self, assert_refused, lines, plan};
use crate::deliver::layout::{Laid, Layout};

fn lay(plan: &Manifest, settings: &str) -> Result<Laid> {
    sample::lay(Layout::Deepstream, &[plan], settings)
}

fn image(profiles: &[&str]) -> Manifest {
    plan("x:b,c,h,w -> y:b,2", profiles)
}

fn from_ultralytics(task: &str) -> Manifest {
    let mut manifest = image(&["x=1..8x3x64x64"]);
    let metadata = [("task", task), ("names", "{0: 'cat', 1: 'dog; big'}")];
    manifest.product.metadata = metadata.map(|(key, text)| (key.into(), text.into())).into();
    manifest
}

#[track_caller]
fn assert_has(laid: Result<Laid>, keys: &str) {
    let written = lines(laid);
    for key in keys.split(' ') {
        assert!(written.iter().any(|line| line == key), "expected {key} in {written:?}");
    }
}

#[test]
fn the_keys_describe_the_first_profile_in_nvinfers_order() {
    for (profiles, keys) in [
        (&["x=1..8x3x32x64"][..], "gie-unique-id=1 batch-size=8 infer-dims=3;32;64"),
        (&["x=1x3x32x64", "x=2..8x3x96x96"], "batch-size=1 infer-dims=3;32;64"),
        (&["x=1..4096x3x32x64"], "batch-size=1024"),
        (&["x=1x32x64x3"], "infer-dims=3;32;64 network-input-order=1"),
        (&["x=1x1x32x64"], "infer-dims=1;32;64 model-color-format=2"),
        (&["x=1x32x64x1"], "infer-dims=1;32;64 network-input-order=1 model-color-format=2"),
    ] {
        assert_has(lay(&image(profiles), ""), keys);
    }
    let no_image = lay(&plan("x:b,16 -> y:b,2", &["x=1..8x16"]), "").unwrap();
    assert!(no_image.warnings[0].contains("nvdspreprocess"));
}

#[test]
fn the_kind_of_network_decides_its_keys_and_the_form_of_its_labels() {
    let labels = |task, settings| {
        let items = lay(&from_ultralytics(task), settings).unwrap().items;
        String::from_utf8(items[1].prefix.clone()).unwrap()
    };
    assert_eq!(labels("classify", ""), "cat;dog  big\n");
    assert_eq!(labels("detect", ""), "cat\ndog  big\n");
    assert_eq!(labels("detect", "network-type=1"), "cat;dog  big\n");
    let scaled = "network-type=1 net-scale-factor=0.00392156862745098";
    assert_has(lay(&from_ultralytics("classify"), ""), scaled);

    let warnings = |settings| lay(&from_ultralytics("detect"), settings).unwrap().warnings;
    assert!(warnings("")[0].contains("name a parser"));
    assert!(warnings("parse-bbox-func-name=Parse").is_empty());
    let unknown = image(&["x=1x3x64x64"]);
    assert_has(lay(&unknown, ""), "network-type=100 output-tensor-meta=1");
    assert_has(lay(&unknown, "num-detected-classes=4"), "network-type=0");
}

#[test]
fn a_users_keys_win_and_each_appears_once() {
    let settings = "gie-unique-id = 7\r\n[class-attrs-all]\r\n topk=5\r\n; old\r\n[property]\r\n\
                    batch-size=4 # cameras\r\ninfer-dims=3;48;64;\r\nclassifier-type=Größe\r\n";
    let expected = "[property]|gie-unique-id=7|model-engine-file=m.engine|batch-size=4 # cameras|\
                    network-mode=0|infer-dims=3;48;64;|output-blob-names=y|network-type=100|\
                    output-tensor-meta=1|classifier-type=Größe||[class-attrs-all]|topk=5";
    let manifest = image(&["x=1..8x3x32..64x64"]);
    let written = lines(lay(&manifest, settings));
    assert_eq!(written.join("|"), expected);
    assert_eq!(lines(lay(&manifest, &written.join("\n"))), written, "a copy of it will do");
    assert!(lay(&manifest, "onnx-file=m.onnx").unwrap().warnings[0].contains("builds an engine"));
}

#[test]
fn a_key_that_contradicts_the_plan_is_refused_with_its_line() {
    for (settings, reason) in [
        (
            "[property]\nbatch-size=9",
            "line 2, for m: batch-size cannot be `9`, as the plan takes a batch of 1 to 8",
        ),
        ("batch-size=four", "whole number"),
        ("model-engine-file=old.engine", "fetched to m.engine"),
        ("network-mode=2", "mode 0"),
        ("infer-dims=3;640;640", "takes 3;32 to 64;64"),
        ("infer-dims=3,64,64", "with `;` between"),
        ("network-input-order=1", "channels first"),
        ("model-color-format=2", "channels is 3"),
        ("output-blob-names=y;boxes", "outputs are y"),
        ("enable-dla=1", "not built for a DLA"),
        ("property:\n  interval: 2", "YAML is not read"),
        ("[Property]", "Write [property]"),
        ("labelfile-path=caf\u{fffd}", "UTF-8"),
    ] {
        assert_refused(lay(&image(&["x=1..8x3x32..64x64"]), settings), reason);
    }
}
