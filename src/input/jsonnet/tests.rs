//! Laws of the rewriter, over generated code.

use jrsonnet_evaluator::State;
use jrsonnet_evaluator::error::ErrorKind;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use super::{rewrite, syntax};

/// Every form of expression, with `_` for a further one.
const FORMS: &[&str] = &[
    "_+_",
    "_ - _",
    "_*_",
    "_%_",
    "_<_",
    "_ >= _",
    "_==_",
    "_&&_",
    "_ in _",
    "_<<_",
    "- _",
    "!_",
    "(_)",
    "_.a",
    "_[_]",
    "_[_:]",
    "_[:_]",
    "_[_:_:_]",
    "_[::_]",
    "_(_)",
    "_(_,a=_,) tailstrict",
    "_{a+:_}",
    "[_,_]",
    "[_ for a in _ if _]",
    "{[_]:_ for a in _}",
    "{local a=_,assert _:_,f(a=_)::_}",
    "local a(b)=_,c=_;_",
    "if _ then _",
    "if _ then _ else _",
    "function(a)_",
    "assert _;_",
    "error _",
    "(import 'p')",
    "_ // note\n",
];

fn expression() -> impl Strategy<Value = String> {
    let leaf = select(&[" mark ", "1", "'s'", " null ", " super.a ", "$", "{}"][..]).prop_map(str::to_owned);
    leaf.prop_recursive(4, 24, 3, |inner| {
        let fill = |(form, parts): (&str, [String; 5])| {
            parts.iter().fold(form.to_owned(), |it, part| it.replacen('_', part, 1))
        };
        (select(FORMS), [(); 5].map(|()| inner.clone())).prop_map(fill)
    })
}

fn parses(code: &str) -> bool {
    let prepared = State::default().prepare_snippet("case", code);
    !prepared.is_err_and(|error| matches!(error.error(), ErrorKind::ImportSyntaxError { .. }))
}

proptest! {
    #![proptest_config(Config {
        cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default()
    })]

    #[test]
    fn code_parses_after_rewriting_exactly_if_it_did_before(code in expression(), cut in 0..200usize) {
        let damaged: String = code.chars().enumerate().filter(|(at, _)| *at != cut).map(|(_, c)| c).collect();
        for code in [code, damaged].iter().filter(|code| !code.contains("import") || code.contains("(import 'p')")) {
            let rewritten = rewrite::plan(code).ok().map(|edits| edits.apply(code));
            prop_assert_eq!(rewritten.as_deref().is_some_and(parses), parses(code), "{} became {:?}", code, rewritten);
        }
    }

    #[test]
    fn a_place_in_rewritten_code_maps_back_to_where_it_was_written(code in expression()) {
        let Ok(edits) = rewrite::plan(&code) else { return Ok(()) };
        let marks = |code: &str| -> Vec<usize> {
            syntax::tokens(code).filter(|token| token.text == "mark").map(|token| token.range.0 as usize).collect()
        };
        let mapped: Vec<usize> = marks(&edits.apply(&code)).into_iter().map(|at| edits.original_offset(at)).collect();
        prop_assert_eq!(mapped, marks(&code));
    }
}
