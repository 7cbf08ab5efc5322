//! Taking objects over from Helm, kubectl and other tools.

mod fields;
mod helm;
mod other_tools;
