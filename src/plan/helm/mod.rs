//! Takes a release over from Helm.
//!
//! The stored manifest is a base of the merge, and stands for the previous manifests. `helm uninstall` deletes what it
//! lists, whatever the live objects say, so a run that has succeeded relabels the records, and Helm no longer finds them.

mod release;

use std::collections::HashSet;
use std::sync::Arc;

pub use release::{HIDDEN, HelmRelease, OWNER, Records, ReleaseName, VISIBLE, is_installed};

use super::approval::fingerprint;
use super::change::Change;
use super::delete::{Code, UNTIL_THE_POD_HAS_GONE};
use super::{Action, Apply, Check, Depth, Desired, Draft, Facts, Purpose, Request, Role, Spared, input};
use crate::api::Error;
use crate::object::{Id, Object, Origin, marks};
use crate::problem::{Problem, some_of};

impl Request {
    /// The release that the run is asked to take over.
    pub fn helm_release(&self) -> Option<ReleaseName> {
        let name = self.policy.from_helm.clone().filter(|_| matches!(self.purpose, Purpose::Deploy { .. }))?;
        Some(ReleaseName { name, namespace: self.input.default_namespace.clone() })
    }
}

impl Facts {
    /// Whether the release is still Helm's, so that this run is its upgrade.
    pub fn takes_over_from_helm(&self) -> bool {
        !self.visible_records().is_empty()
    }

    fn visible_records(&self) -> &[Object] {
        self.helm.as_ref().map_or(&[], |release| &release.records.visible)
    }

    /// Changes whenever Helm does anything to the release.
    pub fn helm_fingerprints(&self) -> Vec<String> {
        self.visible_records().iter().map(fingerprint).collect()
    }
}

impl HelmRelease {
    /// Fails if Helm sees a record that the plan does not know, and so has started on the release since.
    pub fn check_unchanged(&self, now: &Records) -> Result<(), Problem> {
        let known: HashSet<String> = self.records.visible.iter().map(fingerprint).collect();
        if now.visible.iter().all(|record| known.contains(&fingerprint(record))) {
            return Ok(());
        }
        let problem = Problem::new(format!("Helm has changed {} during this run, and still has it", self.name));
        Err(problem.code("helm-changed").hint("see that nothing runs helm for it any more, and run this again"))
    }

    /// Tells of a takeover that is done, and how to undo it.
    pub fn farewell(&self) -> String {
        let (ReleaseName { namespace, name }, kind) = (&self.name, &self.records.resource.plural);
        let undo = format!("kubectl label {kind} -n {namespace} -l {OWNER}={HIDDEN},name={name} {OWNER}={VISIBLE}");
        format!("{} is now hidden from Helm. To give it back: {undo} --overwrite", self.name)
    }
}

impl Draft {
    /// What Helm has and the input lacks.
    fn left_by_helm(&self) -> impl Iterator<Item = &Id> {
        let objects = self.facts.request.input.objects.iter().filter(|_| self.facts.takes_over_from_helm());
        let wanted: HashSet<&Id> = objects.map(|desired| &desired.id).collect();
        self.facts.helm.iter().flat_map(|release| release.objects.keys()).filter(move |id| !wanted.contains(id))
    }

    /// The candidates for deletion. An approved plan names its own.
    pub(super) fn dropped_from_helm(&self) -> impl Iterator<Item = &Id> {
        self.left_by_helm().filter(|_| !self.facts.policy().skip_gc && !self.facts.is_approved())
    }

