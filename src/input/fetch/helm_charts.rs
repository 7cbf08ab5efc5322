//! Renders the `helmCharts` of a kustomization, which then become its resources.
//!
//! kustomize's own `--enable-helm` would download into the user's folder, and let a kustomization give helm any flag,
//! plugin and path.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::charts::{self, Located, Remote};
use super::location::{Location, normalize};
use super::reader::{Reader, unreadable};
use crate::format::decode::{text, yaml};
use crate::format::encode;
use crate::format::encode::dialect::Version;
use crate::input::external::ChartUse;
use crate::input::external::chart_files::Files;
use crate::input::external::helm::{self, Capabilities, Template};
use crate::input::external::scratch::Scratch;
use crate::object::{Object, entries, items};
use crate::problem::Problem;

/// From version 5.8 on, kustomize leaves the namespace of an object with this annotation to helm, and removes it.
const MARK: &str = "internal.config.kubernetes.io/helm-generated";

/// The fields of `helmChartInflationGenerator`, each with its name in `helmCharts`.
const OLD_FIELDS: [(&str, &str); 7] = [
    ("chartName", "name"),
    ("chartVersion", "version"),
    ("chartRepoUrl", "repo"),
    ("values", "valuesFile"),
    ("valuesLocal", "valuesInline"),
    ("valuesMerge", "valuesMerge"),
    ("releaseName", "releaseName"),
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct HelmChart {
    name: String,
    version: Option<String>,
    repo: Option<String>,
    release_name: Option<String>,
    name_template: Option<String>,
    namespace: Option<String>,
    values_file: Option<String>,
    values_inline: Map<String, Value>,
    values_merge: Inline,
    additional_values_files: Vec<String>,
    #[serde(rename = "includeCRDs")]
    include_crds: bool,
    skip_hooks: bool,
    skip_tests: bool,
    api_versions: Vec<String>,
    kube_version: Option<String>,
}

/// What the inline values do to those of the file.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Inline {
    #[default]
    Override,
    /// They fill its gaps.
    Merge,
    Replace,
}

/// Takes the charts out of the kustomization in `root`, and returns the YAML of each. `namespace` may be empty.
pub fn take(kustomization: &mut Value, root: &Path, namespace: &str, reader: &Reader) -> Result<Vec<String>, Problem> {
    let mut take = |key: &str| kustomization.as_object_mut().and_then(|it| it.remove(key)).unwrap_or_default();
    let (listed, old, globals) = (take("helmCharts"), take("helmChartInflationGenerator"), take("helmGlobals"));
    if [&listed, &old].iter().any(|it| !it.is_null() && !it.is_array()) {
        return Err(invalid("it must be a list"));
    }
    let renamed = |old: &Value| OLD_FIELDS.iter().map(|(from, to)| (*to, old[from].clone())).collect::<Value>();
    let homes = std::iter::once(&globals).chain(items(&old)).filter_map(|it| it["chartHome"].as_str());
    let home = root.join(homes.rev().find(|home| !home.is_empty()).unwrap_or("charts"));
    let render = |entry: Value| {
        // To Go, null and an empty string are no value. The last two fields change nothing for an exact version.
        let is_given =
            |(key, it): &(&String, &Value)| !it.is_null() && *it != "" && !["debug", "devel"].contains(&key.as_str());
        let given: Value = entries(&entry).filter(is_given).map(|(key, it)| (key.clone(), it.clone())).collect();
        let chart = HelmChart::deserialize(given).map_err(invalid)?;
        let rendered = chart.render(root, &home, namespace, reader);
        rendered.map_err(|problem| Problem { what: format!("chart {}: {}", chart.name, problem.what), ..problem })
    };
    items(&listed).iter().cloned().chain(items(&old).iter().map(renamed)).map(render).collect()
}

fn invalid(cause: impl std::fmt::Display) -> Problem {
    Problem::new(format!("helmCharts is not valid: {cause}")).code("invalid-helm-charts")
}

