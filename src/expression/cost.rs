//! Bounds an expression's work before it runs, since the CEL library has no limit of its own.
//!
//! Every subexpression gets an upper bound on the size of its value, from the real sizes in `data`.
//! Work and size share one unit: about a byte copied. Sums are floats, so they cannot overflow.

use cel::{
    IdedExpr, Value,
    common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, operators},
};

use super::data::{Data, key};
use crate::text::excerpt;

/// A few milliseconds.
const BUDGET: f64 = 4e6;
/// What any value weighs, and what any step costs, apart from its bytes.
const UNIT: f64 = 32.0;
/// Evaluation recurses this deep.
const MOST_DEPTH: usize = 100;
const MOST_REGEX_BYTES: usize = 128 * 1024;

#[derive(Clone, Copy, Default)]
struct Size {
    weight: f64,
    /// The most items in any list or map within the value.
    items: f64,
    /// The weight of its heaviest item.
    heaviest: f64,
    /// Bit `n` is set if there may be a map `n` levels down.
    maps: u128,
}

impl Size {
    fn scalar(bytes: f64) -> Self {
        Self { weight: UNIT + bytes, ..Self::default() }
    }

    fn collection(items: impl IntoIterator<Item = Self>) -> Self {
        let (mut whole, mut count) = (Self::scalar(0.0), 0.0);
        for item in items {
            count += 1.0;
            whole.weight += item.weight;
            whole.maps |= item.maps << 1;
            whole.heaviest = whole.heaviest.max(item.weight);
            whole.items = whole.items.max(item.items).max(count);
        }
        whole
    }

    fn map(members: impl IntoIterator<Item = Self>) -> Self {
        let whole = Self::collection(members);
        Self { maps: whole.maps | 1, ..whole }
    }

    fn plus(self, other: Self) -> Self {
        let (weight, items) = (self.weight + other.weight, self.items + other.items);
        Self { weight, items, heaviest: self.heaviest.max(other.heaviest), maps: self.maps | other.maps }
    }

    fn item(self) -> Self {
        let weight = self.heaviest.max(UNIT);
        Self { weight, items: self.items.min(weight / UNIT), maps: self.maps >> 1, ..self }
    }
}

#[derive(Default)]
pub struct Budget {
    spent: f64,
}

impl Budget {
    /// Refuses an expression that could exceed what is left. Also exposes the dotted paths that it names.
    pub fn charge(&mut self, expression: &IdedExpr, data: &mut Data) -> Result<(), String> {
        Estimate { budget: self, data, variables: Vec::new(), repeats: 1.0, depth: 0 }
            .size(expression)
            .map(drop)
    }
}

struct Estimate<'a> {
    budget: &'a mut Budget,
    data: &'a mut Data,
    variables: Vec<(&'a str, Size)>,
    /// How many times the enclosing loops may run the current expression.
    repeats: f64,
    depth: usize,
}

fn literal_text(expression: &IdedExpr) -> Option<&str> {
    match &expression.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}

impl<'a> Estimate<'a> {
    fn spend(&mut self, work: f64) -> Result<(), String> {
        self.budget.spent += work * self.repeats;
        if self.budget.spent > BUDGET {
            return Err(
                "has an expression whose cost cannot be bounded. Simplify it, or give it less data.".into()
            );
        }
        Ok(())
    }

    fn size(&mut self, expression: &'a IdedExpr) -> Result<Size, String> {
        if self.depth == MOST_DEPTH {
            return Err(format!("has an expression over {MOST_DEPTH} steps deep. Use a list and `join`."));
        }
        self.depth += 1;
        let size = match (self.lookup(expression, self.depth), &expression.expr) {
            (Some((name, value)), _) => measure(&value).ok_or_else(|| {
                format!("needs `{}`, which holds a null in `data`. Send it without.", excerpt(name))
            })?,
            (_, Expr::Literal(LiteralValue::String(text))) => {
                self.data.expose(text.inner());
                Size::scalar(text.inner().len() as f64)
            }
            (_, Expr::Literal(LiteralValue::Bytes(bytes))) => Size::scalar(bytes.inner().len() as f64),
            (_, Expr::Ident(name)) => self.variable(name).unwrap_or(Size::scalar(0.0)),
            (_, Expr::Select(select)) => self.size(&select.operand)?.item(),
            (_, Expr::List(list)) => Size::collection(self.sizes(&list.elements)?),
            (_, Expr::Map(map)) => {
                Size::map(self.sizes(map.entries.iter().flat_map(|entry| match &entry.expr {
                    EntryExpr::MapEntry(entry) => [&entry.key, &entry.value],
                    EntryExpr::StructField(field) => [&field.value, &field.value],
                }))?)
            }
            (_, Expr::Call(call)) => self.call(call)?,
            (_, Expr::Comprehension(comprehension)) => self.comprehension(comprehension)?,
            (_, Expr::Struct(_)) => return Err("has an expression that builds a message. Use a map.".into()),
            (_, Expr::Literal(_) | Expr::Unspecified) => Size::scalar(0.0),
        };
        self.depth -= 1;
        self.spend(size.weight)?;
        Ok(size)
    }

    fn sizes(&mut self, expressions: impl IntoIterator<Item = &'a IdedExpr>) -> Result<Vec<Size>, String> {
        expressions.into_iter().map(|expression| self.size(expression)).collect()
    }

    fn variable(&self, name: &str) -> Option<Size> {
        self.variables.iter().rev().find(|(bound, _)| *bound == name).map(|(_, size)| *size)
    }