    /// Plans the relabelling of Helm's records, unless the run takes only a part of the release or must not take it.
    pub fn hand_over(&mut self) {
        let Some(release) = &self.facts.helm else { return };
        let (name, approval) = (&release.name, self.facts.request.approved.as_ref().map(|it| &it.approval));
        let approved = approval.and_then(|approval| approval.helm.as_ref());
        if approved.is_some_and(|approved| approved.records != self.facts.helm_fingerprints()) {
            let problem = Problem::new(format!("{name} has changed since the plan was made"));
            return self.refusals.push(problem.code("helm-changed").hint("make a new plan and review it again"));
        }
        if !self.facts.takes_over_from_helm() {
            let is_deployed = self.applies().any(|it| it.live.as_ref().is_some_and(|live| is_recorded(&live.open())));
            let in_environment = self.facts.policy().membership.is_some();
            let missing = Problem::new(format!("{name} does not exist")).code("helm-release-missing").hint(
                match in_environment {
                    true => "if Helm should have it on this cluster, check fromHelm and the release's namespace",
                    false => "check the name and -n against `helm list --all-namespaces`, or leave out --from-helm",
                },
            );
            // A deployfile also serves clusters where Helm never had the release.
            let is_absent = |it: &Apply| it.change.action == Action::Create || it.desired.id.is_namespace();
            let is_new = in_environment
                && self.facts.policy().filter.is_empty()
                && self.applies().filter(|it| it.desired.role == Role::Applied).all(is_absent);
            let problems = if is_deployed || is_new { &mut self.warnings } else { &mut self.refusals };
            return problems.extend((!release.records.has_hidden).then_some(missing));
        }
        if self.deletions().next().is_some() && self.left_by_helm().count() == release.objects.len() {
            let what = format!("the input has no object of {name}, so the run would delete all of that");
            let hint =
                "check the release's name, and the one that the chart is rendered with. --skip-gc deletes nothing";
            return self.refusals.push(Problem::new(what).code("helm-release-mismatch").hint(hint));
        }
        let is_part = !self.facts.policy().filter.is_empty() || !self.facts.unread.is_empty();
        if !self.failures.is_empty() || approved.map_or(is_part, |approved| !approved.hides) {
            let what = format!("this run sees only a part of {name}, so Helm keeps it, and can still delete it");
            let problem = Problem::new(what).code("helm-keeps-release");
            return self.warnings.push(problem.hint("a run of the whole input completes the takeover"));
        }
        let going: HashSet<&Id> = self.going.iter().map(|candidate| &candidate.id).collect();
        let spared: HashSet<&Id> = self.fates.spared.iter().map(|it| &it.candidate.id).collect();
        let stays = |id: &&Id| !going.contains(id) && (self.facts.policy().skip_gc || spared.contains(id));
        let has_no_heir = |id: &&Id| self.facts.siblings().declaring(id).next().is_none();
        let staying = some_of(self.left_by_helm().filter(stays).filter(has_no_heir));
        self.helm_records = release.records.visible.iter().map(|record| hiding(record, &release.records)).collect();
        // No later run finds what has no tag, so the reason must not promise that one will.
        for Spared { candidate, reason } in &mut self.fates.spared {
            let is_lost = release.objects.contains_key(&candidate.id) && marks::tag(&candidate.object).is_none();
            if let Some(text) = reason.text.strip_suffix(UNTIL_THE_POD_HAS_GONE).filter(|_| is_lost) {
                reason.text = text.to_owned();
            }
        }
        if !staying.is_empty() {
            let problem = Problem::new(format!("no later run will delete what stays of {name}: {staying}"))
                .code("helm-leftovers");
            // Once Helm's records are hidden, it is too late for --wait.
            let when = match self.depth {
                _ if self.fates.spared.iter().all(|it| it.reason.code != Code::OldPod) => "",
                Depth::Preview => {
                    " once the old pods have gone. A takeover with --wait deletes what only they hold back"
                }
                _ => " once the old pods have gone",
            };
            self.warnings.push(problem.hint(format!("add it to the input, or remove it with `kubectl delete`{when}")));
        }
    }

    /// The relabelling to try ahead. If it fails only after the release, two tools are left with the same objects.
    pub fn hiding_to_try(&self) -> Option<&Apply> {
        self.helm_records.last()
    }

    pub fn take_hiding_error(&mut self, error: &Error) {
        let is_final = error.is_rejection() || (error.lacks_permission() && self.depth != Depth::Preview);
        for apply in &mut self.helm_records {
            apply.check =
                if is_final { Check::Rejected } else { Check::Unchecked("the server could not try it".into()) };
        }
        let release = self.facts.helm.as_ref().filter(|_| is_final);
        let refusal = release.map(|it| error.during(format!("{} cannot be hidden from Helm", it.name)));
        self.refusals.extend(refusal.map(|it| it.code("helm-not-hidden")));
    }
}

fn is_recorded(live: &Object) -> bool {
    live.annotation(marks::RECORD).is_some()
}

fn hiding(record: &Object, records: &Records) -> Apply {
    let mut body = record.clone();
    body.set(&["metadata", "labels", OWNER], HIDDEN);
    let (config, origin) = (input::clean(body.clone()), Origin::new("--from-helm"));
    Apply {
        desired: Arc::new(Desired { id: record.id(), config: config.into(), origin, role: Role::Applied }),
        resource: Some(records.resource.clone()),
        live: Some(record.clone().into()),
        change: Change { action: Action::Update, body: body.into(), ..Change::default() },
        check: Check::NotAsked,
        prerequisites: Vec::new(),
    }
}
