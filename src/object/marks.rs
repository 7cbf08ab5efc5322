//! The labels and annotations that `deploy` reads and writes. Their names are a public interface.

use super::Object;

/// Both a label and an annotation.
pub const TAG: &str = "kubecfg.ksonnet.io/garbage-collect-tag";
pub const RECORD: &str = "kubecfg.ksonnet.io/last-applied-configuration";
pub const KUBECTL_RECORD: &str = "kubectl.kubernetes.io/last-applied-configuration";
pub const STRATEGY: &str = "kubecfg.ksonnet.io/garbage-collect-strategy";

pub const ON_IMMUTABLE: &str = "deploy.gitops/on-immutable";
pub const ON_FAILURE: &str = "deploy.gitops/on-failure";
pub const CREATE_ONLY: &str = "deploy.gitops/create-only";
pub const IGNORE_FIELDS: &str = "deploy.gitops/ignore-fields";
/// The label on a tag's Lease and revisions. Its value is the tag.
pub const RELEASE_OF: &str = "deploy.gitops/release-of";
/// Set on an object only to change its resourceVersion, so that an abandoned run's writes fail. It names the new run.
pub const FENCED_BY: &str = "deploy.gitops/fenced-by";

pub const DEPENDS_ON: &str = "config.kubernetes.io/depends-on";
pub const CREATION_PHASES: [&str; 2] = ["kots.io/creation-phase", "argocd.argoproj.io/sync-wave"];
pub const DELETION_PHASE: &str = "kots.io/deletion-phase";
pub const WAIT_FOR_READY: &str = "kots.io/wait-for-ready";
pub const WAIT_FOR_PROPERTIES: &str = "kots.io/wait-for-properties";

const KEEP: [(&str, &str); 2] = [("kots.io/keep", "true"), ("helm.sh/resource-policy", "keep")];
/// The annotations that can stand between an object and its deletion.
pub const PROTECTIONS: [&str; 3] = [KEEP[0].0, KEEP[1].0, STRATEGY];

/// The annotation that forbids deleting `object`, as `key: value`.
pub fn keep_mark(object: &Object) -> Option<String> {
    let (key, value) = KEEP.into_iter().find(|(key, value)| has(object, key, value))?;
    Some(format!("{key}: {value}"))
}

/// kubecfg's annotation that takes `object` out of garbage collection, as `key: value`.
pub fn strategy_mark(object: &Object) -> Option<String> {
    let strategy = object.annotation(STRATEGY).filter(|strategy| *strategy != "auto")?;
    Some(format!("{STRATEGY}: {strategy}"))
}

/// A mark of either kind.
pub fn protection(object: &Object) -> Option<String> {
    keep_mark(object).or_else(|| strategy_mark(object))
}

/// Whether the annotation has this value. Case and spacing are forgiven, since a missed mark can lose data.
pub fn has(object: &Object, key: &str, value: &str) -> bool {
    object.annotation(key).is_some_and(|found| found.trim().eq_ignore_ascii_case(value))
}

/// The entries of a comma-separated annotation.
pub fn list<'a>(object: &'a Object, key: &str) -> impl Iterator<Item = &'a str> {
    object.annotation(key).unwrap_or_default().split(',').map(str::trim).filter(|entry| !entry.is_empty())
}

/// The tag in the annotation. A label alone proves nothing, since controllers copy labels.
pub fn tag(object: &Object) -> Option<&str> {
    object.annotation(TAG).filter(|tag| !tag.is_empty())
}

pub fn set_tag(object: &mut Object, tag: &str) {
    object.set_annotation(TAG, tag);
    object.set(&["metadata", "labels", TAG], tag);
}
