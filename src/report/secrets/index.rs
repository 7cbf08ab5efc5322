//! Finds many values in a text at once, at a cost that does not grow with their number.

use std::collections::BTreeSet;
use std::ops::{Bound, Range};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use serde_json::Value;

/// A shorter value is found only where it stands as a word of its own, or it would eat into every message.
const DISTINCTIVE: usize = 6;
/// An automaton needs tens of bytes for each byte of its patterns, so it gets only this much of each spelling.
const HEAD: usize = 16;

#[derive(Default)]
pub struct Index {
    /// Values that were added since the last search. A run that prints nothing gets no further than this.
    pending: Vec<String>,
    spellings: BTreeSet<Vec<u8>>,
    /// Usually one. Each has more than twice the patterns of the next.
    automata: Vec<Automaton>,
}

struct Automaton {
    heads: BTreeSet<Vec<u8>>,
    searcher: AhoCorasick,
}

impl Index {
    pub fn add(&mut self, values: Vec<String>) {
        self.pending.extend(values);
    }

    /// The byte ranges of `text` that hold a value. They may overlap.
    pub fn find(&mut self, text: &str) -> Vec<Range<usize>> {
        self.index_pending();
        let hits = self.automata.iter().flat_map(|automaton| automaton.searcher.find_overlapping_iter(text));
        let whole = hits.filter_map(|hit| match hit.len() {
            HEAD => {
                self.longest_at_start(&text.as_bytes()[hit.start()..]).map(|length| hit.start()..hit.start() + length)
            }
            _ => Some(hit.range()),
        });
        whole.filter(|range| range.len() >= DISTINCTIVE || is_word(text, range)).collect()
    }

    /// The ranges of `text` that hold at least the first `HEAD` bytes of a value, each as far as it agrees with one.
    pub fn find_starts(&mut self, text: &str) -> Vec<Range<usize>> {
        self.index_pending();
        let hits = self.automata.iter().flat_map(|automaton| automaton.searcher.find_overlapping_iter(text));
        let extend = |start: usize| start..text.floor_char_boundary(start + self.agreement(&text.as_bytes()[start..]));
        hits.filter(|hit| hit.len() == HEAD).map(|hit| extend(hit.start())).collect()
    }

    /// The end of a line, before any ellipsis, if it is the start of a value and too short for `find_starts`.
    pub fn cut_end(&mut self, line: &str) -> Option<Range<usize>> {
        self.index_pending();
        let end = line.trim_end_matches(['.', '…', ' ', '\u{fffd}']).len();
        let starts = (DISTINCTIVE..HEAD).rev().filter_map(|length| end.checked_sub(length));
        let mut ranges = starts.filter(|start| line.is_char_boundary(*start)).map(|start| start..end);
        ranges.find(|range| self.agreement(line[range.clone()].as_bytes()) == range.len())
    }

    /// How many bytes at the start of `text` are also the start of a spelling.
    fn agreement(&self, text: &[u8]) -> usize {
        let before = self.spellings.range::<[u8], _>((Bound::Unbounded, Bound::Included(text))).next_back();
        let after = self.spellings.range::<[u8], _>((Bound::Included(text), Bound::Unbounded)).next();
        let shared = |spelling: &Vec<u8>| spelling.iter().zip(text).take_while(|(a, b)| a == b).count();
        before.into_iter().chain(after).map(shared).max().unwrap_or(0)
    }

    /// An automaton cannot grow, so late values get one of their own, which takes in those of about its size. A
    /// pattern is thus rebuilt only a logarithmic number of times, however adding and searching alternate.
    fn index_pending(&mut self) {
        let mut heads = BTreeSet::new();
        for value in std::mem::take(&mut self.pending).into_iter().collect::<BTreeSet<_>>() {
            for spelling in spellings(&value).map(String::into_bytes) {
                let head = spelling[..spelling.len().min(HEAD)].to_vec();
                if self.spellings.insert(spelling) && !self.automata.iter().any(|it| it.heads.contains(&head)) {
                    heads.insert(head);
                }
            }
        }
        if heads.is_empty() {
            return;
        }
        while let Some(smallest) = self.automata.pop_if(|it| it.heads.len() <= 2 * heads.len()) {
            heads.extend(smallest.heads);
        }
        // This kind is the quickest to build, and messages are short.
        let searcher =
            AhoCorasick::builder().kind(Some(AhoCorasickKind::NoncontiguousNFA)).dense_depth(1).build(&heads);
        self.automata.push(Automaton { heads, searcher: searcher.expect("memory ends before two billion states") });
    }

