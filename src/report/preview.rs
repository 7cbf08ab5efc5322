//! A plan, as a reviewer sees it.
//!
//! A [`Preview`] masks each object's differences as it is made. The modules below it print no value but those.

mod comment;
mod consequences;
mod details;
mod images;
mod item;
mod layout;
mod schemas;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use self::item::Item;
use self::layout::Release;
use super::{Console, JSON_VERSION, Tally, html};
use crate::mask::Mask;
use crate::object::Id;
use crate::object::hook::Moment;
use crate::plan::{Action, Plan};
use crate::problem::{Problem, Result};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// The consequences, then each change with its fields
    Text,
    /// One line for each object
    Summary,
    /// For programs
    Json,
    /// For a pull-request comment
    Markdown,
    /// One page, for a pipeline to keep
    Html,
}

#[derive(Clone, Copy, Default)]
pub struct Options {
    pub show_secrets: bool,
    /// Compare the config with the record, and leave out what only undoes edits in the cluster.
    pub against_record: bool,
    /// Fold nothing: show a repeated change in each object, a CRD's whole schema, and the tag on new objects.
    pub full: bool,
    /// It shows how two environments differ, and nothing is going to happen.
    pub is_comparison: bool,
}

/// One release among several that are shown together.
pub struct Part<'a> {
    /// Names the release and where it goes. It may hold any text.
    pub title: String,
    pub preview: Preview<'a>,
    pub errors: &'a [Problem],
}

pub struct Preview<'a> {
    items: Vec<Item<'a>>,
    tally: Tally,
    tag: Option<&'a str>,
    /// The name, the old version and the new one of each chart that changes.
    chart_changes: Vec<[String; 3]>,
    generated_anew: Vec<(&'a Id, String)>,
    /// The workloads that keep running with the old values of these ConfigMaps and Secrets.
    stale: BTreeMap<&'a Id, Vec<&'a Id>>,
    /// The workloads of other releases that the rollout restarts last.
    restarts_elsewhere: BTreeSet<Id>,
    /// Those of `stale` that restart when their suspended release next runs.
    restarts_put_off: BTreeSet<Id>,
    is_full: bool,
    is_comparison: bool,
    /// How many objects `against_record` hides although they would be written.
    pub hidden: usize,
}

impl<'a> Preview<'a> {
    pub fn new(plan: &'a Plan, options: Options, mask: &Mask) -> Self {
        // Hooks for the case of a failure are no reason to show a plan that has nothing else.
        let steps = plan.steps.iter().chain(plan.on_failure.iter().filter(|_| plan.has_writes()));
        let mut items: Vec<Item> = steps.flat_map(|step| Item::of_step(step, plan, options, mask)).collect();
        let hidden_from_helm = |apply| {
            let reason = "Helm's record of the release, hidden from Helm once all else has succeeded";
            Item { reason: Some(reason.to_owned()), ..Item::of(apply, plan, Options::default(), mask) }
        };
        items.extend(plan.helm_records.iter().map(hidden_from_helm));
        let all = items.len();
        items.retain(|item| {
            !options.against_record
                || !item.hunks.is_empty()
                || item.action != Action::Update
                || item.unchecked.is_some()
        });
        let hidden = all - items.len();
        let unchanged = plan.applies().count() - plan.changes().count() + hidden;
        for spared in &plan.spared {
            let item = Item::new(&spared.candidate.id, spared.candidate.object.api_version(), Action::Spare, plan);
            items.push(Item { reason: Some(spared.reason.text.clone()), code: Some(spared.reason.code), ..item });
        }
        for text in items.iter_mut().flat_map(|item| item.reason.iter_mut().chain(&mut item.unchecked)) {
            *text = mask.text(text);
        }
        let writes = || items.iter().filter(|item| !matches!(item.action, Action::Hook | Action::Spare));
        if writes().next().is_some() && writes().all(|item| item.is_in_doubt) && !plan.novelty.has_new_hooks {
            items.iter_mut().filter(|item| item.action == Action::Hook).for_each(|item| item.is_in_doubt = true);
        }
        let counted = items.iter().filter(|item| item.moment != Some(Moment::SyncFail) && !item.is_in_doubt);
        let tally = Tally::of(counted.map(|item| item.action), unchanged);
        let (tag, charts) = (plan.facts.policy().tag.as_deref(), &plan.facts.request.charts);
        let chart_changes = charts.new_versions().into_iter().map(|it| it.map(|text| mask.text(text))).collect();
        let generated_anew = charts.generated_anew.iter().map(|(id, field)| (id, mask.field(field))).collect();
        let (Options { full: is_full, is_comparison, .. }, mut stale) = (options, plan.users_of_changed_configs());
        let restarts_elsewhere = BTreeSet::from_iter(plan.restarts_elsewhere().map(|(_, workload)| workload));
        stale.retain(|id, _| !restarts_elsewhere.contains(*id));
        let mut preview = Self {
            tally,
            items,
            tag,
            chart_changes,
            generated_anew,
            stale,
            restarts_elsewhere,
            restarts_put_off: plan.restarts_put_off().collect(),
            is_full,
            is_comparison,
            hidden,
        };
        preview.beside(plan);
        preview
    }

