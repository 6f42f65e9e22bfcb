//! Each `bg_VERB` command becomes `pi-bg VERB`. It links nothing else, so it stays small.

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

pub fn run(verb: &str) -> ExitCode {
    let beside = std::env::current_exe().and_then(std::fs::canonicalize);
    let pi_bg = beside.map_or("pi-bg".into(), |own| own.with_file_name("pi-bg"));
    let cause = Command::new(&pi_bg).arg(verb).args(std::env::args_os().skip(1)).exec();
    eprintln!("error: cannot run {}: {cause}", pi_bg.display());
    eprintln!("hint: bg_{verb} needs pi-bg in the same directory");
    ExitCode::FAILURE
}
