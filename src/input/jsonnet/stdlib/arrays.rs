//! Functions over arrays: as lazy as go-jsonnet's, with its equality, and bounded in size and depth.

use jrsonnet_evaluator::function::{FuncVal, NativeFn};
use jrsonnet_evaluator::typed::BoundedUsize;
use jrsonnet_evaluator::val::{ArrValue, IndexableVal};
use jrsonnet_evaluator::{ObjValueBuilder, Result, Thunk, Val, bail, error};

use crate::input::jsonnet::bounds::{check_array_size, check_string_size, deeper, number};
use crate::input::jsonnet::native::{Arguments, native};
use crate::input::jsonnet::operators::{add, equal};

/// Jsonnet functions whose arguments are passed unevaluated.
pub type Unary = NativeFn<(Thunk<Val>, Val)>;
type Binary = NativeFn<(Thunk<Val>, Thunk<Val>, Val)>;

pub fn functions() -> Vec<FuncVal> {
    vec![
        native("makeArray(sz, func)", |args| {
            let (size, function) = (args.number(0)?, args.function(1)?);
            check_array_size(size)?;
            if size.fract() != 0.0 {
                bail!("makeArray: sz must be a whole number");
            }
            Ok(Val::Arr(ArrValue::make(size as u32, function.try_into()?)))
        }),
        native("range(from, to)", |args| {
            let (from, to) = (args.number(0)?, args.number(1)?);
            if [from, to].iter().any(|bound| f64::from(*bound as i32) != *bound) {
                bail!("range: the bounds must be whole numbers within the limit of 32 bits");
            }
            check_array_size(to - from + 1.0)?;
            Ok(Val::Arr(if to < from { ArrValue::empty() } else { ArrValue::range_inclusive(from as i32, to as i32) }))
        }),
        native("repeat(what, count)", repeat),
        native("slice(indexable, index, end, step)", slice),
        native("map(func, arr)", |args| {
            let function = args.function(0)?;
            let apply = |item: Thunk<Val>| {
                let function = function.clone();
                Thunk!(move || Unary::try_from(function)?.call(item))
            };
            Ok(Val::Arr(args.sequence(1)?.iter_lazy().map(apply).collect()))
        }),
        native("flatMap(func, arr)", flat_map),
        native("flattenArrays(arrs)", |args| {
            args.sequence(0)?.iter().try_fold(Val::Arr(ArrValue::empty()), |all, part| add(&all, &part?))
        }),
        native("join(sep, arr)", |args| join(&args.any(0)?, args.array(1)?.iter())),
        native("foldl(func, arr, init)", |args| {
            let (function, items) = (args.function(0)?, args.sequence(1)?);
            fold(function, items, args.lazy(2), |function, sum, item| function.call(sum, item))
        }),
        native("foldr(func, arr, init)", |args| {
            let (function, items) = (args.function(0)?, args.sequence(1)?.reversed());
            fold(function, items, args.lazy(2), |function, sum, item| function.call(item, sum))
        }),
        native("reverse(arr)", |args| Ok(Val::Arr(args.array(0)?.reversed()))),
        native("equals(x, y)", |args| equal(&args.any(0)?, &args.any(1)?).map(Val::Bool)),
        native("primitiveEquals(x, y)", |args| match (args.any(0)?, args.any(1)?) {
            (Val::Arr(_), Val::Arr(_)) | (Val::Obj(_), Val::Obj(_)) => {
                bail!("primitiveEquals takes no array or object")
            }
            (x, y) => equal(&x, &y).map(Val::Bool),
        }),
        native("member(arr, x)", |args| match args.any(0)? {
            Val::Str(text) => {
                args.string(1).map(|part| Val::Bool(!part.is_empty() && text.into_flat().contains(&*part)))
            }
            _ => contains(args),
        }),
        native("contains(arr, elem)", contains),
        native("count(arr, x)", |args| Ok(Val::num(positions(&args.array(0)?, &args.lazy(1))?.len() as u32))),
        native("find(value, arr)", |args| Ok(Val::arr(positions(&args.array(1)?, &args.lazy(0))?))),
        native("removeAt(arr, i)", |args| {
            let (items, at) = (args.array(0)?, args.number(1)?);
            if at.fract() != 0.0 || !(0.0..f64::from(items.len())).contains(&at) {
                bail!("removeAt: i must be the index of an element");
            }
            Ok(Val::Arr(items.iter_lazy().enumerate().filter(|it| it.0 != at as usize).map(|it| it.1).collect()))
        }),
        native("avg(arr)", |args| {
            let items = args.array(0)?;
            let mut numbers =
                items.iter().map(|item| item?.as_num().ok_or_else(|| error!("avg: arr must hold numbers")));
            match items.len() {
                0 => bail!("avg: the array is empty"),
                count => number(numbers.try_fold(0.0, |sum, item| item.map(|it| sum + it))? / f64::from(count)),
            }
        }),
        native("startsWith(a, b)", |args| has_affix(args, false)),
        native("endsWith(a, b)", |args| has_affix(args, true)),
        native("prune(a)", |args| prune(args.any(0)?, 0)),
    ]
}

fn repeat(args: Arguments) -> Result<Val> {
    let count = args.number(1)?;
    if count.fract() != 0.0 {
        bail!("repeat: count must be a whole number");
    }
    if let Some(text) = args.any(0)?.as_str() {
        check_string_size(text.len() as f64 * count)?;
        return Ok(Val::string(text.repeat(count as usize)));
    }
    let items = args.array(0)?;
    check_array_size(f64::from(items.len()) * count)?;
    Ok(Val::Arr(ArrValue::repeated(items, count as u32).unwrap_or_else(ArrValue::empty)))
}

