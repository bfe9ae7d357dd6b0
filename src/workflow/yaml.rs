//! YAML as a tree that knows its lines. Scalars are text, so `60` and `"60"` are the same.

use std::fmt;

use serde::{Deserialize, Deserializer, de};
use serde_saphyr::{Options, Spanned};

use super::finding::quoted;

pub const MOST_BYTES: usize = 1 << 20;

/// Why a text is no workflow at all.
pub struct Unreadable {
    pub line: Option<u64>,
    pub cause: String,
}

pub enum Yaml {
    Null,
    Scalar(String),
    List(Vec<Yaml>),
    Map(Vec<Entry>),
}

pub struct Entry {
    pub name: String,
    pub line: u64,
    pub value: Yaml,
}

pub fn check_length(bytes: usize) -> Result<(), Unreadable> {
    if bytes > MOST_BYTES {
        return Err(Unreadable { line: None, cause: "it is over 1 MiB; split the workflow".into() });
    }
    Ok(())
}

pub fn parse(text: &str) -> Result<Yaml, Unreadable> {
    check_length(text.len())?;
    let mut options = Options::default();
    // A node may well be called `no`.
    options.strict_booleans = true;
    options.alias_limits.max_total_replayed_events = 100_000;
    if let Some(budget) = &mut options.budget {
        budget.max_total_scalar_bytes = 4 * MOST_BYTES;
        budget.enforce_alias_anchor_ratio = false;
    }
    serde_saphyr::from_str_with_options(text, options).map_err(|error| Unreadable {
        line: error.location().map(|location| location.line()),
        cause: format!("it cannot be read as YAML: {}", quoted(&error.without_snippet().to_string())),
    })
}

impl Yaml {
    pub fn entries(&self) -> &[Entry] {
        if let Self::Map(entries) = self { entries } else { &[] }
    }

    /// A null is as good as absent.
    pub fn entry(&self, name: &str) -> Option<&Entry> {
        self.entries().iter().find(|entry| entry.name == name && !matches!(entry.value, Self::Null))
    }

    pub fn get(&self, name: &str) -> &Self {
        self.entry(name).map_or(&Self::Null, |entry| &entry.value)
    }

    pub fn text(&self) -> Option<&str> {
        if let Self::Scalar(text) = self { Some(text) } else { None }
    }

    /// The texts of a list, or the one text of a scalar.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        let items = if let Self::List(items) = self { items } else { std::slice::from_ref(self) };
        items.iter().filter_map(Self::text)
    }
}

impl<'de> Deserialize<'de> for Yaml {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Builder)
    }
}

struct Builder;

macro_rules! scalars {
    ($($method:ident: $kind:ty),*) => {
        $(fn $method<E>(self, value: $kind) -> Result<Yaml, E> {
            Ok(Yaml::Scalar(value.to_string()))
        })*
    };
}

impl<'de> de::Visitor<'de> for Builder {
    type Value = Yaml;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("YAML")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128);
    scalars!(visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Yaml, E> {
        Ok(Yaml::Null)
    }

    fn visit_none<E>(self) -> Result<Yaml, E> {
        Ok(Yaml::Null)
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut list: A) -> Result<Yaml, A::Error> {
        std::iter::from_fn(|| list.next_element().transpose()).collect::<Result<_, _>>().map(Yaml::List)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Yaml, A::Error> {
        let mut entries = Vec::new();
        while let Some((name, value)) = map.next_entry::<Spanned<Option<String>>, Yaml>()? {
            entries.push(Entry { line: name.referenced.line(), name: name.value.unwrap_or_default(), value });
        }
        Ok(Yaml::Map(entries))
    }
}
