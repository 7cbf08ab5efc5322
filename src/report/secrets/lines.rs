//! Masks what a container printed, where a value may be wrapped over lines or cut short.

use std::ops::Range;
use std::sync::PoisonError;

use super::{PACKED, Secrets, masked};

impl Secrets {
    /// Returns as many lines as it is given.
    pub fn scrub_lines(&self, lines: &[String]) -> Vec<String> {
        let mut index = self.index.lock().unwrap_or_else(PoisonError::into_inner);
        let mut hidden: Vec<Vec<Range<usize>>> = lines.iter().map(|line| Vec::from_iter(index.cut_end(line))).collect();
        // As they were printed, and as they were before something wrapped them.
        for (separator, trim) in [("\n", (|line| line) as fn(&str) -> &str), ("", str::trim)] {
            let (mut text, mut places) = (String::new(), Vec::new());
            for line in lines {
                places.push(text.len()..text.len() + trim(line).len());
                text.extend([trim(line), separator]);
            }
            let packed = PACKED.find_iter(&text).map(|found| found.range());
            for found in [index.find(&text), index.find_starts(&text)].into_iter().flatten().chain(packed) {
                let first = places.partition_point(|place| place.end <= found.start);
                for (at, place) in places.iter().enumerate().skip(first).take_while(|(_, it)| it.start < found.end) {
                    let indent = lines[at].find(trim(&lines[at])).unwrap_or(0);
                    let local = |offset: usize| offset.clamp(place.start, place.end) - place.start + indent;
                    hidden[at].extend((!place.is_empty()).then(|| local(found.start)..local(found.end)));
                }
            }
        }
        lines.iter().zip(hidden).map(|(line, ranges)| masked(line, ranges)).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::object::Object;

    #[test]
    fn a_value_is_masked_when_it_is_wrapped_or_cut() {
        let values =
            json!({"a": "correct-horse-battery-stäple", "b": "hunter22", "c": "ab\ncd\nlong line", "d": "pin"});
        let mut secrets = Secrets::default();
        secrets.learn(&Object(json!({"apiVersion": "v1", "kind": "Secret", "stringData": values})));
        for (printed, shown) in [
            ("a correct-horse-battery-stäple b|pin spin", "a (hidden) b|(hidden) spin"),
            ("is hun|  ter22 now", "is (hidden)|  (hidden) now"),
            ("co|rrect-horse-||battery-stäple.", "(hidden)|(hidden)||(hidden)."),
            ("x ab|cd|long line y", "x (hidden)|(hidden)|(hidden) y"),
            ("cut correct-horse-battery-stö [more]", "cut (hidden)ö [more]"),
            ("cut correct-h|cut hunter2...", "cut (hidden)|cut (hidden)..."),
            ("a correct answer||  é", "a correct answer||  é"),
        ] {
            let lines: Vec<String> = printed.split('|').map(str::to_owned).collect();
            assert_eq!(secrets.scrub_lines(&lines).join("|"), shown);
        }
    }
}
