//! Values that are valid once parsed, and the error type. Nothing here does I/O.

mod error;
mod expression;
mod field;
mod ids;
mod input;
mod json;
mod key;
mod nested;
mod rate;
mod text;
mod time;

pub use error::{Code, Error, Problem, Result};
pub use expression::has_expression;
pub(crate) use field::choice;
pub use field::{Count, Field, deserialize_field};
pub use ids::{ActionName, DefinitionId, Id, Ids, Tenant};
pub(crate) use input::input;
pub use input::{Declared, FieldDoc, Fields, Member};
pub use json::Json;
pub use key::{Key, Prefix, Scope, ScopeName, Target, sha1_hex};
pub use nested::{List, Many, Object};
pub use rate::Rate;
pub use text::{Text, at_most, excerpt};
pub use time::{DAY, HOUR, MINUTE, Moment, Seconds, Span, SpanOrZero, millis};
