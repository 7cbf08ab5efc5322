//! Small questions about jsonnet text, answered from its tokens.

use std::fmt::Write;

use jrsonnet_lexer::{Lexeme, Lexer, Span, SyntaxKind, T};
use serde_json::Value;

/// Every token, spaces and comments included. jrsonnet's lexer misses the end of a comment that closes with `**/`.
pub fn tokens(code: &str) -> impl Iterator<Item = Lexeme<'_>> {
    let (mut lexer, mut start) = (Lexer::new(code), 0);
    std::iter::from_fn(move || {
        let rest = &code[start..];
        let (kind, length) = match rest.strip_prefix("/*").and_then(|inner| inner.find("*/")) {
            Some(inner_length) => {
                lexer = Lexer::new(&rest[inner_length + 4..]);
                (SyntaxKind::MULTI_LINE_COMMENT, inner_length + 4)
            }
            None => lexer.next().map(|token| (token.kind, token.text.len()))?,
        };
        start += length;
        Some(Lexeme { kind, text: &rest[..length], range: Span((start - length) as u32, start as u32) })
    })
}

pub fn is_comment(kind: SyntaxKind) -> bool {
    use SyntaxKind::*;
    matches!(kind, SINGLE_LINE_SLASH_COMMENT | SINGLE_LINE_HASH_COMMENT | MULTI_LINE_COMMENT)
}

pub fn is_string(kind: SyntaxKind) -> bool {
    use SyntaxKind::*;
    matches!(kind, STRING_DOUBLE | STRING_SINGLE | STRING_DOUBLE_VERBATIM | STRING_SINGLE_VERBATIM | STRING_BLOCK)
}

/// Whether `text` can follow a dot.
pub fn is_identifier(text: &str) -> bool {
    Lexer::new(text).next().is_some_and(|token| token.kind == SyntaxKind::IDENT && token.text == text)
}

/// Adds a step to a path, in a form that `eval --expr` takes.
pub fn push_key(path: &mut String, key: &str) {
    let _ = if is_identifier(key) { write!(path, ".{key}") } else { write!(path, "[{}]", Value::from(key)) };
}

/// A function of the parameter `{prefix}input`, which is `$` in `expression`. If the input is an object, it is `self`
/// too, as in kubecfg, and gains the field `{prefix}result`.
pub fn function_of_dollar(expression: &str, prefix: &str, is_object: bool) -> String {
    let (input, result) = (format!("{prefix}input"), format!("{prefix}result"));
    if is_object {
        return format!("function({input}) ({input} {{ {result}::\n{expression}\n}}).{result}");
    }
    let body: String = tokens(expression).map(|it| if it.kind == T!['$'] { &input } else { it.text }).collect();
    format!("function({input})\n{body}")
}

/// Whether `code` reads a field of this name as `.name`.
pub fn reads_field(code: &str, name: &str) -> bool {
    tokens(code).any(|it| it.kind == SyntaxKind::IDENT && it.text == name && code[..it.range.0 as usize].ends_with('.'))
}

/// `code` with a star for each character of a comment, a number or a string, and with `masks_names` of an identifier
/// too. The names of fields stay.
pub fn mask_literals(code: &str, masks_names: bool) -> String {
    let mut masked = String::with_capacity(code.len());
    // One quote too few or too many makes code and text swap places, well before the lexer notices.
    let has_stray_quote = tokens(code).any(|Lexeme { kind, text, .. }| {
        let runs_on = matches!(kind, SyntaxKind::STRING_DOUBLE | SyntaxKind::STRING_SINGLE) && text.contains('\n');
        runs_on || kind.error_description().is_some() || kind == SyntaxKind::LEXING_ERROR
    });
    for token in tokens(code) {
        let rest = &code[token.range.1 as usize..];
        let is_field_name =
            masked.trim_end().ends_with(['{', ',']) && (rest.starts_with(':') || rest.starts_with("+:"));
        if has_stray_quote
            || is_comment(token.kind)
            || token.kind == SyntaxKind::FLOAT
            || ((is_string(token.kind) || (masks_names && token.kind == SyntaxKind::IDENT)) && !is_field_name)
        {
            masked.extend(token.text.chars().map(|c| if matches!(c, '\n' | '\r' | '"' | '\'') { c } else { '*' }));
        } else {
            masked += token.text;
        }
    }
    masked
}
