//! From a first rendering to the input of an update, which has chance in it only where something has changed.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use super::past::{Earlier, Past, read_live};
use super::{Pass, Renderer};
use crate::event::Event;
use crate::history::{ChartRecord, Rendering};
use crate::input::ChartUse;
use crate::object::{Id, Manifest, Object, Origin, entries, hook, marks};
use crate::plan::Input;
use crate::plan::charts::chance::{self, Generated};
use crate::plan::charts::{Charts, Last, credentials};
use crate::problem::Result;
use crate::run::{Session, survey};

type Live = HashMap<Id, Object>;

impl Renderer {
    pub(super) async fn settle(&self, session: &Session, first: Pass, past: Past) -> Result<(Pass, Charts)> {
        let mut first = self.with_what_is_made_once(session, first, &past).await?;
        let known = past.earlier.as_ref().and_then(|it| Some(&it.rendering.as_ref()?.charts[..]));
        let is_as_before = |input: &Input| {
            past.earlier.as_ref().is_some_and(|it| !it.objects.differs_from(input, &self.policy.filter))
        };
        let names = |all: &[ChartRecord]| Vec::from_iter(all.iter().map(|it| (it.name.clone(), it.version.clone())));
        let is_listed = |known: &&[ChartRecord]| {
            names(known).into_iter().eq(first.charts.iter().map(|it| (it.name.clone(), it.version.clone())))
        };
        // Other values may matter only to an upgrade. Anywhere else the objects tell enough, and hashing takes time.
        let (is_unchanged, is_install) = (is_as_before(&first.input), first.turn.is_upgrade != past.next.is_upgrade);
        if let Some(known) = known.filter(is_listed).filter(|_| is_unchanged && !is_install) {
            return Ok(self.finish(session, first, &past, known.to_vec(), false));
        }
        let (records, mut second) = (self.records(&first, known.unwrap_or_default()), None);
        let is_same: Vec<bool> = records.iter().map(|it| known.is_some_and(|known| known.contains(it))).collect();
        // Where a revision does not say what it was rendered from, only its objects can tell.
        let may_be_same = known.is_none() || !is_same.contains(&false);
        if is_unchanged && (may_be_same || !is_install) {
            return Ok(self.finish(session, first, &past, records, false));
        }

        let secrets = Vec::from_iter(first.input.objects.iter().map(|it| it.id.clone()).filter(Id::is_secret));
        let live = session.reading(read_live(session, &secrets)).await?;
        if let Some(Earlier { objects: last, has_succeeded, .. }) = past.earlier.as_ref().filter(|_| may_be_same) {
            let again = async || self.render_afresh(session, &first, last, &live).await;
            let (mut input, _, other) = Box::pin(without_chance(&first.input, last, again, |_| true)).await?;
            if is_as_before(&input) {
                chance::take_live(&mut input, &chance::find(&first.input, &other), last, &live, *has_succeeded);
                return Ok(self.finish(session, Pass { input, ..first }, &past, records, true));
            }
            second = Some((other, first.charts.clone()));
        }

        if first.turn != past.next {
            let (next, other) = futures::try_join!(self.render(session, past.next), self.render(session, past.next))?;
            (first, second) =
                (self.with_what_is_made_once(session, next, &past).await?, Some((other.input, other.charts)));
        }
        // An approval has to hold for the next rendering too.
        let may_wait = self.policy.supervision.as_ref().is_some_and(|it| !it.require_approval.is_empty());
        let (second, second_charts) = match second {
            Some(second) => second,
            None if past.earlier.is_some() || may_wait || overwrites_any(&first.input, &live) => {
                self.render(session, first.turn).await.map(|it| (it.input, it.charts))?
            }
            None => return Ok(self.finish(session, first, &past, records, false)),
        };
        // Code may give a chart what another has generated. Its values then never repeat, and only its objects can tell.
        let has_chance = Vec::from_iter(first.charts.iter().zip(&second_charts).map(|(a, b)| a.digest != b.digest));
        let is_same = Vec::from_iter(is_same.iter().zip(&has_chance).map(|(is_same, has)| *is_same || *has));
        let generated = chance::find(&first.input, &second);
        let mut renewed = generated.clone();
        if let Some(Earlier { objects: last, has_succeeded, .. }) = &past.earlier {
            renewed =
                chance::keep(&mut first.input, &generated, last, |it| is_of_unchanged(it, &first.charts, &is_same));
            chance::take_live(&mut first.input, &generated, last, &live, *has_succeeded);
        }
        Box::pin(self.keep_credentials(session, &mut first.input, &renewed, &past, live)).await?;
        let generated_anew =
            past.earlier.iter().flat_map(|it| chance::anew(&first.input, &renewed, &it.objects)).collect();
        let needs_hashes = (is_unchanged || !generated.is_empty()) && is_same.contains(&false);
        let fields = renewed.iter().flat_map(|it| it.fields.iter().map(move |field| (it.at, field.clone())));
        let generated = fields.map(|(at, field)| (first.input.objects[at].id.clone(), field)).collect();
        let (pass, charts) = self.finish(session, first, &past, records, needs_hashes);
        Ok((pass, Charts { generated_anew, generated, ..charts }))
    }

