//! From a chart's reference to a complete folder or archive on this machine.

mod cache;
mod checks;
mod dependencies;
mod files;
mod index;
mod locked;
mod remote;
mod repository;
pub(super) mod version;

pub use checks::check;
pub use dependencies::local;
pub use files::Located;
pub use remote::{Remote, check_digest};
pub use version::is_same as is_same_version;
