//! The part of Go's template language that names of files and of Tanka's fields use: fields, functions, pipes and `if`.

mod functions;

use std::str::FromStr;

use serde_json::Value;

use self::functions::{is_truthy, to_text};

#[derive(Clone, Debug)]
pub struct NameTemplate(Vec<Node>);

#[derive(Clone, Debug)]
enum Node {
    Text(String),
    Value(Term),
    If(Term, Vec<Node>, Vec<Node>),
}

#[derive(Clone, Debug)]
enum Term {
    Literal(Value),
    /// `.metadata.name`; no keys for `.` itself.
    Field(Vec<String>),
    Call(String, Vec<Term>),
}

/// Text, or what stands between `{{` and `}}`.
enum Piece<'a> {
    Text(&'a str),
    Action(&'a str),
}

/// No real name comes near this, and it bounds the recursion of the parser.
const LONGEST: usize = 2000;

impl FromStr for NameTemplate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > LONGEST {
            return Err(format!("the template is longer than {LONGEST} bytes"));
        }
        match block(&mut pieces(text)?.into_iter())? {
            (nodes, None) => Ok(Self(nodes)),
            (_, Some(closer)) => Err(format!("{{{{{closer}}}}} has no {{{{if}}}}")),
        }
    }
}

impl NameTemplate {
    /// A `/` in the template's own text makes a directory. One inside a value becomes `-`.
    pub fn render(&self, object: &Value, index: usize) -> Result<String, String> {
        render(&self.0, object, index, "-")
    }

    /// For a name that is no path, so that a `/` stays as it is.
    pub fn render_key(&self, object: &Value, index: usize) -> Result<String, String> {
        render(&self.0, object, index, "/")
    }
}

fn render(nodes: &[Node], object: &Value, index: usize, slash: &str) -> Result<String, String> {
    let one = |node: &Node| match node {
        Node::Text(text) => Ok(text.clone()),
        Node::Value(term) => Ok(to_text(&evaluate(term, object, index)?).replace('/', slash)),
        Node::If(condition, then, otherwise) => {
            render(if is_truthy(&evaluate(condition, object, index)?) { then } else { otherwise }, object, index, slash)
        }
    };
    nodes.iter().map(one).collect()
}

fn evaluate(term: &Term, object: &Value, index: usize) -> Result<Value, String> {
    match term {
        Term::Literal(value) => Ok(value.clone()),
        Term::Field(keys) => Ok(keys.iter().fold(object, |value, key| &value[key]).clone()),
        Term::Call(name, _) if name == "resourceIndex" => Ok(index.into()),
        Term::Call(name, arguments) => {
            let arguments = arguments.iter().map(|it| evaluate(it, object, index)).collect::<Result<Vec<_>, _>>()?;
            functions::call(name, &arguments).ok_or_else(|| format!("wrong arguments for {name} in the template"))
        }
    }
}

fn pieces(mut text: &str) -> Result<Vec<Piece<'_>>, String> {
    let mut pieces = Vec::new();
    while let Some((before, rest)) = text.split_once("{{") {
        let (action, after) = rest.split_once("}}").ok_or("a {{ is not closed")?;
        let (before, action) = action.strip_prefix("- ").map_or((before, action), |it| (before.trim_end(), it));
        let (action, after) = action.strip_suffix(" -").map_or((action, after), |it| (it, after.trim_start()));
        pieces.extend([Piece::Text(before), Piece::Action(action.trim())]);
        text = after;
    }
    pieces.push(Piece::Text(text));
    Ok(pieces)
}

/// The nodes up to an `else` or `end`, and that action.
fn block<'a>(pieces: &mut impl Iterator<Item = Piece<'a>>) -> Result<(Vec<Node>, Option<&'a str>), String> {
    let mut nodes = Vec::new();
    while let Some(piece) = pieces.next() {
        nodes.push(match piece {
            Piece::Text(text) => Node::Text(text.to_owned()),
            Piece::Action(action) if matches!(action.split(' ').next(), Some("else" | "end")) => {
                return Ok((nodes, Some(action)));
            }
            Piece::Action(action) => match action.strip_prefix("if ") {
                Some(condition) => conditional(condition, pieces)?,
                None => Node::Value(whole_pipeline(action)?),
            },
        });
    }
    Ok((nodes, None))
}

fn conditional<'a>(condition: &str, pieces: &mut impl Iterator<Item = Piece<'a>>) -> Result<Node, String> {
    let unclosed = || "an {{if}} has no {{end}}".to_owned();
    let (then, closer) = block(pieces)?;
    let otherwise = match closer.ok_or_else(unclosed)? {
        "end" => Vec::new(),
        "else" => Some(block(pieces)?).filter(|(_, closer)| *closer == Some("end")).ok_or_else(unclosed)?.0,
        other => vec![conditional(other.strip_prefix("else if ").ok_or_else(unclosed)?, pieces)?],
    };
    Ok(Node::If(whole_pipeline(condition)?, then, otherwise))
}

