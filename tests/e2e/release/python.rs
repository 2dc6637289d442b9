//! The Python package, on the oldest Python that it supports.

use serde_json::json;

use crate::support::*;

#[test]
fn python_builds_and_fetches_and_raises_what_went_wrong() {
    let user = User::with_tensorrt().with("PYTHONPATH", repository().join("python"));
    let user = user.with("TRTFARM_BINARY", env!("CARGO_BIN_EXE_trtfarm"));
    user.write("-odd name.onnx", user.read("conv.onnx"));
    let script = "import hashlib, trtfarm
(built,) = trtfarm.build('-odd name.onnx', 'rtx-sm86', shapes={'x': ('1..2', 3, 16, 16)}, name='m', tag='prod')
path = trtfarm.fetch('m:prod', target='rtx-sm86')
def failure(call, *arguments, **options):
    try:
        call(*arguments, **options)
    except trtfarm.Error as error:
        return [type(error).__name__, error.code]
print(json.dumps([
    built.status, hashlib.sha256(path.read_bytes()).hexdigest() == built.sha256, path.name,
    failure(trtfarm.fetch, 'm:staging', target='rtx-sm86'),
    failure(trtfarm.fetch, 'm:prod', limit_rte=1),
    failure(trtfarm.build, 'unknown_operator.onnx', ['rtx-sm86']),
]))";
    let expected = json!([
        "succeeded",
        true,
        "m.plan",
        ["Error", "not_found"],
        ["Error", "bad_input"],
        ["BuildError", "unsupported_operator"]
    ]);
    assert_eq!(user.python("python3.6", script), expected);
}
