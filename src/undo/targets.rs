//! Which files a tool call is about, read from its arguments.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::sys::files;

pub const FILE_TOOLS: [&str; 4] = ["write", "edit", "write_stream", "apply_patch"];

/// Each absolute path, with whether it is one end of a move.
pub(super) fn of(tool: &str, input: &Value, cwd: &Path) -> BTreeMap<PathBuf, bool> {
    let named = match tool {
        "apply_patch" => in_patch(input),
        _ => input["path"].as_str().map(|path| (path, false)).into_iter().collect(),
    };
    let mut targets = BTreeMap::new();
    for (text, moved) in named {
        // An extension's tool may read a path as pi does, or take it literally.
        let literal = (!matches!(tool, "write" | "edit")).then(|| PathBuf::from(text));
        for path in literal.into_iter().chain([as_pi_reads(text)]) {
            *targets.entry(files::without_dots(&cwd.join(path))).or_default() |= moved;
        }
    }
    targets
}

/// Extensions differ: the patch is a text under any name, or a list of operations with a `path`.
fn in_patch(input: &Value) -> Vec<(&str, bool)> {
    match input {
        Value::String(patch) => in_headers(patch),
        Value::Array(items) => items.iter().flat_map(in_patch).collect(),
        Value::Object(fields) => {
            let own = input["path"].as_str().map(|path| (path, false));
            own.into_iter().chain(fields.values().flat_map(in_patch)).collect()
        }
        _ => Vec::new(),
    }
}

fn in_headers(patch: &str) -> Vec<(&str, bool)> {
    let mut named: Vec<(&str, bool)> = Vec::new();
    let headers =
        patch.lines().filter_map(|line| line.trim().strip_prefix("*** ")?.split_once(':'));
    for (header, path) in headers {
        match header {
            "Add File" | "Update File" | "Delete File" => named.push((path.trim(), false)),
            "Move to" => {
                if let Some((_, moved)) = named.last_mut() {
                    *moved = true;
                }
                named.push((path.trim(), true));
            }
            _ => {}
        }
    }
    named
}

/// Follows `resolveToCwd` in pi, which pi does not export.
fn as_pi_reads(text: &str) -> PathBuf {
    let is_odd_space =
        |c| matches!(c, '\u{a0}' | '\u{2000}'..='\u{200a}' | '\u{202f}' | '\u{205f}' | '\u{3000}');
    let text = text.strip_prefix('@').unwrap_or(text).replace(is_odd_space, " ");
    match text.strip_prefix("file://") {
        Some(url) => {
            let path = url.strip_prefix("localhost").unwrap_or(url).split(['?', '#']).next();
            percent_decode_str(path.unwrap_or("")).decode_utf8_lossy().into_owned().into()
        }
        None => files::expand_tilde(Path::new(&text)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn targets(tool: &str, input: Value) -> Vec<String> {
        let show = |(path, moved): (PathBuf, bool)| {
            format!("{}{}", path.display(), if moved { " moved" } else { "" })
        };
        of(tool, &input, Path::new("/p")).into_iter().map(show).collect()
    }

    #[test]
    fn a_patch_names_its_files_in_headers_or_in_operations() {
        let patch = "*** Begin Patch\r\n*** Add File: a\r\n+*** Add File: text\r\n\
                     *** Update File: b\n*** Move to: c\n*** Delete File: /d\n*** End Patch";
        let named = targets("apply_patch", json!({"patchText": patch}));
        assert_eq!(named, ["/d", "/p/a", "/p/b moved", "/p/c moved"]);
        let operations = json!({"operations": [{"path": "a", "diff": "+x"}, {"path": "b"}]});
        assert_eq!(targets("apply_patch", operations), ["/p/a", "/p/b"]);
    }

    #[test]
    fn only_an_extensions_tool_may_take_an_at_sign_literally() {
        let input = json!({"path": "@types/./x/../a", "content": "*** Add File: text"});
        assert_eq!(targets("write", input.clone()), ["/p/types/a"]);
        assert_eq!(targets("write_stream", input), ["/p/@types/a", "/p/types/a"]);
    }
}
