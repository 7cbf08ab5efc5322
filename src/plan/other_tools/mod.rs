//! Warns of a tool that still manages what the run adopts, and so will undo its changes or delete its objects.

use std::collections::{BTreeMap, BTreeSet};

use super::helm::ReleaseName;
use super::{Apply, Draft};
use crate::object::record::{Record, carried_tag};
use crate::object::{Id, Object, is_label_value};
use crate::problem::{Problem, some_of};

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Manager {
    /// An Application.
    ArgoCd(String),
    Flux {
        kind: &'static str,
        namespace: String,
        name: String,
    },
    Helm(ReleaseName),
    Kapp(String),
}

impl Manager {
    /// The outermost one, since Flux drives Helm. Each name is a label's value, and so is safe in a command.
    fn of(live: &Object) -> Option<Self> {
        let flux = |kind, prefix| {
            let label = |key| live.label(&format!("{prefix}.toolkit.fluxcd.io/{key}")).map(str::to_owned);
            let name = label("name")?;
            Some(Self::Flux { kind, name, namespace: label("namespace").unwrap_or_else(|| "NAMESPACE".to_owned()) })
        };
        (argo_application(live).map(Self::ArgoCd))
            .or_else(|| flux("HelmRelease", "helm"))
            .or_else(|| flux("Kustomization", "kustomize"))
            .or_else(|| ReleaseName::of(live).map(Self::Helm))
            .or_else(|| live.label("kapp.k14s.io/app").map(|app| Self::Kapp(app.to_owned())))
    }

    fn warning(&self, objects: &[&Id], default_namespace: &str) -> Problem {
        let (who, danger, remedy) = match self {
            Self::Helm(release @ ReleaseName { namespace, name }) => {
                let place = if namespace == default_namespace { String::new() } else { format!(" -n {namespace}") };
                let remedy = format!("pass --from-helm {name}{place} to take the release over");
                (release.to_string(), "`helm upgrade` will undo changes, and `helm uninstall` will delete them", remedy)
            }
            Self::ArgoCd(application) => (
                format!("the Argo CD Application {application}"),
                "a sync will undo changes, and pruning or deleting the Application will delete them",
                format!("run `argocd app delete {application} --cascade=false`, which leaves its objects"),
            ),
            Self::Flux { kind, namespace, name } => (
                format!("the Flux {kind} {namespace}/{name}"),
                "Flux will undo changes, and will delete them when they leave its source",
                format!(
                    "run `flux suspend {} {name} -n {namespace}`, and delete the {kind} only while it is suspended",
                    kind.to_lowercase()
                ),
            ),
            Self::Kapp(app) => (
                format!("the kapp app with the label kapp.k14s.io/app={app}"),
                "`kapp deploy` will undo changes, and `kapp delete` will delete them",
                "delete the app's ConfigMap with kubectl, so that kapp forgets the app and leaves its objects"
                    .to_owned(),
            ),
        };
        Problem::new(format!("{who} still manages objects that this run adopts: {danger}"))
            .detail(some_of(objects))
            .hint(remedy)
    }
}

/// The tracking id reads `APPLICATION:GROUP/KIND:NAMESPACE/NAME`. Controllers copy it, so it must name this very object.
fn argo_application(live: &Object) -> Option<String> {
    let (application, rest) = live.annotation("argocd.argoproj.io/tracking-id")?.split_once(':')?;
    let (kind, place) = rest.split_once(':')?;
    let (namespace, name) = place.split_once('/')?;
    // A cluster-scoped object gets the namespace of the Application's destination.
    let is_own = kind == format!("{}/{}", live.group(), live.kind())
        && name == live.name()
        && [namespace, ""].contains(&live.namespace());
    // Outside Argo CD's own namespace, an Application is `NAMESPACE_NAME`.
    let name = if is_label_value(application) { application.replace('_', "/") } else { "APPLICATION".to_owned() };
    is_own.then_some(name)
}

impl Draft {
    fn adopted_by_manager(&self) -> BTreeMap<Manager, Vec<&Id>> {
        let manager = |apply: &Apply| {
            let live = &*apply.live.as_ref().filter(|live| !live.is_terminating())?.open();
            let gets_tag = || apply.desired.config.tag().is_some() && carried_tag(live).is_none();
            Manager::of(live).filter(|_| Record::of(live).own().is_none() || gets_tag())
        };
        let mut adopted: BTreeMap<Manager, Vec<&Id>> = BTreeMap::new();
        for (manager, apply) in self.changes().filter_map(|apply| Some((manager(apply)?, apply))) {
            adopted.entry(manager).or_default().push(&apply.desired.id);
        }
        adopted
    }

    /// The releases that adopted objects name, but for the one that is taken over. An annotation outlives its release.
    pub fn helm_releases_in_question(&self) -> BTreeSet<ReleaseName> {
        let release = |manager| if let Manager::Helm(release) = manager { Some(release) } else { None };
        let taken = self.facts.request.helm_release();
        self.adopted_by_manager().into_keys().filter_map(release).filter(|it| Some(it) != taken.as_ref()).collect()
    }

    /// `installed` are those of the [`Self::helm_releases_in_question`] that Helm still has.
    pub fn warn_of_other_tools(&mut self, installed: &BTreeSet<ReleaseName>) {
        let mut adopted = self.adopted_by_manager();
        adopted.retain(|manager, _| !matches!(manager, Manager::Helm(release) if !installed.contains(release)));
        let namespace = &self.facts.request.input.default_namespace;
        let warnings: Vec<Problem> = adopted.iter().map(|(manager, ids)| manager.warning(ids, namespace)).collect();
        self.warnings.extend(warnings);
    }
}
