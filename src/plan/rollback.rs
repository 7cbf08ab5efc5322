//! A rollback: an earlier revision's objects, deployed like any others.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde_json::Value;

use super::charts::Charts;
use super::delete::Consent;
use super::{Input, Policy, Purpose, Reading, Request, Role, TakeOver, change, scale_down};
use crate::history::{Adoptions, Content, History, Revision, Status, rollback_target};
use crate::object::record::ABRIDGED;
use crate::object::{Catalog, Id, Manifest, Object, Origin, entries, hook, managers, marks, references, secret, text};
use crate::problem::{Failure, Problem, Result, some_of};

const VALUES_HINT: &str = "to get the earlier values back, deploy the commit that has them";

/// What is known of the releases that a rollback undoes.
#[derive(Clone, Default)]
pub struct Undoing {
    pub from: u64,
    pub to: u64,
    pub adoptions: Adoptions,
    /// A Secret of the earlier release that is gone, and whose values history does not hold.
    pub lost_secret: Option<Id>,
    /// What failed, if the run that it failed in is rolling itself back.
    pub reason: Option<String>,
}

/// What a rollback goes back to.
#[derive(Default)]
pub struct Earlier<'a> {
    /// The newest first. Each adds the objects that those before it lack.
    pub releases: Vec<(&'a Revision, Content)>,
    /// Secrets as they were before a failed run changed them. These take the place of the stored ones. Of any
    /// other kind, only the secret fields are taken.
    pub secrets: Vec<Object>,
    /// The Secrets as that run has written them, which history need not hold.
    pub written: Vec<&'a Object>,
    pub reason: Option<String>,
}

impl Earlier<'_> {
    /// Each object once, with its role.
    pub fn objects(&self) -> Vec<(&Object, Role)> {
        let stored = self.releases.iter().flat_map(|(_, content)| {
            // The hooks among its ordinary objects were applied as such.
            // So are those that its workloads name, such as a Secret that a chart makes before every upgrade.
            let mut named: HashSet<Id> = content.objects.iter().flat_map(|it| references(it)).map(|it| it.id).collect();
            content.objects.iter().for_each(|it| _ = named.remove(&it.id()));
            let (used, hooks): (Vec<_>, Vec<_>) = content.hooks.iter().partition(|it| named.contains(&it.id()));
            let objects =
                content.objects.iter().chain(used).map(|object| match (Role::of(object, true), object.id()) {
                    (Role::Applied, id) if id.is_job() => (&**object, Role::LeftOut),
                    (Role::Applied, id) if id.is_secret() && content.without_values.contains(&id) => {
                        (&**object, Role::Frozen)
                    }
                    (role, _) => (&**object, role),
                });
            objects.chain(hooks.into_iter().map(|hook| (&**hook, Role::of(hook, false))))
        });
        let mut seen = HashSet::new();
        let all = self.whole_secrets().map(|secret| (secret, Role::Applied)).chain(stored);
        all.filter(|(object, _)| seen.insert(hook::slot(object))).collect()
    }

    /// The live Secrets of a release with charts that would get other values.
    pub fn changed_chart_secrets<'l>(&self, live: &'l Reading) -> Vec<&'l Object> {
        if self.releases.iter().all(|(revision, _)| revision.charts().is_empty()) {
            return Vec::new();
        }
        let restored = self.objects().into_iter().filter(|(it, role)| *role == Role::Applied && secret::is_secret(it));
        restored.filter_map(|(it, _)| live.live.get(&it.id()).filter(|live| live["data"] != it["data"])).collect()
    }

    fn whole_secrets(&self) -> impl Iterator<Item = &Object> {
        self.secrets.iter().filter(|object| secret::is_secret(object))
    }
}

/// What tells who has set the values of a Secret.
pub struct Credentials {
    /// Its `managedFields`.
    pub managers: Vec<Value>,
    /// The Secret as each update has had it.
    pub released: Vec<Object>,
}

/// What was read of the cluster for a rollback.
pub struct Today<'a> {
    pub history: &'a History,
    /// The earlier objects as they are now.
    pub live: Reading,
    /// Those of [`Earlier::changed_chart_secrets`] that data uses.
    pub credentials: HashMap<Id, Credentials>,
    pub adoptions: Adoptions,
    pub catalog: &'a Catalog,
    pub namespace: &'a str,
}