    /// A second rendering that does not find the release's own Secrets, unless someone has edited them. What the chart
    /// makes of a password that it generated once, such as a checksum, then shows as generated too.
    async fn render_afresh(&self, session: &Session, first: &Pass, last: &Last, live: &Live) -> Result<Input> {
        let as_released = last.all().filter(|it| live.get(&it.id()).is_some_and(|live| live["data"] == it["data"]));
        let is_seen = |id: &Id| first.lookups.keys().any(|lookup| lookup.covers(id));
        let hidden: BTreeSet<Id> = as_released.map(Object::id).filter(is_seen).collect();
        if !hidden.is_empty()
            && let Ok(pass) = self.render_without(session, first.turn, &hidden).await
        {
            return Ok(pass.input);
        }
        Ok(self.render(session, first.turn).await?.input)
    }

    /// Adds the last release's objects that the chart renders only while it finds that they are missing.
    async fn with_what_is_made_once(&self, session: &Session, mut pass: Pass, past: &Past) -> Result<Pass> {
        let Some(earlier) = past.earlier.as_ref().filter(|_| self.has_own_chart()) else { return Ok(pass) };
        let is_seen = |id: &Id| id.is_crd() || pass.lookups.keys().any(|lookup| lookup.covers(id));
        let mut dropped = earlier.objects.dropped(&pass.input);
        dropped.retain(|it| is_seen(&it.id()));
        if dropped.is_empty() {
            return Ok(pass);
        }
        let hidden: BTreeSet<Id> = dropped.iter().map(|it| it.id()).collect();
        let without = self.render_without(session, pass.turn, &hidden).await.map(|it| it.input).unwrap_or_default();
        let live =
            session.reading(read_live(session, &Vec::from_iter(hidden.into_iter().filter(Id::is_secret)))).await?;
        let mut manifests = Vec::new();
        for mut object in dropped.into_iter().cloned() {
            let (id, origin) =
                (object.id(), without.objects.iter().find(|it| it.id == object.id()).map(|it| it.origin.clone()));
            live.get(&id).into_iter().for_each(|live| object.set(&["data"], live["data"].clone()));
            match origin {
                Some(origin) => manifests.push(Manifest { object, origin }),
                // Such a revision does not tell a template's CRD from one of `crds/`, so the tag lets go of each.
                None if id.is_crd() && earlier.rendering.is_none() => manifests.extend(as_shared(object, &pass.charts)),
                None => {}
            }
        }
        pass.input.objects.extend(self.input(session, manifests)?.objects);
        Ok(pass)
    }

    async fn keep_credentials(
        &self,
        session: &Session,
        input: &mut Input,
        generated: &[Generated],
        past: &Past,
        live: Live,
    ) -> Result<()> {
        let last = past.earlier.as_ref().map(|earlier| &earlier.objects);
        let secrets = generated.iter().filter(|it| it.secret_keys().next().is_some()).map(|it| &input.objects[it.at]);
        let secrets = secrets.filter(|it| !self.policy.consent.names(&it.id));
        // A hook of the same name may have taken keys out of the live Secret, and history still has those.
        let known = |id: &Id| {
            let mut released = Vec::from_iter(last.into_iter().flat_map(Last::all).filter(|it| it.id() == *id));
            released.sort_by_key(|it| !hook::is_hook(it));
            released.into_iter().chain(live.get(id)).cloned().reduce(|mut all, later| {
                entries(&later["data"]).for_each(|(key, value)| all.set(&["data", key], value.clone()));
                all
            })
        };
        let mut old: Live = secrets.filter_map(|it| Some((it.id.clone(), known(&it.id)?))).collect();
        let every_old = old.clone();
        // What the first try of an install has generated may be in use anywhere by now.
        let is_retry = last.is_some() && !past.next.is_upgrade && self.has_own_chart();
        let namespaces: BTreeSet<&str> = old.keys().map(|id| &*id.namespace).filter(|_| !is_retry).collect();
        let configs = Vec::from_iter(input.members().map(|it| &*it.config));
        let used = survey::secrets_used_by_data(&session.cluster, &configs, namespaces);
        // What cannot be checked is left alone.
        if let (Ok(used), false) = (session.reading(async { Ok(used.await) }).await?, is_retry) {
            let is_idle =
                |id: &Id| input.objects.iter().any(|it| it.id == *id && credentials::is_for_install_only(&it.config));
            old.retain(|id, _| used.contains(id) || (past.next.is_upgrade && is_idle(id)));
        }
        credentials::keep(input, generated, &old, &every_old)?
            .into_iter()
            .filter(|_| !is_retry)
            .for_each(|it| session.events.warn(it));
        Ok(())
    }

