//! What a command asks for. Commands differ only in where desired objects and candidates come from.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::Session;
use crate::event::{Event, Events};
use crate::execute::Outcome;
use crate::object::{Catalog, Id, Manifest, Object, Resource};
use crate::plan::approval::Approval;
use crate::plan::guards::Undoing;
use crate::plan::{Basis, Desired, Input, Policy, Role, Spared};
use crate::problem::Result;
use crate::source;

#[derive(Default)]
pub struct Job {
    pub purpose: Purpose,
    pub input: Input,
    pub policy: Policy,
    pub tags: BTreeSet<String>,
    /// The namespaces that the input or the context names.
    pub home: BTreeSet<String>,
    /// Whether the tag search supplies candidates.
    pub searches: bool,
    /// The job removes the whole tag, so its history goes too.
    pub ends_history: bool,
    /// Candidates that are known by name.
    pub named: Vec<(Id, Basis)>,
    pub sweep: Option<Sweep>,
    pub approval: Option<Approval>,
    /// What the approved plan spared.
    pub spared: Vec<Spared>,
    pub undoing: Undoing,
    pub is_partial: bool,
    pub commit: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Purpose {
    #[default]
    Deploy,
    Rollback {
        from: u64,
        to: u64,
    },
    /// `delete`. Nothing is wanted, and no revision is recorded.
    Remove,
    /// `clean`, which is the same, except that what it has to leave is no failure.
    Sweep,
}

impl Purpose {
    pub fn deploys(self) -> bool {
        !matches!(self, Self::Remove | Self::Sweep)
    }
}

/// Candidates by kind. The policy's filter holds the selector.
pub struct Sweep {
    pub kinds: Vec<Arc<Resource>>,
    /// Empty for all namespaces.
    pub namespace: String,
}

/// The manifests of the release before.
pub type Previous = Option<Vec<Manifest>>;

impl Job {
    pub fn new(input: Input, policy: Policy) -> Self {
        let (tags, home) = (input.tags(&policy), input.namespaces());
        let (searches, is_partial) = (!tags.is_empty() && !policy.skip_gc, policy.is_partial());
        Self { input, policy, tags, home, searches, is_partial, ..Self::default() }
    }

    /// Resolves manifests against `catalog`. Two that only differed in a defaulted namespace are duplicates now.
    pub fn input(
        mut manifests: Vec<Manifest>,
        catalog: &Catalog,
        namespace: &str,
        policy: &Policy,
        role: impl Fn(&Object) -> Role,
        events: &Events,
    ) -> Result<Input> {
        manifests.iter().for_each(|manifest| events.send(Event::Secret(&manifest.object)));
        Input::scope(&mut manifests, catalog, namespace);
        Ok(Input::new(source::collapse_duplicates(manifests)?, namespace, policy, role))
    }

    pub fn has_removed_tag(&self, outcome: &Outcome) -> bool {
        self.ends_history && outcome.problems.is_empty() && outcome.left_unasked().next().is_none()
    }

    /// The same objects, with nothing to be written beyond what `approval` lists.
    pub fn approved(self, approval: Approval) -> Self {
        let changed: HashSet<&Id> = approval.changes.iter().map(|change| &change.id).collect();
        let freeze = |desired: Arc<Desired>| match desired.role == Role::Applied && !changed.contains(&desired.id) {
            true => Arc::new(Desired { role: Role::Frozen, ..Arc::unwrap_or_clone(desired) }),
            false => desired,
        };
        let input = Input { objects: self.input.objects.into_iter().map(freeze).collect(), ..self.input };
        let named = approval.deletions.iter().map(|deletion| (deletion.id.clone(), deletion.basis)).collect();
        // The limits were checked against the plan that was approved.
        let policy = Policy { max_deletions: None, allow_empty: true, ..self.policy };
        Self { input, policy, named, searches: false, sweep: None, approval: Some(approval), ..self }
    }
}

impl Session {
    pub fn input(&self, manifests: Vec<Manifest>, policy: &Policy, role: impl Fn(&Object) -> Role) -> Result<Input> {
        Job::input(manifests, &self.catalog, &self.cluster.namespace, policy, role, &self.events)
    }

    /// The job of `update` and `diff`.
    pub fn deployment(&self, manifests: Vec<Manifest>, previous: Previous, policy: Policy) -> Result<Job> {
        let mut job = Job::new(self.input(manifests, &policy, |_| Role::Applied)?, policy);
        if let Some(mut previous) = previous.filter(|_| !job.policy.skip_gc) {
            // Only their identities matter, so a fault that has been mended since does not stop the run.
            Input::scope(&mut previous, &self.catalog, &self.cluster.namespace);
            let wanted: HashSet<&Id> = job.input.objects.iter().map(|desired| &desired.id).collect();
            let dropped = previous.iter().map(|manifest| manifest.object.id()).filter(|id| !wanted.contains(id));
            job.named = dropped.map(|id| (id, Basis::Previous)).collect();
        }
        Ok(job)
    }

    /// The job of `delete`: these objects, or without any, all that the tag owns.
    pub fn removal(&self, manifests: Option<Vec<Manifest>>, policy: Policy) -> Job {
        let mut job = Job { purpose: Purpose::Remove, searches: manifests.is_none(), ..Job::default() };
        job.ends_history = job.searches && !policy.is_partial() && policy.for_restore.is_none();
        let mut manifests = manifests.unwrap_or_default();
        Input::scope(&mut manifests, &self.catalog, &self.cluster.namespace);
        job.named = manifests.iter().map(|manifest| (manifest.object.id(), Basis::Named)).collect();
        job.tags.extend(policy.tag.clone());
        job.home.insert(self.cluster.namespace.clone());
        Job { policy, ..job }
    }
}
