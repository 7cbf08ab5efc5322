//! Where the bytes of an input come from: files, URLs, and files as they were at a git revision.

mod location;
mod pin;
mod reader;
mod snapshot;

pub use location::{Location, extension, is_data, is_jsonnet, is_url};
pub use reader::{Reader, read_file};
pub use snapshot::{Snapshot, git_head};
