//! Making and discarding a worktree of a large repository, and making one with many packages.

use std::cell::Cell;

use crate::support::Sandbox;
use crate::{compare_in, time, warm};

const TURNS: usize = 7;

pub fn measure() {
    large_repository();
    many_dependencies();
}

fn many_dependencies() {
    let sandbox = warm();
    sandbox.repo(&[("package.json", "{}"), (".gitignore", "node_modules\n")]);
    for n in 0..30_000 {
        let file = format!("node_modules/p{}/lib{}/{n}.js", n / 30, n % 3);
        sandbox.write(file, format!("{n}\n").repeat(800));
    }
    let (mut ours, mut theirs) = (0.., 0..);
    let launch = || {
        let name = format!("w{}", ours.next().unwrap());
        let took = synced(&sandbox, &format!("bg_bash --worktree --name {name} 'touch made'"));
        sandbox.wrapper_gone(&name);
        took
    };
    let copy = || {
        let dir = format!("../c{}", theirs.next().unwrap());
        let script =
            format!("git worktree add --quiet {dir}; cp -a --reflink=auto node_modules {dir}");
        synced(&sandbox, &script)
    };
    compare_in(TURNS, "with 30,000 dependency files", 1.2, launch, ("git and cp", copy));
}

fn large_repository() {
    let sandbox = warm();
    for n in 0..50_000 {
        sandbox.write(format!("src/{}/{n}.txt", n / 100), format!("{n}\n").repeat(100));
    }
    sandbox.repo(&[]);
    // Or git would do this in the background, and distrust an index that is as new as the files.
    sandbox.sh("git -c gc.autoDetach=false gc --quiet --force; sleep 2; git status");
    let turns = [Cell::new(0), Cell::new(0)];
    let next =
        |side: usize| format!("w{side}-{}", turns[side].replace((turns[side].get() + 1) % TURNS));
    let shell = |script: String| synced(&sandbox, &script);
    let edit = "echo more >> src/0/0.txt";
    let launch = || {
        let name = next(0);
        let took = shell(format!("bg_bash --worktree --name {name} '{edit}'"));
        sandbox.wrapper_gone(&name);
        took
    };
    let add = || shell(format!("git worktree add --quiet ../{}", next(1)));
    compare_in(TURNS, "a worktree of 50,000 files", 1.5, launch, ("git", add));
    let remove =
        || shell(format!("git worktree remove --force ../{0}; git branch -D {0}", next(1)));
    compare_in(
        TURNS,
        "its discard",
        1.5,
        || shell(format!("pi-bg worktree discard {}", next(0))),
        ("git", remove),
    );
}

/// Neither side pays for writing back the other's files.
fn synced(sandbox: &Sandbox, script: &str) -> std::time::Duration {
    rustix::fs::sync();
    time(sandbox.command("bash").args(["-ec", script]))
}
