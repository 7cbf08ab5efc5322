//! `deploy prune-images`, against real clusters and a real registry.

mod access;
mod answers;
mod front;
mod in_use;
mod openshift;
mod openshift_site;
mod refusals;
mod retention;
mod test_repository;
