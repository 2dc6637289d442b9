//! The real Ultralytics reads a header, and is a client of a real Triton.

use serde_json::{Value, json};

use super::server::Triton;
use super::{TRITON, with_models};
use crate::support::*;

const LABEL: &str = "it's \"a\" café";

/// Someone whose Ultralytics installs nothing and reports to nobody.
fn offline_user() -> User {
    let user = with_models(User::with_tensorrt());
    let folder = user.path("");
    user.with("YOLO_CONFIG_DIR", folder)
        .with("YOLO_OFFLINE", "true")
        .with("YOLO_AUTOINSTALL", "false")
        .with("YOLO_VERBOSE", "false")
}

fn ultralytics(user: &User, code: &str) -> Value {
    let start = "from ultralytics import YOLO, settings\nsettings.update(sync=False)";
    user.python("ultralytics", &format!("{start}\n{code}"))
}

#[test]
fn it_reads_the_header_and_finds_the_plan_behind_it() {
    let user = offline_user();
    let mut plans = Vec::new();
    for (model, shape, is_warned) in
        [("detector", "1..8x3x64x96", true), ("foreign", "1x3x64x96", false)]
    {
        let built = user.build(&format!("{model}.onnx --shape images={shape} -t rtx-sm86"), 0);
        plans.push(built["plan"]["sha256"].clone());
        let fetch = format!("fetch {model} --layout ultralytics -t rtx-sm86 --out {model}.engine");
        let warned = user.run(&fetch, 0).stderr;
        assert_eq!(warned.contains("rect=False, imgsz=(64, 96)"), is_warned, "{warned}");
    }
    let read = "import hashlib
from ultralytics.nn.autobackend import check_class_names
from ultralytics.nn.backends.base import BaseBackend
def read(file):
    offset, header = BaseBackend.engine_header(file)
    plan = hashlib.sha256(open(file, 'rb').read()[offset:]).hexdigest()
    label = check_class_names(header['names'])[1]
    return [plan, YOLO(file).task, label, header['stride'], header['batch'], header['imgsz']]
print(json.dumps([read('detector.engine'), read('foreign.engine')]))";
    let expected = json!([
        [plans[0], "detect", LABEL, 32, 8, [64, 96]],
        [plans[1], "detect", "class1", 32, 1, [64, 96]]
    ]);
    assert_eq!(ultralytics(&user, read), expected);
}

#[test]
fn it_sends_triton_a_wide_image_in_a_shape_that_the_plan_takes() {
    let user = offline_user();
    let triton = Triton::start(&user, &[]);
    // Only where the image may vary is it left oblong.
    let cases = [
        ("square", "1..8x3x640x640", [640, 640]),
        ("large", "1..2x3x1280x1280", [1280, 1280]),
        ("free", "1..8x3x32..640x32..640", [384, 640]),
    ];
    for (name, shape, _) in cases {
        user.build(&format!("detector.onnx --shape images={shape} -t rtx-sm86 --name {name}"), 0);
        assert!(!user.run(&format!("fetch {name} {TRITON}"), 0).stderr.contains("rect=False"));
        triton.load(name, "detector.onnx");
    }
    let predict = format!(
        "import numpy
def labels(name):
    (result,) = YOLO('{}/' + name, task='detect')(numpy.zeros((1080, 1920, 3), 'uint8'))
    return [result.names[int(index)] for index in result.boxes.cls]
print(json.dumps([labels(name) for name in {:?}]))",
        triton.url,
        cases.map(|(name, ..)| name)
    );
    assert_eq!(ultralytics(&user, &predict), json!([[LABEL], [LABEL], [LABEL]]));
    for (name, _, [height, width]) in cases {
        assert_eq!(triton.batches(name).last(), Some(&json!([[1, 3, height, width]])));
    }
}
