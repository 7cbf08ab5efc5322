//! Decides what the server's answers to dry runs mean for a change: it passes, it needs a replacement, or it fails.

use std::collections::HashMap;

use super::addresses::{self, Pins};
use super::change::Change;
use super::replace::{self, Cause};
use super::{Action, Apply, Check, Depth, Desired, Draft, Facts, view};
use crate::api::{Error, Written};
use crate::object::{Id, Object, Packed, Resource, kinds};
use crate::problem::Problem;

/// One change that is put to the server.
pub struct Trial<'a> {
    pub desired: &'a Desired,
    pub resource: &'a Resource,
    pub live: Option<&'a Object>,
    pub change: &'a Change,
    pub facts: &'a Facts,
    /// Why admission may judge the change differently once the run has got that far.
    pub excuse: Option<&'a str>,
    /// Someone will read the result, so it is worth a request to see what a replacement looks like.
    pub is_shown: bool,
}

/// What a trial still has to know. Each has the field of the same name in [`Answers`].
pub enum Question {
    /// The change itself.
    Write,
    /// This new object under another name, to see it with its defaults filled in.
    Twin(Object),
    /// An update to this, in place of the change.
    Fitted(Object),
    /// This new object under its own name, which is taken.
    Create(Object),
    Holders(Pins),
}

/// `None` has not been asked.
#[derive(Default)]
pub struct Answers {
    pub write: Option<Result<Written, Error>>,
    pub twin: Option<Option<Object>>,
    pub fitted: Option<Option<Written>>,
    pub create: Option<Option<Error>>,
    pub holders: Option<Result<Vec<Object>, Error>>,
}

pub enum Verdict {
    /// The server would store what it has already.
    Unchanged,
    /// `fitted` is what to send, if the server takes only that.
    Accepted {
        written: Written,
        fitted: Option<Object>,
    },
    /// `stored` is the new object with its defaults.
    Replace {
        cause: Cause,
        stored: Option<Object>,
    },
    Rejected(Problem),
    /// The failure says nothing about the change itself.
    Unknown(Error),
    Excused(String),
    /// The change is refused anyway, and for a better reason.
    Moot,
}

