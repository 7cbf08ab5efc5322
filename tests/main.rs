//! Every test that runs the real binary, in one executable so that they share one cluster.

mod deleting;
mod images;
mod input;
mod lab;
mod merging;
mod previews;
mod releases;
mod support;
