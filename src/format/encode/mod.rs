//! JSON values as text, spelled as the Go libraries behind kubectl and kubecfg spell them.

pub mod dialect;
mod digest;
mod escape_control;
mod json;
mod key_order;
pub mod number;
mod quoting;
mod template;
mod yaml;

pub use digest::{hex, sha256};
pub use escape_control::escape_control;
pub use json::{compact_json, indent_json, json};
pub use template::NameTemplate;
pub use yaml::{yaml, yaml_v2, yaml_v3};
