//! One object of a preview: what happens to it, and its masked differences.

use serde_json::{Value, json};

use super::Options;
use crate::mask::Mask;
use crate::object::hook::Moment;
use crate::object::merge::Difference;
use crate::object::{Id, Object, Packed, permissions};
use crate::plan::delete::Code;
use crate::plan::hooks::HookRun;
use crate::plan::view::{self, Hunk};
use crate::plan::{Action, Apply, Check, Plan, SideEffects, Step};
use crate::problem::some_of;
use crate::report::text::Line;
use crate::report::{hunks, identify, sign};

pub struct Item<'a> {
    pub id: &'a Id,
    pub api_version: &'a str,
    pub action: Action,
    /// With Secret values masked.
    pub hunks: Vec<Hunk>,
    /// A role or binding before and after, masked too. A hunk has the verb that a rule gains, but not its resources.
    pub whole: Option<Difference>,
    /// Not masked, so nothing of it is printed.
    pub apply: Option<&'a Apply>,
    pub reason: Option<String>,
    /// Why it is spared.
    pub code: Option<Code>,
    pub unchecked: Option<String>,
    /// The account may not read it, or it is a hook that runs only if such an object changes.
    pub is_in_doubt: bool,
    pub is_rejected: bool,
    pub side_effects: SideEffects,
    pub moment: Option<Moment>,
}

impl<'a> Item<'a> {
    pub fn new(id: &'a Id, api_version: &'a str, action: Action, plan: &Plan) -> Self {
        let (side_effects, check) = (plan.side_effects.get(id).cloned().unwrap_or_default(), plan.checks.get(id));
        let mut item = Self {
            id,
            api_version,
            action,
            hunks: Vec::new(),
            whole: None,
            apply: None,
            reason: None,
            code: None,
            unchecked: None,
            is_in_doubt: false,
            is_rejected: false,
            side_effects,
            moment: None,
        };
        check.into_iter().for_each(|check| item.note(check));
        item
    }

    fn note(&mut self, check: &Check) {
        match check {
            Check::Rejected => self.is_rejected = true,
            Check::Unchecked(why) => self.unchecked = Some(why.clone()),
            Check::Unreadable => {
                self.is_in_doubt = true;
                self.unchecked = Some("this account may not read it, so it may or may not change".to_owned())
            }
            Check::NotAsked | Check::Passed(_) => {}
        }
    }

    pub fn destroys_data(&self) -> bool {
        self.action != Action::Spare && !self.side_effects.data.is_empty()
    }

    pub fn data_note(&self) -> Option<String> {
        let data = &self.side_effects.data;
        let others = if data[..] == [self.id.clone()] { String::new() } else { format!(": {}", some_of(data)) };
        self.destroys_data().then(|| format!("(DESTROYS DATA{others})"))
    }

    pub fn of_step(step: &'a Step, plan: &Plan, options: Options, mask: &Mask) -> Vec<Self> {
        match step {
            Step::Apply(applies) => applies
                .iter()
                .filter(|it| it.change.action != Action::Unchanged)
                .map(|it| Self::of(it, plan, options, mask))
                .collect(),
            Step::Delete(candidates) => {
                let deletions = candidates.iter().filter(|candidate| !candidate.object.is_terminating());
                deletions.map(|it| Self::new(&it.id, it.object.api_version(), Action::Delete, plan)).collect()
            }
            Step::Hook(run) => vec![Self::of_hook(run, plan, options, mask)],
            Step::Namespaces(_) | Step::Wait(_) | Step::CleanUp(_) => Vec::new(),
        }
    }

    fn of_hook(run: &'a HookRun, plan: &Plan, options: Options, mask: &Mask) -> Self {
        let mut item = Self::new(&run.desired.id, run.desired.config.api_version(), Action::Hook, plan);
        (item.moment, item.side_effects) =
            (Some(run.moment), SideEffects { data: item.side_effects.data, ..SideEffects::default() });
        item.reason = run.resumes.as_ref().map(|_| "an earlier run started it, so it is only waited for".to_owned());
        item.hunks = view::of_hook(run, &plan.facts);
        item.keep_whole(run.previous.as_ref(), &run.desired.config);
        if !options.show_secrets {
            item.mask(mask, run.previous.iter().chain([&*run.desired.config]));
        }
        item
    }

    pub fn of(apply: &'a Apply, plan: &Plan, options: Options, mask: &Mask) -> Self {
        let mut item = Self::new(&apply.desired.id, apply.desired.config.api_version(), apply.change.action, plan);
        item.hunks = if item.action == Action::Create {
            let difference = Difference { path: Vec::new(), before: None, after: Some(view::created(apply).0) };
            vec![Hunk { difference, is_drift: false }]
        } else if options.against_record {
            view::against_record(apply, &plan.facts.schemas)
        } else {
            view::hunks(apply, &plan.facts.schemas)
        };
        item.apply = Some(apply);
        let live = apply.live.as_ref().map(Packed::open);
        item.keep_whole(live.as_deref().filter(|_| item.action != Action::Create), &apply.result().open());
        if !options.show_secrets {
            item.mask(mask, live.as_deref().into_iter().chain([&*apply.desired.config.open()]));
        }
        item.reason = apply.change.renewal.map(|cause| cause.describe().to_owned());
        item.note(&apply.check);
        if item.hunks.is_empty() && item.reason.is_none() && apply.live.is_some() {
            item.reason = Some("only its last-applied record changes".to_owned());
        }
        item
    }

