//! YAML and JSON, read and written as kubectl does; and tar archives.

pub mod archive;
pub mod decode;
pub mod encode;
