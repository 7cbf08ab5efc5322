//! Renders a chart as `helm install` or `helm upgrade` would.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::locate::{Located, locate};
use super::values::Values;
use super::{Assumptions, Chart, Destination, Endpoint};
use crate::input::external::chart_files::Files;
use crate::input::external::helm::{Capabilities, Rendered};
use crate::input::external::render::{self, Answers, Release, Rendering};
use crate::input::external::{ChartUse, chart};
use crate::input::fetch::{Reader, charts};
use crate::object::{Object, Origin, Resource, items, marks};
use crate::problem::Problem;

/// The name that `helm template` gives a release without one.
const UNNAMED: &str = "release-name";

/// A chart that is on this machine, with its files and values read. It can be rendered more than once.
pub struct Prepared {
    chart: Chart,
    destination: Destination,
    located: Located,
    files: Files,
    values: Values,
}

impl Prepared {
    /// `None` if the reader is at a git revision that does not have the chart.
    pub fn new(chart: &Chart, destination: &Destination, reader: &Reader) -> Result<Option<Self>, Problem> {
        let place = |problem: Problem| problem.at(chart.name());
        let Some(located) = locate(chart, reader).map_err(place)? else { return Ok(None) };
        let files = Files::read(&located.path).map_err(place)?;
        charts::check(&located.path, &files, reader).map_err(place)?;
        let values = Values::read(chart, reader)?;
        if !chart.skip_schema_validation {
            reader.note_schemas(&files)?;
        }
        Ok(Some(Self { chart: chart.clone(), destination: destination.clone(), located, files, values }))
    }

    pub fn documents(&self, reader: &Reader) -> Result<Vec<(Value, Origin)>, Problem> {
        let (Self { chart, destination, .. }, values) = (self, self.values.open(reader)?);
        let name = chart.release_name.as_deref().or(destination.release_name.as_deref()).unwrap_or(UNNAMED);
        let served_version = destination.endpoint.as_ref().map(|endpoint| endpoint.kube_version.clone());
        let release = Release {
            chart: &self.files,
            name,
            namespace: &destination.namespace,
            values: &|scratch| values.arguments(scratch),
            revision: destination.turn.revision,
            is_upgrade: destination.turn.is_upgrade,
            skips_crds: chart.skip_crds,
            capabilities: Capabilities {
                kube_version: chart.kube_version.clone().or(served_version),
                api_versions: chart.api_versions.clone(),
            },
        };
        let rendering = match &destination.endpoint {
            Some(endpoint) => self.render_for(&release, endpoint, reader),
            None => render::render(&release, None, &reader.runner()),
        };
        let Rendering { objects, notes } = rendering.map_err(|problem| {
            match problem.what.contains("release name") {
                true => problem.hint("give a name that Helm accepts with --release-name"),
                false => problem,
            }
            .at(chart.name())
        })?;
        let arguments = json!([values.digest, name, destination.namespace, chart.kube_version, chart.api_versions]);
        let used = ChartUse { notes, ..ChartUse::new(&self.files, &arguments, objects.iter().map(|it| &it.object)) };
        let documents = with_crds_marked(objects, &used);
        reader.note_chart(used);
        Ok(documents)
    }

    /// `helm install` creates what is in `crds/` before it renders, so the templates count on those APIs. Only a
    /// rendering tells which subcharts are turned on, so a cluster that lacks their CRDs takes a second one.
    fn render_for(&self, release: &Release, endpoint: &Endpoint, reader: &Reader) -> Result<Rendering, Problem> {
        let with = |crds: Vec<Object>| {
            let (kube_version, apis) = (self.chart.kube_version.clone(), self.chart.api_versions.clone());
            let kubeconfig = endpoint.kubeconfig(&Assumptions { kube_version, apis, crds });
            render::render(release, Some(&Answers { kubeconfig, has_helm_3: endpoint.has_helm_3 }), &reader.runner())
        };
        let first = with(Vec::new());
        let missing = match &first {
            Ok(first) => unserved(first.objects.iter().filter(|it| it.is_of_crds()).map(|it| &it.object), endpoint),
            Err(_) if self.chart.skip_crds => Vec::new(),
            Err(_) => unserved(chart::show("crds", &self.located.path, &reader.runner()).iter().flatten(), endpoint),
        };
        if missing.is_empty() { first } else { with(missing) }
    }
}

/// The outline of each CRD with an API that the cluster does not have yet.
fn unserved<'a>(objects: impl Iterator<Item = &'a Value>, endpoint: &Endpoint) -> Vec<Object> {
    let outline = |crd: &Value| {
        let (spec, metadata) = (&crd["spec"], json!({"name": crd["metadata"]["name"]}));
        let versions = items(&spec["versions"]).iter().map(|it| json!({"name": it["name"], "served": it["served"]}));
        let versions = Value::from_iter(versions);
        let spec =
            json!({"group": spec["group"], "names": spec["names"], "scope": spec["scope"], "versions": versions});
        Object(json!({"apiVersion": crd["apiVersion"], "kind": crd["kind"], "metadata": metadata, "spec": spec}))
    };
    let is_missing = |crd: &Object| Resource::defined_by(crd).any(|it| !endpoint.apis.contains(&it.api_name()));
    objects.map(outline).filter(|it| it.id().is_crd() && is_missing(it)).collect()
}

/// Notes the chart on each object of `crds/`. As in Helm, the first of a name counts, unless a template has that name.
fn with_crds_marked(rendered: Vec<Rendered>, chart: &ChartUse) -> Vec<(Value, Origin)> {
    let key = |object: &Value| [&object["kind"], &object["metadata"]["name"]].map(Value::to_string);
    let mut taken: HashSet<_> = rendered.iter().filter(|it| !it.is_of_crds()).map(|it| key(&it.object)).collect();
    let mut documents = Vec::new();
    for rendered in rendered {
        let (is_of_crds, origin) = (rendered.is_of_crds(), Origin::new(&rendered.path));
        if !is_of_crds {
            documents.push((rendered.object, origin));
            continue;
        }
        let members = rendered.object["items"].as_array().cloned().unwrap_or_else(|| vec![rendered.object]);
        for mut object in members.into_iter().filter(|it| it.is_object() && taken.insert(key(it))).map(Object) {
            // Helm creates these whatever hook they claim to be.
            object.remove_annotation("helm.sh/hook");
            object.set_annotation(marks::CHART, chart.name.as_str());
            object.set_annotation(marks::CHART_VERSION, chart.version.as_str());
            documents.push((object.0, origin.clone()));
        }
    }
    documents
}
