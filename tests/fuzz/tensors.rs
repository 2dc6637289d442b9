//! An `.npz` file, and the file of test cases that an agent is sent.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| check(bytes));

fn check(bytes: &[u8]) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let _ = trtfarm_tensors::npz::read(file.path());
    let mut input = std::io::Cursor::new(bytes);
    for case in
        trtfarm_tensors::cases::Index::read(&mut input).into_iter().flat_map(|index| index.cases)
    {
        case.inputs.iter().chain(&case.outputs).for_each(|entry| drop(entry.read(&mut input)));
    }
}
