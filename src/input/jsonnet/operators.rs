//! Jsonnet's operators, with go-jsonnet's results.

use std::cmp::Ordering;

use jrsonnet_evaluator::error::ErrorKind::DivisionByZero;
use jrsonnet_evaluator::val::{ArrValue, StrValue};
use jrsonnet_evaluator::{Error, Result, Val, bail, error};

use super::bounds::{check_array_size, check_string_size, deeper, number};
use super::format::format;
use super::to_string::to_string;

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

pub fn subtract(a: &Val, b: &Val) -> Result<Val> {
    numbers(a, "-", b).and_then(|(a, b)| number(a - b))
}

pub fn multiply(a: &Val, b: &Val) -> Result<Val> {
    numbers(a, "*", b).and_then(|(a, b)| number(a * b))
}

pub fn divide(a: &Val, b: &Val) -> Result<Val> {
    divisible(a, "/", b).and_then(|(a, b)| number(a / b))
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
        Val::Str(template) => format(&template.into_flat(), b).map(Val::string),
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
