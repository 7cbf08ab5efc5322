//! Every test that runs the real binary, in one executable so that they share one cluster.

mod input;
mod lab;
mod support;
