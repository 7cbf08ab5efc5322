//! Objects that the user marked or asked to keep, and Kubernetes' own namespaces.

use super::{Reason, data};
use crate::object::Object;
use crate::object::marks::{self, Occasion};
use crate::plan::{Basis, Candidate, Facts, Purpose, disown};

const NOT_BACKED_UP: &str = "velero.io/exclude-from-backup";

pub fn check(candidate: &Candidate, facts: &Facts) -> Option<Reason> {
    let name = candidate.id.name.as_str();
    if candidate.id.is_namespace() && facts.policy().keep_namespaces.iter().any(|kept| kept == name) {
        return Some(Reason::asked("--keep-namespace names it"));
    }
    let is_system = candidate.id.is_namespace() && (name == "default" || name.starts_with("kube-"));
    mark(&candidate.object, candidate.basis, facts)
        .or_else(|| not_restorable(&candidate.object, facts))
        .or_else(|| data::check(&candidate.object, facts))
        .or_else(|| is_system.then(|| Reason::unasked("Kubernetes' own namespaces are never deleted")))
}

pub fn mark(object: &Object, basis: Basis, facts: &Facts) -> Option<Reason> {
    if let Some(tag) = facts.rules.tags.iter().find(|tag| disown::is_disowned(object, tag)) {
        return Some(Reason::asked(format!("tag {tag:?} has disowned it")));
    }
    // As in kubecfg, the strategy speaks of garbage collection, and not of a deletion by name.
    let strategy = || marks::strategy_mark(object).filter(|_| basis != Basis::Named);
    let occasions: &[Occasion] = match facts.purpose() {
        Purpose::Deploy { .. } | Purpose::Rollback(_) => &[Occasion::Prune],
        Purpose::Delete { .. } => &[Occasion::Uninstall],
        Purpose::Clean(_) | Purpose::Test => &[Occasion::Prune, Occasion::Uninstall],
    };
    marks::keep_mark(object, occasions).or_else(strategy).map(|mark| Reason::asked(format!("it is marked {mark}")))
}

pub fn not_restorable(object: &Object, facts: &Facts) -> Option<Reason> {
    let selector = facts.purpose().restore_selector()?;
    if object.label(NOT_BACKED_UP) == Some("true") {
        return Some(Reason::asked(format!("it is labelled {NOT_BACKED_UP}=true")));
    }
    (!selector.matches(object)).then(|| Reason::asked("--restore-selector does not match it"))
}

/// Why Kubernetes must not delete `object` as a side effect of something that this run does.
pub fn protection(object: &Object, facts: &Facts) -> Option<Reason> {
    keep_reason(object, facts).or_else(|| data::check(object, facts))
}

/// The same without the rules for data. A bound PersistentVolume needs none, since they apply to its claim.
pub fn keep_reason(object: &Object, facts: &Facts) -> Option<Reason> {
    mark(object, Basis::Tag, facts)
}
