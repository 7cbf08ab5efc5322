//! The only code that talks to an image registry.

mod challenge;
mod credentials;
mod endpoint;
mod error;
mod http;
pub mod images;
mod manifest;
mod name;
mod pin;
mod removal;
mod repository;

pub use self::http::{Http, Login};
pub use endpoint::Endpoint;
pub use error::{Error, root_cause};
#[cfg(test)]
pub use manifest::Child;
pub use manifest::Manifest;
pub use name::{Name, Version, is_digest, is_repository, is_tag};
pub use pin::Registries;
pub use removal::{Removal, Untagging};
pub use repository::Repository;
