//! From an intent to what the planner is asked for.

use std::sync::Arc;

use super::loading::{self, Loaded};
use super::{Intent, Release, Session};
use crate::object::{Id, Manifest};
use crate::plan::{DeployOptions, Input, Policy, Purpose, Request, clean};
use crate::problem::{Failure, Result};
use crate::survey;

pub enum Work {
    Fixed(Arc<Request>),
    /// Its request comes from history, so it is made anew whenever history is read, the last time under the lock.
    Rollback(Option<u64>, Policy),
}

impl Session {
    pub(super) async fn work(&self, release: &Release, intent: &Intent, loaded: Loaded) -> Result<Work> {
        let (policy, namespace) = (release.policy.clone(), &self.cluster.namespace);
        let request = match intent {
            Intent::Deploy { options, .. } => {
                let purpose = Purpose::Deploy { options: *options, previous: self.identities(loaded.previous) };
                Request {
                    commit: loaded.commit,
                    empty_paths: loaded.empty_paths,
                    ..Request::new(purpose, self.input(loaded.manifests, &policy)?, policy)
                }
            }
            Intent::Rollback(number) => return Ok(Work::Rollback(*number, policy)),
            Intent::RunPlan(saved) => self.resume(saved, policy).await?,
            Intent::Delete(options) => {
                let named = release.input.is_some().then(|| self.identities(loaded.manifests));
                Request::new(Purpose::Delete { options: options.clone(), named }, Input::empty(namespace), policy)
            }
            Intent::Clean(options) => clean::request(options, policy, &self.catalog, namespace)?,
        };
        Ok(Work::Fixed(Arc::new(request)))
    }

    pub fn input(&self, manifests: Vec<Manifest>, policy: &Policy) -> Result<Input> {
        loading::input(manifests, &self.catalog, &self.cluster.namespace, policy, &self.events)
    }

    /// Fails with every fault of the input, those of its order included.
    pub async fn validate(&self, input: Input, ignore_unknown: bool) -> Result<()> {
        let schemas = survey::schemas(&self.cluster, &self.catalog, &input).await?;
        let options = DeployOptions { ignore_unknown, ..DeployOptions::default() };
        let request = Request::new(Purpose::Deploy { options, previous: Vec::new() }, input, Policy::default());
        let failures = [self.planning().validate(&request, &schemas).err(), request.input.order(&self.catalog).err()];
        Failure::check(failures.into_iter().flatten().flat_map(|failure| failure.0).collect())
    }

    /// Only these matter of manifests that are not applied, so a fault in one does not stop the run.
    fn identities(&self, mut manifests: Vec<Manifest>) -> Vec<Id> {
        Input::scope(&mut manifests, &self.catalog, &self.cluster.namespace);
        manifests.iter().map(|manifest| manifest.object.id()).collect()
    }
}
