//! The functions that rewritten code calls. `rewrite.rs` says where and why.

use std::cell::Cell;

use jrsonnet_evaluator::error::ErrorKind::{EagerCompspecCaptured, StackOverflow};
use jrsonnet_evaluator::function::FuncVal;
use jrsonnet_evaluator::val::ArrayLike;
use jrsonnet_evaluator::{IStr, Result, Thunk, Val, bail};
use jrsonnet_gcmodule::Trace;

use super::native::{Arguments, native};
use super::operators::{add, compare, divide, equal, modulo, multiply, subtract};
use super::stdlib;
use crate::limits;

/// Enough for all that can happen between two frames, such as parsing the most deeply nested file.
const STACK_RESERVE: usize = if cfg!(debug_assertions) { 384 << 20 } else { 96 << 20 };
/// Each value that an error passes keeps a copy of its trace, so a long one costs quadratic time.
const TRACE_LENGTH: usize = 48;

/// The names that `rewrite` uses, without their prefix, and their values.
pub fn helpers() -> Vec<(IStr, Thunk<Val>)> {
    let binary = |declaration, operate: fn(&Val, &Val) -> Result<Val>| {
        native(declaration, move |args| operate(&args.any(0)?, &args.any(1)?))
    };
    let depth = Cell::new(0);
    let functions: [FuncVal; 16] = [
        native("at(value)", move |args| {
            let outer = depth.replace(depth.get() + 1);
            let result = if outer < limits::RECURSION { in_frame(args) } else { Err(StackOverflow.into()) };
            depth.set(outer);
            result
        }),
        native("tail(value)", in_frame),
        native("slice(indexable, index, end, step)", stdlib::slice),
        native("array(value)", |args| match args.any(0)? {
            array @ Val::Arr(_) => Ok(array),
            other => bail!("`for` needs an array, not {}", other.value_type()),
        }),
        native("condition(value)", |args| match args.any(0)? {
            flag @ Val::Bool(_) => Ok(flag),
            other => bail!("a condition must be a boolean, not {}", other.value_type()),
        }),
        binary("add(a, b)", add),
        binary("subtract(a, b)", subtract),
        binary("multiply(a, b)", multiply),
        binary("divide(a, b)", divide),
        binary("modulo(a, b)", modulo),
        binary("equal(a, b)", |a, b| equal(a, b).map(Val::Bool)),
        binary("unequal(a, b)", |a, b| equal(a, b).map(|same| Val::Bool(!same))),
        binary("less(a, b)", |a, b| compare(a, b).map(|order| Val::Bool(order.is_lt()))),
        binary("at_most(a, b)", |a, b| compare(a, b).map(|order| Val::Bool(order.is_le()))),
        binary("greater(a, b)", |a, b| compare(a, b).map(|order| Val::Bool(order.is_gt()))),
        binary("at_least(a, b)", |a, b| compare(a, b).map(|order| Val::Bool(order.is_ge()))),
    ];
    let once = Val::arr(Once::default());
    let functions = functions.into_iter().map(|function| (function.name(), Val::Func(function)));
    functions.chain([("once".into(), once)]).map(|(name, value)| (name, Thunk::evaluated(value))).collect()
}

/// An array of one element, every other read of which fails. jrsonnet tries each array comprehension eagerly, and at
/// the first error starts again lazily, so a loop over this makes it give up the first try at once.
#[derive(Debug, Default, Trace)]
struct Once {
    #[trace(skip)]
    has_failed: Cell<bool>,
}

impl ArrayLike for Once {
    fn len(&self) -> u32 {
        1
    }

    fn get(&self, _index: u32) -> Result<Option<Val>> {
        match self.has_failed.replace(!self.has_failed.get()) {
            true => Ok(Some(Val::Null)),
            false => Err(EagerCompspecCaptured.into()),
        }
    }

    fn get_lazy(&self, index: u32) -> Option<Thunk<Val>> {
        self.get(index).transpose().map(Thunk::result)
    }
}

fn in_frame(args: Arguments) -> Result<Val> {
    stacker::maybe_grow(STACK_RESERVE, 2 * STACK_RESERVE, || args.any(0)).map_err(|mut error| {
        let trace = &mut error.trace_mut().0;
        if trace.len() > TRACE_LENGTH {
            trace.drain(TRACE_LENGTH / 2..trace.len() - TRACE_LENGTH / 2);
        }
        error
    })
}
