//! CEL reserves the word `namespace`, which is a field of a violation. So the parser is given another name for it.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::expression::next_expression;

/// The variable that `namespace` in an expression reads.
pub const NAMESPACE: &str = "__namespace__";

/// A CEL string, comment, member or name. Only a name matches as the bare word.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let raw = r#"[bB]?[rR][bB]?(?:'''.*?'''|""".*?"""|'[^']*'|"[^"]*")"#;
    let quoted = r#"'''(?:\\.|[^\\])*?'''|"""(?:\\.|[^\\])*?"""|'(?:\\.|[^\\'])*'|"(?:\\.|[^\\"])*""#;
    Regex::new(&format!(r"(?s){raw}|{quoted}|//[^\n]*|(?:\.\s*\??\s*)?\w+")).expect("the pattern is valid")
});

pub fn rename_namespace(mut text: &str) -> String {
    let mut renamed = String::new();
    while let Ok(Some((plain, source))) = next_expression(&mut text) {
        let source = TOKEN.replace_all(source, |token: &Captures| match &token[0] {
            "namespace" => NAMESPACE.to_owned(),
            other => other.to_owned(),
        });
        renamed.extend([plain, "${", &source, "}"]);
    }
    renamed + text
}