impl HelmChart {
    fn render(&self, root: &Path, home: &Path, namespace: &str, reader: &Reader) -> Result<String, Problem> {
        if self.release_name.is_none() && self.name_template.as_ref().is_some_and(|it| it.contains("{{")) {
            return Err(invalid("a nameTemplate can give another name in each run").hint("give a releaseName"));
        }
        let (chart, scratch) = (self.locate(home, reader)?, Scratch::new()?);
        let files = Files::read(&chart.path)?;
        charts::check(&chart.path, &files, reader)?;
        reader.note_schemas(&files)?;
        let (values, has_encrypted) = self.values(root, &files, reader)?;
        let write = |(at, content)| scratch.write(format!("values-{at}.yaml"), content);
        let values_files = &values.iter().enumerate().map(write).collect::<Result<Vec<_>, _>>()?;
        let flags = [
            (!self.include_crds, "--include-crds=false"),
            (self.skip_hooks, "--no-hooks"),
            (self.skip_tests, "--skip-tests"),
            // Stand-ins do not fit a schema.
            (has_encrypted && !reader.decrypter.is_exact(), "--skip-schema-validation"),
        ];
        let flags = Vec::from_iter(flags.into_iter().filter_map(|(is_on, flag)| is_on.then_some(flag)));
        let request = Template {
            chart: &chart.path,
            release: self.release_name.as_deref().or(self.name_template.as_deref()).unwrap_or("release-name"),
            namespace: self.namespace.as_deref().unwrap_or(if namespace.is_empty() { "default" } else { namespace }),
            values_files,
            capabilities: Capabilities {
                kube_version: self.kube_version.clone(),
                api_versions: self.api_versions.clone(),
            },
        };
        let rendered = helm::parse(&helm::template_text(&request, &flags, &reader.runner())?)?;
        let values = Vec::from_iter(
            values.iter().flat_map(|file| yaml::parse(file).unwrap_or_default().documents).map(|it| it.value),
        );
        let arguments = json!([values, request.release, request.namespace, self.kube_version, self.api_versions]);
        reader.note_chart(ChartUse::new(&files, &arguments, rendered.iter().map(|it| &it.object)));
        Ok(stream(rendered.into_iter().map(|it| it.object), |object| object.set_annotation(MARK, "true")))
    }

    /// As for kustomize, a folder in the charts' home wins over the repository.
    fn locate(&self, home: &Path, reader: &Reader) -> Result<Located, Problem> {
        let Self { name, repo, version, .. } = self;
        let versioned = repo.as_ref().and(version.as_ref()).map(|version| format!("{name}-{version}"));
        let folder = normalize(&home.join(versioned.unwrap_or_default()).join(name));
        match repo {
            _ if name.is_empty() => Err(invalid("a chart has no name")),
            _ if folder.is_dir() && !(repo.is_some() && reader.prefers_lock_to(&folder)) => {
                charts::local(&folder, reader)
            }
            Some(repo) => {
                let remote = Remote::new(name, Some(repo), version.as_deref());
                remote
                    .map_err(|problem| problem.hint("give it a name, a repo's URL and a version"))?
                    .fetch(None, reader)
            }
            None => {
                let problem = Problem::new(format!("there is no folder {}", reader.name(&Location::File(folder))));
                Err(problem.code("unreadable-chart").hint("put the chart there, or give its repo and version"))
            }
        }
    }

    /// The content of each values file for helm, and whether one was encrypted.
    fn values(&self, root: &Path, chart: &Files, reader: &Reader) -> Result<(Vec<String>, bool), Problem> {
        let mut has_encrypted = false;
        let mut read = |path: &String| {
            let location = Location::File(root.to_owned()).join(path).map_err(Problem::new)?;
            let name = reader.name(&location);
            let raw =
                reader.read_raw(&location).map_err(|error| unreadable(&format!("the values file {name}"), error))?;
            let plain = reader.decrypt(raw.clone(), &location.extension()).map_err(|problem| problem.at(&name))?;
            has_encrypted |= plain != raw;
            // helm would name the temporary copy in its error, and may quote the file.
            let text = text::decode(plain, &name)?;
            yaml::parse(&text).map(|_| text).map_err(|error| error.in_file(&name))
        };
        let file = match &self.values_file {
            Some(path) => read(path)?,
            None => String::from_utf8_lossy(chart.get("values.yaml").unwrap_or_default()).into_owned(),
        };
        let mut all = vec![if self.values_inline.is_empty() { file } else { self.with_inline_values(&file) }];
        all.extend(self.additional_values_files.iter().map(read).collect::<Result<Vec<_>, _>>()?);
        Ok((all, has_encrypted))
    }

    fn with_inline_values(&self, file: &str) -> String {
        let documents = yaml::parse_as(file, Version::V3).unwrap_or_default().documents;
        let file = documents.into_iter().map(|it| it.value).find(Value::is_object).unwrap_or_else(|| Map::new().into());
        let inline = Value::Object(self.values_inline.clone());
        let (mut values, above) = match self.values_merge {
            Inline::Override => (file, inline),
            Inline::Merge => (inline, file),
            Inline::Replace => return encode::yaml(&inline),
        };
        json_patch::merge(&mut values, &above);
        encode::yaml(&values)
    }
}

/// What kustomize has built, without the annotation that its earlier versions leave in.
pub fn without_marks(built: Vec<u8>) -> Vec<u8> {
    let marked = str::from_utf8(&built).ok().filter(|text| text.contains(MARK)).and_then(|text| yaml::parse(text).ok());
    let Some(marked) = marked else { return built };
    stream(marked.documents.into_iter().map(|it| it.value), |object| object.remove_annotation(MARK)).into_bytes()
}

fn stream(objects: impl Iterator<Item = Value>, change: impl Fn(&mut Object)) -> String {
    let document = |mut object: Object| {
        change(&mut object);
        format!("---\n{}", encode::yaml(&object.0))
    };
    objects.map(Object).map(document).collect()
}
