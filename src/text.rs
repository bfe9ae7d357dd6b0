//! Small helpers for text that callers send.

use sha1::{Digest, Sha1};

/// Enough of a caller's text to recognise it in an error message.
pub fn excerpt(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

pub fn at_most(text: &str, most: usize) -> Result<&str, String> {
    match text.chars().count() {
        length if length > most => Err(format!("has {length} characters")),
        _ => Ok(text),
    }
}

pub fn sha1_hex(text: &str) -> String {
    hex::encode(Sha1::digest(text))
}
