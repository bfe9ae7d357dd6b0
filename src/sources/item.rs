//! Splits a body into items, and makes of each the dispatch that a runner could have sent.

use serde::Serialize;
use serde_json::{Value, value::RawValue};
use tokio::task::yield_now;

use crate::{
    config::{Source, SourceAction},
    dispatch::Dispatch,
    error::{Code, Error, Result},
    expression::template::{Template, Variables},
    input::{FieldDoc, Fields, Json},
    service::Operation,
};

const MOST_ITEMS: usize = 1000;

/// What the templates may read, for each item.
pub fn split(source: &Source, body: &[u8]) -> Result<Vec<Variables>> {
    let body: &RawValue = serde_json::from_slice(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body))
        .map_err(|error| Error::invalid("body", format!("cannot be read: {error}. Send one JSON value.")))?;
    let shared = Variables::default().with("body", body);
    let Some(each) = &source.each else { return Ok(vec![shared.with("item", body)]) };
    let list = render(each, &shared, "each")?;
    let items = Json::of(&list).and_then(|list| list.items(MOST_ITEMS)).map_err(|complaint| {
        Error::invalid(
            "each",
            format!("{complaint}. Send a body in which it finds a list of up to {MOST_ITEMS}."),
        )
    })?;
    Ok(items.into_iter().map(|item| shared.clone().with("item", item)).collect())
}

fn render(template: &Template, variables: &Variables, setting: &str) -> Result<Box<RawValue>> {
    template.render(variables).map_err(|why| Error::invalid(setting, format!("cannot be made: {why}")))
}

/// An action that is left out, since its `when` or `params` could not be evaluated.
pub struct LeftOut<'a> {
    pub action: &'a str,
    pub error: Error,
}

/// What is to be done about one item.
pub struct Plan<'a> {
    /// None if no action applies.
    pub dispatch: Result<Option<Dispatch>>,
    pub left_out: Vec<LeftOut<'a>>,
}

#[derive(Serialize)]
struct Wanted {
    #[serde(flatten)]
    fixed: Value,
    params: Option<Box<RawValue>>,
}

/// Other requests get their turn before each template, since one may take a few milliseconds.
pub async fn plan<'a>(source: &'a Source, item: &Variables, dry_run: bool) -> Plan<'a> {
    let (mut wanted, mut left_out) = (Vec::new(), Vec::new());
    for (position, action) in source.actions.iter().enumerate() {
        match want(action, item).await {
            Ok(applies) => wanted.extend(applies),
            Err(error) => left_out.push(LeftOut {
                action: action.name(),
                error: error.within(&format!("actions[{position}]")),
            }),
        }
    }
    // An item that no action applies to need not have the violation's fields. A sender's ping has none.
    if wanted.is_empty() {
        return Plan { dispatch: Ok(None), left_out };
    }
    yield_now().await;
    Plan { dispatch: dispatch(source, item, &wanted, dry_run).map(Some), left_out }
}

async fn want(action: &SourceAction, item: &Variables) -> Result<Option<Wanted>> {
    if let Some(when) = &action.when {
        yield_now().await;
        let verdict = render(when, item, "when")?;
        match verdict.get() {
            "true" => {}
            "false" => return Ok(None),
            _ => {
                let complaint =
                    Json::of(&verdict).map_or_else(|complaint| complaint, |value| value.unexpected());
                return Err(Error::invalid("when", format!("{complaint}. Make it give true or false.")));
            }
        }
    }
    let mut params = None;
    if let Some(template) = &action.params {
        yield_now().await;
        if params.insert(render(template, item, "params")?).get().len() > Dispatch::MOST_BYTES {
            return Err(too_large(&format!("`params` of the action `{}`", action.name())));
        }
    }
    Ok(Some(Wanted { fixed: action.fixed_members(), params }))
}

fn dispatch(source: &Source, item: &Variables, wanted: &[Wanted], dry_run: bool) -> Result<Dispatch> {
    let violation = render(&source.violation, item, "violation")?;
    let members = violation.get().strip_suffix('}').expect("the violation's template is a table");
    let actions = serde_json::to_string(wanted).map_err(Error::outage)?;
    let input = format!(r#"{members},"actions":{actions}}}"#);
    if input.len() > Dispatch::MOST_BYTES {
        return Err(too_large("The dispatch for this item"));
    }
    Ok(Dispatch { dry_run, ..Fields::from_body(input.as_bytes())?.finish(FieldDoc::of::<Dispatch>)? })
}

fn too_large(what: &str) -> Error {
    let most = Dispatch::MOST_BYTES >> 10;
    Error::new(
        Code::TooLarge,
        format!("{what} is over {most} KiB. Have the source pass on less of the item."),
    )
}
