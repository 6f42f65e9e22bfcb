//! Running a script in bash.

use std::process::Command;

const SCRIPT: &str = "PI_BG_SCRIPT";

/// Linux allows one argument or variable 128 KB.
pub const MAX_SCRIPT_BYTES: usize = 100_000;

/// Has a `bash` command run the script, as `bash -c` does.
///
/// The script stays off the shell's command line, where its own `pgrep -f` or `pkill -f` would find
/// it. A lone command needs no such care, since bash replaces itself with that.
pub fn run_script<'a>(bash: &'a mut Command, script: &str) -> &'a mut Command {
    if script.chars().all(|c| c.is_alphanumeric() || " -_./:=,@%+'\"".contains(c)) {
        return bash.args(["-c", "--", script]);
    }
    bash.env(SCRIPT, script).args(["-c", &format!(r#"export -n {SCRIPT}; eval -- "${SCRIPT}""#)])
}
