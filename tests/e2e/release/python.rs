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

#[test]
fn python_promotes_compares_estimates_and_converts() {
    let user =
        User::with_tensorrt().with_onnx_runtime().with("PYTHONPATH", repository().join("python"));
    let user = user.with("TRTFARM_BINARY", env!("CARGO_BIN_EXE_trtfarm"));
    let script = "import os, trtfarm
for model in ['conv.onnx', 'retrained.onnx']:
    trtfarm.build(model, 'rtx-sm86', dims={'batch': 1}, name='m')
    (promoted,) = trtfarm.tag.set('m:prod', 'latest', message='-why', label={'by': 'python'})
(back,) = trtfarm.tag.rollback('*:prod')
(filled,) = trtfarm.tag.fill('m:prod', 'rtx-sm89', history=0)
causes = trtfarm.diff('m:prod', 'latest')['targets'][0]['causes']
trtfarm.tag.delete('m:latest')
converted = trtfarm.convert('conv.onnx', 'converted.onnx', 'fp16', dims={'batch': 1})
print(json.dumps([
    promoted['message'], promoted['labels'], back['revision'], filled.status, causes,
    [it['tag'] for it in trtfarm.tag.list()], len(trtfarm.tag.history('m:prod')),
    trtfarm.estimate('conv.onnx', dims={'batch': 4096}, memory='1MiB')['fits'],
    0 < converted['error'] < 0.01 and os.path.exists(converted['path']),
]))";
    let expected =
        json!(["-why", {"by": "python"}, 3, "succeeded", ["model"], ["prod"], 4, "no", true]);
    assert_eq!(user.python("python3.6", script), expected);
}
