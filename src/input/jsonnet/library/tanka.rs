//! The native functions that Tanka has and kubecfg lacks, and Tanka's own `parseYaml`.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use jrsonnet_evaluator::function::FuncVal;
use jrsonnet_evaluator::{Result, Val, bail, error};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::format::decode::yaml;
use crate::format::encode::dialect::Version;
use crate::format::encode::{self, NameTemplate};
use crate::input::external::ChartUse;
use crate::input::external::chart_files::Files;
use crate::input::external::helm::{self, Capabilities, Template};
use crate::input::external::scratch::Scratch;
use crate::input::fetch::{Location, Reader, charts};
use crate::input::jsonnet::convert::from_json;
use crate::input::jsonnet::native::{Arguments, native};
use crate::object::entries;
use crate::problem::Problem;

const DEFAULT_NAME_FORMAT: &str = r#"{{ print .kind "_" .metadata.name | snakecase }}"#;

pub fn natives(reader: &Rc<Reader>) -> Vec<FuncVal> {
    let (for_helm, for_kustomize) = (reader.clone(), reader.clone());
    vec![
        native("parseYaml(yaml)", |args| from_json(&documents("parseYaml", &args.string(0)?)?.into())),
        native("manifestJsonFromJson(json, indent)", |args| {
            let (text, indent) = (args.string(0)?, args.indentation(1)?);
            json("manifestJsonFromJson", &text).map(|_| Val::string(encode::indent_json(&text, indent)))
        }),
        native("manifestYamlFromJson(json)", |args| {
            json("manifestYamlFromJson", &args.string(0)?).map(|value| Val::string(encode::yaml_v3(&value)))
        }),
        native("sha256(str)", |args| Ok(Val::string(encode::sha256(args.string(0)?.as_str())))),
        native("helmTemplate(name, chart, opts)", move |args| helm_template(args, &for_helm)),
        native("kustomizeBuild(path, opts)", move |args| kustomize_build(args, &for_kustomize)),
    ]
}

fn json(function: &str, text: &str) -> Result<Value> {
    let parsed = crate::format::decode::json::parse(text).map_err(|error| error!("{function}: {}", error.cause))?;
    match <[_; 1]>::try_from(parsed) {
        Ok([only]) => Ok(only.value),
        Err(found) => bail!("{function}: the text must hold one JSON value, and holds {}", found.len()),
    }
}

fn documents(function: &str, text: &str) -> Result<Vec<Value>> {
    let stream = yaml::parse_as(text, Version::V3)
        .map_err(|error| error!("{function}: line {} of the text: {}", error.line, error.cause))?;
    Ok(stream.documents.into_iter().map(|document| document.value).collect())
}

/// The options of both programs. As in Go's JSON, the case of a name does not count, and `null` is no value.
struct Options {
    function: &'static str,
    given: Value,
}

impl Options {
    fn of(function: &'static str, args: Arguments, index: usize) -> Result<Self> {
        args.object(index)?;
        Ok(Self { function, given: args.json(index)? })
    }

    fn get<'a, T: Deserialize<'a>>(&'a self, name: &str, wanted: &str) -> Result<Option<T>> {
        let found = entries(&self.given).filter(|(key, value)| key.eq_ignore_ascii_case(name) && !value.is_null());
        let read = |(_, value)| T::deserialize(value).map_err(|_| error!("{}: {name} must be {wanted}", self.function));
        found.last().map(read).transpose()
    }

    fn text(&self, name: &str) -> Result<Option<&str>> {
        Ok(self.get::<&str>(name, "a string")?.filter(|text| !text.is_empty()))
    }

