//! Jsonnet, evaluated by jrsonnet and brought in line with go-jsonnet and kubecfg.
//!
//! An [`Evaluator`] turns a [`Program`] into JSON under some [`Settings`]. No type of jrsonnet leaves this module.

mod bounds;
mod convert;
mod edits;
mod format;
mod globals;
mod helpers;
mod imports;
#[cfg(test)]
mod layers;
mod library;
mod names;
mod native;
mod operators;
mod rewrite;
mod settings;
mod stdlib;
mod syntax;
#[cfg(test)]
mod tests;
mod to_string;
mod trace;
mod variables;

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::mpsc;

use jrsonnet_evaluator::tla::TlaArg;
use jrsonnet_evaluator::{IStr, State, Thunk, Val, apply_tla, bail};
use serde_json::Value;

pub use rewrite::is_well_formed;
pub use settings::{Content, ImageFailure, Settings, Variable};
pub use syntax::push_key;

use self::globals::{Globals, Resolver};
use self::imports::Imports;
use crate::decode::catch_panic;
use crate::fetch::{Location, Reader};
use crate::limits;
use crate::object::secret;
use crate::problem::{Problem, Result};

/// jrsonnet recurses without frames over a string or an array that was joined from many parts.
const STACK_BYTES: usize = 1 << 30;

/// Runs `work` on a thread whose stack is deep enough for the limits on recursion.
pub fn on_deep_stack<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let (sender, receiver) = mpsc::channel();
    let builder = |bytes| std::thread::Builder::new().name("input".to_owned()).stack_size(bytes);
    // The kernel refuses a stack that is larger than all its memory, even if most pages are never used.
    let is_granted = builder(STACK_BYTES).spawn(|| ()).is_ok_and(|probe| probe.join().is_ok());
    let bytes = if is_granted { STACK_BYTES } else { 2 * helpers::STACK_RESERVE };
    let thread = builder(bytes).spawn(move || {
        // A call takes two of jrsonnet's frames: its own and its helper's.
        jrsonnet_evaluator::stack::set_stack_depth_limit(2 * limits::TAIL_RECURSION);
        let _ = sender.send(work());
        // The caller need not wait for this.
        jrsonnet_gcmodule::collect_thread_cycles();
    });
    thread.map_err(|error| Problem::new(format!("cannot start the thread that reads the input: {error}")))?;
    receiver.recv().map_err(|_| Problem::new("reading the input failed with an internal error"))?
}

pub enum Program {
    At(Location),
    Inline(String),
    /// YAML or JSON that an overlay or an expression is applied to.
    Value(Value),
}

/// Holds what the inputs of one run share: variables, and each imported file's value.
pub struct Evaluator {
    state: State,
    imports: Rc<Imports>,
    arguments: HashMap<IStr, TlaArg>,
    overlay: Option<Thunk<Val>>,
}

impl Evaluator {
    pub fn new(settings: &Settings, reader: Rc<Reader>) -> Result<Self, Problem> {
        let natives = library::natives(settings, &reader);
        let imports = Rc::new(Imports::new(reader, &settings.search_paths, &settings.search_urls)?);
        let bind = |given: &[Variable]| -> Result<Vec<(IStr, TlaArg)>, Problem> {
            given
                .iter()
                .map(|it| Ok((it.name.as_str().into(), TlaArg::Lazy(variables::value(it, &imports)?))))
                .collect()
        };
        let globals = Globals::new(stdlib::build(bind(&settings.external)?, natives, &imports), imports.clone());
        let mut builder = State::builder();
        builder.import_resolver(Resolver).context_initializer(globals);
        let arguments = bind(&settings.arguments)?;
        let overlay = settings.overlay.as_ref().map(|it| variables::overlay(it, &imports)).transpose()?;
        Ok(Self { state: builder.build(), imports, arguments: arguments.into_iter().collect(), overlay })
    }

    /// The program's value, called if it is a function, plus the overlay. `name` is for errors.
    pub fn evaluate(
        &self,
        program: Program,
        name: &str,
        expression: Option<&str>,
        keys_only: bool,
    ) -> Result<Value, Problem> {
        let _entered = self.state.enter();
        let mut converter = convert::ToJson::default();
        let holds_secret = matches!(&program, Program::Value(value) if secret::is_anywhere_in(value));
        let evaluate = || {
            self.value(program, name, expression).and_then(|value| match value {
                Val::Obj(object) if keys_only => Ok(object.fields().iter().map(IStr::as_str).collect()),
                other if keys_only => bail!("only an object has keys, and this is of type {}", other.value_type()),
                value => converter.convert(&value),
            })
        };
        let result = catch_panic(evaluate).unwrap_or_else(|| bail!("the evaluator failed with an internal error"));
        result.map_err(|error| trace::explain(&error, &self.imports, name, &converter.path(), holds_secret))
    }

    fn value(&self, program: Program, name: &str, expression: Option<&str>) -> jrsonnet_evaluator::Result<Val> {
        let value = match program {
            Program::At(location) => self.state.import_resolved(self.imports.open_input(&location)?)?,
            Program::Inline(code) => self.state.import_resolved(self.imports.inline(name, code, false))?,
            Program::Value(value) => convert::from_json_exactly(&value)?,
        };
        let mut value = apply_tla(&self.arguments, value)?;
        if let Some(overlay) = &self.overlay {
            let overlay = overlay.evaluate()?;
            // `+` would join anything to a string.
            if matches!(overlay, Val::Str(_)) || value.value_type() != overlay.value_type() {
                bail!(
                    "cannot add an overlay of type {} to an input of type {}",
                    overlay.value_type(),
                    value.value_type()
                );
            }
            value = operators::add(&value, &overlay)?;
        }
        let Some(expression) = expression else { return Ok(value) };
        let fields = value.as_obj().map(|object| object.fields_ex(true)).unwrap_or_default();
        let taken: Vec<&str> = fields.iter().map(IStr::as_str).chain([expression]).collect();
        let prefix = names::unused_prefix(&taken.join(" "));
        let code = syntax::function_of_dollar(expression, &prefix, matches!(value, Val::Obj(_)));
        let function = self.state.import_resolved(self.imports.inline("--expr", code, false))?;
        apply_tla(&HashMap::from([(IStr::from(format!("{prefix}input")), TlaArg::Val(value))]), function)
    }
}
