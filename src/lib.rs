//! The program as a library, for `fuzz/` alone. In any other build this is empty, and there is no public API.

#![cfg(fuzzing)]

include!("main.rs");

pub use fuzz::Fuzzer;

// What no fuzz target calls counts as used through this, without any code being generated for it.
const _: fn() -> std::process::ExitCode = main;
