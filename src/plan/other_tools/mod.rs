//! Objects that another tool still manages. A run may add its tag and record to one, and changes its content only
//! when told to.
//!
//! A tool's marks outlive the tool. So they stop counting once an object is adopted, until that tool writes it again.

mod sparing;
mod tool;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use serde_json::Value;

use super::change::{self, Change};
use super::helm::ReleaseName;
use super::{Action, Desired, Draft, Facts, Role, Step, TakeOver};
use crate::object::record::{Record, carried_tag};
use crate::object::{Id, Object, entries, hook, managers, marks, secret, text};
use crate::problem::{Problem, some_of};
use tool::Tool;

/// What has been read to tell whether marks still count.
#[derive(Default)]
pub struct OtherTools {
    pub managed_fields: HashMap<Id, Vec<Value>>,
    /// The objects that Helm has in each release.
    pub releases: BTreeMap<ReleaseName, Result<HashSet<Id>, Problem>>,
}

/// A write to an object that has another tool's marks.
pub struct MarkedWrite {
    desired: Arc<Desired>,
    live: Object,
    changes_content: bool,
    /// It changes a value of a Secret whose record lacks that key.
    overwrites_their_value: bool,
}

/// What becomes of a write to another tool's object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Ruling {
    Proceed,
    Skip,
    Refuse,
}

impl MarkedWrite {
    /// `results` are the object as it is sent, and as the server would store it. Either may show that nothing changes.
    fn new(desired: &Arc<Desired>, live: &Object, action: Action, results: &[&Object]) -> Option<Self> {
        let is_write = matches!(action, Action::Update | Action::Replace) && Tool::all_of(live).next().is_some();
        is_write.then(|| {
            let (before, is_create_only) = (content(live), marks::has(&desired.config, marks::CREATE_ONLY, "true"));
            let differs = !is_create_only && results.iter().all(|result| content(result) != before);
            let record = Record::of(live).own().filter(secret::is_secret);
            let is_lost = |(key, value): (&String, &Value)| {
                record.as_ref().is_some_and(|it| it["data"][key].is_null())
                    && results.iter().all(|result| result["data"][key] != *value)
            };
            Self {
                desired: desired.clone(),
                live: live.clone(),
                changes_content: differs || action == Action::Replace,
                overwrites_their_value: entries(&live["data"]).any(is_lost),
            }
        })
    }

    fn is_adopted(&self) -> bool {
        carried_tag(&self.live).is_some()
            || (self.desired.config.tag().is_none() && Record::of(&self.live).own().is_some())
    }

    /// A hook that is merged into someone's object leaves no tag or record there, only its field manager.
    fn is_hook(&self) -> bool {
        hook::is_hook(&self.desired.config)
    }

    /// Whether we have adopted the object, and none of those tools has written it since our last write. A value that we
    /// never declared is not adopted with its Secret, since no repo may be able to make it again.
    fn is_ours(&self, known: &OtherTools) -> bool {
        let last_write = |is_chosen: fn(&str) -> bool| {
            let entries = known.managed_fields.get(&self.desired.id).into_iter().flatten();
            let chosen = entries.filter(|it| it["subresource"].is_null() && is_chosen(text(&it["manager"])));
            chosen.map(|it| text(&it["time"])).max()
        };
        match last_write(managers::is_ours) {
            _ if self.overwrites_their_value => false,
            Some(ours) => (self.is_adopted() || self.is_hook()) && last_write(tool::is_field_manager) <= Some(ours),
            None => self.is_adopted(),
        }
    }

    /// The tools that may still manage the object. A Helm release that has not been read is among them.
    fn tools<'a>(&'a self, facts: &'a Facts) -> impl Iterator<Item = Tool> + 'a {
        let (known, taken) = (&facts.other_tools, facts.request.helm_release());
        let has_it = move |tool: &Tool| match tool {
            Tool::Helm(release) if Some(release) == taken.as_ref() => false,
            Tool::Helm(release) if let Some(Ok(objects)) = known.releases.get(release) => {
                objects.contains(&self.desired.id)
            }
            _ => true,
        };
        Tool::all_of(&self.live).filter(|_| !self.is_ours(known)).filter(has_it)
    }

    fn judge(&self, facts: &Facts) -> Option<(Tool, Ruling)> {
        let is_taken = facts.request.helm_release().is_some_and(|it| ReleaseName::of(&self.live) == Some(it));
        let ruling = match facts.policy().take_over {
            _ if !self.changes_content || is_taken => Ruling::Proceed,
            TakeOver::FromAny => Ruling::Proceed,
            TakeOver::Skip => Ruling::Skip,
            TakeOver::Refuse | TakeOver::From(_) => Ruling::Refuse,
        };
        Some((self.tools(facts).next()?, ruling))
    }
}

/// An object without what any tool notes on it for its own use.
fn content(object: &Object) -> Object {
    const OURS: [&str; 4] = [marks::TAG, marks::RECORD, marks::KUBECTL_RECORD, secret::fields::ANNOTATION];
    let is_mark = |key: &str| OURS.contains(&key) || tool::MARK_PREFIXES.iter().any(|prefix| key.starts_with(prefix));
    let mut content = object.clone().without_server_fields();
    for path in [["metadata", "labels"], ["metadata", "annotations"]] {
        let mut map = content.remove(&path).and_then(|it| it.as_object().cloned()).unwrap_or_default();
        map.retain(|key, _| !is_mark(key));
        content.set(&path, map);
    }
    content
}