    /// Takes note of a plan for the same cluster. It may give new pods to the workloads that use our configs, or destroy
    /// data before we delete its Namespace.
    pub fn beside(&mut self, plan: &Plan) {
        if !self.stale.is_empty() || !self.restarts_elsewhere.is_empty() {
            for id in plan.renewed_workloads() {
                self.stale.remove(id);
                self.restarts_elsewhere.remove(id);
            }
        }
        if !plan.side_effects.is_empty() && plan.facts.policy().tag.as_deref() != self.tag {
            let theirs = || plan.side_effects.iter().filter(|(id, _)| !id.is_namespace()).flat_map(|(_, it)| &it.data);
            for item in self.items.iter_mut().filter(|item| item.id.is_namespace()) {
                item.side_effects.data.retain(|id| theirs().all(|other| other != id));
            }
        }
    }

    /// How many objects, and how many hooks, may or may not be written.
    fn in_doubt(&self) -> [usize; 2] {
        let in_doubt = self.items.iter().filter(|item| item.is_in_doubt && item.moment != Some(Moment::SyncFail));
        [false, true].map(|is_hook| in_doubt.clone().filter(|item| item.moment.is_some() == is_hook).count())
    }

    pub fn has_differences(&self) -> bool {
        self.items.iter().any(|item| item.action != Action::Spare)
    }

    /// The JSON document, masked like the text. It lacks the destination, the warnings and the errors.
    pub fn json(&self) -> Value {
        let changes: Vec<Value> = self.items.iter().map(Item::json).collect();
        let mut document = json!({"version": JSON_VERSION, "summary": self.tally.json(), "changes": changes});
        let versions = self.chart_changes.iter().map(|[name, from, to]| json!({"name": name, "from": from, "to": to}));
        let anew = self.generated_anew.iter().map(|(id, field)| json!({"object": id, "field": field}));
        let stale = self.stale.iter().map(|(id, configs)| json!({"object": id, "uses": configs})).collect();
        if let count @ 1.. = self.in_doubt().iter().sum::<usize>() {
            document["summary"]["inDoubt"] = count.into();
        }
        for (key, list) in [
            ("chartChanges", Vec::from_iter(versions)),
            ("generatedAnew", Vec::from_iter(anew)),
            ("keepOldValues", stale),
            ("restartsElsewhere", self.restarts_elsewhere.iter().map(|id| json!({"object": id})).collect()),
        ] {
            if !list.is_empty() {
                document[key] = list.into();
            }
        }
        document
    }

    #[cfg(any(test, fuzzing))]
    pub fn text(&self, with_details: bool, errors: &[Problem], colour: bool) -> String {
        layout::text(&[Release { title: "", preview: self, errors }], with_details, colour)
    }
}

