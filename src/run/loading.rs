//! Reads a release's input.

use super::{Control, Intent, Release};
use crate::event::{Event, Events};
use crate::history::Usage;
use crate::input::{self, ChartUse, Source};
use crate::object::{Catalog, Manifest};
use crate::plan::charts::Charts;
use crate::plan::{HookMode, Input, Policy, Role};
use crate::problem::{Problem, Result};

#[derive(Default)]
pub struct Loaded {
    pub manifests: Vec<Manifest>,
    pub charts: Vec<ChartUse>,
    /// Takes the place of those two once the charts have been rendered for the cluster.
    pub rendered: Option<(Input, Charts)>,
    pub empty_paths: Vec<String>,
    pub usage: Usage,
    pub previous: Vec<Manifest>,
    pub commit: Option<String>,
    pub is_dirty: bool,
}

impl From<input::Loaded> for Loaded {
    fn from(input::Loaded { manifests, charts, empty_paths, usage, .. }: input::Loaded) -> Self {
        Self { manifests, charts, empty_paths, usage, ..Self::default() }
    }
}

pub(super) fn release_name(policy: &Policy) -> Option<String> {
    policy.from_helm.clone().or_else(|| policy.tag.clone())
}

/// Loads `source`, and tells the report what was decrypted, since a server or a container may echo a value by itself.
pub fn read_input(source: &Source, events: &Events) -> Result<input::Loaded> {
    events.mask().learn_values(source.credentials());
    let loaded = source.load_input()?;
    events.mask().learn_values(loaded.decrypted.values.iter().cloned());
    Ok(loaded)
}

/// The input of a release that has no chart of its own, and so needs no cluster to be read.
pub(super) async fn load(release: &Release, intent: &Intent, control: &Control) -> Result<Loaded> {
    let Some(source) = release.input.clone() else { return Ok(Loaded::default()) };
    let (events, policy, intent) = (control.events.clone(), release.policy.clone(), intent.clone());
    let load = move || match intent {
        Intent::Deploy { .. } => beside_input(&source, &policy, &intent, || Ok(read_input(&source, &events)?.into())),
        _ => unless_empty(read_input(&source, &events)?.manifests),
    };
    control.spawn(load).await
}

/// For a command that is about the objects that its input names.
pub(super) fn unless_empty(manifests: Vec<Manifest>) -> Result<Loaded> {
    if manifests.is_empty() {
        return Err(Problem::new("the input holds no objects").hint("check the paths").into());
    }
    Ok(Loaded { manifests, ..Loaded::default() })
}

/// What `read` gives, with the earlier manifests and the commit of an update. git is asked meanwhile.
pub(super) fn beside_input(
    source: &Source,
    policy: &Policy,
    intent: &Intent,
    read: impl FnOnce() -> Result<Loaded>,
) -> Result<Loaded> {
    let Intent::Deploy { previous, .. } = intent else { return read() };
    std::thread::scope(|scope| {
        // An environment asks git once, for all its releases.
        let ask_git = || source.git_commit().map(|commit| (commit, source.is_dirty()));
        let git = (policy.tag.is_some() && policy.membership.is_none()).then(|| scope.spawn(ask_git));
        let loaded = read()?;
        let previous = previous.clone().map(|previous| previous.load(source)).transpose()?;
        let (commit, is_dirty) = git.and_then(|git| git.join().ok()?).unzip();
        let previous = previous.map(|it| it.manifests).unwrap_or_default();
        Ok(Loaded { previous, commit, is_dirty: is_dirty == Some(true), ..loaded })
    })
}

/// Resolves manifests against `catalog`. Two that only differed in a defaulted namespace are duplicates now.
pub fn input(
    mut manifests: Vec<Manifest>,
    catalog: &Catalog,
    namespace: &str,
    policy: &Policy,
    events: &Events,
) -> Result<Input> {
    Input::scope(&mut manifests, catalog, namespace);
    scoped_input(manifests, namespace, policy, events)
}

/// For manifests that have their namespaces already.
pub fn scoped_input(manifests: Vec<Manifest>, namespace: &str, policy: &Policy, events: &Events) -> Result<Input> {
    manifests.iter().for_each(|manifest| events.send(Event::Secret(&manifest.object)));
    Ok(Input::new(input::collapse_duplicates(manifests)?, namespace, policy, |object| {
        Role::of(object, policy.hooks == HookMode::Plain)
    }))
}

pub fn offline_input(manifests: Vec<Manifest>, namespace: &str, policy: &Policy, events: &Events) -> Result<Input> {
    input(manifests, &Catalog::default(), namespace, policy, events)
}
