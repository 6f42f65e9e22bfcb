//! Making a pipeline fail when any of its commands does.
//!
//! bash's `pipefail` alone would also fail `yes | head -1`, whose writer SIGPIPE ends. Excusing that
//! exit code for the whole script would hide the commands that never ran, so each writer is excused
//! by itself. So is any failure in `! tests | grep failed`, which would otherwise turn it green.

use super::tokens::{substitutions, tokens};
use super::{Parser, Writer};

/// The first trap is for a builtin, whose signal goes to the shell itself.
const BEFORE_WRITER: &str = "( trap 'exit 0' PIPE; trap 'exit $(($? == 141 ? 0 : $?))' EXIT; ";
const BEFORE_SEARCHED: &str = "( trap 'exit 0' PIPE EXIT; ";
const AFTER_WRITER: &str = " ) ";

/// Line numbers stay as they were.
pub fn with_pipefail(script: &str) -> String {
    if !script.replace("||", "").contains('|') {
        return script.to_owned();
    }
    let mut insertions = Vec::new();
    for part in std::iter::once(0..script.len()).chain(substitutions(script)) {
        for Writer { place, is_search } in writers(&script[part.clone()]).unwrap_or_default() {
            insertions.push((
                part.start + place.start,
                if is_search { BEFORE_SEARCHED } else { BEFORE_WRITER },
            ));
            insertions.push((part.start + place.end, AFTER_WRITER));
        }
    }
    insertions.sort();
    let mut strict = script.to_owned();
    for (at, text) in insertions.into_iter().rev() {
        strict.insert_str(at, text);
    }
    format!("set -o pipefail; {strict}")
}

fn writers(script: &str) -> Option<Vec<Writer>> {
    let tokens = tokens(script)?;
    let mut parser = Parser::new(&tokens, &|_| None);
    parser.list()?;
    parser.tokens.is_empty().then_some(parser.writers)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn a_pipeline_fails_with_any_command_but_a_writer_whose_reader_has_left() {
        let scripts = [
            ("(exit 3) | tail", 3),
            ("false | yes | head -1", 1),
            ("yes | head -1 && exit 4", 4),
            ("yes | false", 1),
            ("! (echo failed; false) | grep failed", 1),
            ("if (echo error; false) | grep error; then exit 5; fi", 5),
            ("(echo error; false) | grep -q error && exit 5; true", 5),
            ("if false | tail; then exit 0; fi; exit 6", 6),
            ("set -e; f() { false; true; }; f | cat", 1),
            ("set -e; X=1 yes 2>&1 |& head -1; while :; do echo y; done | head -1", 0),
            ("x=$(yes | head -1) && test \"$x$(yes n | head -1)\" = yn", 0),
            ("cat <<E | grep -q a\na | b\nE", 0),
            ("case a in a|b) yes |\n head -1;; esac; [[ a =~ a|b ]]", 0),
            ("set +o pipefail; false | true", 0),
        ];
        for (script, code) in scripts {
            let ran = Command::new("bash").args(["-c", &with_pipefail(script)]).output().unwrap();
            assert_eq!(ran.status.code(), Some(code), "{script}: {ran:?}");
        }
    }
}
