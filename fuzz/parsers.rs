//! Runs the target of `src/fuzz/` that `DEPLOY_FUZZ_TARGET` names. One program has them all, so it is built once.

#![no_main]

use std::sync::LazyLock;

use deploy::Fuzzer;
use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};

static FUZZER: LazyLock<Fuzzer> =
    LazyLock::new(|| Fuzzer::start(&std::env::var("DEPLOY_FUZZ_TARGET").unwrap_or_default()));

fuzz_target!(|data: &[u8]| FUZZER.check(&String::from_utf8_lossy(data)));

// Half of the mutations are ours, which bring in the samples and keep JSON well-formed.
fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let ours = seed.is_multiple_of(2).then(|| FUZZER.mutate(&String::from_utf8_lossy(&data[..size]), seed.into()));
    match ours.filter(|text| text.len() <= max_size) {
        Some(text) => {
            data[..text.len()].copy_from_slice(text.as_bytes());
            text.len()
        }
        None => fuzzer_mutate(data, size, max_size),
    }
});
