//! YAML as kubectl reads it. The parser gives events; scalars, keys, aliases and merges get their meaning here.

use std::borrow::Cow;
use std::collections::HashMap;

use base64::Engine;
use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError, StrInput, Tag};
use serde_json::{Map, Value};

use super::documents::{Document, SyntaxError};
use super::limits::{self, MAP_WEIGHT, VALUE_WEIGHT};
use super::text::line_at;
use crate::encode::dialect::{self, Plain};
use crate::encode::number;

type Result<T> = std::result::Result<T, SyntaxError>;

pub struct Stream {
    /// An empty document is `null`.
    pub documents: Vec<Document>,
    /// Each key that a map repeats with another value, and its line.
    pub overridden: Vec<(String, usize)>,
}

pub fn parse(text: &str) -> Result<Stream> {
    refuse_control_characters(text)?;
    let text = as_kubectl_splits(text);
    let options = granit_parser::options! {
        emit_comments: false,
        flow_nesting_limit: limits::NESTING + 1,
        block_nesting_limit: limits::NESTING + 1,
    };
    let mut reader = Reader {
        parser: Parser::new_from_str_with_options(&text, options),
        line: 1,
        anchors: HashMap::new(),
        weight: 0,
        deepest: 0,
        alias_budget: limits::ALIAS_BYTES.saturating_add(text.len().saturating_mul(limits::ALIAS_BYTES_PER_BYTE)),
        overridden: Vec::new(),
    };
    let mut documents = Vec::new();
    loop {
        match reader.next()? {
            Event::StreamEnd { .. } => return Ok(Stream { documents, overridden: reader.overridden }),
            Event::DocumentStart { .. } => {
                reader.anchors.clear();
                let event = reader.next()?;
                documents.push(Document { line: reader.line, value: reader.node(event, 0)? });
            }
            _ => {}
        }
    }
}

/// The pieces that kubectl cuts a stream into, each with its first line. A `---` ends a piece that has any text, and
/// is otherwise the first line of one.
pub fn parts(text: &str) -> Vec<(usize, &str)> {
    let mut parts = Vec::new();
    let (mut start, mut first_line, mut end) = (0, 1, 0);
    for (index, line) in text.split_inclusive('\n').enumerate() {
        let is_separator =
            line.strip_prefix("---").is_some_and(|rest| rest.trim().is_empty() || rest.trim().starts_with('#'));
        if is_separator && end > start {
            parts.push((first_line, &text[start..end]));
            (start, first_line) = (end + line.len(), index + 2);
        }
        end += line.len();
    }
    parts.extend((end > start).then(|| (first_line, &text[start..])));
    parts
}

fn refuse_control_characters(text: &str) -> Result<()> {
    match text.bytes().position(|byte| byte.is_ascii_control() && !matches!(byte, b'\t' | b'\n' | b'\r')) {
        // The parser would take a NUL for the end of the file, and lose the objects after it.
        Some(at) => Err(SyntaxError::new("invalid YAML: a control character", line_at(text.as_bytes(), at))),
        None => Ok(()),
    }
}

/// kubectl cuts a file at each `---` before it parses, so a comment may touch the dashes, and each part may have its
/// own byte order mark, as files that were joined with `cat` do.
fn as_kubectl_splits(text: &str) -> Cow<'_, str> {
    let mut text = Cow::Borrowed(text);
    for (found, meant) in [("\n\u{feff}", "\n"), ("\n---#", "\n--- #")] {
        if text.contains(found) {
            text = text.replace(found, meant).into();
        }
    }
    if text.starts_with("---#") { text.replacen('#', " #", 1).into() } else { text }
}

