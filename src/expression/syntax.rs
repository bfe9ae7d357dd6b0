//! Finds the `${...}` expressions in a text.

use super::fault::{Fault, Outcome};

const MOST_CHARACTERS: usize = 4096;

pub fn has_expression(text: &str) -> bool {
    text.contains("${")
}

/// Takes the next expression off `text`, and gives the plain text before it and its source.
pub fn next_expression<'a>(text: &mut &'a str) -> Outcome<Option<(&'a str, &'a str)>> {
    let Some((plain, opened)) = text.split_once("${") else { return Ok(None) };
    let allowed = opened.char_indices().nth(MOST_CHARACTERS + 1).map_or(opened, |(end, _)| &opened[..end]);
    let Some(end) = closing_brace(allowed.as_bytes()) else {
        return Err(if allowed.len() < opened.len() {
            Fault::refused(format!("has an expression of over {MOST_CHARACTERS} characters"), "Shorten it.")
        } else {
            Fault::refused("has a `${` that is never closed", "Check its quotes and its `}`.")
        });
    };
    *text = &opened[end + 1..];
    Ok(Some((plain, &opened[..end])))
}

/// Braces inside strings do not count. Those in a comment do, so that `${a // note}` ends.
fn closing_brace(source: &[u8]) -> Option<usize> {
    let (mut depth, mut in_comment, mut at) = (0, false, 0);
    loop {
        match source[at..] {
            [] => return None,
            [b'/', b'/', ..] => in_comment = true,
            [b'\n', ..] => in_comment = false,
            [b'\'' | b'"', ..] if !in_comment => at = end_of_string(source, at)? - 1,
            [b'{', ..] => depth += 1,
            [b'}', ..] if depth == 0 => return Some(at),
            [b'}', ..] => depth -= 1,
            _ => {}
        }
        at += 1;
    }
}

fn end_of_string(source: &[u8], start: usize) -> Option<usize> {
    let is_raw = matches!(source[..start], [.., b'r' | b'R'] | [.., b'r' | b'R', b'b' | b'B']);
    let triple = [source[start]; 3];
    let quote = if source[start..].starts_with(&triple) { &triple[..] } else { &triple[..1] };
    let mut at = start + quote.len();
    while !source.get(at..)?.starts_with(quote) {
        at += if *source.get(at)? == b'\\' && !is_raw { 2 } else { 1 };
    }
    Some(at + quote.len())
}
