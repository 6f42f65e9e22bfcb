//! What happens to each kind of file.

use super::{Chat, bash, edit, write};
use crate::support::*;

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn several_edits_of_a_file_go_back_together_whether_in_one_message_or_in_two() {
    let chat = Chat::new();
    let original = b"a b c\r\n\xff\0";
    let file = chat.sandbox.write("file", original);
    chat.pi.prompt("go");
    chat.model.next().call_all(vec![edit("file", "a", "A"), edit("./file", "b", "B")]);
    chat.model.next().call_all(vec![edit("file", "c", "C"), edit("file", "no such text", "")]);
    chat.finish();
    assert_has(&chat.sandbox.read("file"), "A B C");

    let undone = chat.undo();
    assert_eq!((&*undone.text, &*undone.warning), ("Took back the last turn.\nRestored: file", ""));
    assert_eq!(std::fs::read(file).unwrap(), original);
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_persons_edit_between_two_of_the_agents_is_kept() {
    let chat = Chat::new();
    chat.sandbox.write("file", "a b");
    chat.pi.prompt("go");
    chat.model.next().call_all(vec![edit("file", "a", "A")]);
    let thinking = chat.model.next();
    chat.sandbox.write("file", "A b mine");
    thinking.call_all(vec![write("file", "all new")]);
    chat.finish();

    let warning = chat.undo().warning;
    assert_has(&warning, "Partly restored file: a change between the agent's own is kept");
    assert_eq!(chat.sandbox.read("file"), "A b mine");
    let kept = warning.split("versions are in ").nth(1).unwrap();
    assert_eq!(chat.shell(&format!("cat {kept}/before/file {kept}/after/file")), "a ball new");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn new_files_and_folders_go_unless_a_person_has_used_them() {
    let chat = Chat::new();
    chat.shell("mkdir empty");
    let paths = ["empty/new", "deep/er/new", "shared/new", "adopted"];
    chat.turn("go", paths.map(|path| write(path, "the agent's")));
    chat.shell("echo mine > shared/mine; echo mine >> adopted");

    assert_has(&chat.undo().warning, "Skipped adopted: changed after");
    assert_eq!(chat.shell("find * | sort"), "adopted\nempty\nshared\nshared/mine");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn modes_and_links_are_kept() {
    let chat = Chat::new();
    chat.shell(
        "for f in run secret target hard; do echo old > $f; done; chmod 755 run
         ln -s target link; ln -s missing dangling; ln hard twin",
    );
    chat.turn("go", ["run", "secret", "link", "dangling", "hard"].map(|path| write(path, "new")));
    chat.shell("chmod 600 secret");

    assert_eq!(chat.undo().warning, "");
    assert_eq!(chat.shell("cat run secret target hard twin | uniq"), "old");
    assert_eq!(chat.shell("ls -l run secret | cut -c1-10"), "-rwxr-xr-x\n-rw-------");
    assert_eq!(chat.shell("readlink link dangling"), "target\nmissing");
    assert!(!chat.has("missing"));
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn a_link_that_has_taken_a_files_place_is_not_followed() {
    let chat = Chat::new();
    chat.turn("go", [write("dir/file", "text"), write("file", "text")]);
    chat.shell("mv dir ../moved; ln -s ../moved dir; ln -sf ../moved/file file");

    assert_has(&chat.undo().warning, "Skipped dir/file, file: changed after");
    assert_eq!(chat.shell("cat dir/file file"), "texttext");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn paths_are_read_as_pi_reads_them() {
    let chat = Chat::new();
    chat.shell("mkdir ../elsewhere; ln -s ../elsewhere out");
    let work = chat.sandbox.work.display();
    let (absolute, url) = (format!("{work}/c"), format!("file://{work}/d%20d"));
    let paths = ["@a", "~/work/b", &absolute, &url, "e\u{a0}e", "out/../f", "@~/work/g"];
    chat.turn("go", paths.map(|path| write(path, "text")));
    assert_eq!(chat.shell("echo *"), "a b c d d e e f g out");

    assert_has(&chat.undo().text, "Removed: a, b, c, d d, e e, f, g");
    assert_eq!(chat.shell("echo *"), "out");
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn what_is_not_captured_is_left_and_named() {
    let chat = Chat::new();
    chat.shell(
        "git init -q; echo '*.env' > .gitignore; echo old > tracked.env; git add -f tracked.env
         mkdir ../elsewhere; ln -s ../elsewhere out",
    );
    chat.sandbox.write("large", vec![b'x'; (5 << 20) + 1]);
    chat.sandbox.write("largest-captured", vec![b'x'; 5 << 20]);
    let left = ["new/a.env", ".git/note", "large", "../outside", "out/file"];
    let writes = left.iter().chain(&["tracked.env", "largest-captured"]).map(|p| write(p, "new"));
    chat.turn("go", writes.chain([edit("failed.env", "a", "b"), bash("true"), bash("true")]));

    let undone = chat.undo();
    assert_has(&undone.text, "Restored: largest-captured, tracked.env");
    let warning = undone.warning.replace(chat.sandbox.home.to_str().unwrap(), "~");
    let expected = [
        "Skipped new/a.env: ignored by git, so not captured",
        "Skipped .git/note: inside .git, so not captured",
        "Skipped large: over 5 MiB, so not captured",
        "Skipped ~/elsewhere/file, ~/outside: outside the working directory",
        "Not undone: whatever 2 shell commands changed",
    ];
    assert_eq!(warning.lines().take(5).collect::<Vec<_>>(), expected);
    left.iter().for_each(|path| assert_eq!(chat.sandbox.read(path), "new"));
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn it_works_where_git_is_not_installed() {
    let chat = Chat::with(|sandbox, pi| {
        let link = "mkdir ../bin; ln -s $(command -v node pi) ../bin";
        sandbox.command("bash").args(["-ec", link]).run().ok();
        pi.env("PATH", sandbox.home.join("bin"));
    });
    chat.turn("go", [write("file", "text")]);
    assert_has(&chat.undo().text, "Removed: file");
}