    fn keep_whole(&mut self, before: Option<&Object>, after: &Object) {
        let whole =
            || Difference { path: Vec::new(), before: before.map(|it| it.0.clone()), after: Some(after.0.clone()) };
        self.whole = permissions::can_grant(self.id).then(whole);
    }

    /// `versions` are the object before and after.
    fn mask<'v>(&mut self, mask: &Mask, versions: impl Iterator<Item = &'v Object>) {
        let differences = self.hunks.iter_mut().map(|hunk| &mut hunk.difference).chain(&mut self.whole);
        mask.differences(self.id, differences, versions);
    }

    pub fn differences(&self) -> impl Iterator<Item = &Difference> {
        self.hunks.iter().map(|hunk| &hunk.difference)
    }

    pub fn is_drifted(&self) -> bool {
        self.hunks.iter().any(|hunk| hunk.is_drift)
    }

    /// Whether all that it does is to undo edits in the cluster.
    pub fn is_only_drift(&self) -> bool {
        let is_plain = self.action == Action::Update && !self.is_rejected && !self.destroys_data();
        is_plain && self.is_drifted() && self.hunks.iter().all(|hunk| hunk.is_drift)
    }

    pub fn heading(&self) -> Line {
        self.heading_with(self.unchecked.as_deref())
    }

    pub fn heading_with(&self, unchecked: Option<&str>) -> Line {
        Line::heading(sign(self.action), format!("{}{}", self.id, self.notes(unchecked)))
    }

    /// What the heading says after the object's name.
    pub fn notes(&self, unchecked: Option<&str>) -> String {
        let when = |moment| if moment == Moment::SyncFail { ", if the release fails" } else { "" };
        let notes = [
            self.moment.map(|moment| format!("({moment} hook{})", when(moment))),
            self.reason.as_ref().map(|reason| match self.action {
                Action::Spare => format!("spared: {reason}"),
                Action::Replace => format!("(deleted and created again, without what others have set: {reason})"),
                _ => format!("({reason})"),
            }),
            self.data_note(),
            Some(some_of(&self.side_effects.dependents))
                .filter(|it| !it.is_empty())
                .map(|it| format!("(Kubernetes also deletes {it})")),
            self.side_effects.restored.as_ref().map(|id| format!("({id} goes with it, and is created again)")),
            self.is_drifted().then(|| "(edited in the cluster)".to_owned()),
            unchecked.map(|why| format!("(unchecked: {why})")),
            self.is_rejected.then(|| "(will be rejected)".to_owned()),
        ];
        notes.into_iter().flatten().map(|note| format!("  {note}")).collect()
    }

    /// What to say after the path of each hunk. Where every hunk undoes an edit, the heading has said so.
    pub fn drift_notes(&self) -> impl Iterator<Item = &'static str> {
        let is_mixed = self.hunks.iter().any(|hunk| !hunk.is_drift);
        self.hunks.iter().map(move |hunk| if is_mixed && hunk.is_drift { "  (edited in the cluster)" } else { "" })
    }

    pub fn json(&self) -> Value {
        let mut item = identify(self.id, self.api_version);
        item["action"] = json!(self.action);
        if let Some(reason) = &self.reason {
            item["reason"] = json!(reason);
        }
        if let Some(moment) = self.moment {
            item["hook"] = json!(moment);
        }
        if let Some(code) = self.code {
            item["code"] = json!(code.name());
            return item;
        }
        if matches!(self.action, Action::Delete | Action::Replace) || self.destroys_data() {
            (item["destroysData"], item["data"]) = (json!(self.destroys_data()), json!(self.side_effects.data));
        }
        item["unchecked"] = json!(self.unchecked.is_some());
        item["rejected"] = json!(self.is_rejected);
        if self.is_in_doubt {
            item["inDoubt"] = true.into();
        }
        if let Some(why) = &self.unchecked {
            item["uncheckedReason"] = json!(why);
        }
        if self.action == Action::Delete {
            return item;
        }
        if self.action == Action::Create {
            item["object"] = json!(self.hunks.first().map(|hunk| &hunk.difference.after));
            return item;
        }
        let field = |hunk: &Hunk| {
            let Difference { path, before, after } = &hunk.difference;
            json!({"path": hunks::path(path), "before": before, "after": after, "drift": hunk.is_drift})
        };
        if self.action == Action::Replace {
            item["dependents"] = json!(self.side_effects.dependents);
            item["restored"] = json!(self.side_effects.restored.as_slice());
        }
        item["drift"] = json!(self.is_drifted());
        item["fields"] = self.hunks.iter().map(field).collect();
        item
    }
}
