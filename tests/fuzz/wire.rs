//! An agent's frame, a message on NATS, and a plan's header.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| check(bytes));

fn check(bytes: &[u8]) {
    use trtfarm_core::wire::{Frame, unseal};
    if let Ok(frame) = Frame::decode(bytes) {
        assert_eq!(Frame::decode(&frame.encode()), Ok(frame));
    }
    let _ = (unseal::<trtfarm_core::job::Job>(bytes), trtfarm_core::plan::Header::parse(bytes));
}
