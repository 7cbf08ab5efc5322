//! Every way to remove things, and what each must leave alone.

mod accounts;
mod clean;
mod containers;
mod in_use;
mod model;
mod ownership;
mod previous;
mod refusals;
mod uninstall;