fn problem(tool: &Tool, ruling: Ruling, objects: &[&Id], facts: &Facts) -> Problem {
    let remedy = tool.remedy(&facts.request.input.default_namespace, facts.policy().membership.is_some());
    let (code, what, hint) = match ruling {
        Ruling::Proceed => ("shared-with-other-tool", format!("that this run adopts: {}", tool.danger()), remedy),
        Ruling::Skip => {
            ("left-to-other-tool", "that differ, so they are skipped".to_owned(), "--take-over changes them".to_owned())
        }
        Ruling::Refuse => {
            let way_out = match tool {
                _ if !facts.purpose().is_release() => "pass --hooks skip".to_owned(),
                Tool::Helm(_) => format!("{remedy}, or pass --take-over to change only these objects"),
                _ => format!("{remedy}; then pass --take-over once"),
            };
            let hint = format!("check the names and {}. If they are right, {way_out}", facts.policy().aim());
            ("managed-by-other-tool", "that this run would change".to_owned(), hint)
        }
    };
    let problem = Problem::new(format!("{tool} still manages objects {what}"));
    let problem = problem.code(code).detail(some_of(objects)).hint(hint);
    match tool {
        Tool::Helm(release) if let Some(Err(unread)) = facts.other_tools.releases.get(release) => {
            Problem { relayed: unread.relayed.clone(), ..problem }
                .detail(format!("So say their marks, and {}.", unread.what))
        }
        _ => problem,
    }
}

/// Whether the run may make `change`, which was merged after planning. One that it is to skip becomes none, with a
/// warning.
pub(super) fn permit(
    desired: &Arc<Desired>,
    live: Option<&Object>,
    change: &mut Change,
    facts: &Facts,
) -> Result<Option<Problem>, Problem> {
    let write = live.and_then(|live| MarkedWrite::new(desired, live, change.action, &[&change.body]));
    match write.and_then(|write| write.judge(facts)) {
        None | Some((_, Ruling::Proceed)) => Ok(None),
        Some((tool, ruling @ Ruling::Refuse)) => Err(problem(&tool, ruling, &[&desired.id], facts)),
        Some((tool, ruling @ Ruling::Skip)) => {
            *change = Change::default();
            Ok(Some(problem(&tool, ruling, &[&desired.id], facts)))
        }
    }
}

/// The live objects whose `managedFields` tell whether their marks count.
pub fn with_writers_in_question(writes: &[MarkedWrite]) -> impl Iterator<Item = &Object> {
    writes.iter().filter(|it| it.changes_content && (it.is_adopted() || it.is_hook())).map(|it| &it.live)
}

pub fn helm_releases_in_question(writes: &[MarkedWrite], facts: &Facts) -> BTreeSet<ReleaseName> {
    let release = |tool| if let Tool::Helm(release) = tool { Some(release) } else { None };
    writes.iter().flat_map(|write| write.tools(facts)).filter_map(release).collect()
}

impl Draft {
    /// `instances` are what is live of the hooks. Another tag's object has a rule of its own.
    pub fn marked_writes(&mut self, instances: &HashMap<Id, Vec<Object>>) -> Vec<MarkedWrite> {
        let hook_of = |step: &Step| if let Step::Hook(run) = step { Some(run.desired.clone()) } else { None };
        let mut hooks: Vec<Arc<Desired>> = self.schedule.main_line().filter_map(|step| hook_of(step)).collect();
        hooks.extend(self.schedule.on_failure.iter().filter_map(hook_of));
        let merged_hooks = hooks.iter().filter(|it| !hook::runs_to_an_end(&it.id)).filter_map(|hook| {
            let live = instances.get(&hook.id)?.iter().find(|live| live.id() == hook.id)?;
            let change =
                change::decide(&Desired { role: Role::Applied, ..Desired::clone(hook) }, Some(live), &self.facts);
            MarkedWrite::new(hook, live, change.action, &[&change.body]).filter(|_| change.held_by.is_none())
        });
        let applied = self.changes().filter(|apply| apply.change.held_by.is_none()).filter_map(|apply| {
            let live = apply.live.as_ref().map(|it| it.open()).filter(|live| Tool::all_of(live).next().is_some())?;
            let results = [apply.change.body.open(), apply.result().open()];
            MarkedWrite::new(&apply.desired, &live, apply.change.action, &[&results[0], &results[1]])
        });
        applied.chain(merged_hooks).collect()
    }

    /// One refusal or warning for each release or application.
    pub fn judge_marked_writes(&mut self, writes: &[MarkedWrite]) {
        let mut groups: BTreeMap<(Tool, Ruling), Vec<&Id>> = BTreeMap::new();
        for (group, write) in writes.iter().filter_map(|write| Some((write.judge(&self.facts)?, write))) {
            groups.entry(group).or_default().push(&write.desired.id);
        }
        for ((tool, ruling), ids) in groups {
            let problems = if ruling == Ruling::Refuse { &mut self.refusals } else { &mut self.warnings };
            problems.push(problem(&tool, ruling, &ids, &self.facts));
            if ruling == Ruling::Skip {
                let applies = self.waves.iter_mut().flat_map(|wave| &mut wave.applies);
                for apply in applies.filter(|apply| ids.contains(&&apply.desired.id)) {
                    (apply.change, apply.check) = Default::default();
                }
            }
        }
    }
}
