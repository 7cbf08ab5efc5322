//! A throwaway control plane on loopback, shared by the tests, the demo and the benchmark.

pub mod process;
pub mod programs;
pub mod registry;