pub fn request(earlier: &Earlier, today: Today, mut policy: Policy) -> Result<Request> {
    let Today { history, live, credentials, adoptions, catalog, namespace } = today;
    let Some((target, _)) = earlier.releases.first() else {
        return Err(Problem::new("there is no revision to go back to").into());
    };
    let origin = Origin::new(&format!("revision {}", target.number));
    let tag = policy.tag.clone();
    let is_foreign = |object: &Object| live.live.get(&object.id()).is_some_and(|it| marks::tag(it) != tag.as_deref());
    // The failed run may have stopped before it came to a Secret that it meant to adopt.
    let untouched: HashSet<Id> = earlier.whole_secrets().filter(|it| is_foreign(it)).map(Object::id).collect();
    // A revision can still have a disowned object, as when a plan from before the `disown` recorded it.
    let is_disowned = |object: &Object| match live.live.get(&object.id()) {
        Some(live) => tag.as_deref().is_some_and(|tag| marks::is_disowned(live, tag)),
        None => earlier.releases.iter().any(|(_, content)| content.in_doubt.contains(&object.id())),
    };
    let (mut manifests, roles): (Vec<_>, Vec<_>) = earlier
        .objects()
        .into_iter()
        .filter(|(object, _)| !untouched.contains(&object.id()) && !is_disowned(object))
        .map(|(object, role)| (Manifest { object: object.clone(), origin: origin.clone() }, role))
        .unzip();
    manifests.iter_mut().for_each(|manifest| carry_keep_marks(&mut manifest.object, &live));
    let mut warnings = Vec::from_iter(keep_edited_values(&mut manifests, &live, &credentials, &policy.consent));
    let kept_fields = fill_secret_fields(&mut manifests, earlier, &live);
    if earlier.reason.is_some() {
        warnings.extend(manifests.iter_mut().filter_map(|manifest| hold_replicas(&mut manifest.object, &live)));
        warnings.extend(adopted_secrets(earlier, &untouched));
    }
    let is_partial = earlier.releases.iter().all(|(revision, _)| revision.summary.partial);
    policy.skip_gc |= is_partial;
    if policy.take_over == TakeOver::Refuse {
        policy.take_over = TakeOver::Skip;
    }
    Input::scope(&mut manifests, catalog, namespace);
    let mut roles: HashMap<hook::Slot, Role> = manifests.iter().map(|it| hook::slot(&it.object)).zip(roles).collect();
    // A hook that was merged into someone else's object stays a hook, since an apply would adopt that object.
    for hook in earlier.releases.iter().flat_map(|(_, content)| &content.hooks).filter(|hook| is_foreign(hook)) {
        roles.insert(hook::slot(hook), Role::of(hook, false));
    }
    // An earlier schema would drop the fields that have come into use since. Only a CRD that is gone comes back.
    let is_there = |id: &Id| live.forbidden.contains(id) || live.live.get(id).is_some_and(|it| !it.is_terminating());
    for Manifest { object: crd, .. } in manifests.iter_mut().filter(|it| it.object.id().is_crd()) {
        let is_its_kind = |id: &Id| crd["spec"]["group"] == id.group && crd["spec"]["names"]["kind"] == id.kind;
        let is_broken = live.failed.iter().any(|(id, error)| is_its_kind(id) && error.is_webhook_down());
        match live.live.get(&crd.id()) {
            // Nothing else could repair a dead conversion webhook.
            Some(now) if is_broken => crd.set(&["spec", "versions"], now["spec"]["versions"].clone()),
            _ => roles.extend(is_there(&crd.id()).then(|| (hook::slot(crd), Role::LeftOut))),
        }
    }
    let input = Input::new(manifests, namespace, &policy, |object| roles[&hook::slot(object)]);
    let lost_secret = check_secrets(&input, target, &live, &mut warnings)?;
    // A failed run restores the Secrets that it changed itself, and knows nothing of those of a failure before it.
    let restores_all = earlier.reason.is_some() && history.newest_number() == target.number + 1;
    warnings.extend(kept_secrets(&input, &live).into_iter().chain(kept_fields).filter(|_| !restores_all));

    let jobs = some_of(input.objects.iter().filter(|it| it.role == Role::LeftOut && it.id.is_job()).map(|it| &it.id));
    if !jobs.is_empty() {
        warnings.push(Problem::new(format!("a rollback does not run Jobs again, so it leaves out {jobs}")));
    }
    if is_partial {
        warnings.push(Problem::new(format!("revision {} is partial, so nothing is pruned", target.number)));
    }
    let undoing = Undoing {
        from: history.newest_number(),
        to: target.number,
        adoptions,
        lost_secret,
        reason: earlier.reason.clone(),
    };
    let (commit, is_dirty) = (target.summary.commit.clone(), target.summary.dirty);
    let charts = Charts::between(history.latest(), target, history.releases().saturating_add(1));
    Ok(Request { commit, is_dirty, charts, warnings, ..Request::new(Purpose::Rollback(undoing), input, policy) })
}