struct Anchored {
    value: Value,
    weight: usize,
    height: usize,
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    /// Where the latest event starts.
    line: usize,
    anchors: HashMap<usize, Anchored>,
    /// The memory of all that was read so far.
    weight: usize,
    /// The deepest level reached inside the current node.
    deepest: usize,
    alias_budget: usize,
    overridden: Vec<(String, usize)>,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Result<Event<'a>> {
        let next = self.parser.next_event().ok_or_else(|| self.error("the text ends early"))?;
        let (event, span) = next.map_err(|error| describe(&error))?;
        self.line = span.start.line();
        Ok(event)
    }

    fn error(&self, cause: &str) -> SyntaxError {
        SyntaxError::new(format!("invalid YAML: {cause}"), self.line)
    }

    fn node(&mut self, event: Event<'a>, depth: usize) -> Result<Value> {
        let anchor = event.anchor_id();
        let (weight_before, deepest_before) = (self.weight, std::mem::replace(&mut self.deepest, depth));
        self.weight += VALUE_WEIGHT;
        let value = match event {
            Event::Scalar { value, style, tag, .. } => {
                self.weight += value.len();
                scalar(value, style, tag.as_deref()).map_err(|cause| self.error(cause))?
            }
            Event::Alias { anchor_id, .. } => self.alias(anchor_id, depth)?,
            Event::SequenceStart { .. } => self.sequence(depth + 1)?,
            Event::MappingStart { .. } => self.mapping(depth + 1)?,
            _ => return Err(self.error("a value is missing")),
        };
        if let Some(anchor) = anchor {
            let (weight, height) = (self.weight - weight_before, self.deepest - depth);
            self.spend(weight)?;
            self.anchors.insert(anchor, Anchored { value: value.clone(), weight, height });
        }
        self.deepest = self.deepest.max(deepest_before);
        Ok(value)
    }

    fn alias(&mut self, anchor: usize, depth: usize) -> Result<Value> {
        let Some(&Anchored { weight, height, .. }) = self.anchors.get(&anchor) else {
            return Err(self.error("an alias stands inside its own anchor"));
        };
        self.reach(depth + height)?;
        self.spend(weight)?;
        self.weight += weight;
        Ok(self.anchors[&anchor].value.clone())
    }

    fn spend(&mut self, weight: usize) -> Result<()> {
        self.alias_budget = self.alias_budget.checked_sub(weight).ok_or_else(|| {
            let (fixed, factor) = (limits::ALIAS_BYTES >> 20, limits::ALIAS_BYTES_PER_BYTE);
            let cause = format!("aliases expand past the limit of {fixed} MiB plus {factor} times the file's size");
            SyntaxError::new(cause, self.line)
        })?;
        Ok(())
    }

    fn reach(&mut self, depth: usize) -> Result<()> {
        self.deepest = self.deepest.max(depth);
        if depth > limits::NESTING { Err(SyntaxError::new(limits::too_deep(), self.line)) } else { Ok(()) }
    }

    fn sequence(&mut self, depth: usize) -> Result<Value> {
        self.reach(depth)?;
        let mut items = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd { .. } => return Ok(Value::Array(items)),
                event => items.push(self.node(event, depth)?),
            }
        }
    }

    fn mapping(&mut self, depth: usize) -> Result<Value> {
        self.reach(depth)?;
        self.weight += MAP_WEIGHT;
        let mut map = Map::new();
        let mut has_merged = false;
        loop {
            let event = self.next()?;
            let line = self.line;
            let key = match event {
                Event::MappingEnd { .. } => return Ok(Value::Object(map)),
                event if is_merge_key(&event) => None,
                event => Some(self.key(event, depth)?),
            };
            let event = self.next()?;
            let value = self.node(event, depth)?;
            match key.map(|key| map.entry(key)) {
                Some(serde_json::map::Entry::Occupied(mut entry)) => {
                    if entry.insert(value) != *entry.get() && !has_merged {
                        self.overridden.push((entry.key().clone(), line));
                    }
                }
                Some(vacant) => _ = vacant.or_insert(value),
                None => {
                    has_merged = true;
                    merge(&mut map, value)
                        .ok_or_else(|| SyntaxError::new("invalid YAML: `<<` needs a map or a list of maps", line))?;
                }
            }
        }
    }

    fn key(&mut self, event: Event<'a>, depth: usize) -> Result<String> {
        let line = self.line;
        let plain = match &event {
            Event::Scalar { value, style, tag: None, anchor_id: 0, .. } if style.is_plain() => dialect::resolve(value),
            _ => Plain::Text,
        };
        if let Plain::Float(float) = plain {
            return Ok(float_key(float));
        }
        match self.node(event, depth)? {
            Value::String(key) => Ok(key),
            Value::Number(key) if key.is_f64() => Ok(float_key(key.as_f64().unwrap_or_default())),
            key @ (Value::Bool(_) | Value::Number(_)) => Ok(key.to_string()),
            Value::Null => Err(SyntaxError::new("invalid YAML: a key is empty or null", line)),
            Value::Array(_) | Value::Object(_) => Err(SyntaxError::new("invalid YAML: a key is a map or a list", line)),
        }
    }
}

