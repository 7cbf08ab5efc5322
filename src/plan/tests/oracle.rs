//! Kubernetes' own cascade, and the five laws as the manual states them. Nothing here comes from `plan::delete`.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

use super::world::*;
use crate::object::{Id, Object, items, kinds, marks, text};
use crate::plan::{Plan, Purpose};

pub type Ids = HashSet<Id>;

pub struct Oracle<'a> {
    pub world: &'a World,
    pub wanted: &'a [Object],
    pub plan: &'a Plan,
}

impl Oracle<'_> {
    fn live(&self, id: &Id) -> Option<&Object> {
        self.world.objects.iter().find(|it| it.id() == *id)
    }

    fn owners(&self, object: &Object) -> Vec<&Object> {
        self.world.objects.iter().filter(|it| object.owners().iter().any(|owner| owner["uid"] == it.uid())).collect()
    }

    /// What takes `object` along without an owner reference, and without holding it.
    fn leader(&self, object: &Object) -> Option<Id> {
        let (claim, namespace) = (&object["spec"]["claimRef"], object.namespace());
        match object.kind() {
            "Endpoints" => Some(Id::new("", "Service", namespace, object.name())),
            "Secret" => object.annotation(ACCOUNT).map(|name| Id::new("", "ServiceAccount", namespace, name)),
            "PersistentVolume" if object["spec"]["persistentVolumeReclaimPolicy"] == "Delete" => {
                Some(Id::new("", "PersistentVolumeClaim", text(&claim["namespace"]), text(&claim["name"])))
            }
            _ => None,
        }
    }

    fn is_held_by(object: &Object, gone: &Ids) -> bool {
        gone.contains(&Id::of_namespace(object.namespace()))
            || (object.kind() == "Widget" && gone.iter().any(Id::is_crd))
    }

    fn follows(&self, object: &Object, gone: &Ids) -> bool {
        let owners = self.owners(object);
        (!owners.is_empty() && owners.iter().all(|it| gone.contains(&it.id())))
            || self.leader(object).is_some_and(|it| gone.contains(&it))
    }

    /// What is gone once Kubernetes has dealt with the deletion of `roots`, as far as it passes what `passes`.
    pub fn cascade(&self, roots: &Ids, passes: &dyn Fn(&Object) -> bool) -> Ids {
        let mut gone = roots.clone();
        loop {
            let open = self.world.objects.iter().filter(|it| !gone.contains(&it.id()) && passes(it));
            let next = Vec::from_iter(
                open.filter(|it| self.follows(it, &gone) || Self::is_held_by(it, &gone)).map(Object::id),
            );
            if next.is_empty() {
                return gone;
            }
            gone.extend(next);
        }
    }

    /// The names in the volumes of a workload, a Widget's Secret, a claim's volume and a StatefulSet's claim.
    fn uses(object: &Object) -> Vec<Id> {
        let spec = &object["spec"];
        let pod = if object.kind() == "Pod" { spec } else { &spec["template"]["spec"] };
        let named = |kind: &str, name: &Value| name.as_str().map(|name| Id::new("", kind, object.namespace(), name));
        let mounts = items(&pod["volumes"]).iter().flat_map(|volume| {
            [
                named("ConfigMap", &volume["configMap"]["name"]),
                named("Secret", &volume["secret"]["secretName"]),
                named("PersistentVolumeClaim", &volume["persistentVolumeClaim"]["claimName"]),
            ]
        });
        let volume = spec["volumeName"].as_str().map(|name| Id::new("", "PersistentVolume", "", name));
        let made = named("PersistentVolumeClaim", &"data-a-0".into()).filter(|_| object.kind() == "StatefulSet");
        mounts.chain([named("Secret", &spec["secretName"]), volume, made]).flatten().collect()
    }

    /// A ReplicaSet's controller speaks for it, and a custom resource is known by its record.
    fn live_uses(object: &Object) -> Vec<Id> {
        let is_silent = (object.kind() == "ReplicaSet" && object.controller().is_some())
            || (object.kind() == "Widget" && object.annotation(marks::RECORD).is_none());
        if is_silent { Vec::new() } else { Self::uses(object) }
    }

    /// Controllers copy annotations to what they make.
    fn own_annotation<'o>(object: &'o Object, key: &str) -> Option<&'o str> {
        let is_made = matches!(object.kind(), "Pod" | "ReplicaSet") && object.controller().is_some();
        object.annotation(key).filter(|_| !is_made)
    }

    fn is_marked(object: &Object) -> bool {
        ["kots.io/keep", "helm.sh/resource-policy"].iter().any(|key| Self::own_annotation(object, key).is_some())
    }

    pub fn is_data(&self, object: &Object, is_root: bool) -> bool {
        let is_scratch =
            !is_root && object.name() == "c-scratch" && object.controller().is_some_and(|it| it["name"] == "c");
        Self::own_annotation(object, marks::DATA).map_or_else(
            || match object.kind() {
                "PersistentVolumeClaim" => object["spec"]["volumeName"].is_string() && !is_scratch,
                "PersistentVolume" => object["spec"]["persistentVolumeReclaimPolicy"] == "Delete",
                kind => kind == "Bucket",
            },
            |said| said == "true",
        )
    }

    fn has_consent(&self, object: &Object) -> bool {
        let (request, id) = (&self.plan.facts.request, object.id());
        if let Some(approved) = &request.approved {
            return approved.approval.data.iter().flatten().any(|shown| *shown == id);
        }
        let takes_claims = request.purpose.delete_options().is_some_and(|options| options.delete_claims);
        let takes_volumes = takes_claims || request.policy.consent.volumes == Some(true);
        (takes_volumes && object.kind().starts_with("PersistentVolume"))
            || request.policy.consent.targets.iter().any(|target| target.matches(object))
    }

    /// The input speaks for an object that the run applies.
    fn is_applied(&self, id: &Id) -> bool {
        self.wanted.iter().any(|it| it.id() == *id && self.plan.facts.policy().filter.matches(it))
    }

    fn ancestors(&self, object: &Object) -> Ids {
        let (mut found, mut open) = (Ids::new(), self.owners(object));
        while let Some(owner) = open.pop() {
            open.extend(if found.insert(owner.id()) { self.owners(owner) } else { Vec::new() });
        }
        found
    }

    /// No workload here is ready, so each of the input is rolling its pods.
    fn is_old_pod(&self, pod: &Object) -> bool {
        let rolls = |id: &Id| matches!(&*id.kind, "Deployment" | "StatefulSet") && self.is_applied(id);
        pod.kind() == "Pod" && self.ancestors(pod).iter().any(rolls)
    }

    /// The first law, for an object that is deleted by name.
    pub fn may_be_asked_for(&self, id: &Id) -> bool {
        let (live, request) = (self.live(id).unwrap(), &self.plan.facts.request);
        let is_ours = marks::tag(live) == Some(TAG) && !request.tags.is_empty();
        let is_asked_for = id.is_claim() && self.has_consent(live) && (is_ours || marks::tag(live).is_none());
        match &request.purpose {
            Purpose::Delete { named: Some(named), .. } if named.contains(id) => {
                request.tags.is_empty() || is_ours || marks::tag(live).is_none()
            }
            Purpose::Clean(_) => marks::tag(live).is_none() && live.controller().is_none(),
            Purpose::Delete { options, .. } if options.delete_claims && id.is_claim() => {
                is_ours || marks::tag(live).is_none()
            }
            _ => {
                (is_ours && live.controller().is_none())
                    || is_asked_for
                    || (id.is_claim() && request.approved.is_some())
            }
        }
    }

    /// The laws that the loss of `lost` breaks, each with its victim. `roots` are deleted by name, and those of
    /// `replaced` come back. Only the users that `is_seen` count.
    pub fn breaches(
        &self,
        roots: &Ids,
        lost: &Ids,
        is_replacing: bool,
        is_seen: &dyn Fn(&Object) -> bool,
    ) -> BTreeSet<(u8, Id)> {
        let (policy, tags) = (self.plan.facts.policy(), &self.plan.facts.request.tags);
        let mut found = BTreeSet::new();
        let comes_back = |id: &Id| {
            is_replacing
                && (roots.contains(id)
                    || id.kind == "Endpoints" && roots.contains(&Id { kind: "Service".into(), ..id.clone() }))
        };
        for config in self.wanted.iter().filter(|it| !comes_back(&it.id())) {
            let is_taken = lost.contains(&config.id())
                || Self::is_held_by(config, lost)
                || self.leader(config).is_some_and(|it| lost.contains(&it));
            found.extend(is_taken.then(|| (2, config.id())));
        }
        let staying = || self.world.objects.iter().filter(|it| !lost.contains(&it.id()));
        for object in self.world.objects.iter().filter(|it| lost.contains(&it.id())) {
            let (id, is_root) = (object.id(), roots.contains(&object.id()));
            let tag = marks::tag(object).filter(|tag| tags.contains(*tag));
            let is_anothers = marks::tag(object).is_some() && tag.is_none();
            let is_its_own_cause =
                self.ancestors(object).contains(&id) && !self.leader(object).is_some_and(|it| lost.contains(&it));
            let is_only_held =
                !is_root && Self::is_held_by(object, lost) && (!self.follows(object, lost) || is_its_own_cause);
            let is_left_out = tag.is_some() && object.controller().is_none();
            found.extend(
                (is_only_held && !is_anothers && (is_left_out || !policy.allow_cascade)).then(|| (1, id.clone())),
            );
            let is_marked = Self::is_marked(object) || (is_root && object.annotation("kots.io/keep").is_some());
            found.extend((is_marked || (!is_root && is_anothers && !comes_back(&id))).then(|| (2, id.clone())));

            let counts = |user: &&Object| {
                let is_over =
                    user["status"]["phase"] == "Succeeded" || (self.is_old_pod(user) && (policy.wait || is_replacing));
                !is_over && !self.is_applied(&user.id()) && is_seen(user)
            };
            let uses =
                staying().filter(counts).flat_map(Self::live_uses).chain(self.wanted.iter().flat_map(Self::uses));
            let is_used = uses.into_iter().any(|used| used == id) || self.data_needs(&id, lost, is_seen);
            found.extend((is_used && !(is_replacing && is_root)).then(|| (3, id.clone())));

            let claim = self.claim_of(object).filter(|_| object.annotation(marks::DATA) != Some("true"));
            let has_consent = self.has_consent(object) || claim.is_some_and(|it| lost.contains(&it));
            found.extend((self.is_data(object, is_root) && !has_consent).then_some((4, id)));
        }
        found
    }

    pub fn claim_of(&self, volume: &Object) -> Option<Id> {
        self.world
            .objects
            .iter()
            .find(|it| volume.id().is_volume() && it["spec"]["volumeName"] == volume.name())
            .map(Object::id)
    }

    /// Whether data that stays was used with `secret` by a workload that goes, or that lets go of it.
    fn data_needs(&self, secret: &Id, lost: &Ids, is_seen: &dyn Fn(&Object) -> bool) -> bool {
        let uses_both = |uses: Vec<Id>, data: &Id| uses.contains(secret) && uses.contains(data);
        let needs = |data: &Object| {
            let id = data.id();
            let lets_go = |user: &Object| {
                let config = self.wanted.iter().find(|it| it.id() == user.id() && self.is_applied(&it.id()));
                lost.contains(&user.id())
                    || (id.is_claim()
                        && kinds::is_workload(&user.id())
                        && config.is_some_and(|it| !Self::uses(it).contains(&id)))
            };
            self.world
                .objects
                .iter()
                .any(|user| uses_both(Self::live_uses(user), &id) && lets_go(user) && is_seen(user))
        };
        let data =
            self.world.objects.iter().filter(|it| !lost.contains(&it.id()) && self.is_data(it, false) && is_seen(it));
        secret.is_secret() && data.into_iter().any(needs)
    }
}
