//! Renders a release's charts for its cluster, so that they give what Helm would install, and the same input again
//! changes nothing.
//!
//! A chart is first rendered as the last release saw it. If that gives the last release, but for chance, nothing has
//! changed. Otherwise it is rendered again, as the next release.

mod endpoint;
mod past;
mod renewal;
mod settle;
mod view;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use renewal::Dependencies;
pub use settle::{is_of_unchanged, without_chance};

use super::loading::{self, Loaded};
use super::{Control, Intent, Release, Session};
use crate::history::{History, Turn, Usage};
use crate::input::{ChartUse, Destination, Source};
use crate::object::{Id, Manifest, Object, marks};
use crate::plan::helm::ReleaseName;
use crate::plan::{Desired, Input, Policy, TakeOver, siblings};
use crate::problem::{Problem, Result};
use view::{Lookup, Server, View};

/// What a release's charts are shown of the other releases on its cluster.
#[derive(Clone, Default)]
pub struct Surroundings {
    pub server: Arc<Server>,
    /// The objects of the releases that it needs, and that run before it.
    pub needed: Vec<Arc<Desired>>,
    /// The CRDs of all that it needs, which tell the objects that have no namespace.
    pub definitions: Vec<Arc<Desired>>,
    /// Those of the releases that have left the file. One that has their objects now is their upgrade.
    pub former: Arc<Vec<History>>,
}

impl Surroundings {
    /// With the releases that have left the file, and nothing else yet.
    pub fn after(former: &siblings::FormerTags) -> Self {
        let released = former.histories.iter().filter(|it| former.released.contains(&it.home.tag));
        Self { former: Arc::new(released.cloned().collect()), ..Self::default() }
    }
}

#[derive(Clone)]
struct Renderer {
    source: Source,
    policy: Policy,
    surroundings: Surroundings,
    control: Control,
}

/// One reading of the input.
#[derive(Clone)]
struct Pass {
    turn: Turn,
    input: Input,
    charts: Vec<ChartUse>,
    empty_paths: Vec<String>,
    usage: Usage,
    lookups: BTreeMap<Lookup, String>,
}

/// The release's input. `session` must have read the state of its tag. One without `--chart` has been `loaded` already,
/// and comes back as it is unless it has rendered a chart. With `is_glance`, only the names of its objects matter.
pub async fn load(
    session: &Session,
    (release, intent): (&Release, &Intent),
    loaded: Option<Loaded>,
    surroundings: Surroundings,
    is_glance: bool,
    control: &Control,
) -> Result<(Loaded, Option<Dependencies>)> {
    let is_update = matches!(intent, Intent::Deploy { .. }) && !is_glance;
    let (source, mut loaded) = match (&release.input, loaded) {
        (Some(source), loaded) if loaded.as_ref().is_none_or(|it| is_update && !it.charts.is_empty()) => {
            (source, loaded)
        }
        (_, loaded) => return Ok((loaded.unwrap_or_default(), None)),
    };
    let mut renderer = Renderer::new(source, &release.policy, surroundings, control);
    let first = loaded.as_mut().map(|it| renderer.pass(session, std::mem::take(&mut it.manifests), it)).transpose()?;
    let (first, past) = Box::pin(renderer.first_pass(session, first)).await?;
    let mut loaded = match loaded {
        Some(loaded) => loaded,
        None => Box::pin(renderer.surround(session, release, intent, first.turn)).await?,
    };
    if !matches!(intent, Intent::Deploy { .. }) {
        let manifest =
            |it: &Arc<Desired>| Manifest { object: it.config.open().into_owned(), origin: it.origin.clone() };
        return Ok((loading::unless_empty(first.input.objects.iter().map(manifest).collect())?, None));
    }
    // Its warnings have been told.
    renderer.source.warn = Arc::new(drop);
    let (pass, charts) =
        if is_update { Box::pin(renderer.settle(session, first, past)).await? } else { (first, Default::default()) };
    let dependencies = is_update.then(|| Dependencies::new(renderer, session, pass.lookups));
    (loaded.empty_paths, loaded.usage, loaded.rendered) = (pass.empty_paths, pass.usage, Some((pass.input, charts)));
    Ok((loaded, dependencies))
}

/// The input of a release with `--chart`, from one rendering.
pub async fn glance(session: &Session, release: &Release, control: &Control) -> Result<Input> {
    let intent = Intent::Deploy { options: Default::default(), previous: None };
    let (loaded, _) = Box::pin(load(session, (release, &intent), None, Surroundings::default(), true, control)).await?;
    Ok(loaded.rendered.unwrap_or_default().0)
}

impl Renderer {
    fn new(source: &Source, policy: &Policy, surroundings: Surroundings, control: &Control) -> Self {
        Self { source: source.clone(), policy: policy.clone(), surroundings, control: control.clone() }
    }

    fn has_own_chart(&self) -> bool {
        self.source.chart.is_some()
    }

    fn release_name(&self) -> Option<String> {
        let own = self.source.chart.as_ref().and_then(|chart| chart.release_name.clone());
        own.or_else(|| loading::release_name(&self.policy))
    }

