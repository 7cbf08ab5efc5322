//! Insertions into source text, and the way back from a place in the result to one in the source.

struct Edit {
    offset: usize,
    /// Among edits at one offset: inner closings, outer closings, outer openings, inner openings.
    order: (bool, isize),
    removed: usize,
    text: &'static str,
}

/// Inner expressions are added before those around them. Once all are in, `sorted` makes them usable.
#[derive(Default)]
pub struct Edits(Vec<Edit>);

impl Edits {
    /// Puts `text` in place of `removed` bytes, ahead of what was opened at `offset` so far.
    pub fn open(&mut self, offset: usize, removed: usize, text: &'static str) {
        self.0.push(Edit { offset, order: (true, -(self.0.len() as isize)), removed, text });
    }

    /// Inserts `text` behind what was closed at `offset` so far.
    pub fn close(&mut self, offset: usize, text: &'static str) {
        self.0.push(Edit { offset, order: (false, self.0.len() as isize), removed: 0, text });
    }

    pub fn sorted(mut self) -> Self {
        self.0.sort_unstable_by_key(|edit| (edit.offset, edit.order));
        self
    }

    pub fn apply(&self, code: &str) -> String {
        let mut rewritten = String::with_capacity(code.len() + self.0.len() * 8);
        let mut copied = 0;
        for edit in &self.0 {
            rewritten += &code[copied..edit.offset];
            rewritten += edit.text;
            copied = edit.offset + edit.removed;
        }
        rewritten + &code[copied..]
    }

    /// The offset in the original code of an offset in the rewritten code.
    pub fn original_offset(&self, mut rewritten: usize) -> usize {
        let mut copied = 0;
        for edit in &self.0 {
            let Some(past) = rewritten.checked_sub(edit.offset - copied) else { break };
            let Some(rest) = past.checked_sub(edit.text.len()) else { return edit.offset };
            (rewritten, copied) = (rest, edit.offset + edit.removed);
        }
        copied + rewritten
    }
}