/// Also behind `a[b:c:d]`. Bounds may be fractions, as in `items[:length / 2]`.
pub fn slice(args: Arguments) -> Result<Val> {
    let whole = args.any(0)?.into_indexable()?;
    let bound = |index| if matches!(args.any(index)?, Val::Null) { Ok(None) } else { args.number(index).map(Some) };
    let (start, end, step) = (bound(1)?, bound(2)?, bound(3)?.unwrap_or(1.0));
    if step < 1.0 || step.fract() != 0.0 {
        bail!("slice: step must be a whole number from 1 on");
    }
    let length = match &whole {
        IndexableVal::Str(text) => text.chars().count() as f64,
        IndexableVal::Arr(items) => f64::from(items.len()),
    };
    let place = |bound: f64| (if bound < 0.0 { length + bound } else { bound }).clamp(0.0, length);
    let (start, end) = (start.map_or(0.0, place), end.map_or(length, place));
    let end = start.floor() + (end - start).ceil().max(0.0);
    whole.slice(Some(start as i32), Some(end as i32), BoundedUsize::new(step.min(length + 1.0) as usize)).map(Val::from)
}

fn flat_map(args: Arguments) -> Result<Val> {
    let function = Unary::try_from(args.function(0)?)?;
    let nothing = if matches!(args.any(1)?, Val::Str(_)) { Val::string("") } else { Val::Arr(ArrValue::empty()) };
    // `join` would skip a null.
    let part = |item| match function.call(item)? {
        Val::Null => bail!("flatMap: func must give a value of type {}, not null", nothing.value_type()),
        part => Ok(part),
    };
    join(&nothing, args.sequence(1)?.iter_lazy().map(part))
}

fn join(separator: &Val, parts: impl Iterator<Item = Result<Val>>) -> Result<Val> {
    let (mut text, mut items) = (String::new(), Vec::new());
    for (index, part) in parts.filter(|part| !matches!(part, Ok(Val::Null))).enumerate() {
        let part = part?;
        if part.value_type() != separator.value_type() {
            bail!("cannot join a value of type {} among those of type {}", part.value_type(), separator.value_type());
        }
        for piece in (index > 0).then_some(separator).into_iter().chain([&part]) {
            match piece {
                Val::Str(piece) => piece.chunks(&mut |chunk| text += chunk),
                Val::Arr(piece) => items.extend(piece.iter_lazy()),
                _ => {}
            }
        }
        check_string_size(text.len() as f64).and_then(|()| check_array_size(items.len() as f64))?;
    }
    match separator {
        Val::Str(_) => Ok(Val::string(text)),
        Val::Arr(_) => Ok(Val::arr(items)),
        other => bail!("join: sep must be a string or an array, not {}", other.value_type()),
    }
}

fn fold(
    function: FuncVal,
    items: ArrValue,
    first: Thunk<Val>,
    step: fn(&Binary, Thunk<Val>, Thunk<Val>) -> Result<Val>,
) -> Result<Val> {
    if items.is_empty() {
        return first.evaluate();
    }
    let function = Binary::try_from(function)?;
    items.iter_lazy().try_fold(first, |sum, item| step(&function, sum, item).map(Thunk::evaluated))?.evaluate()
}

fn contains(args: Arguments) -> Result<Val> {
    for item in args.array(0)?.iter() {
        if equal(&item?, &args.any(1)?)? {
            return Ok(Val::Bool(true));
        }
    }
    Ok(Val::Bool(false))
}

fn positions(items: &ArrValue, wanted: &Thunk<Val>) -> Result<Vec<Val>> {
    let mut found = Vec::new();
    for (index, item) in (0u32..).zip(items.iter()) {
        if equal(&item?, &wanted.evaluate()?)? {
            found.push(Val::num(index));
        }
    }
    Ok(found)
}

fn has_affix(args: Arguments, is_suffix: bool) -> Result<Val> {
    if let Some(text) = args.any(0)?.as_str() {
        let affix = args.string(1)?;
        return Ok(Val::Bool(if is_suffix { text.ends_with(&*affix) } else { text.starts_with(&*affix) }));
    }
    let (items, affix) = (args.array(0)?, args.array(1)?);
    let skipped = if is_suffix { items.len().saturating_sub(affix.len()) } else { 0 };
    let part = items.iter_lazy().skip(skipped as usize).take(affix.len() as usize).collect();
    equal(&Val::Arr(part), &Val::Arr(affix)).map(Val::Bool)
}

fn prune(value: Val, depth: usize) -> Result<Val> {
    let content = |item: Result<Val>| -> Result<Option<Val>> {
        Ok(match prune(item?, deeper(depth)?)? {
            Val::Null => None,
            Val::Arr(items) if items.is_empty() => None,
            Val::Obj(object) if object.is_empty() => None,
            kept => Some(kept),
        })
    };
    match value {
        Val::Arr(items) => {
            items.iter().filter_map(|it| content(it).transpose()).collect::<Result<Vec<_>>>().map(Val::arr)
        }
        Val::Obj(object) => {
            let mut pruned = ObjValueBuilder::new();
            for (name, item) in object.iter() {
                if let Some(kept) = content(item)? {
                    pruned.field(name).try_value(kept)?;
                }
            }
            Ok(Val::Obj(pruned.build()))
        }
        scalar => Ok(scalar),
    }
}
