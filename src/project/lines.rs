//! The line on which each key and each list item of a YAML document starts.

use std::collections::HashMap;

use libyaml_safer::{EventData as Event, Parser};

use crate::format::decode::catch_panic;

enum Open {
    /// With the key whose value comes next, if one has been read.
    Map(Option<String>),
    List(usize),
}

/// The JSON pointer to `key` inside `parent`.
pub fn child(parent: &str, key: &str) -> String {
    format!("{parent}/{}", key.replace('~', "~0").replace('/', "~1"))
}

/// By JSON pointer. The text has been parsed already, so whatever is not found here only costs a line number.
pub fn of(text: &str) -> HashMap<String, usize> {
    let (mut lines, mut open) = (HashMap::new(), Vec::<(String, Open)>::new());
    let mut parser = Parser::new();
    parser.set_input(text.as_bytes());
    while let Some(Ok(event)) = catch_panic(|| parser.parse()) {
        let (key, opens) = match event.data {
            Event::Scalar { value, .. } => (value, None),
            Event::Alias { anchor } => (anchor, None),
            Event::MappingStart { .. } => (String::new(), Some(Open::Map(None))),
            Event::SequenceStart { .. } => (String::new(), Some(Open::List(0))),
            Event::MappingEnd | Event::SequenceEnd => {
                open.pop();
                continue;
            }
            Event::StreamEnd => break,
            _ => continue,
        };
        let pointer = match open.last_mut() {
            None => String::new(),
            Some((parent, Open::List(next))) => child(parent, &std::mem::replace(next, *next + 1).to_string()),
            Some((parent, Open::Map(pending))) => match pending.take() {
                Some(key) => child(parent, &key),
                None => child(parent, pending.insert(key)),
            },
        };
        lines.entry(pointer.clone()).or_insert(event.start_mark.line as usize + 1);
        open.extend(opens.map(|opened| (pointer, opened)));
    }
    lines
}