/// Whoever changes a generated password by hand changes it in the database too, and no input has the new one. Either no
/// update has that value, or one has taken it from the cluster, and then only its field manager tells.
fn keep_edited_values(
    manifests: &mut [Manifest],
    live: &Reading,
    credentials: &HashMap<Id, Credentials>,
    consent: &Consent,
) -> Option<Problem> {
    let mut kept = BTreeSet::new();
    for Manifest { object, .. } in manifests {
        let id = object.id();
        let Some((live, known)) = live.live.get(&id).zip(credentials.get(&id)).filter(|_| !consent.names(&id)) else {
            continue;
        };
        let record = change::base_of(live);
        for (key, value) in entries(&live["data"]) {
            let mut others = known.managers.iter().filter(|it| !managers::is_ours(text(&it["manager"])));
            let is_edited = known.released.iter().all(|it| it["data"][key] != *value)
                || others.any(|it| it["fieldsV1"]["f:data"].get(format!("f:{key}")).is_some());
            let would_go = object["data"].get(key).map_or(record["data"].get(key).is_some(), |stored| stored != value);
            if is_edited && would_go {
                object.set(&["data", key], value.clone());
                kept.insert(id.clone());
            }
        }
    }
    (!kept.is_empty()).then(|| {
        let what = format!("the values that someone else has set in {} stay, since data may use them", some_of(&kept));
        let hint = format!("to restore the revision's, pass {}", Consent::flags_for(&kept));
        Problem::new(what).code("edited-values-kept").hint(hint)
    })
}

/// History holds no value of a secret field, so the field keeps the one from before the failed run, or else today's.
fn fill_secret_fields(manifests: &mut [Manifest], earlier: &Earlier, live: &Reading) -> Option<Problem> {
    let mut kept = Vec::new();
    for Manifest { object, .. } in manifests.iter_mut().filter(|it| !secret::fields::missing(&it.object).is_empty()) {
        let id = object.id();
        let Some(live) = live.live.get(&id) else { continue };
        earlier.secrets.iter().filter(|it| it.id() == id).for_each(|before| secret::fields::fill_in(object, before));
        keep_secret_fields(object, live);
        kept.push(id);
    }
    let kept = Some(some_of(kept)).filter(|kept| !kept.is_empty())?;
    let problem = Problem::new(format!("history holds no decrypted values, so those in {kept} stay as they are"));
    Some(problem.code("values-not-restored").hint(VALUES_HINT))
}

/// Gives the secret fields that `object` lacks the values of `live`.
pub(super) fn keep_secret_fields(object: &mut Object, live: &Object) {
    // A whole record has each value as it was written, without the server's spelling and defaults.
    let record = Some(change::base_of(live)).filter(|record| record.annotation(ABRIDGED).is_none());
    record.iter().chain([live]).for_each(|other| secret::fields::fill_in(object, other));
}

