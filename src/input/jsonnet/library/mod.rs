//! The native functions behind `kubecfg.libsonnet`, with the parameter names that kubecfg gives them.

mod helm;
mod images;
mod re2;
pub mod tanka;

use std::rc::Rc;

use jrsonnet_evaluator::function::FuncVal;
use jrsonnet_evaluator::{Error, Result, Val, bail, error};
use serde_json::Value;

use super::convert::from_json;
use super::native::{Arguments, native};
use super::settings::Settings;
use crate::format::decode::SyntaxError;
use crate::format::decode::{json, yaml};
use crate::format::encode;
use crate::input::fetch::Reader;

pub fn natives(settings: &Settings, reader: &Rc<Reader>) -> Vec<FuncVal> {
    let resolver = images::Resolver::new(settings, reader);
    let for_helm = reader.clone();
    let (matching, substituting) = (re2::Cache::default(), re2::Cache::default());
    vec![
        native("parseJson(json)", |args| parse_json(&args.string(0)?)),
        native("parseYaml(yaml)", |args| from_json(&parse_yaml(&args.string(0)?)?.into())),
        native("manifestJson(json, indent)", |args| {
            Ok(Val::string(encode::json(&args.json(0)?, args.indentation(1)?)))
        }),
        native("manifestYaml(json)", |args| Ok(Val::string(encode::yaml_v2(&args.json(0)?)))),
        native("escapeStringRegex(str)", |args| Ok(Val::string(re2::escape(&args.string(0)?)))),
        native("regexMatch(regex, string)", move |args| {
            Ok(Val::Bool(matching.compile(args.string(0)?)?.is_match(&args.string(1)?)))
        }),
        native("regexSubst(regex, src, repl)", move |args| {
            let (regex, text) = (substituting.compile(args.string(0)?)?, args.string(1)?);
            Ok(Val::string(&*regex.replace_all(&text, args.string(2)?.as_str())))
        }),
        native("resolveImage(image)", move |args| {
            let image = args.string(0)?;
            resolver.resolve(&image).map(Val::string)
        }),
        native("parseHelmChart(chartData, releaseName, namespace, values, capabilities?)", move |args| {
            helm::render(args, &for_helm)
        }),
        native("validateJSONSchema(obj, schema)", validate),
    ]
}

pub fn parse_json(text: &str) -> Result<Val> {
    match json::parse(text).map_err(|error| unparsed("parseJson", &error))?.as_slice() {
        [only] => from_json(&only.value),
        found => bail!("parseJson: the text must hold one JSON value, and holds {}", found.len()),
    }
}

/// The documents as kubectl counts them. It takes a `---` with no text before it for the first line of a document.
fn parse_yaml(text: &str) -> Result<Vec<Value>> {
    let mut parts = yaml::parts(text);
    let mut follows_gap = false;
    parts.retain(|(_, part)| {
        follows_gap = part.is_empty() && !follows_gap;
        !follows_gap
    });
    parse_yaml_parts(&parts)
}

/// A part without a value gives `null`.
pub fn parse_yaml_parts(parts: &[(usize, &str)]) -> Result<Vec<Value>> {
    let mut documents = Vec::new();
    for (first_line, part) in parts {
        let stream = yaml::parse(part).map_err(|mut error| {
            error.line += first_line - 1;
            unparsed("parseYaml", &error)
        })?;
        if stream.documents.is_empty() {
            documents.push(Value::Null);
        }
        documents.extend(stream.documents.into_iter().map(|document| document.value));
    }
    Ok(documents)
}

fn unparsed(function: &str, error: &SyntaxError) -> Error {
    error!("{function}: line {} of the text: {}", error.line, error.cause)
}

fn validate(args: Arguments) -> Result<Val> {
    let (value, schema) = (args.json(0)?, args.json(1)?);
    let validator = jsonschema::validator_for(&schema)
        .map_err(|cause| error!("validateJSONSchema: the schema is invalid: {cause}"))?;
    // Masked, because the value may be a Secret's.
    let describe = |cause: jsonschema::ValidationError| format!("at '{}': {}", cause.instance_path(), cause.masked());
    let causes: Vec<String> = validator.iter_errors(&value).map(describe).collect();
    if !causes.is_empty() {
        bail!("validateJSONSchema: the object is invalid against the schema: {}", crate::problem::some_of(causes));
    }
    Ok(Val::Bool(true))
}
