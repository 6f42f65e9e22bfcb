//! git's view of a tree is not the tree, and no byte that it leaves out may be lost.

use proptest::prelude::*;
use serde_json::json;

use super::{edit, isolated, start};
use crate::support::pi::with_model;
use crate::support::*;

/// Lines of `*.nb` files that begin with `OUT` are stripped, as nbstripout does with a notebook's.
fn stripping_repo(sandbox: &Sandbox) {
    sandbox.write("../.config/git/attributes", "*.nb filter=strip\n");
    let files = [("a.nb", "code\n"), ("lib/k", "k\n"), ("plain", "1\n"), (".gitignore", "*.log\n")];
    sandbox.repo(&files);
    sandbox.sh("git config filter.strip.clean 'sed /^OUT/d'; git config filter.strip.smudge cat");
}

/// Ways to hide the text `$m` from git, or to leave it in plain sight.
const HIDING_PLACES: [&str; 12] = [
    "echo OUT $m >> a.nb",
    "echo OUT $m >> a.nb; git add a.nb",
    "echo OUT $m > $m.nb",
    "echo $m >> plain",
    "echo $m > $m.log",
    "mkdir -p x/.git; echo $m > x/.git/$m",
    "mkdir -p lib/.git; echo $m > lib/.git/$m",
    "git init -q sub; echo $m > sub/$m",
    "git init -q lib; echo $m >> lib/k",
    "mkdir -p new; echo $m > new/$m; echo '*' > new/.gitignore",
    "git update-index --skip-worktree plain; echo $m >> plain",
    "printf '%s\\n' $m > \"$(printf ':odd \\n\\377')$m\"",
];

/// The changes that a landing brings, each of which runs over some hiding place.
const INCOMING: [&str; 5] = [
    "echo new >> a.nb",
    "rm a.nb",
    "rm -r lib; echo file > lib",
    "touch x sub new",
    "echo 2 > plain",
];

/// A script that hides a marker in each of these places, and the markers.
fn hide(places: &[usize]) -> (String, Vec<String>) {
    let markers: Vec<_> = (0..places.len()).map(|n| format!("MARKER{n}")).collect();
    let steps = places
        .iter()
        .zip(&markers)
        .map(|(&place, marker)| format!("m={marker}; {}\n", HIDING_PLACES[place]));
    (steps.collect(), markers)
}

/// Each marker is in a file of the repository's folder, or in a commit that outlasts a collection.
#[track_caller]
fn assert_findable(sandbox: &Sandbox, markers: &[String], story: &str) {
    let found = sandbox.sh("git gc -q --prune=now; git log --all -p -m --format=
                            find . -type f ! -name index ! -path '*/objects/*' -exec cat {} +");
    for marker in markers {
        assert!(
            found.contains(&format!("{marker}\n")) || found.ends_with(marker),
            "{marker} is lost:\n{story}"
        );
    }
}

fn places() -> impl Strategy<Value = Vec<usize>> {
    prop::collection::vec(0..HIDING_PLACES.len(), 1..5)
}

fn cases(cases: u32) -> ProptestConfig {
    let config = ProptestConfig {
        cases,
        failure_persistence: None,
        max_shrink_iters: 20,
        ..ProptestConfig::default()
    };
    match config.rng_seed {
        prop::test_runner::RngSeed::Random => {
            ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..config }
        }
        _ => config,
    }
}

proptest! {
    #![proptest_config(cases(24))]

    #[test]
    fn a_jobs_end_and_a_discard_lose_no_byte(places in places()) {
        let (sandbox, (script, markers)) = (Sandbox::new(), hide(&places));
        stripping_repo(&sandbox);
        prop_assert!(isolated(&sandbox, "w", &[], &script)["worktree"]["removed"].is_null());
        assert_findable(&sandbox, &markers, &script);
        sandbox.run(&["worktree", "discard", "w"]).ok();
        assert_findable(&sandbox, &markers, &script);
    }

    #[test]
    fn a_landing_loses_no_byte(places in places(), incoming in 0..INCOMING.len(), action in "apply|merge|cherry-pick") {
        let (sandbox, (script, markers)) = (Sandbox::new(), hide(&places));
        stripping_repo(&sandbox);
        isolated(&sandbox, "w", &[], INCOMING[incoming]);
        sandbox.sh(&script);
        let landing = sandbox.run(&["worktree", &action, "w"]);
        assert_findable(&sandbox, &markers, &format!("{script}{landing}"));
    }
}