    fn is_own(&self, live: &Object) -> bool {
        let is_former = |tag| self.surroundings.former.iter().any(|it| it.home.tag == tag);
        match (marks::tag(live), &self.policy.tag) {
            (Some(tag), Some(ours)) => {
                tag == ours || is_former(tag) || self.policy.take_over == TakeOver::From(tag.to_owned())
            }
            (_, None) => live.annotation(marks::RECORD).is_some(),
            (None, Some(_)) => false,
        }
    }

    /// Runs `work` with what the chart is shown. `needed` is what other releases have yet to bring.
    async fn with_view<T>(
        &self,
        session: &Session,
        (needed, hidden): (&[Arc<Desired>], &BTreeSet<Id>),
        work: impl AsyncFnOnce(&View) -> Result<T>,
    ) -> Result<T> {
        let server = &*self.surroundings.server;
        let read =
            async || Ok(session.cluster.version().await.map_err(|it| it.during("cannot read the server's version"))?);
        let version = session.reading(server.version.get_or_try_init(read)).await?;
        let release =
            ReleaseName { name: self.release_name().unwrap_or_default(), namespace: session.cluster.namespace.clone() };
        let (is_own, lookups) = (&|live: &Object| self.is_own(live), Default::default());
        work(&View { session, server, version, release, is_own, needed, hidden, lookups }).await
    }

    /// Runs `work` on a thread, with the source as it is for this turn.
    async fn with_source<T: Send + 'static>(
        &self,
        session: &Session,
        (turn, hidden): (Turn, &BTreeSet<Id>),
        work: impl FnOnce(Source) -> Result<T> + Send + 'static,
    ) -> Result<(T, BTreeMap<Lookup, String>)> {
        let mut source = self.source.clone();
        if !self.has_own_chart() {
            return Ok((self.control.spawn(move || work(source)).await?, BTreeMap::new()));
        }
        let (namespace, release_name) = (session.cluster.namespace.clone(), self.release_name());
        let served = async |view: &View| {
            let load = async |endpoint| {
                source.destination = Destination { namespace, release_name, turn, endpoint: Some(endpoint) };
                self.control.spawn(move || work(source)).await
            };
            Ok((endpoint::serve(view, load).await?, view.lookups.take()))
        };
        self.with_view(session, (&self.surroundings.needed, hidden), served).await
    }

    async fn render(&self, session: &Session, turn: Turn) -> Result<Pass> {
        self.render_without(session, turn, &BTreeSet::new()).await
    }

    async fn render_without(&self, session: &Session, turn: Turn, hidden: &BTreeSet<Id>) -> Result<Pass> {
        let events = session.events.clone();
        let read = move |source: Source| Ok(Loaded::from(loading::read_input(&source, &events)?));
        let (mut loaded, lookups) = Box::pin(self.with_source(session, (turn, hidden), read)).await?;
        let manifests = std::mem::take(&mut loaded.manifests);
        Ok(Pass { turn, lookups, ..self.pass(session, manifests, &loaded)? })
    }

    fn pass(&self, session: &Session, manifests: Vec<Manifest>, loaded: &Loaded) -> Result<Pass> {
        let (input, charts, empty_paths) =
            (self.input(session, manifests)?, loaded.charts.clone(), loaded.empty_paths.clone());
        Ok(Pass {
            turn: Turn::default(),
            input,
            charts,
            empty_paths,
            usage: loaded.usage.clone(),
            lookups: BTreeMap::new(),
        })
    }

    fn input(&self, session: &Session, manifests: Vec<Manifest>) -> Result<Input> {
        let catalog = siblings::with_kinds(&session.catalog, &self.surroundings.definitions);
        loading::input(manifests, &catalog, &session.cluster.namespace, &self.policy, &session.events)
    }

    /// All that a run reads beside the input itself.
    async fn surround(&self, session: &Session, release: &Release, intent: &Intent, turn: Turn) -> Result<Loaded> {
        let (whole, policy, intent) = (release.input.clone(), release.policy.clone(), intent.clone());
        let read = move |source: Source| {
            let destination = source.destination.clone();
            let source = Source { destination, ..whole.unwrap_or(source) };
            loading::beside_input(&source, &policy, &intent, || Ok(Loaded::default()))
        };
        Ok(self.with_source(session, (turn, &BTreeSet::new()), read).await?.0)
    }
}

/// The name of a release that changes a cluster must be the same in every run.
pub fn check_release_name(Release { input, policy, .. }: &Release) -> Result<(), Problem> {
    let Some(chart) = input.as_ref().and_then(|source| source.chart.as_ref()) else { return Ok(()) };
    match (&chart.release_name, &policy.from_helm, &policy.tag) {
        (None, None, None) => Err(Problem::new("the chart needs a release name")
            .code("no-release-name")
            .hint("give --gc-tag or --release-name")),
        (None, Some(name), Some(tag)) if name != tag => {
            let what = format!(
                "Helm knows the chart as {name:?}. A later run without --from-helm would name it {tag:?}, \
                 after the tag, and so delete its objects and create others"
            );
            Err(Problem::new(what)
                .code("no-release-name")
                .hint(format!("pass --release-name {name}, now and in every later run")))
        }
        _ => Ok(()),
    }
}
