//! A template as the config file has it. Each part keeps its place, so that a mistake can name its own line.

use std::{fmt, ops::Range};

use serde::{
    Deserialize, Deserializer,
    de::{Error, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Number, Value as Json};
use toml::Spanned;

use super::reserved::{NAMESPACE, rename_namespace};
use crate::{
    config::Mistake,
    expression::template::{Step, Template},
};

#[derive(Deserialize)]
#[serde(transparent)]
pub struct Written(Spanned<Shape>);

enum Shape {
    Scalar(Json),
    List(Vec<Written>),
    Table(Vec<(String, Written)>),
}

impl Written {
    pub fn span(&self) -> Range<usize> {
        self.0.span()
    }

    pub fn json(&self) -> Json {
        match self.0.as_ref() {
            Shape::Scalar(Json::String(text)) => rename_namespace(text).into(),
            Shape::Scalar(scalar) => scalar.clone(),
            Shape::List(items) => items.iter().map(Self::json).collect(),
            Shape::Table(members) => members.iter().map(|(name, member)| (name, member.json())).collect(),
        }
    }

    /// `owner` names the setting in a mistake.
    pub(super) fn compile(
        &self,
        owner: &str,
        variables: &[&str],
        secrets: &[&str],
    ) -> Result<Template, Mistake> {
        Template::compile_with_secrets(&self.json(), variables, secrets).map_err(|mistake| {
            let at_fault = mistake.path.iter().try_fold(self, Self::part).unwrap_or(self);
            Mistake(at_fault.span(), format!("in {owner}, {mistake}").replace(NAMESPACE, "namespace"))
        })
    }

    fn part(&self, step: &Step) -> Option<&Self> {
        match (self.0.as_ref(), step) {
            (Shape::List(items), Step::Item(index)) => items.get(*index),
            (Shape::Table(members), Step::Member(wanted)) => {
                members.iter().find(|(name, _)| name == wanted).map(|(_, member)| member)
            }
            _ => None,
        }
    }
}

impl<'de> Deserialize<'de> for Shape {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(ShapeVisitor)
    }
}

struct ShapeVisitor;

impl<'de> Visitor<'de> for ShapeVisitor {
    type Value = Shape;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold; put it in quotes")
    }

    fn visit_bool<E>(self, value: bool) -> Result<Shape, E> {
        Ok(Shape::Scalar(value.into()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Shape, E> {
        Ok(Shape::Scalar(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Shape, E> {
        Ok(Shape::Scalar(value.into()))
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<Shape, E> {
        let number =
            Number::from_f64(value).ok_or_else(|| E::custom("JSON has no such number; put it in quotes"))?;
        Ok(Shape::Scalar(number.into()))
    }

    fn visit_str<E>(self, value: &str) -> Result<Shape, E> {
        Ok(Shape::Scalar(value.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Shape, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Shape::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut table: A) -> Result<Shape, A::Error> {
        let mut members = Vec::<(String, Written)>::new();
        while let Some(name) = table.next_key::<String>()? {
            // This is how toml hands a date to serde.
            if name == "$__toml_private_datetime" {
                return Err(A::Error::custom("JSON has no dates; put it in quotes"));
            }
            members.push((name, table.next_value()?));
        }
        // toml sorts them by name. The receiver gets them in the file's order.
        members.sort_by_key(|(_, member)| member.span().start);
        Ok(Shape::Table(members))
    }
}
