//! One reading of a source: each path to inputs, each input to values, each value to objects.

use std::cell::OnceCell;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde_json::Value;

use super::directory::{self, Member};
use super::objects::Found;
use super::{STDIN, Source, collapse_duplicates};
use crate::decode::{Document, documents, json, sops, text};
use crate::external::kustomize;
use crate::fetch::{self, Location, Reader, is_jsonnet};
use crate::jsonnet::{self, Evaluator, Program};
use crate::limits;
use crate::object::{Manifest, Origin};
use crate::problem::{Failure, Problem, Result};

/// Past this many, more problems only hide the first.
const PROBLEMS_SHOWN: usize = 20;

/// A file or the like, with the name that messages give it.
struct Input {
    name: String,
    kind: Kind,
}

enum Kind {
    Stdin,
    Data(PathBuf),
    /// Text from a URL.
    Fetched(String),
    Kustomization(PathBuf),
    Jsonnet(Program),
}

/// What a source holds.
#[derive(Debug)]
pub struct Loaded {
    pub manifests: Vec<Manifest>,
    /// Each path argument that gave no objects, as it was typed. A URL has no credentials, `-` reads `stdin`, and
    /// inline code reads `--exec`.
    pub empty_paths: Vec<String>,
}

pub struct Loader {
    source: Source,
    reader: Rc<Reader>,
    evaluator: OnceCell<Result<Evaluator, Problem>>,
}

impl Loader {
    pub fn new(source: Source, reader: Reader) -> Self {
        Self { source, reader: Rc::new(reader), evaluator: OnceCell::new() }
    }

    pub fn objects(&self) -> Result<Loaded> {
        let (mut found, mut empty_paths) = (Found::new(self.reader.refuses_ciphertext()), Vec::new());
        for (path, inputs) in self.inputs()? {
            let known = found.manifests.len();
            for input in inputs {
                self.search(input, &mut found);
                if found.problems.len() >= PROBLEMS_SHOWN {
                    found.problems.truncate(PROBLEMS_SHOWN);
                    return Err(Failure(found.problems));
                }
            }
            empty_paths.extend((found.manifests.len() == known).then_some(path));
        }
        Failure::check(found.problems)?;
        Ok(Loaded { manifests: collapse_duplicates(found.manifests)?, empty_paths })
    }

    fn search(&self, input: Input, found: &mut Found) {
        let file = Origin::new(&input.name);
        match self.values(input) {
            Ok(values) => {
                values.into_iter().for_each(|(value, line)| found.search(value, Origin { line, ..file.clone() }))
            }
            // A broken library or flag fails each file that uses it in the same words.
            Err(problem) if found.problems.contains(&problem) => {}
            Err(problem) => found.problems.push(problem),
        }
    }

    pub fn value(&self, expression: Option<&str>, keys_only: bool) -> Result<Value> {
        let inputs: Vec<Input> = self.inputs()?.into_iter().flat_map(|(_, inputs)| inputs).collect();
        let Ok([input]) = <[Input; 1]>::try_from(inputs) else {
            return Err(Problem::new("eval takes exactly one input").hint("name one file, or give --exec CODE").into());
        };
        let name = input.name.clone();
        let program = match input.kind {
            Kind::Jsonnet(program) => program,
            _ => {
                let mut values: Vec<Value> = self.documents(input)?.into_iter().map(|found| found.value).collect();
                let value = if values.len() > 1 { Value::Array(values) } else { values.pop().unwrap_or_default() };
                if expression.is_none() && !keys_only && !self.source.jsonnet.has_overlay() {
                    return Ok(value);
                }
                Program::Value(value)
            }
        };
        Ok(self.evaluator()?.evaluate(program, &name, expression, keys_only)?)
    }

    /// What each path stands for, under a name that holds no credentials.
    fn inputs(&self) -> Result<Vec<(String, Vec<Input>)>> {
        let mut inputs = Vec::new();
        let mut problems = Vec::new();
        for path in &self.source.paths {
            match self.expand(path) {
                Ok(members) => {
                    let name = members.first().filter(|_| fetch::is_url(path) || path == STDIN).map(|it| &it.name);
                    inputs.push((name.unwrap_or(path).clone(), members));
                }
                Err(problem) => problems.push(problem),
            }
        }
        if let Some(code) = &self.source.code {
            let input = Input { name: "--exec".to_owned(), kind: Kind::Jsonnet(Program::Inline(code.clone())) };
            inputs.push((input.name.clone(), vec![input]));
        }
        Failure::check(problems).map(|()| inputs)
    }

