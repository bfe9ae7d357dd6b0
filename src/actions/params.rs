//! The `params` of the built-in actions.

use std::collections::BTreeMap;

use super::action::Job;
use crate::{
    error::{Error, Result},
    text::excerpt,
};

/// Reads a built-in action's `params`, and refuses any that `T` does not declare.
#[cfg(feature = "kubernetes")]
pub fn params<T: crate::input::Member>(job: &Job) -> Result<T> {
    use crate::input::{FieldDoc, Fields};

    let mut fields: Fields = serde_json::from_str(job.params.get())
        .map_err(|error| Error::invalid("params", format!("cannot be read: {error}.")))?;
    fields.finish(FieldDoc::of::<T>).map_err(|error| {
        let field = error.field.unwrap_or_default();
        let complaint = error.detail.strip_prefix(&format!("`{field}` ")).unwrap_or(&error.detail);
        Error::invalid(&format!("params.{field}"), complaint)
    })
}

pub fn no_params(job: &Job) -> Result<()> {
    let given: BTreeMap<String, serde::de::IgnoredAny> = serde_json::from_str(job.params.get())
        .map_err(|error| Error::invalid("params", format!("cannot be read: {error}.")))?;
    given.keys().next().map_or(Ok(()), |name| {
        let complaint = format!("is unknown. Send no `params` with `{}`.", job.r#type);
        Err(Error::invalid(&format!("params.{}", excerpt(name)), complaint))
    })
}
