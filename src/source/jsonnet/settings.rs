//! What the command line tells jsonnet: search paths, variables and the overlay.

use std::path::Path;

use jrsonnet_evaluator::{SourcePath, Thunk, Val, with_state};
use serde_json::Value;

use super::convert::from_json_exactly;
use super::imports::Imports;
use super::syntax::is_identifier;
use crate::problem::Problem;
use crate::source::location::{extension, is_data};
use crate::source::{documents, text};

#[derive(Clone, Default)]
pub struct Settings {
    /// Library directories. The last one wins.
    pub search_paths: Vec<String>,
    /// Searched after the directories, in order.
    pub search_urls: Vec<String>,
    /// For `std.extVar`. Of two with one name, the last wins.
    pub external: Vec<Variable>,
    /// For a top-level function.
    pub arguments: Vec<Variable>,
    /// Code, which may start with `some.path=`.
    pub overlay: Option<Content>,
    /// Whether `resolveImage` asks the registry.
    pub resolves_images: bool,
    pub image_failure: ImageFailure,
}

/// What happens when an image cannot be resolved.
#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum ImageFailure {
    /// Keep the image as it is
    Ignore,
    /// Keep the image as it is, and say so
    #[default]
    Warn,
    /// Fail the run
    Error,
}

#[derive(Clone)]
pub struct Variable {
    pub name: String,
    pub content: Content,
    /// Jsonnet, rather than a string.
    pub is_code: bool,
}

#[derive(Clone)]
pub enum Content {
    Text(String),
    File(String),
}

impl Variable {
    pub(super) fn value(&self, imports: &Imports) -> Result<Thunk<Val>, Problem> {
        let source = match &self.content {
            Content::Text(text) if !self.is_code => return Ok(Thunk::evaluated(Val::string(text.as_str()))),
            Content::Text(code) => imports.inline(&format!("variable {}", self.name), code.clone(), true),
            Content::File(path) => imports.open_flag_file(path, self.is_code)?,
        };
        Ok(lazily(source, self.is_code))
    }
}

impl Settings {
    pub fn has_overlay(&self) -> bool {
        self.overlay.is_some()
    }

    /// The files that flags name.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        let variables = self.external.iter().chain(&self.arguments).map(|variable| &variable.content);
        variables.chain(&self.overlay).filter_map(|it| if let Content::File(path) = it { Some(&**path) } else { None })
    }

    pub(super) fn overlay(&self, imports: &Imports) -> Result<Option<Thunk<Val>>, Problem> {
        let Some(overlay @ (Content::Text(flag) | Content::File(flag))) = &self.overlay else { return Ok(None) };
        // As in kubecfg, `web.spec=CODE` means `{web+: {spec+: CODE}}`.
        let (path, given) = match flag.split_once('=') {
            Some((path, rest)) if path.split('.').all(is_identifier) => (path, rest),
            _ => ("", flag.as_str()),
        };
        let (code, is_data) = match overlay {
            Content::Text(_) => (given.to_owned(), false),
            Content::File(_) => file_as_code(given, imports)?,
        };
        let nest = |code: String, field: &str| format!("{{ {field}+: {code}\n}}");
        let code = path.rsplit_terminator('.').fold(code, nest);
        Ok(Some(lazily(imports.inline("the overlay", code, is_data), true)))
    }
}

/// A YAML or JSON overlay has no `+:`, so it is merged at every level.
fn file_as_code(path: &str, imports: &Imports) -> Result<(String, bool), Problem> {
    if !is_data(&extension(Path::new(path))) {
        return Ok((format!("import {}", Value::from(path)), false));
    }
    let mut found =
        documents::parse(&text::decode(imports.read_flag_file(path)?.1, path)?, path, &imports.reader.warn)?;
    found.retain(|document| !document.value.is_null());
    match found.as_slice() {
        [only] if let Err(error) = from_json_exactly(&only.value) => Err(Problem::new(error.error()).at(path)),
        [only] => Ok((format!("(import 'internal:///kubecfg.libsonnet').toOverlay({})", only.value), true)),
        _ => Err(Problem::new(format!("an overlay must be one document, and this has {}", found.len())).at(path)),
    }
}

fn lazily(source: SourcePath, is_code: bool) -> Thunk<Val> {
    Thunk!(move || with_state(|state| match is_code {
        true => state.import_resolved(source),
        false => state.import_resolved_str(source).map(Val::string),
    }))
}
