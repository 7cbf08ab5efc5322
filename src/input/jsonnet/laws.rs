//! What the rewrite must keep, for the fuzzer to check on any text.

use jrsonnet_evaluator::State;
use jrsonnet_evaluator::error::ErrorKind::ImportSyntaxError;

use super::{rewrite, syntax};
use crate::format::decode::catch_panic;

/// Code that jrsonnet parses still parses once it is rewritten, and every place that an error can name exists.
pub fn check_rewrite(code: &str) {
    assert_eq!(syntax::mask_literals(code, true).chars().count(), code.chars().count());
    let edits = match rewrite::plan(code) {
        Ok(edits) => edits,
        Err(error) => return assert!(code.is_char_boundary(error.offset)),
    };
    let rewritten = edits.apply(code);
    assert_eq!(rewritten.matches('\n').count(), code.matches('\n').count(), "{rewritten}");
    for token in syntax::tokens(&rewritten).step_by(7).take(100) {
        assert!(code.is_char_boundary(edits.original_offset(token.range.0 as usize)), "{rewritten}");
    }
    // jrsonnet reads past the end of such a comment, so it would be judging other code.
    assert!(parses(&rewritten) || code.contains("**/") || !parses(code), "{rewritten}");
}

/// As the body of a function the code is never evaluated, so it reads no file and no URL.
fn parses(code: &str) -> bool {
    let state = State::builder().build();
    let _entered = state.enter();
    let result = catch_panic(|| state.evaluate_snippet("fuzz", format!("function() {code}")));
    result.is_some_and(|result| !result.is_err_and(|error| matches!(error.error(), ImportSyntaxError { .. })))
}