/// kubectl rounds such a key to 32 bits.
fn float_key(float: f64) -> String {
    match float as f32 {
        f32::INFINITY => ".inf".to_owned(),
        f32::NEG_INFINITY => "-.inf".to_owned(),
        short if short.is_nan() => ".nan".to_owned(),
        short => number::general(&format!("{short:e}"), 6),
    }
}

fn is_merge_key(event: &Event) -> bool {
    let Event::Scalar { value, style, tag, .. } = event else { return false };
    value == "<<" && tag.as_deref().map_or(style.is_plain(), |tag| core_type(tag).as_deref() == Some("merge"))
}

/// Unlike the YAML standard, kubectl lets a merge replace the keys above it. Among several sources the first wins.
fn merge(map: &mut Map<String, Value>, sources: Value) -> Option<()> {
    let sources = if let Value::Array(sources) = sources { sources } else { vec![sources] };
    for source in sources.into_iter().rev() {
        let Value::Object(source) = source else { return None };
        map.extend(source);
    }
    Some(())
}

fn core_type(tag: &Tag) -> Option<Cow<'_, str>> {
    tag.suffix_in_namespace("tag:yaml.org,2002:")
}

fn scalar(text: Cow<str>, style: ScalarStyle, tag: Option<&Tag>) -> std::result::Result<Value, &'static str> {
    let plain = match tag.map(core_type) {
        None if style.is_plain() => dialect::resolve(&text),
        None => Plain::Text,
        Some(name) => match (name.as_deref().unwrap_or_default(), dialect::resolve(&text)) {
            ("binary", _) => return binary(&text),
            ("float", Plain::Integer(whole)) => Plain::Float(whole as f64),
            ("null", plain @ Plain::Null)
            | ("bool", plain @ Plain::Bool(_))
            | ("int", plain @ Plain::Integer(_))
            | ("float", plain @ Plain::Float(_)) => plain,
            ("null" | "bool" | "int" | "float", _) => return Err("a value does not fit its `!!` tag"),
            _ => Plain::Text,
        },
    };
    let float = |float| number::from_float(float).ok_or("JSON has no infinity and no NaN, so quote the value");
    match plain {
        Plain::Null => Ok(Value::Null),
        Plain::Bool(flag) => Ok(flag.into()),
        Plain::Integer(whole) => i64::try_from(whole).map_or_else(|_| float(whole as f64), |whole| Ok(whole.into())),
        Plain::Float(value) => float(value),
        Plain::Text => Ok(Value::String(text.into_owned())),
    }
}

fn binary(text: &str) -> std::result::Result<Value, &'static str> {
    let bytes = base64::engine::general_purpose::STANDARD.decode(text.replace(['\n', '\r'], ""));
    Ok(String::from_utf8_lossy(&bytes.map_err(|_| "a `!!binary` value is not base64")?).into())
}

fn describe(error: &ScanError) -> SyntaxError {
    let (line, column) = (error.marker().line(), error.marker().col() + 1);
    let cause = match error.kind() {
        ErrorKind::RecursionLimitExceeded => return SyntaxError::new(limits::too_deep(), line),
        // The parser's own words quote the character.
        ErrorKind::UnexpectedCharacter { .. } => "a value starts with a character that needs quotes".to_owned(),
        ErrorKind::UnknownAnchor => "an alias names no anchor, or a value that starts with `*` needs quotes".to_owned(),
        _ => error.info(),
    };
    SyntaxError::new(format!("invalid YAML: {cause} (column {column})"), line)
}
