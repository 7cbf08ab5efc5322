//! Results as text.

pub mod export;