    /// For a fixed path into `data`: its last name and its value. One that is missing costs nothing.
    fn lookup(&mut self, expression: &'a IdedExpr, depth: usize) -> Option<(&'a str, Value)> {
        let (parent, name) = match &expression.expr {
            _ if depth > MOST_DEPTH => return None,
            Expr::Ident(name) if name == "data" && self.variable(name).is_none() => {
                return Some((name, self.data.to_value()));
            }
            Expr::Select(select) => (&*select.operand, select.field.as_str()),
            Expr::Call(call)
                if [operators::INDEX, operators::OPT_INDEX, operators::OPT_SELECT]
                    .contains(&call.func_name.as_str()) =>
            {
                (call.args.first()?, literal_text(call.args.get(1)?)?)
            }
            _ => return None,
        };
        self.data.expose(name);
        let found = match self.lookup(parent, depth + 1)?.1 {
            Value::Map(members) => members.map.get(&key(name)).cloned(),
            _ => None,
        };
        Some((name, found.unwrap_or(Value::Bool(false))))
    }

    fn call(&mut self, call: &'a CallExpr) -> Result<Size, String> {
        let operands: Vec<_> = call.target.as_deref().into_iter().chain(&call.args).collect();
        let sizes = self.sizes(operands.iter().copied())?;
        let [first, second, third] =
            [0, 1, 2].map(|position| sizes.get(position).copied().unwrap_or_default());
        let all = sizes.iter().fold(Size::scalar(0.0), |all, size| all.plus(*size));
        let fixed = |position: usize| {
            operands.get(position).and_then(|operand| literal_text(operand)).ok_or_else(|| {
                format!(
                    "calls `{}` with a computed pattern, whose cost cannot be bounded. Write it out.",
                    call.func_name
                )
            })
        };
        Ok(match call.func_name.as_str() {
            "sha1" => Size::scalar(40.0),
            operators::INDEX | operators::OPT_INDEX | operators::OPT_SELECT => first.item(),
            "join" => Size::scalar(first.weight + first.items * second.weight),
            "replace" => Size::scalar(first.weight * (third.weight - UNIT + 1.0).max(1.0)),
            "split" => Size {
                weight: first.weight * (UNIT + 1.0),
                items: first.weight,
                heaviest: first.weight,
                maps: 0,
            },
            "quote" => Size::scalar(first.weight * 4.0),
            "indexOf" | "lastIndexOf" => {
                self.spend(first.weight * (second.weight - UNIT).max(1.0))?;
                Size::scalar(0.0)
            }
            "matches" => {
                let too_complex =
                    |_| "has a pattern for `matches` that is invalid or too complex. Simplify it.";
                self.spend(MOST_REGEX_BYTES as f64 * 4.0 + first.weight * 1000.0)?;
                regex::RegexBuilder::new(fixed(1)?)
                    .size_limit(MOST_REGEX_BYTES)
                    .build()
                    .map_err(too_complex)?;
                Size::scalar(0.0)
            }
            "format" => {
                // A precision asks for that many digits, and a float can have 300 of its own.
                let precisions = fixed(0)?.split("%.").skip(1).map(|rest| {
                    rest.split(|c: char| !c.is_ascii_digit())
                        .next()
                        .and_then(|digits| digits.parse().ok())
                        .unwrap_or(0.0)
                });
                Size::scalar(precisions.sum::<f64>() + all.weight * 12.0)
            }
            _ => all,
        })
    }

    /// `map`, `filter`, `all` and their like. Only macros make these, and each step only adds to the result.
    fn comprehension(&mut self, macro_call: &'a ComprehensionExpr) -> Result<Size, String> {
        let range = self.size(&macro_call.iter_range)?;
        // A map's order changes from call to call, and so would the key.
        if range.maps & 1 == 1 && matches!(macro_call.accu_init.expr, Expr::List(_)) {
            return Err("calls `map` or `filter` on an object, which has no order. Send a list.".into());
        }
        let start = self.size(&macro_call.accu_init)?;
        let (outer_variables, outer_repeats) = (self.variables.len(), self.repeats);
        self.variables.push((&macro_call.iter_var, range.item()));
        self.variables.extend(macro_call.iter_var2.as_deref().map(|name| (name, range.item())));
        self.variables.push((&macro_call.accu_var, start));
        self.repeats *= range.items.max(1.0);
        self.size(&macro_call.loop_cond)?;
        let step = self.size(&macro_call.loop_step)?;
        let whole =
            Size { weight: range.items * step.weight + UNIT, items: range.items * step.items, ..step };
        // Each step may copy the items so far.
        self.spend(whole.items * UNIT / 2.0)?;
        self.variables.truncate(outer_variables);
        self.repeats = outer_repeats;
        Ok(whole)
    }
}

/// None if a list within it holds a null, which must never become part of a key.
fn measure(value: &Value) -> Option<Size> {
    Some(match value {
        Value::Null => return None,
        Value::String(text) => Size::scalar(text.len() as f64),
        Value::List(items) => Size::collection(items.iter().map(measure).collect::<Option<Vec<_>>>()?),
        Value::Map(members) => {
            let member = |(name, value)| Some(measure(&Value::from(name))?.plus(measure(value)?));
            Size::map(members.map.iter().map(member).collect::<Option<Vec<_>>>()?)
        }
        _ => Size::scalar(0.0),
    })
}
