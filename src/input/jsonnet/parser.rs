//! A position among a file's tokens, and the edits made so far. `rewrite.rs` has the grammar.

use jrsonnet_lexer::{Lexeme, SyntaxKind};

use super::edits::Edits;
use crate::limits;

pub struct SyntaxError {
    /// Never quotes the code.
    pub message: String,
    pub offset: usize,
}

pub type Result<T = ()> = std::result::Result<T, SyntaxError>;

pub struct Parser<'a> {
    pub tokens: Vec<Lexeme<'a>>,
    pub next: usize,
    pub depth: usize,
    pub edits: Edits,
}

impl Parser<'_> {
    pub fn kind_at(&self, index: usize) -> SyntaxKind {
        self.tokens.get(index).map_or(SyntaxKind::EOF, |token| token.kind)
    }

    pub fn peek(&self) -> SyntaxKind {
        self.kind_at(self.next)
    }

    pub fn start(&self) -> usize {
        self.tokens.get(self.next).map_or_else(|| self.end(), |token| token.range.0 as usize)
    }

    /// Where the token that was taken last ends.
    pub fn end(&self) -> usize {
        self.next.checked_sub(1).map_or(0, |last| self.tokens[last].range.1 as usize)
    }

    pub fn take(&mut self, kind: SyntaxKind) -> bool {
        let is_there = self.peek() == kind;
        self.next += usize::from(is_there);
        is_there
    }

    pub fn expect(&mut self, kind: SyntaxKind) -> Result {
        if self.take(kind) { Ok(()) } else { Err(self.unexpected(kind.display_name())) }
    }

    pub fn error(&self, message: String) -> SyntaxError {
        SyntaxError { message, offset: self.start() }
    }

    pub fn unexpected(&self, wanted: &str) -> SyntaxError {
        self.error(format!("expected {wanted}, found {}", self.peek().display_name()))
    }

    pub fn replace(&mut self, token: usize, text: &'static str) {
        self.edits.open(self.tokens[token].range.0 as usize, self.tokens[token].text.len(), text);
    }

    pub fn close(&mut self, text: &'static str) {
        self.edits.close(self.end(), text);
    }

    pub fn descend(&mut self) -> Result {
        self.depth += 1;
        match self.depth > limits::CODE_NESTING {
            true => {
                Err(self.error(format!("the code is nested deeper than the limit of {} levels", limits::CODE_NESTING)))
            }
            false => Ok(()),
        }
    }
}
