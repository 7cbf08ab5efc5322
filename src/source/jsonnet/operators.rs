//! The helpers that rewritten code calls in place of jrsonnet's operators.

use std::cell::Cell;
use std::cmp::Ordering;

use jrsonnet_evaluator::error::ErrorKind::{DivisionByZero, EagerCompspecCaptured, StackOverflow};
use jrsonnet_evaluator::function::FuncVal;
use jrsonnet_evaluator::val::{ArrValue, ArrayLike, StrValue};
use jrsonnet_evaluator::{Error, IStr, Result, Thunk, Val, bail, error};
use jrsonnet_gcmodule::Trace;

use super::native::{Arguments, check_array_size, check_string_size, deeper, native, number};
use super::stdlib;
use super::to_string::to_string;
use crate::source::limits;

/// Enough for all that can happen between two frames, such as parsing the most deeply nested file.
pub const STACK_RESERVE: usize = if cfg!(debug_assertions) { 384 << 20 } else { 96 << 20 };
/// Each value that an error passes keeps a copy of its trace, so a long one costs quadratic time.
const TRACE_LENGTH: usize = 48;

/// The names that `rewrite` uses, with their values.
pub fn helpers() -> Vec<(IStr, Thunk<Val>)> {
    let binary = |declaration, operate: fn(&Val, &Val) -> Result<Val>| {
        native(declaration, move |args| operate(&args.any(0)?, &args.any(1)?))
    };
    let depth = Cell::new(0);
    let functions: [FuncVal; 16] = [
        native("_at_(value)", move |args| {
            let outer = depth.replace(depth.get() + 1);
            let result = if outer < limits::RECURSION { in_frame(args) } else { Err(StackOverflow.into()) };
            depth.set(outer);
            result
        }),
        native("_tail_(value)", in_frame),
        native("_slice_(indexable, index, end, step)", stdlib::slice),
        native("_array_(value)", |args| match args.any(0)? {
            array @ Val::Arr(_) => Ok(array),
            other => bail!("`for` needs an array, not {}", other.value_type()),
        }),
        native("_condition_(value)", |args| match args.any(0)? {
            flag @ Val::Bool(_) => Ok(flag),
            other => bail!("a condition must be a boolean, not {}", other.value_type()),
        }),
        binary("_add_(a, b)", add),
        binary("_subtract_(a, b)", |a, b| numbers(a, "-", b).and_then(|(a, b)| number(a - b))),
        binary("_multiply_(a, b)", |a, b| numbers(a, "*", b).and_then(|(a, b)| number(a * b))),
        binary("_divide_(a, b)", |a, b| divisible(a, "/", b).and_then(|(a, b)| number(a / b))),
        binary("_modulo_(a, b)", modulo),
        binary("_equal_(a, b)", |a, b| equal(a, b).map(Val::Bool)),
        binary("_unequal_(a, b)", |a, b| equal(a, b).map(|same| Val::Bool(!same))),
        binary("_less_(a, b)", |a, b| compare(a, b).map(|order| Val::Bool(order.is_lt()))),
        binary("_at_most_(a, b)", |a, b| compare(a, b).map(|order| Val::Bool(order.is_le()))),
        binary("_greater_(a, b)", |a, b| compare(a, b).map(|order| Val::Bool(order.is_gt()))),
        binary("_at_least_(a, b)", |a, b| compare(a, b).map(|order| Val::Bool(order.is_ge()))),
    ];
    let once = Val::arr(Once::default());
    let functions = functions.into_iter().map(|function| (function.name(), Val::Func(function)));
    functions.chain([("_once_".into(), once)]).map(|(name, value)| (name, Thunk::evaluated(value))).collect()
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

pub fn add(a: &Val, b: &Val) -> Result<Val> {
    match (a, b) {
        (Val::Num(a), Val::Num(b)) => number(a.get() + b.get()),
        (Val::Obj(a), Val::Obj(b)) => Ok(Val::Obj(b.extend_from(a.clone()))),
        (Val::Arr(a), Val::Arr(b)) => {
            check_array_size(f64::from(a.len()) + f64::from(b.len()))?;
            Ok(Val::Arr(concatenate(a, b)))
        }
        (Val::Str(_), _) | (_, Val::Str(_)) => {
            let (a, b) = (to_string(a)?, to_string(b)?);
            check_string_size((a.len() + b.len()) as f64)?;
            Ok(Val::Str(StrValue::concat(a, b)))
        }
        _ => Err(mismatch(a, "+", b)),
    }
}

/// jrsonnet links the two, so an array that grew by one element at a time is slow to read. Short ones are copied.
fn concatenate(a: &ArrValue, b: &ArrValue) -> ArrValue {
    const COPIED_UP_TO: u32 = 1000;
    let linked = (a.is_empty() || b.is_empty() || a.len() + b.len() > COPIED_UP_TO)
        .then(|| ArrValue::extended(a.clone(), b.clone()));
    linked.flatten().unwrap_or_else(|| a.iter_lazy().chain(b.iter_lazy()).collect())
}

pub fn modulo(a: &Val, b: &Val) -> Result<Val> {
    match a {
        Val::Str(template) => stdlib::format(&template.into_flat(), b).map(Val::string),
        _ => divisible(a, "%", b).and_then(|(a, b)| number(a % b)),
    }
}

/// jrsonnet takes numbers that are less than 2e-16 apart for equal.
pub fn equal(a: &Val, b: &Val) -> Result<bool> {
    equal_at(a, b, 0)
}

fn equal_at(a: &Val, b: &Val, depth: usize) -> Result<bool> {
    Ok(match (a, b) {
        (Val::Null, Val::Null) => true,
        (Val::Bool(a), Val::Bool(b)) => a == b,
        (Val::Num(a), Val::Num(b)) => a.get() == b.get(),
        (Val::Str(a), Val::Str(b)) => a.len() == b.len() && a == b,
        (Val::Arr(a), Val::Arr(b)) if a.len() == b.len() => {
            for (a, b) in a.iter().zip(b.iter()) {
                if !equal_at(&a?, &b?, deeper(depth)?)? {
                    return Ok(false);
                }
            }
            true
        }
        (Val::Obj(a), Val::Obj(b)) => {
            let fields = a.fields();
            if fields != b.fields() {
                return Ok(false);
            }
            for field in fields {
                if !equal_at(&a.get_or_bail(field.clone())?, &b.get_or_bail(field)?, deeper(depth)?)? {
                    return Ok(false);
                }
            }
            true
        }
        (Val::Func(_), Val::Func(_)) => bail!("functions cannot be compared"),
        _ => false,
    })
}

pub fn compare(a: &Val, b: &Val) -> Result<Ordering> {
    compare_at(a, b, 0)
}

fn compare_at(a: &Val, b: &Val, depth: usize) -> Result<Ordering> {
    match (a, b) {
        (Val::Num(a), Val::Num(b)) => Ok(a.get().partial_cmp(&b.get()).unwrap_or(Ordering::Equal)),
        (Val::Str(a), Val::Str(b)) => Ok(a.cmp(b)),
        (Val::Arr(a), Val::Arr(b)) => {
            for (a, b) in a.iter().zip(b.iter()) {
                let order = compare_at(&a?, &b?, deeper(depth)?)?;
                if order.is_ne() {
                    return Ok(order);
                }
            }
            Ok(a.len().cmp(&b.len()))
        }
        _ => bail!("cannot order {} and {}", a.value_type(), b.value_type()),
    }
}

fn numbers(a: &Val, operator: &str, b: &Val) -> Result<(f64, f64)> {
    a.as_num().zip(b.as_num()).ok_or_else(|| mismatch(a, operator, b))
}

fn divisible(a: &Val, operator: &str, b: &Val) -> Result<(f64, f64)> {
    numbers(a, operator, b).and_then(|(a, b)| if b == 0.0 { Err(DivisionByZero.into()) } else { Ok((a, b)) })
}

fn mismatch(a: &Val, operator: &str, b: &Val) -> Error {
    error!("{} {operator} {} is not defined", a.value_type(), b.value_type())
}
