//! `parseHelmChart`: a chart archive, rendered by the real `helm`.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use jrsonnet_evaluator::{Result, Val, bail, error};
use serde_json::{Value, json};

use crate::format::decode::Warn;
use crate::input::external::ChartUse;
use crate::input::external::chart_files::Files;
use crate::input::external::helm::{self, Capabilities, Template};
use crate::input::external::scratch::Scratch;
use crate::input::fetch::{Reader, charts};
use crate::input::jsonnet::convert::from_json;
use crate::input::jsonnet::native::Arguments;
use crate::object::{Object, entries, items, text};
use crate::problem::Problem;

pub fn render(args: Arguments, reader: &Reader) -> Result<Val> {
    let (runner, warn) = (&reader.runner(), &reader.warn);
    let archive = args.bytes(0)?;
    let (release, namespace) = (args.string(1)?, args.string(2)?);
    args.object(3)?;
    let (given_values, capabilities) = (args.json(3)?, capabilities(&args.json(4)?, warn)?);
    let (chart_files, templates) = Files::of_archive(&archive[..])
        .and_then(|files| Ok((files, template_paths(&archive)?)))
        .map_err(|cause| error!("parseHelmChart: chartData is not a chart archive (.tgz): {cause}"))?;

    let render = || {
        let scratch = Scratch::new()?;
        let chart = &scratch.write("chart.tgz", archive)?;
        charts::check(chart, &chart_files, reader)?;
        let values_files = &[scratch.write("values.yaml", crate::format::encode::yaml(&given_values))?];
        helm::template(
            &Template { chart, release: &release, namespace: &namespace, values_files, capabilities },
            runner,
        )
    };
    let rendered = render().map_err(|problem| error!("parseHelmChart: {}", problem.what))?;

    let mut files: BTreeMap<String, Vec<Value>> = templates.into_iter().map(|path| (path, Vec::new())).collect();
    let arguments = json!([given_values, *release, *namespace, args.json(4)?]);
    reader.note_chart(ChartUse::new(&chart_files, &arguments, rendered.iter().map(|it| &it.object)));
    for rendered in rendered {
        let (needs_namespace, helm::Rendered { path, object }) =
            (!namespace.is_empty() && !rendered.is_of_crds(), rendered);
        files.entry(path).or_default().push(if needs_namespace { in_namespace(object, &namespace) } else { object });
    }
    from_json(&files.into_iter().collect())
}

/// `given` has the shape of Helm's `.Capabilities`. Like kubecfg, this only warns of what it cannot pass on.
fn capabilities(given: &Value, warn: &Warn) -> Result<Capabilities> {
    if !given.is_object() && !given.is_null() {
        bail!("parseHelmChart: capabilities must be an object");
    }
    let mut found = Capabilities::default();
    for (key, value) in entries(given) {
        let part = |name: &str| value[name].as_str().map_or_else(|| value[name].to_string(), str::to_owned);
        match key.as_str() {
            "KubeVersion" if value["Version"].is_string() => found.kube_version = Some(part("Version")),
            "KubeVersion" if !value["Major"].is_null() && !value["Minor"].is_null() => {
                found.kube_version = Some(format!("v{}.{}.0", part("Major"), part("Minor")));
            }
            "APIVersions" => found.api_versions = items(value).iter().map(|it| text(it).to_owned()).collect(),
            "KubeVersion" => bail!("parseHelmChart: capabilities takes KubeVersion: {{ Version: 'v1.30.0' }}"),
            _ => warn(
                Problem::new(format!("parseHelmChart ignores the capability {key:?}"))
                    .hint("only KubeVersion and APIVersions can be set"),
            ),
        }
    }
    Ok(found)
}

/// The chart's own templates. helm does not mention one that renders to nothing, but code may look it up.
fn template_paths(archive: &[u8]) -> io::Result<Vec<String>> {
    let mut paths = Vec::new();
    for entry in tar::Archive::new(flate2::read::GzDecoder::new(archive)).entries()? {
        let entry = entry?;
        let path = entry.path()?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_template = path.iter().nth(1).is_some_and(|folder| folder == Path::new("templates"));
        if is_template && entry.header().entry_type().is_file() && !name.starts_with('_') && name != "NOTES.txt" {
            paths.push(path.to_string_lossy().into_owned());
        }
    }
    Ok(paths)
}

/// Charts often leave the namespace to `helm install`. Like kubecfg, set it on every templated object.
fn in_namespace(value: Value, namespace: &str) -> Value {
    let mut object = Object(value);
    if object.kind() == "List" && object["items"].is_array() {
        let placed: Value = items(&object["items"]).iter().map(|item| in_namespace(item.clone(), namespace)).collect();
        object.set(&["items"], placed);
    } else if object.is_object() && object.namespace().is_empty() {
        object.set(&["metadata", "namespace"], namespace);
    }
    object.0
}
