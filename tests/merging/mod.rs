//! What an update makes of the record, the config and the live object.

mod admission;
mod against_kubectl;
mod derived;
mod drift;
mod fields;
mod held_back;
mod kinds;
mod last_word;
mod lists;
mod races;
mod records;
mod validation;
