//! Sorting and sets, with go-jsonnet's order and equality.

use std::cmp::Ordering;

use jrsonnet_evaluator::function::FuncVal;
use jrsonnet_evaluator::{Result, Thunk, Val};

use super::arrays::Unary;
use crate::input::jsonnet::native::{Arguments, native};
use crate::input::jsonnet::operators::{compare, equal};

/// An element, and what it is ordered by.
type Keyed = (Val, Thunk<Val>);

pub fn functions() -> Vec<FuncVal> {
    vec![
        native("sort(arr, keyF?)", |args| sorted(args).map(elements)),
        native("uniq(arr, keyF?)", |args| unique(keyed(args, 0, 1)?).map(elements)),
        native("set(arr, keyF?)", |args| unique(sorted(args)?).map(elements)),
        native("setUnion(a, b, keyF?)", |args| combine(args, |_| true)),
        native("setInter(a, b, keyF?)", |args| combine(args, Ordering::is_eq)),
        native("setDiff(a, b, keyF?)", |args| combine(args, Ordering::is_lt)),
        native("setMember(x, arr, keyF?)", is_member),
    ]
}

fn key_function(args: Arguments, index: usize) -> Result<impl Fn(Thunk<Val>) -> Result<Val>> {
    let function = args.is_given(index).then(|| Unary::try_from(args.function(index)?)).transpose()?;
    Ok(move |item: Thunk<Val>| match &function {
        Some(function) => function.call(item),
        None => item.evaluate(),
    })
}

fn keyed(args: Arguments, array: usize, function: usize) -> Result<Vec<Keyed>> {
    let key = key_function(args, function)?;
    args.sequence(array)?.iter_lazy().map(|item| Ok((key(item.clone())?, item))).collect()
}

fn elements(keyed: Vec<Keyed>) -> Val {
    Val::Arr(keyed.into_iter().map(|(_, item)| item).collect())
}

/// Unlike `uniq`, `sort` and `set` take no string.
fn sorted(args: Arguments) -> Result<Vec<Keyed>> {
    args.array(0)?;
    sort(keyed(args, 0, 1)?)
}

/// A stable merge sort. The standard one has no way out for a comparison that fails.
fn sort(mut left: Vec<Keyed>) -> Result<Vec<Keyed>> {
    if left.len() < 2 {
        return Ok(left);
    }
    let mut merged = Vec::with_capacity(left.len());
    let mut right = sort(left.split_off(left.len() / 2))?.into_iter().peekable();
    for item in sort(left)? {
        while right.peek().map_or(Ok(false), |next| compare(&next.0, &item.0).map(Ordering::is_lt))? {
            merged.extend(right.next());
        }
        merged.push(item);
    }
    merged.extend(right);
    Ok(merged)
}

fn unique(items: Vec<Keyed>) -> Result<Vec<Keyed>> {
    let mut kept: Vec<Keyed> = Vec::with_capacity(items.len());
    for item in items {
        if !kept.last().map_or(Ok(false), |last| equal(&last.0, &item.0))? {
            kept.push(item);
        }
    }
    Ok(kept)
}

/// Things without an order, such as objects, can still be equal.
fn set_order(a: &Val, b: &Val) -> Result<Ordering> {
    compare(a, b).or_else(|unordered| if equal(a, b)? { Ok(Ordering::Equal) } else { Err(unordered) })
}

/// Walks two sets side by side. `keeps` is told `Less` for an element of the first alone, `Greater` of the second.
fn combine(args: Arguments, keeps: fn(Ordering) -> bool) -> Result<Val> {
    args.array(0).and(args.array(1))?;
    let (mut a, mut b) = (keyed(args, 0, 2)?.into_iter().peekable(), keyed(args, 1, 2)?.into_iter().peekable());
    let mut kept = Vec::new();
    loop {
        let order = match (a.peek(), b.peek()) {
            (Some(a), Some(b)) => set_order(&a.0, &b.0)?,
            (Some(_), None) => Ordering::Less,
            (None, Some(_)) => Ordering::Greater,
            (None, None) => return Ok(elements(kept)),
        };
        let (from_a, from_b) = (a.next_if(|_| order.is_le()), b.next_if(|_| order.is_ge()));
        kept.extend(from_a.or(from_b).filter(|_| keeps(order)));
    }
}

/// Scans from the front as go-jsonnet does. A binary search gives other answers on an array that is not sorted.
fn is_member(args: Arguments) -> Result<Val> {
    let (items, key) = (args.sequence(1)?, key_function(args, 2)?);
    if items.is_empty() {
        return Ok(Val::Bool(false));
    }
    let wanted = key(args.lazy(0))?;
    for item in items.iter_lazy() {
        let order = set_order(&wanted, &key(item)?)?;
        if order.is_le() {
            return Ok(Val::Bool(order.is_eq()));
        }
    }
    Ok(Val::Bool(false))
}
