//! A request's `data`, as CEL sees it.

use std::{collections::HashMap, sync::Arc};

use cel::{
    Value,
    objects::{Key, Map},
};
use serde_json::value::RawValue;

use crate::input::Json;

const MOST_DEPTH: usize = 32;

#[derive(Default)]
pub struct Data(Arc<HashMap<Key, Value>>);

impl Data {
    pub fn read(object: &RawValue) -> Result<Self, String> {
        members(object, 1).map(Self)
    }

    pub fn to_value(&self) -> Value {
        Value::Map(Map { map: self.0.clone() })
    }

    /// Makes `data['A.B']` find `B` inside `A`, unless there is a member of that very name.
    pub fn expose(&mut self, path: &str) {
        if let Some(found) = path.contains('.').then(|| find(&self.0, path)).flatten().cloned() {
            Arc::make_mut(&mut self.0).insert(key(path), found);
        }
    }
}

pub fn key(name: &str) -> Key {
    Key::String(Arc::new(name.to_owned()))
}

/// Any of the dots may be part of a member's name.
fn find<'a>(members: &'a HashMap<Key, Value>, path: &str) -> Option<&'a Value> {
    members.get(&key(path)).or_else(|| {
        path.match_indices('.').take(MOST_DEPTH).find_map(|(dot, _)| {
            match members.get(&key(&path[..dot]))? {
                Value::Map(inner) => find(&inner.map, &path[dot + 1..]),
                _ => None,
            }
        })
    })
}

/// Null members are left out, so that using one fails just as using a missing one does.
fn members(object: &RawValue, depth: usize) -> Result<Arc<HashMap<Key, Value>>, String> {
    let written: HashMap<String, &RawValue> =
        serde_json::from_str(object.get()).map_err(|_| "has a name that is not valid Unicode")?;
    let mut members = HashMap::with_capacity(written.len());
    for (name, raw) in written {
        match convert(raw, depth)? {
            Value::Null => {}
            value => _ = members.insert(Key::String(name.into()), value),
        }
    }
    Ok(Arc::new(members))
}

fn convert(raw: &RawValue, depth: usize) -> Result<Value, String> {
    Ok(match Json::of(raw)? {
        Json::List(_) | Json::Object(_) if depth == MOST_DEPTH => {
            return Err(format!("is nested over {MOST_DEPTH} deep"));
        }
        Json::Null => Value::Null,
        Json::Bool(word) => Value::Bool(word == "true"),
        Json::Text(text) => text.into_owned().into(),
        Json::Number(digits) if digits.contains(['.', 'e', 'E']) => {
            Value::Float(digits.parse().unwrap_or(f64::NAN))
        }
        // A float would round two long ids to one key, so a number too long for CEL stays text.
        Json::Number(digits) => digits.parse().map_or_else(|_| digits.into(), Value::Int),
        Json::Object(object) => Value::Map(Map { map: members(object, depth + 1)? }),
        list @ Json::List(_) => {
            let items = list.items()?.into_iter().map(|item| convert(item, depth + 1));
            Value::List(Arc::new(items.collect::<Result<_, _>>()?))
        }
    })
}
