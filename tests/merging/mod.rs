//! What an update makes of the record, the config and the live object.

mod against_kubectl;
mod derived;
mod fields;
mod kinds;
mod lists;
mod races;
mod records;
mod validation;