    /// The length of the longest spelling, of at least `HEAD` bytes, that `text` starts with.
    fn longest_at_start(&self, mut text: &[u8]) -> Option<usize> {
        while text.len() >= HEAD {
            // Any spelling that `text` starts with is also a start of the last one that sorts no later than `text`.
            let last = self.spellings.range::<[u8], _>((Bound::Unbounded, Bound::Included(text))).next_back()?;
            if text.starts_with(last) {
                return Some(last.len()).filter(|length| *length >= HEAD);
            }
            text = &text[..last.iter().zip(text).take_while(|(a, b)| a == b).count()];
        }
        None
    }
}

/// A value and each of its longer lines: as they are, and quoted once or twice as JSON, with or without Go's escapes.
fn spellings(value: &str) -> impl Iterator<Item = String> {
    let lines = value.lines().map(str::trim).filter(|line| line.len() >= DISTINCTIVE);
    let parts: BTreeSet<&str> = lines.chain([value, value.trim()]).filter(|part| !part.is_empty()).collect();
    parts.into_iter().flat_map(|part| {
        if !part.bytes().any(|byte| byte < b' ' || matches!(byte, b'"' | b'\\' | b'<' | b'>' | b'&')) {
            return vec![part.to_owned()];
        }
        let once = quoted(part);
        let html_safe = once.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026");
        vec![quoted(&once), quoted(&html_safe), once, html_safe, part.to_owned()]
    })
}

fn quoted(text: &str) -> String {
    let json = Value::from(text).to_string();
    json[1..json.len() - 1].to_owned()
}

fn is_word(text: &str, range: &Range<usize>) -> bool {
    !text[..range.start].ends_with(char::is_alphanumeric) && !text[range.end..].starts_with(char::is_alphanumeric)
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    /// Few pieces, so that values share their starts, overlap and contain each other.
    fn random_text(random: &mut Rng) -> String {
        let pieces = ["a", "a", "b", " ", "é", "\n", "\"", "<", "aaaaaaa", "aaaaaaaaaaaaaaa"];
        (0..random.usize(..8)).map(|_| pieces[random.usize(..pieces.len())]).collect()
    }

    fn naive(values: &[String], text: &str) -> BTreeSet<usize> {
        let mut hidden = BTreeSet::new();
        for spelling in values.iter().flat_map(|value| spellings(value)) {
            let starts = text.char_indices().map(|(at, _)| at).filter(|at| text[*at..].starts_with(&spelling));
            let ranges = starts.map(|start| start..start + spelling.len());
            hidden.extend(ranges.filter(|range| range.len() >= DISTINCTIVE || is_word(text, range)).flatten());
        }
        hidden
    }

    #[test]
    fn the_index_finds_exactly_what_a_naive_search_does() {
        for seed in 0..150 {
            let (random, mut index, mut values) = (&mut Rng::with_seed(seed), Index::default(), Vec::new());
            for _ in 0..8 {
                let added: Vec<String> = (0..random.usize(..3)).map(|_| random_text(random)).collect();
                values.extend(added.clone());
                index.add(added);
                let echo = random.choice(&values).cloned().unwrap_or_default();
                let text =
                    [random_text(random), quoted(&echo), random_text(random), echo, random_text(random)].concat();
                let found: BTreeSet<usize> = index.find(&text).into_iter().flatten().collect();
                assert_eq!(found, naive(&values, &text), "seed {seed}: {values:?} in {text:?}");
            }
        }
    }

    #[test]
    fn nothing_is_built_before_a_search_and_little_is_rebuilt_between_searches() {
        const VALUES: usize = 1024;
        let (mut index, mut patterns_built) = (Index::default(), 0);
        index.add(vec!["first value".to_owned()]);
        assert!(index.automata.is_empty() && index.spellings.is_empty());
        for number in 0..VALUES {
            index.add(vec![format!("value {number}.")]);
            assert_eq!(index.find(&format!("value {number}. first value")).len(), 2);
            patterns_built += index.automata.last().unwrap().heads.len();
            assert!(index.automata.len() <= 11);
        }
        assert!(patterns_built < 11 * VALUES, "{patterns_built}");
    }
}
