//! Between jsonnet's lazy values and JSON.

use jrsonnet_evaluator::{IStr, ObjValueBuilder, Result, Val, bail};
use serde_json::{Map, Value};

use super::bounds::{deeper, number};
use super::syntax::push_key;
use crate::format::encode;
use crate::limits::{LIST_WEIGHT, MAP_WEIGHT, RESULT_BYTES, VALUE_WEIGHT};

enum Step {
    Field(IStr),
    Index(usize),
}

/// Evaluates a value to its leaves. After an error, it knows how far it got.
#[derive(Default)]
pub struct ToJson {
    steps: Vec<Step>,
    weight: u64,
}

impl ToJson {
    pub fn convert(&mut self, value: &Val) -> Result<Value> {
        self.weight += match value {
            Val::Str(text) => VALUE_WEIGHT + text.len(),
            Val::Obj(_) => VALUE_WEIGHT + MAP_WEIGHT,
            Val::Arr(_) => VALUE_WEIGHT + LIST_WEIGHT,
            _ => VALUE_WEIGHT,
        } as u64;
        if self.weight > RESULT_BYTES {
            bail!("the result is larger than the size limit of {} GiB", RESULT_BYTES >> 30);
        }
        Ok(match value {
            Val::Null => Value::Null,
            Val::Bool(flag) => Value::Bool(*flag),
            Val::Num(float) => encode::number::from_float(float.get()).unwrap_or_default(),
            Val::Str(text) => Value::String(text.into_flat().as_str().to_owned()),
            Val::Arr(items) => {
                deeper(self.steps.len())?;
                let mut converted = Vec::with_capacity(items.len() as usize);
                for index in 0..items.len() {
                    self.steps.push(Step::Index(index as usize));
                    converted.push(self.convert(&items.get(index)?.unwrap_or_default())?);
                    self.steps.pop();
                }
                Value::Array(converted)
            }
            Val::Obj(object) => {
                deeper(self.steps.len())?;
                object.run_assertions()?;
                let mut converted = Map::new();
                for field in object.fields() {
                    self.steps.push(Step::Field(field.clone()));
                    converted.insert(field.as_str().to_owned(), self.convert(&object.get_or_bail(field)?)?);
                    self.steps.pop();
                }
                Value::Object(converted)
            }
            Val::Func(_) => bail!("a function cannot be part of the result; call it, or hide its field with `::`"),
        })
    }

    /// The way to the value that failed, like `$.web.spec`.
    pub fn path(&self) -> String {
        const SHOWN: usize = 16;
        let mut path = "$".to_owned();
        for step in self.steps.iter().take(SHOWN) {
            match step {
                Step::Field(field) => push_key(&mut path, field),
                Step::Index(index) => path += &format!("[{index}]"),
            }
        }
        if self.steps.len() > SHOWN { path + "..." } else { path }
    }
}

/// Integers past 2^53 are rounded, as they are by go-jsonnet.
pub fn from_json(value: &Value) -> Result<Val> {
    Ok(match value {
        Value::Null => Val::Null,
        Value::Bool(flag) => Val::Bool(*flag),
        Value::Number(value) => number(value.as_f64().unwrap_or_default())?,
        Value::String(text) => Val::string(text.as_str()),
        Value::Array(items) => Val::arr(items.iter().map(from_json).collect::<Result<Vec<_>>>()?),
        Value::Object(map) => {
            let mut object = ObjValueBuilder::with_capacity(map.len());
            for (key, item) in map {
                object.field(key.as_str()).try_value(from_json(item)?)?;
            }
            Val::Obj(object.build())
        }
    })
}

/// For a YAML or JSON input, whose numbers must not change just because an overlay is added to it.
pub fn from_json_exactly(value: &Value) -> Result<Val> {
    let converted = from_json(value)?;
    if ToJson::default().convert(&converted)? != *value {
        bail!("this input holds an integer past 2^53, which jsonnet would round");
    }
    Ok(converted)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_past_the_size_limit_is_refused() {
        let nearly_full = || ToJson { weight: RESULT_BYTES - 1000, ..ToJson::default() };
        assert!(nearly_full().convert(&Val::string("x".repeat(900))).is_ok());
        let error = nearly_full().convert(&Val::string("x".repeat(1000))).unwrap_err();
        assert!(error.to_string().contains("size limit of 4 GiB"));
    }
}
