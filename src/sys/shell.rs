//! Running a script in bash.

use std::borrow::Cow;
use std::fs;
use std::path::Path;
use std::process::Command;

use crate::text::script::last_background_work;

const SCRIPT: &str = "PI_BG_SCRIPT";

/// Linux allows one argument or variable 128 KB.
pub const MAX_SCRIPT_BYTES: usize = 100_000;

/// Has a `bash` command run the script, as `bash -c` does, and finish its last work. The command
/// must have its directory by now.
///
/// The script stays off the shell's command line, where its own `pgrep -f` or `pkill -f` would find
/// it. A lone command needs no such care, since bash replaces itself with that.
pub fn run_script<'a>(bash: &'a mut Command, script: &str) -> &'a mut Command {
    let script = finishing(script, bash.get_current_dir().unwrap_or(Path::new("/")));
    if script.chars().all(|c| c.is_alphanumeric() || " -_./:=,@%+'\"".contains(c)) {
        return bash.args(["-c", "--", &script]);
    }
    bash.env(SCRIPT, &*script).args(["-c", &format!(r#"export -n {SCRIPT}; eval -- "${SCRIPT}""#)])
}

/// Rewrites the script so that it waits for any work that it starts in the background as its last
/// step. That work runs in a subshell, whose `wait` ignores a server that was started earlier. Work
/// that escapes `wait`, as `(work &)` does, still holds a pipe open. Line numbers are preserved.
pub fn finishing<'a>(script: &'a str, dir: &Path) -> Cow<'a, str> {
    let read = |file: &Path| read_script(&dir.join(file));
    let Some(start) = last_background_work(script, &read) else { return script.into() };
    let (before, work) = script.split_at(start);
    format!(
        r#"{before}{{ {{ shopt -s lastpipe 2>/dev/null || :; {work}
{{ set -- $?; set +x; }} 2>/dev/null; wait; exit $1; }} 197>&1 >&198 198>&- |
{{ read -r _ || :; }} 2>/dev/null; exit "${{PIPESTATUS[0]}}"; }} 198>&1"#
    )
    .into()
}

/// Returns `None` for a binary, or a script in another language.
fn read_script(file: &Path) -> Option<String> {
    let metadata = fs::metadata(file).ok()?;
    if !metadata.is_file() || metadata.len() > MAX_SCRIPT_BYTES as u64 {
        return None;
    }
    let text = fs::read_to_string(file).ok()?;
    let first_line = text.lines().next()?;
    let is_shell = first_line.split_whitespace().any(|word| word.ends_with("sh"));
    (is_shell || !first_line.starts_with("#!")).then_some(text)
}

/// A bash script that has another shell run this one with the same arguments, and finish its last
/// work. `shell` is the program and its options.
pub fn handed_to(shell: &[String], script: &str, dir: &Path) -> Result<String, shlex::QuoteError> {
    let is_bash = shell.first().is_some_and(|program| program.ends_with("/bash"));
    let script: Cow<str> = match last_background_work(script, &|_| None) {
        Some(start) if !is_bash => {
            let (before, work) = script.split_at(start);
            format!("{before}( {work}\nset -- $?; wait; exit $1 )").into()
        }
        _ => finishing(script, dir),
    };
    let words = shell.iter().map(String::as_str).chain([&*script]);
    Ok(format!(r#"exec {} "$0" "$@""#, shlex::try_join(words)?))
}
