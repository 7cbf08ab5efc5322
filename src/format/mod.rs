//! YAML and JSON, read and written as kubectl does.

pub mod decode;
pub mod encode;