fn whole_pipeline(mut text: &str) -> Result<Term, String> {
    let term = pipeline(&mut text)?;
    if text.is_empty() { Ok(term) } else { Err(format!("unexpected {text}")) }
}

/// Commands joined by `|`. Each gets the value before it as its last argument.
fn pipeline(text: &mut &str) -> Result<Term, String> {
    let mut piped = None;
    loop {
        let mut terms = Vec::new();
        while let Some(term) = operand(text)? {
            terms.push(term);
        }
        terms.extend(piped);
        let mut terms = terms.into_iter();
        let command = match terms.next().ok_or("a value is missing")? {
            Term::Call(name, arguments) if arguments.is_empty() => Term::Call(name, terms.collect()),
            value if terms.len() == 0 => value,
            _ => return Err("only a function takes arguments".to_owned()),
        };
        let Some(rest) = text.strip_prefix('|') else { return Ok(command) };
        (*text, piped) = (rest, Some(command));
    }
}

fn operand(text: &mut &str) -> Result<Option<Term>, String> {
    *text = text.trim_start();
    let (term, rest) = match text.chars().next() {
        None | Some('|' | ')') => return Ok(None),
        Some('(') => {
            let mut inner = &text[1..];
            (pipeline(&mut inner)?, inner.strip_prefix(')').ok_or("a ( is not closed")?)
        }
        Some('`') => {
            let (raw, rest) = text[1..].split_once('`').ok_or("a ` is not closed")?;
            (Term::Literal(raw.into()), rest)
        }
        Some('"') => {
            let mut strings = serde_json::Deserializer::from_str(text).into_iter::<Value>();
            let string = strings.next().and_then(Result::ok).ok_or("a string is not valid")?;
            (Term::Literal(string), &text[strings.byte_offset()..])
        }
        Some(_) => {
            let (found, rest) =
                text.split_at(text.find(|c: char| c.is_whitespace() || "|()".contains(c)).unwrap_or(text.len()));
            (word(found)?, rest)
        }
    };
    *text = rest;
    Ok(Some(term))
}

fn word(word: &str) -> Result<Term, String> {
    if let Some(keys) = word.trim_start_matches('$').strip_prefix('.') {
        Ok(Term::Field(keys.split_terminator('.').map(str::to_owned).collect()))
    } else if functions::NAMES.contains(&word) {
        Ok(Term::Call(word.to_owned(), Vec::new()))
    } else {
        let unknown = |_| format!("{word} is unsupported; use fields, if, and {}", functions::NAMES.join(", "));
        serde_json::from_str(word).map(Term::Literal).map_err(unknown)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn templates_render_as_in_go() {
        let object =
            json!({"apiVersion": "apps/v1", "kind": "Job", "metadata": {"name": "a:b", "labels": {"x/y": "z"}}});
        let cases = [
            (crate::report::export::DEFAULT_NAME, "apps-v1.Job-default.a:b"),
            (r#"{{ .kind | lower }}/{{ .metadata.name | replace ":" "_" | upper }}"#, "job/A_B"),
            (r#"{{printf "%03d-%s" (resourceIndex .) .kind}}"#, "007-Job"),
            (r#"{{index .metadata.labels "x/y"}} {{- or .metadata.namespace `none` -}} ."#, "znone."),
            (r#"{{if .metadata.namespace}}a{{else if eq .kind "Pod" "Job"}}b{{else}}c{{end}}"#, "b"),
            (r#"{{if not (hasPrefix "apps" .apiVersion)}}a{{end}}{{trunc 2 .kind | trimSuffix "o"}}"#, "J"),
            (r#"{{snakecase "a-b:-c"}}"#, "a_b:-c"),
            ("{{.metadata.namespace}}", "<no value>"),
            (r#"{{print .kind "_" 1 2 | snakecase}} {{kebabcase "HTTPRoute_k8s"}}"#, "job_1_2 http-route-k-8s"),
        ];
        for (template, expected) in cases {
            assert_eq!(template.parse::<NameTemplate>().unwrap().render(&object, 7).unwrap(), expected);
        }
    }

    #[test]
    fn malformed_templates_are_errors() {
        for template in
            ["{{", "{{}}", "{{end}}", "{{if .a}}", "{{(.a}}", "{{.a)}}", "{{.a .b}}", "{{nope .a}}", "{{\"}}"]
        {
            assert!(template.parse::<NameTemplate>().is_err(), "{template}");
        }
    }
}
