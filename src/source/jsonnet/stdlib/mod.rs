//! `std`: jrsonnet's, with each function replaced that differs from go-jsonnet's or can recurse without bound.

use std::any::Any;
use std::collections::HashMap;
use std::io::Write;
use std::rc::Rc;

use jrsonnet_evaluator::function::{CallLocation, FuncVal};
use jrsonnet_evaluator::tla::TlaArg;
use jrsonnet_evaluator::trace::PathResolver;
use jrsonnet_evaluator::{
    ContextInitializer, IStr, InitialContextBuilder, ObjValue, ObjValueBuilder, Source, Thunk, Val, with_state,
};
use jrsonnet_gcmodule::{Acyclic, Cc, Trace};
use jrsonnet_stdlib::TracePrinter;

use super::imports::Imports;
use super::native::native;
use super::operators;
use super::to_string::to_string;
use crate::source::text::line_at;

pub fn format(template: &str, values: &Val) -> jrsonnet_evaluator::Result<String> {
    jrsonnet_evaluator::stdlib::std_format(template, values.clone())
}

/// The names that every file starts with.
#[derive(Trace)]
pub struct Globals {
    std: ObjValue,
    helpers: Vec<(IStr, Thunk<Val>)>,
    #[trace(skip)]
    imports: Rc<Imports>,
}

impl Globals {
    pub fn new(ext_vars: HashMap<IStr, TlaArg>, natives: Vec<FuncVal>, imports: Rc<Imports>) -> Self {
        let settings = jrsonnet_stdlib::Settings {
            ext_vars,
            ext_natives: natives.into_iter().map(|function| (function.name(), function)).collect(),
            trace_printer: Rc::new(Tracer),
            path_resolver: PathResolver::Absolute,
        };
        let mut std = ObjValueBuilder::new();
        std.with_super(jrsonnet_stdlib::stdlib_uncached(Cc::new(settings.into())));
        for function in [native("toString(a)", |args| to_string(&args.any(0)?).map(Val::Str))] {
            std.method(function.name(), function);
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

#[derive(Acyclic)]
struct Tracer;

impl TracePrinter for Tracer {
    fn print_trace(&self, location: CallLocation, message: IStr) {
        let place = location.0.and_then(|span| {
            let line = line_at(span.0.code().as_bytes(), span.1 as usize);
            Some(format!("{}:{line} ", Globals::imports().unit(span.0.source_path())?.name))
        });
        let _ = writeln!(std::io::stderr(), "TRACE: {}{message}", place.unwrap_or_default());
    }
}
