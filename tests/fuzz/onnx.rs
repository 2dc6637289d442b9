//! An ONNX file, as `build` and `estimate` read it.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| check(bytes));

fn check(bytes: &[u8]) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    if let Ok(model) = trtfarm_onnx::Model::open(file.path(), "m") {
        let _ = (model.precision(), trtfarm_core::shape::resolve(&model.inputs, &[], &[]));
        let _ = trtfarm_onnx::estimate::Outline::open(file.path(), "m").map(|it| it.digest());
    }
}