    /// Where `path` is on disk, and its name for messages. Even an absolute one starts at the calling file.
    fn locate(&self, path: &str, reader: &Reader) -> Result<(PathBuf, String)> {
        let Some(caller) = self.text("calledFrom")? else {
            bail!("{}: opts.calledFrom is not set; give it std.thisFile", self.function)
        };
        let directory = reader.base.join(Path::new(caller).parent().unwrap_or(Path::new("")));
        let Ok(Location::File(found)) = Location::File(directory).join(&format!("./{path}")) else {
            bail!("{}: the path must be that of a local file or directory", self.function)
        };
        let name = reader.name(&Location::File(found.clone()));
        reader.admit(&reader.on_disk(&found)).map_err(|refusal| error!("{}", refusal.what))?;
        match reader.on_disk(&found) {
            found if found.exists() => Ok((found, name)),
            _ => bail!("{}: there is nothing at {name}; the path starts at the file that calls it", self.function),
        }
    }

    /// The objects of a program's output, each under the name that `nameFormat` gives it.
    fn by_name(&self, output: &str) -> Result<Val> {
        let invalid = |cause| error!("{}: nameFormat: {cause}", self.function);
        let format: NameTemplate = self.text("nameFormat")?.unwrap_or(DEFAULT_NAME_FORMAT).parse().map_err(invalid)?;
        let mut objects = Map::new();
        for object in documents(self.function, output)?.into_iter().filter(|it| entries(it).next().is_some()) {
            let name = format.render_key(&object, objects.len()).map_err(invalid)?;
            if objects.insert(name.clone(), object).is_some() {
                bail!("{}: two objects get the name {name:?}; set a nameFormat that tells them apart", self.function);
            }
        }
        from_json(&objects.into())
    }
}

fn helm_template(args: Arguments, reader: &Reader) -> Result<Val> {
    let (release, options) = (args.string(0)?, Options::of("helmTemplate", args, 2)?);
    let (chart, _) = options.locate(&args.string(1)?, reader)?;
    let mut flags = Vec::new();
    let switches = [
        ("includeCRDs", false, "--include-crds=false"),
        ("skipTests", true, "--skip-tests"),
        ("noHooks", true, "--no-hooks"),
    ];
    for (name, value, flag) in switches {
        flags.extend((options.get(name, "a boolean")? == Some(value)).then_some(flag));
    }
    let capabilities = Capabilities {
        kube_version: options.text("kubeVersion")?.map(str::to_owned),
        api_versions: options.get("apiVersions", "an array of strings")?.unwrap_or_default(),
    };
    let namespace = options.text("namespace")?.unwrap_or("default");
    let values: Map<String, Value> = options.get("values", "an object")?.unwrap_or_default();

    let render = || {
        let view = reader.admit_folder(&chart)?;
        let chart = view.as_ref().map_or(&*chart, |view| view.path());
        // What cannot be read is left for helm to report.
        let files = Files::read(chart);
        files.iter().try_for_each(|files| charts::check(chart, files, reader))?;
        let scratch = Scratch::new()?;
        let values_files = &[scratch.write("values.yaml", encode::yaml(&values.into()))?];
        let request = Template { chart, release: &release, namespace, values_files, capabilities };
        let (output, files) = (helm::template_text(&request, &flags, &reader.runner())?, files?);
        let objects = yaml::parse(&output).map(|it| it.documents).unwrap_or_default();
        let mut arguments = options.given.clone();
        // It is where the checkout happens to be.
        arguments
            .as_object_mut()
            .into_iter()
            .for_each(|it| it.retain(|key, _| !key.eq_ignore_ascii_case("calledFrom")));
        reader.note_chart(ChartUse::new(&files, &json!([*release, arguments]), objects.iter().map(|it| &it.value)));
        Ok::<_, Problem>(output)
    };
    options.by_name(&render().map_err(|it| error!("helmTemplate: {}", it.what))?)
}

fn kustomize_build(args: Arguments, reader: &Reader) -> Result<Val> {
    let options = Options::of("kustomizeBuild", args, 1)?;
    let (directory, name) = options.locate(&args.string(0)?, reader)?;
    let output = reader.kustomize(&directory, &name);
    options.by_name(&String::from_utf8_lossy(&output.map_err(|it| error!("kustomizeBuild: {}", it.what))?))
}