    /// What a filter leaves out has yet to be made from new values, so such a run has hashes of its own.
    fn records(&self, pass: &Pass, known: &[ChartRecord]) -> Vec<ChartRecord> {
        let (filter, namespace) = (&self.policy.filter, &pass.input.default_namespace);
        let record = |ChartUse { name, version, digest, .. }: &ChartUse| {
            // A renamed release has another tag, and the same namespace.
            let whole = ChartRecord::new(name, version, digest, namespace);
            match filter.is_empty() || known.contains(&whole) {
                true => whole,
                false => ChartRecord::new(name, version, digest, &format!("{namespace} {filter:?}")),
            }
        };
        pass.charts.iter().map(record).collect()
    }

    fn finish(
        &self,
        session: &Session,
        pass: Pass,
        past: &Past,
        charts: Vec<ChartRecord>,
        needs_hashes: bool,
    ) -> (Pass, Charts) {
        pass.input.objects.iter().for_each(|desired| session.events.send(Event::Secret(&desired.config.open())));
        let earlier =
            past.earlier.iter().flat_map(|it| &it.rendering).flat_map(|it| it.charts.clone()).collect::<Vec<_>>();
        let needs_revision =
            needs_hashes && self.policy.filter.is_empty() && past.earlier.is_some() && charts != earlier;
        let is_new = pass.turn == past.next || past.earlier.as_ref().is_some_and(|it| !it.has_succeeded);
        let notes = pass.charts.iter().find_map(|it| it.notes.clone()).filter(|_| is_new);
        let rendering = Some(Rendering { charts, turn: pass.turn, releases: past.releases.max(pass.turn.revision) });
        (pass, Charts { rendering, earlier, needs_revision, notes, ..Charts::default() })
    }
}

/// `first` with the last values of what a `second` rendering shows as generated, what is still new, and that rendering.
pub async fn without_chance(
    first: &Input,
    last: &Last,
    second: impl AsyncFn() -> Result<Input>,
    unchanged: impl Fn(&Object) -> bool,
) -> Result<(Input, Vec<Generated>, Input)> {
    let now = jiff::Timestamp::now();
    let to_next_second = Duration::from_secs(1) - Duration::from_nanos(now.subsec_nanosecond().unsigned_abs().into());
    let mut next_second = Some(tokio::time::Instant::now() + to_next_second);
    loop {
        let (mut kept, second) = (first.clone(), second().await?);
        let left = chance::keep(&mut kept, &chance::find(first, &second), last, &unchanged);
        // Two renderings within a second agree on the time.
        match next_second.take().filter(|_| last.changed(&kept).any(|it| chance::may_hold_time(it, last.get(it), now)))
        {
            Some(instant) => tokio::time::sleep_until(instant).await,
            None => return Ok((kept, left, second)),
        }
    }
}

/// Code may have given an object a prefix or a suffix. One that it has renamed beyond that may come from any chart.
pub fn is_of_unchanged(config: &Object, charts: &[ChartUse], is_same: &[bool]) -> bool {
    let likeness = |chart: &ChartUse| {
        let names = chart.objects.iter().filter(|(kind, name)| kind == config.kind() && config.name().contains(name));
        names.map(|(_, name)| name.len()).max()
    };
    let best = charts.iter().map(likeness).max().flatten();
    charts.iter().zip(is_same).all(|(chart, is_same)| *is_same || likeness(chart) != best)
}

fn overwrites_any(input: &Input, live: &Live) -> bool {
    let mut secrets = input.selected().filter_map(|it| Some((&it.config, live.get(&it.id)?)));
    secrets.any(|(config, live)| entries(&config["data"]).any(|(key, value)| live["data"][key] != *value))
}

fn as_shared(mut crd: Object, charts: &[ChartUse]) -> Option<Manifest> {
    let chart = charts.first()?;
    crd.remove_annotation(marks::TAG);
    crd.remove(&["metadata", "labels", marks::TAG]);
    crd.set_annotation(marks::CHART, chart.name.as_str());
    crd.set_annotation(marks::CHART_VERSION, chart.version.as_str());
    Some(Manifest { object: crd, origin: Origin::new("the last release") })
}
