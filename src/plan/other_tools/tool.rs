//! The marks by which Helm, Argo CD, Flux and kapp know their objects, and how to stop each of them.

use std::fmt::{self, Display};

use crate::object::{Object, is_label_value};
use crate::plan::helm::ReleaseName;

const ARGO_TRACKING_ID: &str = "argocd.argoproj.io/tracking-id";
const KAPP_APP: &str = "kapp.k14s.io/app";

/// How the labels and annotations start that these tools add to what they apply.
pub const MARK_PREFIXES: [&str; 8] = [
    ARGO_TRACKING_ID,
    "argocd.argoproj.io/installation-id",
    "helm.toolkit.fluxcd.io/name",
    "kustomize.toolkit.fluxcd.io/name",
    "meta.helm.sh/",
    KAPP_APP,
    "kapp.k14s.io/association",
    "kapp.k14s.io/identity",
];

/// Whether this field manager is one of these tools.
pub fn is_field_manager(name: &str) -> bool {
    ["argocd", "helm", "kustomize-controller", "kapp"].iter().any(|prefix| name.starts_with(prefix))
}

/// Each name is a label's value, and so is safe in a command.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tool {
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

impl Tool {
    /// Those whose marks `live` has. The outermost comes first, since Flux drives Helm.
    pub fn all_of(live: &Object) -> impl Iterator<Item = Self> + use<> {
        let flux = |kind, prefix| {
            let label = |key| live.label(&format!("{prefix}.toolkit.fluxcd.io/{key}")).map(str::to_owned);
            let name = label("name")?;
            Some(Self::Flux { kind, name, namespace: label("namespace").unwrap_or_else(|| "NAMESPACE".to_owned()) })
        };
        let tools = [
            argo_application(live).map(Self::ArgoCd),
            flux("HelmRelease", "helm"),
            flux("Kustomization", "kustomize"),
            ReleaseName::of(live).map(Self::Helm),
            live.label(KAPP_APP).map(|app| Self::Kapp(app.to_owned())),
        ];
        tools.into_iter().flatten()
    }

    /// What it does to objects that it shares with us.
    pub fn danger(&self) -> &'static str {
        match self {
            Self::Helm(_) => "`helm upgrade` will undo changes, and `helm uninstall` will delete them",
            Self::ArgoCd(_) => "a sync will undo changes, and pruning or deleting the Application will delete them",
            Self::Flux { .. } => "Flux will undo changes, and will delete them when they leave its source",
            Self::Kapp(_) => "`kapp deploy` will undo changes, and `kapp delete` will delete them",
        }
    }

    /// How to end its hold on them.
    pub fn remedy(&self, default_namespace: &str, in_environment: bool) -> String {
        match self {
            Self::Helm(ReleaseName { namespace, name }) => {
                let choice = match (in_environment, namespace == default_namespace) {
                    (true, true) => format!("set `fromHelm: {name}`"),
                    (true, false) => format!("set `fromHelm: {name}` on a release in the namespace {namespace}"),
                    (false, true) => format!("pass --from-helm {name}"),
                    (false, false) => format!("pass --from-helm {name} -n {namespace}"),
                };
                format!("{choice} to take the release over")
            }
            Self::ArgoCd(application) => {
                format!("run `argocd app delete {application} --cascade=false`, which leaves its objects")
            }
            Self::Flux { kind, namespace, name } => format!(
                "run `flux suspend {} {name} -n {namespace}`, and delete the {kind} only while it is suspended",
                kind.to_lowercase()
            ),
            Self::Kapp(_) => {
                "delete the app's ConfigMap with kubectl, so that kapp forgets the app and leaves its objects"
                    .to_owned()
            }
        }
    }
}

impl Display for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Helm(release) => release.fmt(f),
            Self::ArgoCd(application) => write!(f, "the Argo CD Application {application}"),
            Self::Flux { kind, namespace, name } => write!(f, "the Flux {kind} {namespace}/{name}"),
            Self::Kapp(app) => write!(f, "the kapp app with the label {KAPP_APP}={app}"),
        }
    }
}

/// The tracking id reads `APPLICATION:GROUP/KIND:NAMESPACE/NAME`. Controllers copy it, so it must name this very object.
fn argo_application(live: &Object) -> Option<String> {
    let (application, rest) = live.annotation(ARGO_TRACKING_ID)?.split_once(':')?;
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
