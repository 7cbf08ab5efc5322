//! Small questions about jsonnet text, answered from its tokens.

use jrsonnet_lexer::{Lexeme, Lexer, SyntaxKind, T};

use super::rewrite;

/// The parameter of [`function_of_dollar`].
pub const DOLLAR: &str = "_input";

/// All but spaces and comments.
pub fn tokens(code: &str) -> impl Iterator<Item = Lexeme<'_>> {
    use SyntaxKind::*;
    Lexer::new(code).filter(|token| {
        !matches!(token.kind, WHITESPACE | SINGLE_LINE_SLASH_COMMENT | SINGLE_LINE_HASH_COMMENT | MULTI_LINE_COMMENT)
    })
}

pub fn is_string(kind: SyntaxKind) -> bool {
    use SyntaxKind::*;
    matches!(kind, STRING_DOUBLE | STRING_SINGLE | STRING_DOUBLE_VERBATIM | STRING_SINGLE_VERBATIM | STRING_BLOCK)
}

/// Whether `text` can follow a dot.
pub fn is_identifier(text: &str) -> bool {
    Lexer::new(text).next().is_some_and(|token| token.kind == SyntaxKind::IDENT && token.text == text)
}

pub fn is_well_formed(code: &str) -> bool {
    rewrite::plan(code).is_ok()
}

/// A function whose argument is `$` in `expression`. If that is an object it is `self` too, as in kubecfg.
pub fn function_of_dollar(expression: &str, is_object: bool) -> String {
    if is_object {
        return format!("function({DOLLAR}) ({DOLLAR} {{ _result::\n{expression}\n}})._result");
    }
    let body: String = Lexer::new(expression).map(|it| if it.kind == T!['$'] { DOLLAR } else { it.text }).collect();
    format!("function({DOLLAR})\n{body}")
}

/// `code` with a star for each character of a comment, a number or a string other than a field's name.
pub fn mask_literals(code: &str) -> String {
    let mut masked = String::with_capacity(code.len());
    let mut is_lost = false;
    for token in Lexer::new(code) {
        // After a quote that is never closed, there is no telling code from text.
        is_lost |= token.kind.error_description().is_some() || token.kind == SyntaxKind::LEXING_ERROR;
        let is_field_name = code[token.range.1 as usize..].starts_with([':', '+']) && !token.text.contains('\n');
        let is_comment = token.text.starts_with('#') || token.text.starts_with("//") || token.text.starts_with("/*");
        if is_lost || is_comment || token.kind == SyntaxKind::FLOAT || (is_string(token.kind) && !is_field_name) {
            masked.extend(token.text.chars().map(|c| if matches!(c, '\n' | '\r' | '"' | '\'') { c } else { '*' }));
        } else {
            masked += token.text;
        }
    }
    masked
}