/// Secrets whose values were not stored have to be live still. Returns one that is gone and that nothing names.
fn check_secrets(input: &Input, target: &Revision, live: &Reading, warnings: &mut Vec<Problem>) -> Result<Option<Id>> {
    let frozen = input.objects.iter().filter(|it| it.role == Role::Frozen).map(|it| &it.id);
    let gone: Vec<&Id> = frozen.filter(|id| live.is_gone(id)).collect();
    let mut refusals = Vec::new();
    for &id in &gone {
        let names_it = |config: &Object| references(config).iter().any(|it| it.id == *id && !it.optional);
        let problem = Problem::new(format!("{id} is gone, and revision {} holds no Secret values", target.number));
        let problem = problem.code("secret-gone");
        match input.selected().find(|desired| desired.role.is_ordinary() && names_it(&desired.config)) {
            Some(user) => refusals.push(problem.hint(format!("{} needs it, so create it again first", user.id))),
            None => warnings.push(problem),
        }
    }
    Failure::check(refusals).map(|()| gone.first().copied().cloned())
}

/// Scaling such a StatefulSet back down would destroy data, and refusing that would stop the whole rollback.
fn hold_replicas(object: &mut Object, live: &Reading) -> Option<Problem> {
    let is_ignored = change::ignored_fields(object).iter().any(|field| field == "/spec/replicas");
    let live = live.live.get(&object.id()).filter(|_| scale_down::deletes_claims(object) && !is_ignored)?;
    let now = live["spec"]["replicas"].as_u64()?;
    let stored = object["spec"]["replicas"].as_u64();
    // A count that neither config has is someone else's. One that is dropped would become 1.
    let dropped = || change::base_of(live)["spec"]["replicas"].as_u64().map(|_| 1);
    (now > stored.or_else(dropped)?).then(|| {
        // The merge holds a dropped count. In the record, it would be dropped again by the next update.
        stored.into_iter().for_each(|_| object.set(&["spec", "replicas"], now));
        Problem::new(format!("{} keeps its {now} replicas, since scaling it down would delete their PVCs", object.id()))
    })
}

fn adopted_secrets(earlier: &Earlier, untouched: &HashSet<Id>) -> Option<Problem> {
    let stored: HashSet<Id> = earlier.releases.iter().flat_map(|(_, content)| content.all()).map(Object::id).collect();
    let adopted =
        some_of(earlier.whole_secrets().map(Object::id).filter(|id| !stored.contains(id) && !untouched.contains(id)));
    let problem =
        Problem::new(format!("the failed release adopted {adopted}, so the next update that lacks it deletes it"));
    (!adopted.is_empty()).then(|| problem.hint("its values are restored. Keep it in the input, or give it a keep mark"))
}

fn kept_secrets(input: &Input, live: &Reading) -> Option<Problem> {
    let kept = input.objects.iter().filter(|it| it.role == Role::Frozen && !live.is_gone(&it.id)).map(|it| &it.id);
    let kept = Some(some_of(kept)).filter(|kept| !kept.is_empty())?;
    let problem = Problem::new(format!("history holds no Secret values, so these stay as they are: {kept}"));
    Some(problem.code("values-not-restored").hint(VALUES_HINT))
}

/// Gives `object` the keep marks that it was last deployed with, since the next update may count on them.
fn carry_keep_marks(object: &mut Object, reading: &Reading) {
    let recorded = reading.live.get(&object.id()).map(change::base_of).unwrap_or_default();
    for path @ [_, place, key] in marks::protective_fields(&recorded) {
        object.set(&path, recorded["metadata"][place][key].clone());
    }
}

/// The revision to go back to.
pub fn choose(history: &History, number: Option<u64>) -> Result<&Revision, Problem> {
    let tag = &history.home.tag;
    let hint = format!("`deploy history --gc-tag {tag}` lists the revisions");
    if history.revisions.is_empty() {
        return Err(Problem::new(format!("tag {tag:?} has no history")));
    }
    Ok(match number {
        None => rollback_target(&history.revisions).ok_or_else(|| {
            Problem::new(format!("tag {tag:?} has no earlier complete revision to go back to")).hint(&hint)
        })?,
        Some(number) => match history.revisions.iter().find(|it| it.number == number) {
            Some(it) if it.status != Status::InProgress => it,
            Some(_) => return Err(Problem::new(format!("tag {tag:?} has no finished revision {number}")).hint(&hint)),
            None => return Err(Problem::new(format!("tag {tag:?} has no revision {number}")).hint(&hint)),
        },
    })
}
