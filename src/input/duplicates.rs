//! The rule for an object that the input holds more than once.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use crate::object::Manifest;
use crate::problem::{Failure, Problem, Result};

/// Keeps the first of identical objects. Two that share an identity and differ are an error.
pub fn collapse_duplicates(manifests: Vec<Manifest>) -> Result<Vec<Manifest>> {
    let mut places = HashMap::with_capacity(manifests.len());
    let mut kept: Vec<Manifest> = Vec::with_capacity(manifests.len());
    let mut problems = Vec::new();
    for manifest in manifests {
        match places.entry(manifest.object.id()) {
            Entry::Vacant(entry) => {
                entry.insert(kept.len());
                kept.push(manifest);
            }
            Entry::Occupied(entry) if kept[*entry.get()].object == manifest.object => {}
            Entry::Occupied(entry) => problems.push(
                Problem::new(format!("{} is defined twice, and the duplicates differ", entry.key()))
                    .at(&manifest.origin)
                    .detail(format!("first defined in {}", kept[*entry.get()].origin))
                    .hint("remove or rename one of them"),
            ),
        }
    }
    Failure::check(problems).map(|()| kept)
}
