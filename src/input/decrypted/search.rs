//! Searches text for decrypted values: as they are, in base64, and escaped for a URL.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::object::secret::fields::HIDDEN;

/// A value of this length is not in a field by chance.
const DISTINCTIVE: usize = 8;

/// How much of a value counts as a find.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    /// All of a distinctive value.
    Whole,
    /// Any run of a distinctive length, as after code has parsed or split the value, and all of a shorter value.
    Part,
}

pub struct Search {
    spellings: BTreeSet<String>,
    runs: OnceCell<HashSet<[u8; DISTINCTIVE]>>,
}

impl Search {
    pub fn new(values: &BTreeSet<String>) -> Self {
        let mut spellings = BTreeSet::new();
        for value in values {
            let quoted = Value::from(value.as_str()).to_string();
            spellings.extend([value.trim().to_owned(), quoted[1..quoted.len() - 1].to_owned()]);
            spellings.extend(value.lines().map(|line| line.trim().to_owned()).filter(|it| it.len() >= DISTINCTIVE));
            spellings.extend(from_base64(value).and_then(|decoded| String::from_utf8(decoded).ok()));
        }
        spellings.remove("");
        Self { spellings, runs: OnceCell::new() }
    }

    pub fn is_in(&self, text: &str, extent: Extent) -> bool {
        !self.places(text, extent).is_empty()
    }

    /// Whether `text` is too short to be a run, and is a word of a value.
    pub fn has_word(&self, text: &str) -> bool {
        (1..DISTINCTIVE).contains(&text.len()) && self.spellings.iter().any(|it| words(it, text).next().is_some())
    }

    pub fn scrub(&self, text: &str) -> String {
        let mut is_secret = vec![false; text.len()];
        self.places(text, Extent::Part).into_iter().for_each(|place| is_secret[place].fill(true));
        let (mut scrubbed, mut was_hidden) = (String::new(), false);
        for (at, character) in text.char_indices() {
            let is_hidden = is_secret[at..at + character.len_utf8()].contains(&true);
            match (is_hidden, was_hidden) {
                (false, _) => scrubbed.push(character),
                (true, false) => scrubbed.push_str(HIDDEN),
                (true, true) => {}
            }
            was_hidden = is_hidden;
        }
        scrubbed
    }

    /// The bytes of `text` that spell a value. A word in base64 or with escapes counts as a whole.
    fn places(&self, text: &str, extent: Extent) -> Vec<Range<usize>> {
        let mut places = self.plain_places(text.as_bytes(), extent);
        let holds_value = |decoded: &[u8]| !self.plain_places(decoded, extent).is_empty();
        let encoded = split(text, |c| !c.is_ascii_alphanumeric() && !"+/".contains(c));
        places.extend(encoded.filter(|word| from_base64(&text[word.clone()]).is_some_and(|it| holds_value(&it))));
        let unescape = |word: &str| percent_encoding::percent_decode_str(word).collect::<Vec<u8>>();
        let holds_escaped = |word: &str| {
            word.contains(['%', '+']) && [word, &word.replace('+', " ")].iter().any(|it| holds_value(&unescape(it)))
        };
        places.extend(split(text, char::is_whitespace).filter(|word| holds_escaped(&text[word.clone()])));
        places
    }

    fn plain_places(&self, bytes: &[u8], extent: Extent) -> Vec<Range<usize>> {
        let (long, short) = (|it: &&String| it.len() >= DISTINCTIVE, |it: &&String| it.len() < DISTINCTIVE);
        let mut places = Vec::new();
        if extent == Extent::Part {
            let runs = self.runs.get_or_init(|| {
                let runs = self.spellings.iter().flat_map(|value| value.as_bytes().windows(DISTINCTIVE));
                runs.filter(|run| !run.trim_ascii().is_empty()).filter_map(|run| run.try_into().ok()).collect()
            });
            let shared = bytes.windows(DISTINCTIVE).enumerate().filter(|(_, run)| runs.contains(*run));
            places.extend(shared.map(|(at, _)| at..at + DISTINCTIVE));
        }
        match (extent, str::from_utf8(bytes)) {
            (Extent::Whole, _) => {
                let text = String::from_utf8_lossy(bytes);
                let is_found = self.spellings.iter().filter(long).any(|value| text.contains(value.as_str()));
                places.extend(is_found.then_some(0..bytes.len()));
            }
            (Extent::Part, Ok(text)) => {
                places.extend(self.spellings.iter().filter(short).flat_map(|value| words(text, value)));
            }
            // Most words decode as base64, to noise in which a short value turns up by chance.
            (Extent::Part, Err(_)) => {}
        }
        places
    }
}

/// Where `word` stands in `text` as a word of its own.
fn words<'a>(text: &'a str, word: &'a str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices(word).map(|(at, word)| at..at + word.len()).filter(|place| {
        !text[..place.start].ends_with(char::is_alphanumeric) && !text[place.end..].starts_with(char::is_alphanumeric)
    })
}

/// The places of the pieces between separators.
fn split(text: &str, is_separator: fn(char) -> bool) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    text.match_indices(is_separator).chain([(text.len(), "")]).filter_map(move |(at, separator)| {
        let piece = std::mem::replace(&mut start, at + separator.len())..at;
        (!piece.is_empty()).then_some(piece)
    })
}

fn from_base64(text: &str) -> Option<Vec<u8>> {
    let bare = text.trim_end_matches('=');
    BASE64_STANDARD.decode(format!("{bare}{}", "=".repeat(bare.len().wrapping_neg() % 4))).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_loses_a_value_in_every_spelling_that_a_field_is_searched_for() {
        let search = Search::new(&["p@ss", r#"{"tok":"correct-hörse"}"#].map(str::to_owned).into());
        for (text, expected) in [
            (r#"bad {"pw": "cEBzcw=="}"#, r#"bad {"pw": "(hidden)=="}"#),
            ("bad db://me:p%40ss@host now", "bad (hidden) now"),
            ("bad u:correct-hörse@h, p@ss", "bad u:(hidden)@h, (hidden)"),
            ("a p@ssage", "a p@ssage"),
        ] {
            assert_eq!(search.scrub(text), expected);
            assert_eq!(search.is_in(text, Extent::Part), text != expected);
        }
    }
}