    fn expand(&self, path: &str) -> Result<Vec<Input>, Problem> {
        if path == STDIN {
            return Ok(vec![Input { name: "stdin".to_owned(), kind: Kind::Stdin }]);
        }
        if path.is_empty() {
            // An unset shell variable must not come to mean the working directory.
            return Err(Problem::new("a path is empty").hint("write . for the working directory"));
        }
        match self.reader.base().join(path).map_err(Problem::new)? {
            Location::File(absolute) => self.expand_local(path, &absolute),
            remote => Ok(vec![self.fetch(remote)?]),
        }
    }

    fn expand_local(&self, path: &str, absolute: &Path) -> Result<Vec<Input>, Problem> {
        let (root, suffix) = match &self.reader.snapshot {
            None => (absolute.to_owned(), String::new()),
            Some(snapshot) => match snapshot.old(absolute) {
                Some(old) if old.symlink_metadata().is_err() => return Ok(Vec::new()),
                Some(old) => (old, format!("@{}", snapshot.git_ref)),
                None => {
                    let problem = Problem::new("the path lies outside the git repository of the first path").at(path);
                    return Err(problem.hint("give the earlier manifests with --previous PATH"));
                }
            },
        };
        let below = |base: &Path, member: &Path| match member.strip_prefix(&root) {
            Ok(rest) if member != root => base.join(rest),
            _ => base.to_owned(),
        };
        let name = |member: &Path| format!("{}{suffix}", below(Path::new(path), member).display());
        let members = match root.metadata().map_err(|error| unreadable(&name(&root), error))?.is_dir() {
            true => directory::members(&root).map_err(|(member, cause)| unreadable(&name(&member), cause))?,
            false => vec![Member::File(root.clone())],
        };
        let input = |member| match member {
            Member::Kustomization(directory) => Input { name: name(&directory), kind: Kind::Kustomization(directory) },
            Member::File(file) if is_jsonnet(&fetch::extension(&file)) => {
                Input { name: name(&file), kind: Kind::Jsonnet(Program::At(Location::File(below(absolute, &file)))) }
            }
            Member::File(file) => Input { name: name(&file), kind: Kind::Data(file) },
        };
        Ok(members.into_iter().map(input).collect())
    }

    fn fetch(&self, location: Location) -> Result<Input, Problem> {
        let (name, extension) = (self.reader.name(&location), location.extension());
        if is_jsonnet(&extension) {
            return Ok(Input { name, kind: Kind::Jsonnet(Program::At(location)) });
        }
        let text = text::decode(self.reader.read(&location).map_err(|error| unreadable(&name, error))?, &name)?;
        // kubecfg takes every URL for jsonnet, and kubectl for YAML or JSON.
        let is_data = fetch::is_data(&extension) || !jsonnet::is_well_formed(&text) || json::parse(&text).is_ok();
        Ok(Input { name, kind: if is_data { Kind::Fetched(text) } else { Kind::Jsonnet(Program::At(location)) } })
    }

    /// Each value of an input, overlay included, with its line if it has one.
    fn values(&self, input: Input) -> Result<Vec<(Value, Option<usize>)>, Problem> {
        let name = input.name.clone();
        let evaluate = |program| self.evaluator()?.evaluate(program, &name, None, false);
        if let Kind::Jsonnet(program) = input.kind {
            return Ok(vec![(evaluate(program)?, None)]);
        }
        let has_lines = !matches!(input.kind, Kind::Kustomization(_));
        let finish = |Document { value, line }| {
            let value = if self.source.jsonnet.has_overlay() { evaluate(Program::Value(value))? } else { value };
            Ok((value, has_lines.then_some(line)))
        };
        self.documents(input)?.into_iter().map(finish).collect()
    }

    fn documents(&self, Input { name, kind }: Input) -> Result<Vec<Document>, Problem> {
        let decode = |bytes: io::Result<Vec<u8>>| text::decode(bytes.map_err(|error| unreadable(&name, error))?, &name);
        let text = match kind {
            Kind::Stdin => decode(limits::read(io::stdin().lock(), 0))?,
            Kind::Data(path) => decode(fetch::read_file(&path))?,
            Kind::Fetched(text) => text,
            Kind::Kustomization(directory) => {
                text::decode(kustomize::build(&directory, &name, &self.reader.runner())?, &name)?
            }
            Kind::Jsonnet(_) => unreachable!("jsonnet has no documents"),
        };
        if self.reader.refuses_ciphertext() && sops::is_refused_file(text.as_bytes()) {
            return Err(sops::refusal().at(name));
        }
        let mut documents = documents::parse(&text, &name, &self.reader.warn)?;
        documents.retain(|document| !document.value.is_null());
        Ok(documents)
    }

    fn evaluator(&self) -> Result<&Evaluator, Problem> {
        let build = || Evaluator::new(&self.source.jsonnet, self.reader.clone());
        self.evaluator.get_or_init(build).as_ref().map_err(Clone::clone)
    }
}

fn unreadable(name: &str, cause: impl std::fmt::Display) -> Problem {
    Problem::new(format!("cannot read {name}: {cause}"))
}
