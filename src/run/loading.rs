//! Reads a release's input, and makes the plans that need no cluster.

use super::{Intent, Previous, Process, Release};
use crate::event::{Event, Events};
use crate::object::{Catalog, Manifest};
use crate::plan::{DeployOptions, HookMode, Input, Plan, Policy, Purpose, Request, Role, offline};
use crate::problem::{Problem, Result};
use crate::source;

#[derive(Default)]
pub struct Loaded {
    pub manifests: Vec<Manifest>,
    pub empty_paths: Vec<String>,
    pub previous: Vec<Manifest>,
    pub commit: Option<String>,
}

pub async fn load(release: &Release, intent: &Intent, process: &Process) -> Result<Loaded> {
    let Some(source) = release.input.clone() else { return Ok(Loaded::default()) };
    let Intent::Deploy { previous, .. } = intent else {
        let manifests = process.spawn(move || source.load()).await?;
        if manifests.is_empty() {
            return Err(Problem::new("the input holds no objects").hint("check the paths").into());
        }
        return Ok(Loaded { manifests, ..Loaded::default() });
    };
    let (previous, wants_commit) = (previous.clone(), release.policy.tag.is_some());
    let load = move || {
        let source::Loaded { manifests, empty_paths } = source.load_input()?;
        let previous = match previous {
            Some(Previous::GitRevision(revision)) => source.load_at_revision(&revision)?,
            Some(Previous::Paths(paths)) => source.with_paths(paths).load()?,
            None => Vec::new(),
        };
        Ok(Loaded { manifests, empty_paths, previous, commit: wants_commit.then(|| source.git_commit()).flatten() })
    };
    process.spawn(load).await
}

/// Resolves manifests against `catalog`. Two that only differed in a defaulted namespace are duplicates now.
pub fn input(
    mut manifests: Vec<Manifest>,
    catalog: &Catalog,
    namespace: &str,
    policy: &Policy,
    events: &Events,
) -> Result<Input> {
    manifests.iter().for_each(|manifest| events.send(Event::Secret(&manifest.object)));
    Input::scope(&mut manifests, catalog, namespace);
    Ok(Input::new(source::collapse_duplicates(manifests)?, namespace, policy, |object| {
        Role::of(object, policy.hooks == HookMode::Plain)
    }))
}

pub fn offline_input(manifests: Vec<Manifest>, namespace: &str, policy: &Policy, events: &Events) -> Result<Input> {
    input(manifests, &Catalog::default(), namespace, policy, events)
}

/// The plan from the previous manifests to the input.
pub async fn offline_plan(release: &Release, intent: &Intent, process: &Process) -> Result<Plan> {
    release.events(process).send(Event::Destination { context: None, server: None });
    let Loaded { manifests, previous, .. } = load(release, intent, process).await?;
    let resolve =
        |manifests| offline_input(manifests, release.target.offline_namespace(), &release.policy, &process.events);
    let (input, previous) = (resolve(manifests)?, resolve(previous)?);
    let options = if let Intent::Deploy { options, .. } = intent { *options } else { Default::default() };
    // What is bound, and what the tag owns, is only a guess here, so no slip is refused.
    let options = DeployOptions { allow_data_loss: true, ..options };
    let purpose = Purpose::Deploy { options, previous: Vec::new() };
    let plan = offline::plan(Request::new(purpose, input, release.policy.clone()), &previous)?;
    plan.warnings.iter().for_each(|warning| process.events.warn(warning.clone()));
    Ok(plan)
}
