//! What the tests share.

mod binary;

pub use binary::{Run, deploy};
