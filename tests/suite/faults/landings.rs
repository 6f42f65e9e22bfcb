//! Landings and discards are all or nothing, wherever they are killed.

use std::os::unix::process::CommandExt;

use rustix::process::{Pid, Signal, kill_process_group};

use crate::support::*;

/// A job's work waits in the worktree `w`, and the checkout has uncommitted changes of every kind.
struct Scene {
    sandbox: Sandbox,
    command: Vec<&'static str>,
}

/// HEAD's files and history, the index, and the files on the disk.
const CHECKOUT: &str = "git rev-parse HEAD^{tree}; git log --format=%s | sort; git ls-files --stage
    find . -name .git -prune -o -name .worktrees -prune -o -type f -exec cksum {} + | sort";

/// The worktree as git lists it, its branch, and the files in the folder for worktrees.
const WORKTREE: &str = "git worktree list --porcelain | grep -v ^HEAD; git branch
    find .worktrees -type f -exec cksum {} + 2> /dev/null | sort";

impl Scene {
    fn new(action: &'static str, set_up: &str, work: &str) -> Self {
        let sandbox = Sandbox::new();
        sandbox.repo(&[("edited", "1\n2\n3\n4\n"), ("node", "n"), (".gitignore", "*.log\n")]);
        sandbox.sh(&format!("touch mine staged; {set_up}; git add .; git commit -qm more"));
        let script = format!("{work}; echo notes > notes.log");
        sandbox.ended(&sandbox.launch(&["--worktree", "--name", "w", &script]));
        sandbox.sh("git commit -qm ours --allow-empty
                    echo mine | tee mine staged untracked; git add staged");
        if action == "apply" {
            sandbox.sh("echo mine >> edited");
        }
        Self { sandbox, command: vec!["worktree", action, "w"] }
    }

    /// With a changed file, and a file that becomes a folder. `rewind` brings it back.
    fn small(action: &'static str) -> Self {
        let work = "printf 'theirs\n2\n3\n4\n' > edited; rm node; mkdir node; touch node/inside";
        let scene = Self::new(action, "true", work);
        scene.sandbox.wrapper_gone("w");
        scene.sandbox.sh("mkdir ~/start; cp -a ~/work ~/.pi ~/start");
        scene
    }

    /// With 1,500 changed files. For `apply`, some of them have uncommitted edits too.
    fn large(action: &'static str) -> Self {
        let write =
            |first| format!("for n in {{1..1500}}; do printf '{first}\n2\n3\n' > d/$n; done");
        let scene = Self::new(action, &format!("mkdir d; {}", write("old")), &write("theirs"));
        if action == "apply" {
            scene.sandbox.sh("for n in 1 700 999; do echo mine >> d/$n; done");
        }
        scene
    }

    fn discarding(mut self) -> Self {
        if self.command[1] != "discard" {
            self.command.push("--discard");
        }
        self
    }

    fn rewind(&self) {
        let copy = "rm -rf work .pi; cp -a start/work start/.pi .";
        self.sandbox.command("bash").args(["-ec", copy]).current_dir(&self.sandbox.home).run().ok();
    }

    fn state(&self) -> [String; 2] {
        let both = self.sandbox.sh(&format!("{CHECKOUT}; echo ===; {WORKTREE}"));
        let (checkout, worktree) = both.split_once("===").unwrap();
        [checkout.into(), worktree.into()]
    }

    fn start_in_group(&self) -> Running {
        self.sandbox.bg(&self.command).process_group(0).start()
    }

    /// Has git stop at `~/gate` in the last step of a merge, when the files are in place.
    fn hold_before_the_branch_moves(&self) {
        let wait = self.sandbox.gate("gate");
        let hook = format!(
            "[[ $1 == prepared && $(cat) == *heads/main* && ! -e ~/held ]] || exit 0
             echo $(ps -o ppid= -p $PPID) > ~/pid; mv ~/pid ~/held; {wait}; exit $(< ~/gate.open)"
        );
        self.sandbox.script(".git/hooks/reference-transaction", &hook);
    }

    /// The process of the step that is being held.
    fn held(&self) -> u32 {
        let file = self.sandbox.home.join("held");
        eventually("the step is held", || std::fs::read_to_string(&file).ok()?.trim().parse().ok())
    }

    fn release(&self, exit_code: u8) {
        self.sandbox.sh(&format!("echo {exit_code} > ~/code; mv ~/code ~/gate.open"));
    }

    #[track_caller]
    fn assert_nothing_is_left_over(&self) {
        let find = "find .git -name '*.lock' -o -name pi-bg-switch -o -name 'index.*'";
        assert_eq!(self.sandbox.sh(find), "");
    }

    #[track_caller]
    fn assert_saved(&self, said: &str) {
        assert_has(said, "What git does not hold is now in");
        let saved =
            "cat .git/pi-bg/discarded/w-*/notes.log; git show refs/pi-bg/w/discarded:edited";
        assert_has(&self.sandbox.sh(saved), "notes\ntheirs");
    }
}

/// Kills the command, and then each of the processes that it starts, at one step after another.
fn sweep(scene: Scene, verbs: &[(&str, usize)]) {
    let Scene { sandbox, command } = &scene;
    let before = scene.state();
    sandbox.run(command).ok();
    let after = scene.state();
    assert_ne!(before, after);
    for &(verb, least) in verbs {
        let gets_through = |step: &usize| {
            scene.rewind();
            let at = format!("{verb}:{step}");
            let run = sandbox.bg(command).env("PI_BG_CRASH", &at).env("PI_BG_LOG", "debug").run();
            // A command finishes a switch that has died past the point of no return.
            if run.code == Some(0) && !sandbox.diagnostics().contains("a switch has stopped") {
                return true;
            }
            let [checkout, worktree] = scene.state();
            assert!(checkout == before[0] || checkout == after[0], "{at}:\n{checkout}");
            let is_whole = worktree == before[1];
            assert!(is_whole || !sandbox.work.join(".worktrees/w").exists(), "{at}:\n{worktree}");
            assert!(is_whole || worktree == after[1] || verb == "__remove", "{at}:\n{worktree}");

            let said = sandbox.run(command).ok();
            assert_eq!(scene.state(), after, "{at}");
            if before[1] != after[1] {
                scene.assert_saved(&said);
            }
            scene.assert_nothing_is_left_over();
            false
        };
        assert!((0..100).find(gets_through).unwrap() >= least, "{verb}");
    }
}

#[test]
fn apply_is_all_or_nothing_at_every_step() {
    sweep(Scene::small("apply"), &[("worktree", 6), ("__switch", 8)]);
}

#[test]
fn merge_is_all_or_nothing_at_every_step() {
    sweep(Scene::small("merge").discarding(), &[("worktree", 10), ("__switch", 10)]);
}

#[test]
fn cherry_pick_is_all_or_nothing_at_every_step() {
    sweep(Scene::small("cherry-pick"), &[("worktree", 6), ("__switch", 10)]);
}

#[test]
fn discard_is_all_or_nothing_at_every_step() {
    sweep(Scene::small("discard"), &[("worktree", 6), ("__remove", 6)]);
}

fn signal_group(command: &Running, signal: Signal) {
    // It may have ended by now.
    _ = kill_process_group(Pid::from_raw(command.child.id() as i32).unwrap(), signal);
}

/// Without a pause, since the step that it is to catch takes milliseconds.
fn as_soon_as(command: &mut Running, condition: impl Fn() -> bool) {
    let deadline = std::time::Instant::now() + WAIT_TIMEOUT;
    while !condition() && command.child.try_wait().unwrap().is_none() {
        assert!(std::time::Instant::now() < deadline);
        std::thread::yield_now();
    }
}

#[test]
fn a_signal_to_the_process_group_does_not_stop_1500_files_halfway() {
    for (action, signal) in [("apply", Signal::INT), ("merge", Signal::KILL)] {
        let scene = Scene::large(action);
        let sandbox = &scene.sandbox;
        let mut command = scene.start_in_group();
        let first = sandbox.work.join("d/1");
        as_soon_as(&mut command, || {
            std::fs::read(&first).is_ok_and(|it| it.starts_with(b"theirs"))
        });
        signal_group(&command, signal);
        command.exit_code();
        if signal == Signal::KILL {
            until("the last step has ended", || !sandbox.work.join(".git/pi-bg-switch").exists());
        }
        assert_eq!(sandbox.sh("cat d/* | grep -c theirs"), "1500");
        if action == "apply" {
            assert_eq!(sandbox.sh("cat d/* | grep -c mine"), "3");
        } else {
            assert_eq!(sandbox.sh("git status -s"), " M mine\nM  staged\n?? untracked");
        }
        assert_has(&sandbox.run(&scene.command).ok(), "Nothing to do");
    }
}

#[test]
fn ctrl_c_while_a_merge_removes_the_worktree_deletes_nothing_when_it_is_run_again() {
    let scene = Scene::large("merge").discarding();
    let sandbox = &scene.sandbox;
    let mut command = scene.start_in_group();
    as_soon_as(&mut command, || !sandbox.work.join(".worktrees/w/d/1").exists());
    signal_group(&command, Signal::INT);
    command.exit_code();
    assert_eq!(sandbox.branches(), "main");
    let before = sandbox.checkout();
    assert_has(&sandbox.run(&scene.command).ok(), "Its work has landed");
    assert_eq!(sandbox.checkout(), before);
    assert_eq!(sandbox.sh("git ls-files d | wc -l"), "1500");
}

#[test]
fn ctrl_c_during_a_hook_changes_nothing() {
    let scene = Scene::small("merge").discarding();
    let sandbox = &scene.sandbox;
    sandbox.script(".git/hooks/pre-commit", "rm -r *; mkdir ~/hooked && exec sleep 600; true");
    let before = scene.state();
    let mut command = scene.start_in_group();
    until("the hook runs", || sandbox.home.join("hooked").exists());
    signal_group(&command, Signal::INT);
    assert_eq!(command.exit_code(), Some(130));
    assert_eq!(scene.state(), before);
    scene.assert_saved(&sandbox.run(&scene.command).ok());
}

#[test]
fn the_next_landing_settles_one_whose_processes_were_all_killed() {
    for git_exit in [0, 1] {
        let scene = Scene::small("merge");
        let sandbox = &scene.sandbox;
        sandbox.run(&scene.command).ok();
        let after = scene.state();
        scene.rewind();
        scene.hold_before_the_branch_moves();
        let command = scene.start_in_group();
        let step = scene.held();
        drop(command);
        signal(step, Signal::KILL);
        scene.release(git_exit);
        let said = sandbox.run(&scene.command).ok();
        assert_has(&said, if git_exit == 0 { "Nothing to do" } else { "Committed" });
        assert_eq!(scene.state(), after);
        scene.assert_nothing_is_left_over();
    }
}

#[test]
fn a_launch_does_not_take_half_of_a_killed_landing_for_uncommitted_changes() {
    let scene = Scene::small("merge");
    let sandbox = &scene.sandbox;
    sandbox.sh("git add -A; git commit -qm mine");
    scene.hold_before_the_branch_moves();
    let command = scene.start_in_group();
    let step = scene.held();
    drop(command);
    signal(step, Signal::KILL);
    scene.release(1);
    let job = sandbox.launch(&["--worktree", "true"]);
    assert_eq!(sandbox.ended(&job)["status"], "done");
    assert_eq!(sandbox.sh("git status -s; cat node"), "n");
    scene.assert_nothing_is_left_over();
}

#[test]
fn a_landing_that_is_taken_back_keeps_what_was_saved_over_its_files() {
    let scene = Scene::small("merge");
    let sandbox = &scene.sandbox;
    scene.hold_before_the_branch_moves();
    let mut command = scene.start_in_group();
    scene.held();
    sandbox.sh("echo saved > edited; echo saved > mine");
    scene.release(1);
    assert_eq!(command.exit_code(), Some(1));
    assert_eq!(sandbox.sh("cat edited mine node"), "saved\nsaved\nn");
    assert_eq!(sandbox.sh("git status -s"), " M edited\n M mine\nM  staged\n?? untracked");
    scene.assert_nothing_is_left_over();
}

/// The filter runs when git writes the new files aside, after it has read the old ones.
#[test]
fn apply_merges_with_a_file_that_is_saved_just_before_it_would_be_replaced() {
    let scene = Scene::small("apply");
    let sandbox = &scene.sandbox;
    let save = "[[ $PWD == ~/work ]] && mkdir ~/saved 2> /dev/null && echo late >> edited; cat";
    let filter = sandbox.script("../filter", save);
    sandbox.write(".git/info/attributes", "inside filter=saving\n");
    sandbox.sh(&format!("git config filter.saving.smudge {filter}"));
    sandbox.run(&scene.command).ok();
    assert_eq!(sandbox.read("edited"), "theirs\n2\n3\n4\nmine\nlate\n");
}

#[test]
fn a_discard_keeps_a_file_that_is_saved_after_git_has_looked() {
    let scene = Scene::small("discard");
    let sandbox = &scene.sandbox;
    let save = "grep -q discarded && echo late | tee ~/work/.worktrees/w/{edited,new}; true";
    sandbox.script(".git/hooks/reference-transaction", save);
    let moved = sandbox.run(&["worktree", "discard", "w", "--json"]).json()["moved"].take();
    assert_eq!(sandbox.sh(&format!("cd {moved}; cat edited new notes.log")), "late\nlate\nnotes");
}

#[test]
#[cfg(target_os = "linux")]
fn work_lands_in_a_checkout_whose_repository_is_on_another_file_system() {
    let scene = Scene::small("merge");
    let sandbox = &scene.sandbox;
    let elsewhere = tempfile::tempdir_in("/dev/shm").unwrap();
    sandbox.sh(&format!("mv .git {0}; ln -s {0}/.git .git", elsewhere.path().display()));
    sandbox.run(&scene.command).ok();
    assert_eq!(sandbox.sh("git status -s; ls node"), " M mine\nM  staged\n?? untracked\ninside");
    assert!(!sandbox.work.join(".pi-bg-switch").exists());
}

#[test]
fn a_lost_jobs_work_is_counted() {
    let sandbox = Sandbox::new();
    sandbox.repo(&[]);
    let job = sandbox.launch(&["--worktree", "seq 3 > a; touch b; echo written; sleep 600"]);
    sandbox.printed(&job, "written");
    signal(sandbox.wrapper_pid(&job), Signal::KILL);
    assert_eq!(sandbox.ended(&job)["status"], "lost");
    assert_has(&sandbox.run(&["wait", &job]).stdout, "Changed: A a, A b.");
    for view in [&["worktree", "list"][..], &["summary"]] {
        assert_has(&sandbox.run(view).stdout, "2 files, 3 lines");
    }
}