impl Trial<'_> {
    /// The verdict, or the next question that it depends on.
    pub fn judge(&self, answers: &Answers) -> Result<Verdict, Question> {
        if let (Some(live), Some(cause)) = (self.live, self.change.renewal) {
            return self.judge_replacement(live, cause, None, answers);
        }
        let error = match answers.write.as_ref().ok_or(Question::Write)? {
            Ok(written) => return self.accept(written, None, answers),
            Err(error) => error,
        };
        let refused = self.live.filter(|_| error.is_invalid());
        if let Some(live) = refused
            && let Some(verdict) = self.fit(live, answers)?
        {
            return Ok(verdict);
        }
        match (refused, self.excuse) {
            _ if self.change.held_by.is_some() => Ok(Verdict::Moot),
            (Some(live), _) => self.judge_replacement(live, Cause::Immutable, Some(error), answers),
            (None, Some(excuse)) if !error.is_invalid() && !error.has_unknown_field() => {
                Ok(Verdict::Excused(excuse.to_owned()))
            }
            (None, _) => Ok(self.failure(error)),
        }
    }

    fn accept(&self, written: &Written, fitted: Option<Object>, answers: &Answers) -> Result<Verdict, Question> {
        let sent = fitted.as_ref().unwrap_or(&self.change.body);
        match self.live.filter(|_| self.change.in_doubt) {
            Some(live) if self.is_futile(live, sent, &written.object, answers)? => Ok(Verdict::Unchanged),
            _ => Ok(Verdict::Accepted { written: written.clone(), fitted }),
        }
    }

    /// Whether the server turns each field that we would change back into what is live, on an update or on a creation.
    /// What admission adds to every write, such as a timestamp, is then no reason to make one.
    fn is_futile(&self, live: &Object, sent: &Object, stored: &Object, answers: &Answers) -> Result<bool, Question> {
        let node = self.facts.schemas.of(&self.desired.config.open());
        let mut ours = view::departures(sent, live, node);
        let drop_undone = |ours: &mut HashMap<_, _>, result: &Object| {
            let undone = view::departures(sent, result, node);
            ours.retain(|path, value| undone.get(path) != Some(value));
        };
        drop_undone(&mut ours, stored);
        if ours.is_empty() || view::is_same(live, stored) {
            return Ok(true);
        }
        // A Secret is in doubt whenever a value changes, since its record has none. That is not worth a request.
        if !self.desired.id.is_secret() {
            self.twin(live, answers)?.into_iter().for_each(|twin| drop_undone(&mut ours, twin));
        }
        Ok(ours.is_empty())
    }

    fn failure(&self, error: &Error) -> Verdict {
        match error.is_rejection() {
            true => Verdict::Rejected(self.desired.own(error.during("the server rejects it"))),
            false => Verdict::Unknown(error.clone()),
        }
    }

    fn successor(&self, live: &Object) -> Object {
        replace::successor(&self.desired.config, live, &self.facts.schemas)
    }

    fn twin<'b>(&self, live: &Object, answers: &'b Answers) -> Result<Option<&'b Object>, Question> {
        let ask = || Question::Twin(replace::without_own_addresses(self.successor(live), live));
        Ok(answers.twin.as_ref().ok_or_else(ask)?.as_ref())
    }

    /// Defaults and admission can give an immutable field another value than the config's, and would do so again
    /// in a new object. An update that leaves such fields alone may pass.
    fn fit(&self, live: &Object, answers: &Answers) -> Result<Option<Verdict>, Question> {
        let Some(twin) = self.twin(live, answers)? else { return Ok(None) };
        let fitted = replace::without_futile_changes(Some(&self.change.body), Some(live), Some(twin));
        let Some(fitted) = fitted.map(Object) else { return Ok(None) };
        let written = answers.fitted.as_ref().ok_or_else(|| Question::Fitted(fitted.clone()))?;
        written.as_ref().map(|written| self.accept(written, Some(fitted), answers)).transpose()
    }

    /// `rejection` is the server's 422 to the update.
    fn judge_replacement(
        &self,
        live: &Object,
        cause: Cause,
        rejection: Option<&Error>,
        answers: &Answers,
    ) -> Result<Verdict, Question> {
        let body = self.successor(live);
        // The server has no code for immutability. But it validates before it looks for the name, so the answer
        // AlreadyExists shows that the config is sound and only the step from the old object is not.
        let ask = || Question::Create(replace::without_own_addresses(body.clone(), live));
        let failure = answers.create.as_ref().ok_or_else(ask)?.as_ref().filter(|error| !error.already_exists());
        match (failure, replace::objection(self.desired, live, cause)) {
            (Some(error), _) if error.is_invalid() || (error.code() == 400 && !error.is_denial()) => {
                return Ok(self.failure(error));
            }
            (_, Some(objection)) => {
                return Ok(Verdict::Rejected(Problem { relayed: rejection.map(Error::to_string), ..objection }));
            }
            (Some(error), None) => return Ok(self.failure(error)),
            (None, None) => {}
        }
        let addresses = addresses::new_pins(&body, Some(live));
        if !addresses.is_empty() {
            let pins = Pins { addresses: addresses.clone(), namespaces: [live.namespace().to_owned()].into() };
            let holders = match answers.holders.as_ref().ok_or(Question::Holders(pins))? {
                Ok(holders) => holders,
                Err(error) => return Ok(Verdict::Unknown(error.clone())),
            };
            if let Some((other, address)) = addresses::clash(&addresses, holders) {
                let what = format!("it cannot be replaced, since {other} holds {address}");
                return Ok(Verdict::Rejected(self.desired.problem(what)));
            }
        }
        let stored = if self.is_shown { self.twin(live, answers)?.cloned() } else { None };
        Ok(Verdict::Replace { cause, stored })
    }
}

/// A change of the draft that is due for a trial.
pub struct Due {
    wave: usize,
    at: usize,
    excuse: Option<String>,
}

