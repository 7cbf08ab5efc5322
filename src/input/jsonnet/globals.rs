//! What jrsonnet calls back for: the names that every file starts with, and the files that it imports.

use std::any::Any;
use std::rc::Rc;

use jrsonnet_evaluator::{
    AsPathLike, ContextInitializer, IStr, ImportResolver, InitialContextBuilder, ObjValue, ObjValueBuilder, Result,
    Source, SourcePath, Thunk, Val, with_state,
};
use jrsonnet_gcmodule::{Acyclic, Trace};

use super::helpers::helpers;
use super::imports::Imports;

/// The names that every file starts with.
#[derive(Trace)]
pub struct Globals {
    std: ObjValue,
    helpers: Vec<(IStr, Thunk<Val>)>,
    #[trace(skip)]
    imports: Rc<Imports>,
}

impl Globals {
    pub fn new(std: ObjValue, imports: Rc<Imports>) -> Self {
        Self { std, helpers: helpers(), imports }
    }

    /// The imports of the evaluation that is running on this thread.
    fn imports() -> Rc<Imports> {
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
        let prefix = self.imports.helper_prefix(source.source_path());
        for (name, value) in &self.helpers {
            builder.bind(format!("{prefix}{name}"), value.clone());
        }
    }

    fn as_any(&self) -> &dyn Any {
        self
    }
}

/// jrsonnet allows a resolver only fields of its own types, so this one finds its imports through [`Globals`].
#[derive(Acyclic)]
pub struct Resolver;

impl ImportResolver for Resolver {
    fn resolve_from(&self, from: &SourcePath, path: &dyn AsPathLike) -> Result<SourcePath> {
        Globals::imports().resolve(from, path.as_path().to_owned().to_string())
    }

    fn load_file_contents(&self, resolved: &SourcePath) -> Result<Vec<u8>> {
        Globals::imports().contents(resolved)
    }
}
