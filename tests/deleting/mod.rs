//! Every way to remove things, and what each must leave alone.

mod clean;
mod containers;
mod data;
mod hook_dependents;
mod in_use;
mod marks;
mod mistakes;
mod model;
mod old_pods;
mod other_tags;
mod ownership;
mod pod_claims;
mod previous;
mod refusals;
mod scale_downs;
mod tokens;
mod uninstall;
mod unread;
mod used_dependents;
mod volumes;
mod warnings;
