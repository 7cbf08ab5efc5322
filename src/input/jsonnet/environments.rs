//! Finds Tanka's inline environments in a value, without evaluating their objects.

use jrsonnet_evaluator::{ObjValue, Result, Val};
use serde_json::Value;

use super::bounds::deeper;
use super::convert::ToJson;

/// An `Environment` object, of which only the name has been evaluated.
pub struct InlineEnvironment {
    pub name: String,
    object: ObjValue,
}

impl InlineEnvironment {
    /// The object without its `data`.
    pub(super) fn header(&self) -> Result<Value> {
        let json = |name| Ok((name, ToJson::default().convert(&visible(&self.object, name)?)?));
        ["apiVersion", "kind", "metadata", "spec"].into_iter().map(json).collect()
    }

    pub(super) fn data(&self) -> Result<Val> {
        self.object.run_assertions()?;
        visible(&self.object, "data")
    }
}

/// Searches maps, arrays and lists at any depth, and of a Kubernetes object only its `items`.
pub fn search(value: &Val, depth: usize, found: &mut Vec<InlineEnvironment>) -> Result<()> {
    let object = match value {
        Val::Arr(items) => return items.iter().try_for_each(|item| search(&item?, deeper(depth)?, found)),
        Val::Obj(object) => object,
        _ => return Ok(()),
    };
    match visible(object, "apiVersion")?.as_str().zip(visible(object, "kind")?.as_str()) {
        None => {
            object.fields().into_iter().try_for_each(|key| search(&object.get_or_bail(key)?, deeper(depth)?, found))
        }
        Some((version, kind)) if version.starts_with("tanka.dev/") && kind.as_str() == "Environment" => {
            let name = visible(object, "metadata")?.as_obj().map(|it| visible(&it, "name")).transpose()?;
            let name = name.and_then(|name| name.as_str()).map(|name| name.to_string()).unwrap_or_default();
            found.push(InlineEnvironment { name, object: object.clone() });
            Ok(())
        }
        Some(_) => search(&visible(object, "items")?, deeper(depth)?, found),
    }
}

/// `null` for a field that is missing or hidden.
fn visible(object: &ObjValue, name: &str) -> Result<Val> {
    if object.has_field(name.into()) { object.get_or_bail(name.into()) } else { Ok(Val::Null) }
}
