//! `std`: jrsonnet's, with each function replaced that differs from go-jsonnet's or can recurse without bound.

mod arrays;
mod manifest;
mod scalars;
mod sets;

use std::rc::Rc;

use jrsonnet_evaluator::function::FuncVal;
use jrsonnet_evaluator::tla::TlaArg;
use jrsonnet_evaluator::trace::PathResolver;
use jrsonnet_evaluator::typed::FromUntyped;
use jrsonnet_evaluator::{IStr, ObjValue, ObjValueBuilder, Thunk, with_state};
use jrsonnet_gcmodule::Cc;
use jrsonnet_stdlib::StdTracePrinter;

pub use self::arrays::slice;
use super::imports::Imports;

/// The functions that `std.libsonnet` replaces.
const WRITTEN_IN_JSONNET: &str = "__array_greater __array_greater_or_equal __array_less __array_less_or_equal \
    __compare __compare_array assertEqual clamp deepJoin escapeStringBash escapeStringDollars escapeStringXML filterMap \
    flattenDeepArray manifestIni manifestPython manifestPythonVars manifestToml manifestTomlEx manifestXmlJsonml \
    manifestYamlStream mapWithIndex mapWithKey maxArray mergePatch minArray remove";

/// `variables` are for `std.extVar`, and `natives` for `std.native`.
pub fn build(variables: Vec<(IStr, TlaArg)>, natives: Vec<FuncVal>, imports: &Imports) -> ObjValue {
    let settings = jrsonnet_stdlib::Settings {
        ext_vars: variables.into_iter().collect(),
        ext_natives: natives.into_iter().map(|function| (function.name(), function)).collect(),
        trace_printer: Rc::new(StdTracePrinter::new(PathResolver::Absolute)),
        path_resolver: PathResolver::Absolute,
    };
    let mut std = ObjValueBuilder::new();
    std.with_super(jrsonnet_stdlib::stdlib_uncached(Cc::new(settings.into())));
    for function in [arrays::functions(), manifest::functions(), scalars::functions(), sets::functions()].concat() {
        std.method(function.name(), function);
    }
    let replacements = imports.built_in("std.libsonnet", include_str!("std.libsonnet"));
    for name in WRITTEN_IN_JSONNET.split_whitespace().map(IStr::from) {
        let replacements = replacements.clone();
        std.field(name.clone()).hide().thunk(Thunk!(move || {
            ObjValue::from_untyped(with_state(|state| state.import_resolved(replacements))?)?.get_or_bail(name)
        }));
    }
    std.build()
}
