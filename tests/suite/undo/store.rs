//! The copies: where they are, when they go, and life without them.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, SystemTime};

use super::{Chat, command, state_home, store, write};
use crate::support::*;

fn age_by_eight_days(sandbox: &Sandbox) {
    let then = SystemTime::now() - Duration::from_secs(8 * 24 * 3600);
    for file in Sandbox::files_under(&store(sandbox)) {
        File::open(file).unwrap().set_modified(then).unwrap();
    }
}

fn copies(sandbox: &Sandbox) -> Vec<String> {
    let files = Sandbox::files_under(&store(sandbox).join("s"));
    let mut texts: Vec<_> = files.iter().map(|file| sandbox.read(file)).collect();
    texts.sort();
    texts
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn equal_bytes_are_kept_once_and_privately_until_clean_finds_them_old() {
    let chat = Chat::new();
    let sandbox = &chat.sandbox;
    chat.shell("printf old > a; printf old > b");
    chat.turn("go", [write("a", "new"), write("b", "new")]);
    let clean = || command(sandbox, "pi-bg").arg("clean").run().ok();
    clean();
    assert_eq!(copies(sandbox), ["new", "old"]);
    assert_eq!(store(sandbox).metadata().unwrap().permissions().mode() & 0o777, 0o700);

    let foreign = sandbox.write(store(sandbox).join("other/index.json"), "{}");
    age_by_eight_days(sandbox);
    clean();
    assert!(foreign.exists() && !store(sandbox).join("s").exists());
    assert_has(&chat.undo().warning, "Skipped a, b: the saved copy has expired");
    assert_eq!(sandbox.read("a"), "new");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn old_copies_expire_with_no_job_and_no_clean() {
    let chat = Chat::new();
    chat.turn("first", [write("a", "stale")]);
    age_by_eight_days(&chat.sandbox);
    chat.turn("second", [write("b", "fresh")]);
    assert_eq!(copies(&chat.sandbox), ["fresh"]);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_store_that_cannot_be_written_breaks_no_call() {
    let chat = Chat::new();
    chat.sandbox.write(state_home(&chat.sandbox), "a file, not a folder");
    chat.sandbox.write("file", "old");
    chat.turn("go", [write("file", "new")]);
    assert_has(&chat.undo().warning, "Skipped file: cannot save a copy");
    assert_eq!(chat.sandbox.read("file"), "new");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_binary_that_cannot_be_run_breaks_no_call() {
    let chat = Chat::with(|sandbox, _| {
        let copy = r#"cp "$(command -v pi-bg)" ../pi-bg; ../pi-bg install"#;
        sandbox.command("bash").args(["-ec", copy]).run().ok();
    });
    chat.turn("earlier", []);
    let (binary, away) = (chat.sandbox.home.join("pi-bg"), chat.sandbox.home.join("away"));
    fs::rename(&binary, &away).unwrap();
    chat.turn("go", [write("file", "text")]);
    fs::rename(away, binary).unwrap();

    assert_has(&chat.undo().warning, "1 uncaptured file-tool call");
    assert_eq!(chat.sandbox.read("file"), "text");
}
