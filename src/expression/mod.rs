//! Keys with `${...}` expressions in CEL, evaluated against a request's `data`.

mod cost;
mod data;

use std::{
    collections::HashMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, LazyLock},
};

use cel::{Context, Env, ExecutionError, IdedExpr, Value};
use parking_lot::Mutex;

pub use data::Data;

use crate::text::{excerpt, sha1_hex};

const MOST_CHARACTERS: usize = 4096;
const MOST_EXPRESSIONS: usize = 8;
/// The parser recurses, and is slow on deep nesting.
const MOST_NESTING: u16 = 24;
/// Parsing costs far more than evaluating, and a workflow sends the same text every time.
const MOST_CACHED: usize = 256;

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    environment.add_extension(cel::extensions::strings).expect("the extension is added once");
    Arc::new(environment)
});

static PARSED: LazyLock<Mutex<HashMap<String, Arc<IdedExpr>>>> = LazyLock::new(Mutex::default);

pub fn has_expression(text: &str) -> bool {
    text.contains("${")
}

/// Replaces each expression with its value. An error continues a sentence about the key.
pub fn evaluate(template: &str, data: &mut Data) -> Result<String, String> {
    let (mut key, mut rest, mut budget) = (String::new(), template.trim(), cost::Budget::default());
    for _ in 0..MOST_EXPRESSIONS {
        let Some((literal, opened)) = rest.split_once("${") else { break };
        let end = closing_brace(opened)?;
        let expression = parse(&opened[..end])?;
        key += literal;
        budget.charge(&expression, data)?;
        key += &text_of(run(&expression, data)?)?;
        rest = &opened[end + 1..];
    }
    if has_expression(rest) {
        return Err(format!("has over {MOST_EXPRESSIONS} expressions. Join them into one."));
    }
    Ok(key + rest)
}

/// Where the expression at the start of `text` ends. Braces inside its strings and maps do not count.
fn closing_brace(text: &str) -> Result<usize, String> {
    let (mut depth, mut quote, mut escaped) = (0, None, false);
    for (count, (at, character)) in text.char_indices().enumerate() {
        match (quote, character) {
            _ if count > MOST_CHARACTERS => {
                return Err(format!("has an expression of over {MOST_CHARACTERS} characters. Shorten it."));
            }
            _ if std::mem::take(&mut escaped) => {}
            (Some(_), '\\') => escaped = true,
            (Some(open), _) if open == character => quote = None,
            (None, '\'' | '"') => quote = Some(character),
            (None, '{') => depth += 1,
            (None, '}') if depth == 0 => return Ok(at),
            (None, '}') => depth -= 1,
            _ => {}
        }
    }
    Err("has a `${` that is never closed. Check its quotes and its `}`.".into())
}

fn parse(source: &str) -> Result<Arc<IdedExpr>, String> {
    if let Some(parsed) = PARSED.lock().get(source) {
        return Ok(parsed.clone());
    }
    let parser =
        cel::parser::PrattParser::new().max_recursion_depth(MOST_NESTING).enable_optional_syntax(true);
    let parsed = Arc::new(contained(|| parser.parse(source))?.map_err(|errors| {
        let first = errors.errors.first().map(|error| error.msg.as_str()).unwrap_or_default();
        format!(
            "has an expression that is not valid CEL: {}. Correct it.",
            first.chars().take(200).collect::<String>()
        )
    })?);
    let mut cache = PARSED.lock();
    if cache.len() == MOST_CACHED {
        cache.clear();
    }
    cache.insert(source.to_owned(), parsed.clone());
    Ok(parsed)
}

fn run(expression: &IdedExpr, data: &Data) -> Result<Value, String> {
    let mut context = Context::with_env(ENVIRONMENT.clone());
    context.add_variable_from_value("data", data.to_value());
    let sha1 = |text: Arc<String>| sha1_hex(&text);
    context.add_function("cs.hash.sha1", sha1).expect("the name is no standard function's");
    contained(|| context.resolve(expression))?.map_err(|error| match error {
        ExecutionError::NoSuchKey(name) => {
            format!("needs `{}`, which is missing or null in `data`. Send that field.", excerpt(&name))
        }
        other => {
            let cause: String = other.to_string().chars().take(200).collect();
            format!("has an expression that fails: {cause}. Check the types in `data`.")
        }
    })
}

/// A fault in the CEL library must cost one caller a 400, and no more.
fn contained<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work))
        .map_err(|_| "has an expression that cannot be evaluated. Simplify it.".into())
}

fn text_of(value: Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(Arc::unwrap_or_clone(text)),
        Value::Int(number) => Ok(number.to_string()),
        Value::UInt(number) => Ok(number.to_string()),
        Value::Bool(truth) => Ok(truth.to_string()),
        other => Err(format!(
            "has an expression that gives a {}. Make it give text or a whole number.",
            other.type_of()
        )),
    }
}
