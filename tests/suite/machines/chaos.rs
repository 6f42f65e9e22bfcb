//! At random, and in the middle of launches too, cuts the link or lets it hang, and kills its process and
//! the wrappers on both sides.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::sleep;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::{link_pid, pair, run_on_box};
use crate::support::*;

fn kill_a_wrapper(sandbox: &Sandbox, rng: &mut fastrand::Rng) {
    let panes = sandbox.tmux(&["list-panes", "-a", "-F", "#{pane_pid}"]).stdout;
    let pid = rng
        .choice(panes.lines().collect::<Vec<_>>())
        .and_then(|pid| Pid::from_raw(pid.parse().ok()?));
    pid.map(|pid| kill_process(pid, Signal::KILL));
}

#[test]
#[ignore = "needs sshd: run scripts/test"]
fn no_job_runs_twice_or_is_misreported_or_left_behind() {
    let (local, remote) = pair();
    let (machine, is_calm) = (&remote.machine, AtomicBool::new(false));
    local.repo(&[("a", "none\n")]);
    machine.configure(json!({"kill_grace": 0.1}));
    machine.sh("mkdir ran ended");
    let wanted =
        std::env::var("CHAOS_JOBS").map_or(20, |jobs| jobs.parse::<usize>().unwrap() / 100);
    let marks = machine.work.display();
    let launched: Vec<_> = std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut rng = fastrand::Rng::with_seed(1);
            for step in (1..).take_while(|_| !is_calm.load(SeqCst)) {
                sleep(Duration::from_millis(rng.u64(..1500)));
                match rng.u8(..6) {
                    // Seldom, since each takes the heartbeat some time to notice.
                    _ if step % 100 == 5 => remote.hang(),
                    5 => _ = link_pid(&local).map(|pid| kill_process(pid, Signal::KILL)),
                    0 | 1 => remote.cut(),
                    2 | 3 => kill_a_wrapper(&local, &mut rng),
                    _ => kill_a_wrapper(machine, &mut rng),
                }
                sleep(Duration::from_millis(rng.u64(..100)));
                remote.restore();
                local.run(&["list", "--running"]);
            }
        });
        let launch = |n: usize| {
            let script = format!(
                "echo >> {marks}/ran/{n}; for n in 1 2 3 4 5; do echo $n; sleep 0.2; done; echo {n} > a; touch {marks}/ended/{n}; exit {}",
                n % 2
            );
            let launch = local.run(&[
                "bash",
                "--on",
                "box",
                "--parent",
                "p",
                "--name",
                &format!("n{n}"),
                &script,
            ]);
            (launch.code == Some(0)).then(|| (n, launch.stdout.trim().to_owned()))
        };
        let launched = (0..wanted * 20).filter_map(launch).take(wanted).collect();
        is_calm.store(true, SeqCst);
        launched
    });

    let mut whole = 0;
    for (n, job) in launched {
        let (record, log) = (local.ended(&job), local.log(&job));
        assert!("1\n2\n3\n4\n5\n".starts_with(&log), "{log}");
        assert!(local.pending().contains(&format!("{job}.finished")));
        match record["status"].as_str().unwrap() {
            "done" | "failed" => {
                assert_eq!((&record["exit_code"], log.len()), (&json!(n % 2), 10), "{record:#}");
                assert_eq!(
                    local.read(format!(
                        "{}/a",
                        record["worktree"]["path"].as_str().unwrap_or_else(|| panic!("{record:#}"))
                    )),
                    format!("{n}\n")
                );
                whole += 1;
            }
            // Either it never began, or the remote machine says the same.
            status => match record["far"]["job"].as_str() {
                None => assert!(!machine.work.join(format!("ran/{n}")).exists(), "{record:#}"),
                Some(theirs) => assert_eq!(machine.record(theirs)["status"], status, "{record:#}"),
            },
        }
    }
    assert!(whole > 0);
    assert_eq!(machine.sh("find ran -type f -size +1c"), "");
    until("no job is live", || local.run(&["list", "--running", "--json"]).json() == json!([]));
    run_on_box(&local, "true");
    assert_eq!((machine.live(), machine.pending()), Default::default());
    until("no process is left", || local.processes().is_empty());
}
