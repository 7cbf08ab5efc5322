//! `std`: jrsonnet's, with each function replaced that differs from go-jsonnet's or can recurse without bound.

mod arrays;
mod format;
mod manifest;
mod scalars;
mod sets;

use std::any::Any;
use std::rc::Rc;

use jrsonnet_evaluator::function::FuncVal;
use jrsonnet_evaluator::tla::TlaArg;
use jrsonnet_evaluator::trace::PathResolver;
use jrsonnet_evaluator::typed::FromUntyped;
use jrsonnet_evaluator::{
    ContextInitializer, IStr, InitialContextBuilder, ObjValue, ObjValueBuilder, Source, Thunk, Val, with_state,
};
use jrsonnet_gcmodule::{Cc, Trace};
use jrsonnet_stdlib::StdTracePrinter;

pub use self::arrays::slice;
pub use self::format::format;
use super::imports::Imports;
use super::operators;

/// The functions that `std.libsonnet` replaces.
const WRITTEN_IN_JSONNET: &str = "__array_greater __array_greater_or_equal __array_less __array_less_or_equal \
    __compare __compare_array assertEqual clamp deepJoin escapeStringBash escapeStringDollars escapeStringXML filterMap \
    flattenDeepArray manifestIni manifestPython manifestPythonVars manifestToml manifestTomlEx manifestXmlJsonml \
    manifestYamlStream mapWithIndex mapWithKey maxArray mergePatch minArray remove removeAt";

/// The names that every file starts with.
#[derive(Trace)]
pub struct Globals {
    std: ObjValue,
    helpers: Vec<(IStr, Thunk<Val>)>,
    #[trace(skip)]
    imports: Rc<Imports>,
}

impl Globals {
    pub fn new(variables: Vec<(IStr, TlaArg)>, natives: Vec<FuncVal>, imports: Rc<Imports>) -> Self {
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
        Self { std: std.build(), helpers: operators::helpers(), imports }
    }

    /// Those of the evaluation that is running on this thread.
    pub fn imports() -> Rc<Imports> {
        with_state(|state| {
            let globals = state.context_initializer().as_any().downcast_ref::<Self>();
            globals.expect("the evaluator enters its state before it evaluates").imports.clone()
        })
    }
}

impl ContextInitializer for Globals {
    fn populate(&self, source: Source, builder: &mut InitialContextBuilder) {
        let mut std = ObjValueBuilder::new();
        std.with_super(self.std.clone());
        std.field("thisFile").hide().value(self.imports.this_file(source.source_path()));
        builder.bind("std", Thunk::evaluated(Val::Obj(std.build())));
        for (name, value) in &self.helpers {
            builder.bind(name.clone(), value.clone());
        }
    }

    fn as_any(&self) -> &dyn Any {
        self
    }
}