/// Prints one text or one comment for all the parts. A comment is passed on without stderr, so it has the errors of
/// the parts, and `errors`, which are those of the whole.
pub fn print_all(
    parts: &[Part],
    environment: Option<&str>,
    errors: &[Problem],
    format: Format,
    console: &Console,
) -> Result<()> {
    console.print_as_is([match format {
        Format::Markdown => comment::of(&releases(parts), environment, errors, console),
        Format::Html => {
            let errors = Vec::from_iter(parts.iter().flat_map(|part| part.errors).chain(errors).cloned());
            let destination = environment.map(|name| format!("environment {name}")).or_else(|| console.destination());
            html::document(Some(&text_of_all(parts, false)), destination, &console.problem_lines(&errors))
        }
        format => layout::text(&releases(parts), format != Format::Summary, console.colours_stdout()),
    }])
}

/// What `print_all` prints as text, for a prompt.
pub fn text_of_all(parts: &[Part], colour: bool) -> String {
    layout::text(&releases(parts), true, colour)
}

/// What `print_all` prints as a summary.
pub fn summary_of_all(parts: &[Part]) -> String {
    layout::text(&releases(parts), false, false)
}

fn releases<'a>(parts: &'a [Part]) -> Vec<Release<'a>> {
    parts.iter().map(|Part { title, preview, errors }| Release { title, preview, errors }).collect()
}

/// The line that counts what the releases will do. It holds no text of the user's.
fn summary(releases: &[Release]) -> String {
    let items = releases.iter().flat_map(|release| &release.preview.items);
    let unchecked = items.filter(|item| item.unchecked.is_some() && !item.is_in_doubt).count();
    let unchecked = if unchecked > 0 { format!(" ({unchecked} unchecked)") } else { String::new() };
    let lost: Vec<&Id> = releases.iter().flat_map(|release| lost_data(&release.preview.items)).collect();
    let count = counted(lost.len(), noun_for_data(lost.iter().copied()));
    let lost = if lost.is_empty() { String::new() } else { format!("; DESTROYS DATA in {count}") };
    let tally = releases.iter().fold(Tally::default(), |sum, release| sum.plus(&release.preview.tally));
    let would_fail = releases.iter().any(|release| !release.errors.is_empty());
    let [objects, hooks] = [0, 1].map(|at| releases.iter().map(|it| it.preview.in_doubt()[at]).sum::<usize>());
    let hooks = if hooks > 0 {
        format!(", and {} would run if any of them changes", counted(hooks, "hook"))
    } else {
        String::new()
    };
    let doubt = if objects > 0 {
        format!("; this account may not read {}{hooks}", counted(objects, "more object"))
    } else {
        String::new()
    };
    format!("{}{unchecked}{lost}{doubt}{}", tally.sentence(false), if would_fail { "; the run would fail" } else { "" })
}

fn lost_data<'a>(items: impl IntoIterator<Item = &'a Item<'a>>) -> BTreeSet<&'a Id> {
    items.into_iter().filter(|item| item.destroys_data()).flat_map(|item| &item.side_effects.data).collect()
}

fn noun_for_data<'a>(mut data: impl Iterator<Item = &'a Id>) -> &'static str {
    if data.all(|id| id.is_claim() || id.is_volume()) { "volume" } else { "object" }
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn hidden_warning(count: usize) -> Problem {
    Problem::new(format!("an update would also write {count} objects that this strategy does not show"))
}

/// Stands in for a plan that could not be made, so that a failed diff never looks like an empty one.
pub fn print_failure(format: Format, errors: &[Problem], console: &Console) -> Result<()> {
    match format {
        Format::Markdown => console.print_as_is([comment::failure(errors, console)]),
        Format::Html => {
            console.print_as_is([html::document(None, console.destination(), &console.problem_lines(errors))])
        }
        Format::Text | Format::Summary | Format::Json => Ok(()),
    }
}
