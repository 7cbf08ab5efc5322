//! Every test that runs the real binary, in one executable so that they share one cluster.

mod lab;
mod support;
