//! `--target` and `--selector`: which objects a run is restricted to.

use std::fmt::{self, Display};
use std::str::FromStr;

use globset::{GlobBuilder, GlobMatcher};

use super::{Id, Object, Selector};
use crate::problem::Problem;

/// Matches an object that fits any target and the selector. The default matches everything.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub targets: Vec<Target>,
    pub selector: Selector,
}

impl Filter {
    pub fn matches_nothing() -> Problem {
        Problem::new("the filter matches no object").hint("a target names the kind in full, as in ConfigMap/settings")
    }

    pub fn is_empty(&self) -> bool {
        self.targets.is_empty() && self.selector.is_empty()
    }

    pub fn matches(&self, object: &Object) -> bool {
        (self.targets.is_empty() || self.targets.iter().any(|target| target.matches(object)))
            && self.selector.matches(object)
    }
}

/// `KIND/NAME` or `KIND/NAMESPACE/NAME`, each part a glob. The kind ignores case.
#[derive(Clone, Debug)]
pub struct Target {
    kind: GlobMatcher,
    namespace: Option<GlobMatcher>,
    name: GlobMatcher,
}

impl Target {
    pub fn matches(&self, object: &Object) -> bool {
        self.fits(object.kind(), object.namespace(), object.name())
    }

    pub fn names(&self, id: &Id) -> bool {
        self.fits(&id.kind, &id.namespace, &id.name)
    }

    fn fits(&self, kind: &str, namespace: &str, name: &str) -> bool {
        self.kind.is_match(kind) && self.name.is_match(name) && self.namespace.iter().all(|it| it.is_match(namespace))
    }
}

impl Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let namespace = self.namespace.as_ref().map_or(String::new(), |it| format!("{}/", it.glob()));
        write!(f, "{}/{namespace}{}", self.kind.glob(), self.name.glob())
    }
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, name) = text
            .split_once('/')
            .filter(|(kind, name)| !kind.is_empty() && !name.is_empty())
            .ok_or("expected KIND/NAME, such as Deployment/api or 'ConfigMap/*'")?;
        let glob = |pattern: &str, any_case: bool| match GlobBuilder::new(pattern).case_insensitive(any_case).build() {
            Ok(glob) => Ok(glob.compile_matcher()),
            Err(error) => Err(error.to_string()),
        };
        let (namespace, name) = name.split_once('/').map_or((None, name), |(namespace, name)| (Some(namespace), name));
        let namespace = namespace.map(|it| glob(it, false)).transpose()?;
        Ok(Self { kind: glob(kind, true)?, namespace, name: glob(name, false)? })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_object_must_fit_one_target_and_the_selector() {
        let targets = vec!["configmap/web-*".parse().unwrap(), "*/db".parse().unwrap()];
        let filter = Filter { targets, selector: "tier=front".parse().unwrap() };
        let matches = |kind: &str, name: &str, tier: &str| {
            filter.matches(&Object(json!({"kind": kind, "metadata": {"name": name, "labels": {"tier": tier}}})))
        };
        assert!(matches("ConfigMap", "web-a", "front"));
        assert!(matches("Secret", "db", "front"));
        assert!(!matches("Secret", "web-a", "front"));
        assert!(!matches("ConfigMap", "web-a", "back"));
    }

    #[test]
    fn a_target_needs_both_parts() {
        for text in ["Deployment", "/api", "Deployment/", "Deployment/["] {
            assert!(text.parse::<Target>().is_err(), "{text}");
        }
    }
}
