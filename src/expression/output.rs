//! Writes a template's values as JSON, up to a cap.

use serde_json::value::RawValue;

use super::{
    budget::{Budget, STEP},
    fault::{Fault, Outcome},
    functions::{Form, Function},
    value::{Value, deeper},
};

const MOST_BYTES: usize = 1 << 20;

fn within_cap(bytes: usize) -> Outcome<()> {
    let too_long =
        || Fault::refused("makes the result longer than 1 MiB", "Leave something out, or use `truncate`.");
    (bytes <= MOST_BYTES).then_some(()).ok_or_else(too_long)
}

fn gives(value: &Value, place: &str, fix: &str) -> Fault {
    let what = match value {
        Value::Null => "null",
        Value::Optional(_) => return Fault::refused("gives an optional", "End it with `.orValue(...)`."),
        _ if value.is_list() => "a list",
        _ if value.is_map() => "an object",
        Value::Other(cel::Value::Float(_)) => "a number that is not finite",
        _ => value.type_name(),
    };
    Fault::refused(format!("gives {what} {place}"), fix)
}

/// Appends a scalar to a text, as CEL's `string()` writes it.
pub fn append(text: &mut String, value: &Value, budget: &mut Budget) -> Outcome<()> {
    match value {
        Value::Null => {
            return Err(gives(value, "inside text", "Give it a default, as in `a != null ? a : ''`."));
        }
        _ if value.is_collection() || matches!(value, Value::Optional(_)) => {
            return Err(gives(value, "inside text", "Use `join`, or make the expression the whole string."));
        }
        _ => {}
    }
    let string = Function::find("string", Form::Global, 1).expect("`string` is listed");
    let converted = string.call(std::slice::from_ref(value), budget)?;
    budget.spend(converted.bytes())?;
    within_cap(text.len() + converted.bytes())?;
    text.push_str(converted.text()?);
    Ok(())
}

#[derive(Default)]
pub struct Output(String);

impl Output {
    /// Appends what is JSON already.
    pub fn raw(&mut self, json: &str) -> Outcome<()> {
        within_cap(self.0.len() + json.len()).map(|()| self.0.push_str(json))
    }

    pub fn text(&mut self, text: &str) -> Outcome<()> {
        within_cap(self.0.len() + text.len())?;
        self.raw(&serde_json::to_string(text).expect("text is JSON"))
    }

    /// Writes a list or an object between its `brackets`.
    pub fn sequence<T>(
        &mut self,
        brackets: [&str; 2],
        entries: &[T],
        mut write: impl FnMut(&mut Self, usize, &T) -> Outcome<()>,
    ) -> Outcome<()> {
        self.raw(brackets[0])?;
        for (position, entry) in entries.iter().enumerate() {
            self.raw(if position == 0 { "" } else { "," })?;
            write(self, position, entry)?;
        }
        self.raw(brackets[1])
    }

    pub fn value(&mut self, value: &Value, depth: usize, budget: &mut Budget) -> Outcome<()> {
        budget.spend(2 * STEP + value.bytes())?;
        match value {
            Value::Null => self.raw("null"),
            Value::Bool(truth) => self.raw(&truth.to_string()),
            Value::Int(number) => self.raw(&number.to_string()),
            Value::Other(cel::Value::UInt(number)) => self.raw(&number.to_string()),
            Value::Other(cel::Value::Float(number)) if number.is_finite() => self.raw(&format!("{number:?}")),
            Value::Digits(digits) => self.raw(digits),
            Value::Text(text) => self.text(text),
            Value::Json(node) => {
                budget.spend_each(node.written().len(), 2)?;
                node.write(&mut self.0);
                within_cap(self.0.len())
            }
            Value::List(items) => {
                self.sequence(["[", "]"], items, |output, _, item| output.value(item, deeper(depth)?, budget))
            }
            Value::Map(members) => self.sequence(["{", "}"], members, |output, _, (name, member)| {
                output.text(name.text()?)?;
                output.raw(":")?;
                output.value(member, deeper(depth)?, budget)
            }),
            Value::Other(cel::Value::Timestamp(_) | cel::Value::Duration(_)) => {
                let mut text = String::new();
                append(&mut text, value, budget)?;
                self.text(&text)
            }
            _ => Err(gives(value, "where JSON is needed", "Convert it with `string()`.")),
        }
    }

    pub fn finish(self) -> Box<RawValue> {
        RawValue::from_string(self.0).expect("only JSON was written")
    }
}
