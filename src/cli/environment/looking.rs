//! The commands that only look at an environment.

use futures::future::try_join_all;
use serde_json::{Value, json};

use super::Task;
use super::assembly::Inputs;
use crate::cli::{graph, history, show, status, validate};
use crate::object::Manifest;
use crate::problem::{Failure, Problem, Result};
use crate::report::environment::{Report, Subject};
use crate::report::outcome::Format;
use crate::report::{self, export, releases};
use crate::run::Session;
use crate::run::environment::{self as run, offline};

impl Task<'_> {
    pub(super) async fn history(&self, args: &history::Args) -> Result<()> {
        let look = async |session: &Session| {
            let history = session.history()?;
            Ok((releases::history_json(history), releases::history_text(history), Vec::new()))
        };
        self.print_each(args.inspection.output, false, look).await
    }

    pub(super) async fn status(&self, args: &status::Args) -> Result<()> {
        let look = async |session: &Session| {
            let (state, console) = (session.tag_state()?, &self.context.console);
            let standings = Box::pin(session.status(&state.home.tag)).await?;
            let status = releases::Status {
                history: &state.history,
                holder: state.holder(&session.cluster),
                standings: &standings,
            };
            Ok((status.json(console), status.text(console), args.faults(&status)))
        };
        self.print_each(args.inspection.output, true, look).await
    }

    /// `look` gives a release's JSON document, its text, and the faults that make the command fail afterwards.
    async fn print_each(
        &self,
        format: Format,
        surveys: bool,
        look: impl AsyncFn(&Session) -> Result<(Value, String, Vec<Problem>)>,
    ) -> Result<()> {
        let environment = self.environment(Inputs::Deployed, true, false)?;
        let (report, sessions) = Box::pin(run::sessions(environment, surveys, &self.process)).await?;
        let look = async |(subject, session): &(Subject, Session)| look(session).await.map_err(|it| subject.own(it));
        let found = try_join_all(sessions.iter().map(look)).await?;
        let found: Vec<_> = sessions.iter().map(|(subject, _)| subject).zip(found).collect();
        let faults: Vec<Problem> =
            found.iter().flat_map(|(subject, (.., faults))| subject.own(Failure(faults.clone())).0).collect();
        if format == Format::Json {
            let documents = found
                .into_iter()
                .map(|(subject, (document, _, own))| self.labeller.release_json(subject, document, &own));
            report.print_json(documents.collect(), &faults, &self.labeller)?;
        } else {
            let sections = found.into_iter().map(|(subject, (_, text, _))| (subject, text));
            Report::print_sections(sections.collect(), &self.labeller)?;
        }
        Failure::check(faults)
    }

    pub(super) async fn validate(&self, args: &validate::Args) -> Result<()> {
        let environment = self.environment(Inputs::Selected, true, false)?;
        let mut problems = Vec::new();
        for (subject, member) in environment.selected().filter(|_| args.repeat_eval) {
            let Some(source) = member.release.input.clone() else { continue };
            let repeated = self.process.spawn(move || validate::check_repeatable(&source)).await;
            problems.extend(repeated.err().into_iter().flat_map(|failure| subject.own(failure).0));
        }
        Failure::check(problems)?;
        let counts = Box::pin(run::validate(environment, args.ignore_unknown, &self.process)).await?;
        self.context.console.print_all(counts.iter().map(|(it, count)| it.line(&validate::verdict(*count))))
    }

    pub(super) async fn show(&self, args: &show::Args) -> Result<()> {
        let environment = self.environment(Inputs::Selected, false, false)?;
        let mut shown: Vec<(Subject, Vec<Manifest>)> = Vec::new();
        for (subject, member, manifests) in offline::manifests(&environment, &self.process).await? {
            shown.push((subject, args.prepare(manifests, member.release.target.offline_namespace())?));
        }
        if let Some(directory) = &args.export_dir {
            export::require_empty(directory)?;
            return shown
                .iter()
                .try_for_each(|(subject, manifests)| args.export(manifests, &directory.join(subject.folder())));
        }
        if args.format == export::Format::Json {
            let document = |(subject, manifests): (Subject, Vec<Manifest>)| {
                let objects: Value = manifests.into_iter().map(|manifest| manifest.object.0).collect();
                self.labeller.release_json(&subject, json!({"objects": objects}), &[])
            };
            let documents = shown.into_iter().map(document).collect();
            return Report::new(&environment.name).print_json(documents, &[], &self.labeller);
        }
        let section = |(subject, manifests): (Subject, Vec<Manifest>)| {
            let comment = (args.format == export::Format::Yaml).then(|| subject.comment());
            comment.into_iter().chain(export::stream(manifests, args.format))
        };
        self.context.console.print_all(shown.into_iter().flat_map(section))
    }

    /// A picture shows the releases, unless there is only one. Text has room for both them and their objects.
    pub(super) async fn graph(&self, args: &graph::Args) -> Result<()> {
        let environment = self.environment(Inputs::Selected, false, false)?;
        let (mut nodes, mut sections) = (Vec::new(), Vec::new());
        for (subject, member, manifests) in offline::manifests(&environment, &self.process).await? {
            let (namespace, events) =
                (member.release.target.offline_namespace(), self.process.events.of_release(&subject.label));
            let input = crate::run::scoped_input(manifests, namespace, &member.release.policy, &events);
            sections.push(
                input.and_then(|input| graph::render(&input, args.output, &events)).map_err(|it| subject.own(it))?,
            );
            let stage = environment.targets.iter().find(|it| it.name == subject.cluster).map_or(1, |it| it.stage);
            nodes.push(report::graph::ReleaseNode { subject, stage, needs: &member.needs });
        }
        self.context.console.print(&match &sections[..] {
            [only] if args.output != report::graph::Format::Text => only.clone(),
            _ => report::graph::render_releases(&nodes, &sections, args.output),
        })
    }
}