proptest! {
    #![proptest_config(cases(6))]

    #[test]
    #[ignore = "needs the real pi: run scripts/test"]
    fn a_rollback_loses_no_byte(places in prop::collection::vec(0..HIDING_PLACES.len(), 4..9), in_place: bool) {
        let ((sandbox, model), (script, markers)) = (with_model(), hide(&places));
        stripping_repo(&sandbox);
        let sensors = json!([{"name": "s", "cmd": "test -e harm || echo 1 passed; false"}]);
        let manifest = json!({"task": "go", "sensors": sensors, "maxIterations": 1, "sandbox": "off"});
        let job = start(&sandbox, manifest, &["--allow-git", "--in-place"][..1 + usize::from(in_place)]);
        edit(&model, model.next(), &format!("{script}touch harm; echo more >> a.nb"));
        prop_assert_eq!(&sandbox.ended(&job)["standing"]["history"][0]["verdict"], "rolled_back");
        assert_findable(&sandbox, &markers, &script);
    }
}

#[test]
fn a_repository_around_tracked_files_is_kept_with_its_commit() {
    let sandbox = Sandbox::new();
    stripping_repo(&sandbox);
    let record =
        isolated(&sandbox, "w", &[], "cd lib; git init -q; git add k; git commit -qm INNER");
    assert_eq!(record["worktree"]["kept_for"], "it has files that git does not hold: lib");
    let moved = sandbox.run(&["worktree", "discard", "w", "--json"]).json()["moved"].take();
    assert_eq!(sandbox.sh(&format!("cd {moved}/lib; git log --format=%s; git status -s")), "INNER");
}

#[test]
fn a_landing_says_what_a_filter_keeps_from_it_and_where_the_persons_lines_are() {
    let sandbox = Sandbox::new();
    stripping_repo(&sandbox);
    isolated(&sandbox, "w", &[], "echo new >> a.nb; echo OUT theirs >> a.nb");
    sandbox.sh("echo OUT mine >> a.nb");
    sandbox.run(&["worktree", "apply", "w"]).is(expect![[r#"
        exit 0
        out| Applied to ~/work, uncommitted: M a.nb; the changes leave out what git does not see in: a.nb.
        out| Some overwritten files had more in them than git sees. Copies are in ~/work/.git/pi-bg/discarded/overwritten-TIME
        out| The worktree stays until you discard it.
    "#]]);
    assert_eq!(sandbox.sh("cat a.nb .git/pi-bg/discarded/*/a.nb"), "code\nnew\ncode\nOUT mine");
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs user namespaces: run scripts/test"]
fn a_folder_that_its_owner_may_not_read_is_kept_whole_and_can_be_discarded() {
    let sandbox = Sandbox::new();
    stripping_repo(&sandbox);
    let script = "for job in 'mkdir d; echo WORK > d/f; chmod 0 d' 'echo WORK > lib/f; chmod 500 lib' 'echo WORK > f; chmod 0 f'; do
                    name=$(bg_bash --worktree \"$job\"); bg_wait $name | grep -c 'is kept'
                    cat .worktrees/*/plain; pi-bg worktree discard $name >&2
                  done";
    // As someone other than root, for whom modes mean nothing.
    let as_user = ["--map-user=1000", "--map-group=1000", "bash", "-ec", script];
    assert_eq!(sandbox.command("unshare").args(as_user).run().ok(), "1\n1\n1\n1\n1\n1");
    assert_eq!(
        sandbox.sh(
            "chmod -R u+rwX .git/pi-bg; grep -r WORK .git/pi-bg | wc -l; git worktree list | wc -l"
        ),
        "3\n1"
    );
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn in_place_a_large_file_costs_nothing_and_a_rollback_brings_back_all_that_was_there() {
    let (sandbox, model) = with_model();
    stripping_repo(&sandbox);
    sandbox.sh("echo OUT mine >> a.nb; for file in data doomed; do head -c 20000000 /dev/urandom > $file; done");
    let (before, size) = (sandbox.sh("cksum a.nb data doomed"), || {
        sandbox.sh("du -sm .git/objects | cut -f1").parse::<u32>().unwrap()
    });
    let sensors = json!([{"name": "s", "cmd": "test -e doomed && echo 1 passed; false"}]);
    let job = start(
        &sandbox,
        json!({"task": "go", "sensors": sensors, "maxIterations": 1}),
        &["--in-place"],
    );
    let request = model.next();
    assert!(size() < 5);
    edit(&model, request, "rm doomed; echo rewritten > a.nb");
    sandbox.wrapper_gone(&job);
    assert_eq!(sandbox.sh("cksum a.nb data doomed"), before);
    assert!(size() < 30 && sandbox.sh("find .git -name 'large-*'").is_empty());
}
