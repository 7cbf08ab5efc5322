//! Merges lists whose entries have an identity: keyed lists and sets.

use std::collections::{HashMap, HashSet};

use foldhash::fast::RandomState;
use serde_json::Value;

use crate::object::items;
use crate::object::schema::{ListKind, Node};

/// An entry's key fields with their defaults filled in, or in a set the entry itself.
pub type Key<'a> = Vec<&'a Value>;

pub type Positions<'a> = HashMap<Key<'a>, usize, RandomState>;

pub fn key<'a>(entry: &'a Value, list: Node<'a>) -> Key<'a> {
    let ListKind::Keyed(fields) = list.list_kind() else { return vec![entry] };
    let field = |name: &'a String| match &entry[name] {
        unset if unset.is_null() || unset == "" => list.item().default_of(name).unwrap_or(unset),
        value => value,
    };
    fields.iter().map(field).collect()
}

/// Each entry's position by its key. `None` if the list has no keys, or one repeats.
pub fn positions<'a>(entries: &'a [Value], list: Node<'a>) -> Option<Positions<'a>> {
    if list.list_kind() == ListKind::Whole {
        return None;
    }
    let positions: Positions = entries.iter().enumerate().map(|(at, entry)| (key(entry, list), at)).collect();
    (positions.len() == entries.len()).then_some(positions)
}

/// What becomes of a live entry.
#[derive(Clone, Copy)]
enum Fate {
    /// The config has it, at this position.
    Configured(usize),
    Dropped,
    Foreign,
}

/// Returns whether `live` changed, or `None` if the list has to be replaced whole.
pub fn merge(base: &Value, config: &[Value], live: &mut Vec<Value>, node: Node) -> Option<bool> {
    let configured = positions(config, node)?;
    positions(live, node)?;
    let recorded: HashMap<Key, &Value, RandomState> =
        items(base).iter().map(|entry| (key(entry, node), entry)).collect();
    // Ports are keyed by number, yet their names must differ too. One renumbered by hand is still ours.
    let is_port = matches!(node.item().type_name(), "ServicePort" | "ContainerPort");
    let port_names: HashSet<&str, RandomState> =
        config.iter().filter(|_| is_port).filter_map(|it| it["name"].as_str()).collect();
    let has_sole_unnamed_port = node.item().type_name() == "ServicePort" && config.len() == 1 && port_names.is_empty();
    let fate = |entry: &Value| {
        let key = key(entry, node);
        let clashes = entry["name"].as_str().map_or(has_sole_unnamed_port, |name| port_names.contains(name));
        match configured.get(&key) {
            Some(&position) => Fate::Configured(position),
            None if recorded.contains_key(&key) || clashes => Fate::Dropped,
            None => Fate::Foreign,
        }
    };
    let fates: Vec<Fate> = live.iter().map(fate).collect();

    let mut ours: Vec<Option<Value>> = vec![None; config.len()];
    let mut foreign = Vec::new();
    let (mut changed, mut last_seen, mut ours_so_far) = (false, None, 0);
    for (entry, fate) in live.drain(..).zip(fates) {
        match fate {
            Fate::Configured(position) => {
                changed |= last_seen.replace(position).is_some_and(|last| last > position);
                ours[position] = Some(entry);
                ours_so_far += 1;
            }
            Fate::Dropped => changed = true,
            Fate::Foreign => foreign.push((ours_so_far, entry)),
        }
    }

    // A foreign entry keeps its place: it follows as many of our surviving entries as it did before.
    let mut foreign = foreign.into_iter().peekable();
    let mut survivors = 0;
    for (wanted, found) in config.iter().zip(ours) {
        live.extend(std::iter::from_fn(|| foreign.next_if(|(after, _)| *after <= survivors)).map(|(_, entry)| entry));
        live.push(match found {
            Some(mut entry) => {
                let old = recorded.get(&key(wanted, node)).copied().unwrap_or(&Value::Null);
                changed |= super::merge(old, wanted, &mut entry, node.item());
                survivors += 1;
                entry
            }
            None => {
                changed = true;
                super::fresh(wanted, node.item())
            }
        });
    }
    live.extend(foreign.map(|(_, entry)| entry));
    Some(changed)
}