impl Draft {
    /// Picks the changes to put to the server, and marks as unchecked those that it cannot try yet.
    pub fn due_trials(&mut self) -> Vec<Due> {
        if self.depth == Depth::PreflightIfUpdating {
            let is_updating = self.changes().any(|apply| apply.change.action != Action::Create);
            self.depth = if is_updating { Depth::Preflight } else { Depth::Run };
        }
        let upcoming: HashMap<Id, Action> =
            self.changes().map(|it| (it.desired.id.clone(), it.change.action)).collect();
        let admission_rule = upcoming.keys().filter(|id| kinds::steers_admission(id)).min();
        let mut due = Vec::new();
        for (wave, applies) in self.waves.iter_mut().map(|wave| &mut wave.applies).enumerate() {
            let is_due = |apply: &Apply| needs_trial(apply, self.depth, self.doubts.contains_key(&apply.desired.id));
            for (at, apply) in applies.iter_mut().enumerate().filter(|(_, apply)| is_due(apply)) {
                let awaited = || apply.prerequisites.iter().filter_map(|id| Some((id, *upcoming.get(id)?)));
                let blocker =
                    awaited().find(|(id, action)| id.is_crd() || (id.is_namespace() && *action == Action::Create));
                let (ahead, config) = (&self.facts.siblings().ahead, &*apply.desired.config.open());
                let blocker = blocker.map(|(id, _)| id).or_else(|| ahead.blocker(config, apply.resource.as_deref()));
                let cause = blocker.or(awaited().next().map(|(id, _)| id)).or_else(|| ahead.influence(config));
                let cause = cause.or(admission_rule.filter(|rule| **rule != apply.desired.id));
                let excuse = cause.map(|id| format!("it needs {id}, which this run changes"));
                if apply.live.as_ref().is_some_and(Packed::is_terminating) {
                    apply.check = Check::Unchecked("the old object is still being deleted".to_owned());
                } else if blocker.is_some() || apply.resource.is_none() {
                    apply.check = Check::Unchecked(excuse.unwrap_or_else(|| "nothing serves its kind yet".to_owned()));
                } else {
                    due.push(Due { wave, at, excuse });
                }
            }
        }
        due
    }

    pub fn trial<'a>(&'a self, due: &'a Due) -> Option<Trial<'a>> {
        let Apply { desired, resource, live, change, .. } = &self.waves[due.wave].applies[due.at];
        let (excuse, is_shown) = (due.excuse.as_deref(), self.depth == Depth::Preview);
        Some(Trial {
            desired,
            resource: resource.as_ref()?,
            live: live.as_deref(),
            change,
            facts: &self.facts,
            excuse,
            is_shown,
        })
    }

    pub fn take_verdict(&mut self, due: &Due, verdict: Verdict) {
        let verdict = match verdict {
            Verdict::Unknown(error) if self.is_forbidden_for_good(&error) => Verdict::Rejected(
                self.waves[due.wave].applies[due.at].desired.own(error.during("the server rejects it")),
            ),
            verdict => verdict,
        };
        let apply = &mut self.waves[due.wave].applies[due.at];
        let replaced_for = match &verdict {
            Verdict::Replace { cause, .. } => Some(*cause),
            Verdict::Unknown(_) => apply.change.renewal,
            _ => None,
        };
        if let (Some(cause), Some(live)) = (replaced_for, &apply.live) {
            (apply.change.action, apply.change.renewal) = (Action::Replace, Some(cause));
            apply.change.body = replace::successor(&apply.desired.config, live, &self.facts.schemas).into();
        }
        match verdict {
            Verdict::Unchanged => apply.change = Change { held_by: apply.change.held_by.take(), ..Change::default() },
            Verdict::Accepted { written, .. } => {
                // A run hears the same warnings from its real write.
                let shown = written.warnings.iter().filter(|_| self.depth == Depth::Preview);
                self.warnings.extend(shown.map(|warning| Problem::new(&apply.desired.id).relaying(warning)));
                apply.check = Check::Passed(written.object.into());
            }
            Verdict::Replace { stored, .. } => {
                apply.check = stored.map_or(Check::NotAsked, |it| Check::Passed(it.into()))
            }
            Verdict::Rejected(problem) => {
                apply.check = Check::Rejected;
                self.refusals.push(problem);
            }
            Verdict::Unknown(error) => apply.check = Check::Unchecked(why_unchecked(&error).to_owned()),
            Verdict::Excused(why) => apply.check = Check::Unchecked(why),
            Verdict::Moot => {}
        }
        if self.facts.request.input.is_large() {
            apply.pack();
        }
    }
}

/// A plain run tries only the changes whose action hangs on the answer, and those that the schemas object to.
fn needs_trial(apply: &Apply, depth: Depth, is_doubted: bool) -> bool {
    let change = &apply.change;
    let may_replace = || change.action == Action::Update && replace::is_opted_in(&apply.desired.config.open());
    change.action != Action::Unchanged
        && apply.check == Check::NotAsked
        && (depth != Depth::Run || change.in_doubt || change.renewal.is_some() || may_replace() || is_doubted)
}

fn why_unchecked(error: &Error) -> &'static str {
    match error {
        _ if error.lacks_permission() => "this account may not write it",
        _ if error.is_webhook_down() => "a webhook is not answering",
        _ => "the server could not try it",
    }
}
