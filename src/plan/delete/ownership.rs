//! The first law: whether a candidate is this run's to delete.

use super::candidate::Basis;
use super::reason::{Code, Reason};
use super::rules::Rules;
use crate::object::record::{Record, carried_tag};
use crate::object::{Object, marks, text};

#[derive(Debug, PartialEq)]
pub enum Ownership {
    Ours,
    /// It only looks like ours, so it is not worth a word.
    NotOurs,
    Unproven(Reason),
}

pub fn ownership(object: &Object, basis: Basis, rules: &Rules) -> Ownership {
    if basis == Basis::Tag {
        return by_tag(object, rules);
    }
    // As in kubecfg, `delete PATHS` without a tag deletes what it is told to.
    let minds_tags = basis != Basis::Named || !rules.tags.is_empty();
    let other_tag = carried_tag(object).filter(|tag| minds_tags && !rules.tags.contains(tag));
    let controller = object.controller().filter(|_| matches!(basis, Basis::Previous | Basis::Selector));
    Ownership::Unproven(match (controller, other_tag, object.label(marks::RELEASE_OF)) {
        (Some(owner), ..) => {
            Reason::new(Code::Controlled, format!("{} {} manages it", text(&owner["kind"]), text(&owner["name"])))
        }
        (_, Some(tag), _) => Reason::new(Code::OtherTag, format!("it belongs to tag {tag:?}")),
        (.., Some(tag)) => Reason::new(Code::OtherTag, format!("it is part of the history of tag {tag:?}")),
        _ => return Ownership::Ours,
    })
}

fn by_tag(object: &Object, rules: &Rules) -> Ownership {
    let is_ours = |tag: &str| rules.tags.contains(tag);
    if object.controller().is_some() || marks::tag(object).is_some_and(|tag| !is_ours(tag)) {
        return Ownership::NotOurs;
    }
    let record = Record::of(object);
    let recorded_tag = if let Record::Own(record) = &record { marks::tag(record) } else { None };
    // Controllers copy annotations to their children, so the record must name this object.
    if record == Record::Copied || !marks::tag(object).or(recorded_tag).is_some_and(is_ours) {
        return Ownership::NotOurs;
    }
    let is_away = !object.namespace().is_empty() && !rules.home.contains(object.namespace());
    let doubt = match (&record, object.label(marks::TAG)) {
        (_, Some(label)) if !is_ours(label) => format!("its label names the tag {label:?}"),
        (Record::Damaged, _) => "its last-applied record does not decode, so it may be a copy".to_owned(),
        (Record::Own(record), _) if record.namespace().is_empty() && is_away => {
            "its record names no namespace and the input does not name this one, so it may be a copy".to_owned()
        }
        _ => return Ownership::Ours,
    };
    Ownership::Unproven(Reason::new(Code::Unproven, doubt))
}

#[cfg(test)]
mod tests;
