//! `parseHelmChart`: a chart archive, rendered by the real `helm`.

use std::io;
use std::path::Path;
use std::process::Command;

use jrsonnet_evaluator::{Result, Val, bail, error};
use serde_json::{Map, Value};

use crate::object::{Object, entries, items, text};
use crate::source::jsonnet::convert::from_json;
use crate::source::jsonnet::native::Arguments;
use crate::source::program::{self, ProgramError};
use crate::source::yaml;

pub fn render(args: Arguments) -> Result<Val> {
    let archive = args.bytes(0)?;
    let (release, namespace) = (args.string(1)?, args.string(2)?);
    args.object(3)?;
    let templates = template_paths(&archive)
        .map_err(|cause| error!("parseHelmChart: chartData is not a chart archive (.tgz): {cause}"))?;

    let unwritable = |cause: io::Error| error!("parseHelmChart: cannot write a temporary file: {cause}");
    let scratch = tempfile::tempdir().map_err(unwritable)?;
    let (chart, values) = (scratch.path().join("chart.tgz"), scratch.path().join("values.yaml"));
    std::fs::write(&chart, archive).map_err(unwritable)?;
    std::fs::write(&values, crate::encode::yaml(&args.json(3)?)).map_err(unwritable)?;

    let mut helm = Command::new("helm");
    helm.args(["template", "--include-crds", &format!("--namespace={namespace}"), "--values"]).arg(values);
    helm.args(capability_flags(&args.json(4)?)?).args(["--", &release]).arg(chart);
    // Rendering must not depend on the user's current context.
    let rendered = match program::run(helm.env("KUBECONFIG", scratch.path().join("none"))) {
        // helm drops such an object and succeeds. Here it would then be deleted from the cluster.
        Ok(output) if String::from_utf8_lossy(&output.stderr).contains("unknown hook") => {
            bail!(
                "parseHelmChart: helm leaves out an object with a helm.sh/hook that it does not know, such as \
                 crd-install; turn that off in the values, or use a newer chart"
            )
        }
        Ok(output) => output.stdout,
        Err(ProgramError::Missing) => bail!("parseHelmChart needs the helm program, which is not on PATH; install it"),
        Err(ProgramError::Failed(complaint)) => {
            bail!("parseHelmChart: helm failed: {}", program::without_values(&complaint))
        }
    };
    from_json(&by_template(&String::from_utf8_lossy(&rendered), templates, &namespace)?.into())
}

/// `capabilities` has the shape of Helm's `.Capabilities`.
fn capability_flags(capabilities: &Value) -> Result<Vec<String>> {
    if !capabilities.is_object() && !capabilities.is_null() {
        bail!("parseHelmChart: capabilities must be an object");
    }
    let mut flags = Vec::new();
    for (key, value) in entries(capabilities) {
        let part = |name: &str| value[name].as_str().map_or_else(|| value[name].to_string(), str::to_owned);
        match key.as_str() {
            "KubeVersion" if value["Version"].is_string() => flags.push(format!("--kube-version={}", part("Version"))),
            "KubeVersion" if !value["Major"].is_null() && !value["Minor"].is_null() => {
                flags.push(format!("--kube-version=v{}.{}.0", part("Major"), part("Minor")));
            }
            "APIVersions" => flags.extend(items(value).iter().map(|it| format!("--api-versions={}", text(it)))),
            _ => bail!("parseHelmChart: capabilities takes KubeVersion: {{ Version: 'v1.30.0' }} and APIVersions: []"),
        }
    }
    Ok(flags)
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

/// Groups helm's output by its `# Source:` comments. A file of CRDs has one for all its documents.
fn by_template(rendered: &str, templates: Vec<String>, namespace: &str) -> Result<Map<String, Value>> {
    let mut files: Map<String, Value> = templates.into_iter().map(|path| (path, Value::Array(Vec::new()))).collect();
    let mut path = "";
    for (_, part) in yaml::parts(rendered) {
        let header = part.lines().next().unwrap_or_default();
        path = header.strip_prefix("# Source: ").unwrap_or(path);
        let stream = yaml::parse(part).map_err(|cause| error!("parseHelmChart: {path}: {}", cause.cause))?;
        for document in stream.documents.into_iter().filter(|document| !document.value.is_null()) {
            let is_placed = !namespace.is_empty() && is_templated(path);
            let object = if is_placed { in_namespace(document.value, namespace) } else { document.value };
            if let Value::Array(objects) = files.entry(path).or_insert_with(|| Value::Array(Vec::new())) {
                objects.push(object);
            }
        }
    }
    Ok(files)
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

/// Paths read `chart/templates/...` or `chart/crds/...`, with `charts/name/` in between for each level of subchart.
fn is_templated(path: &str) -> bool {
    path.split('/').skip(1).step_by(2).find(|folder| *folder != "charts") != Some("crds")
}
