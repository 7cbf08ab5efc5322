//! Taking objects over from Helm, kubectl and other tools.

mod fields;
pub mod helm;
mod other_tools;
