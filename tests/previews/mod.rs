//! A diff is exactly what will happen, and shows no secret.

mod folding;
mod formats;
mod replacing;
mod saved_plans;
mod secrets;
mod unchecked;
