//! Insertions into source text, and the way back from a place in the result to one in the source.

struct Edit {
    offset: usize,
    /// Among edits at one offset: inner closings, outer closings, outer openings, inner openings.
    order: (bool, isize),
    removed: usize,
    text: &'static str,
}

/// Inner expressions are added before those around them. Once all are in, `sorted` makes them usable.
pub struct Edits {
    list: Vec<Edit>,
    /// What an `@` in an edit's text stands for.
    prefix: String,
}

impl Edits {
    pub fn new(prefix: String) -> Self {
        Self { list: Vec::new(), prefix }
    }

    /// Puts `text` in place of `removed` bytes, ahead of what was opened at `offset` so far.
    pub fn open(&mut self, offset: usize, removed: usize, text: &'static str) {
        self.list.push(Edit { offset, order: (true, -(self.list.len() as isize)), removed, text });
    }

    /// Inserts `text` behind what was closed at `offset` so far.
    pub fn close(&mut self, offset: usize, text: &'static str) {
        self.list.push(Edit { offset, order: (false, self.list.len() as isize), removed: 0, text });
    }

    pub fn sorted(mut self) -> Self {
        self.list.sort_unstable_by_key(|edit| (edit.offset, edit.order));
        self
    }

    pub fn apply(&self, code: &str) -> String {
        let mut rewritten = String::with_capacity(code.len() + self.list.len() * 8);
        let mut copied = 0;
        for edit in &self.list {
            rewritten += &code[copied..edit.offset];
            rewritten.extend(self.pieces(edit));
            copied = edit.offset + edit.removed;
        }
        rewritten + &code[copied..]
    }

    /// The edit's text, in pieces, with the prefix filled in.
    fn pieces(&self, edit: &Edit) -> impl Iterator<Item = &str> {
        edit.text.split('@').flat_map(|piece| [self.prefix.as_str(), piece]).skip(1)
    }

    /// The offset in the original code of an offset in the rewritten code.
    pub fn original_offset(&self, mut rewritten: usize) -> usize {
        let mut copied = 0;
        for edit in &self.list {
            let Some(past) = rewritten.checked_sub(edit.offset - copied) else { break };
            let Some(rest) = past.checked_sub(self.pieces(edit).map(str::len).sum()) else {
                return edit.offset;
            };
            (rewritten, copied) = (rest, edit.offset + edit.removed);
        }
        copied + rewritten
    }
}
