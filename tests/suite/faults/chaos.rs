//! Kills launchers, wrappers, watchers and the tmux server while jobs run and are recovered, and then
//! checks every promise. The seed fixes the choices, but not their timing. `scripts/chaos` runs it at length.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::SeqCst};
use std::thread::sleep;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::EXEC_PI;
use crate::support::model::Model;
use crate::support::{Run, Sandbox, until};

const LAUNCHERS: u64 = 3;
const AGENT_CAP: usize = 2;
const CLAIM_GPU: &str = "exec 9> ~/work/gpu-$PI_BG_GPU; flock -n 9 || touch ~/work/over-the-cap";

/// Here they meet other faults. `crashes` tries every point, one by one.
const CRASH_POINTS: usize = 12;

struct Chaos {
    sandbox: Sandbox,
    next_job: AtomicUsize,
    /// By job number.
    launched: Mutex<HashMap<usize, String>>,
    /// What the parent has saved, by notice id.
    ledger: Mutex<HashMap<String, Value>>,
    watcher: AtomicU32,
    is_calm: AtomicBool,
    is_over: AtomicBool,
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// The process may have ended by itself.
fn kill(pid: u32) {
    Pid::from_raw(pid as i32).map(|pid| kill_process(pid, Signal::KILL));
}

impl Chaos {
    fn launch(&self, number: usize, rng: &mut fastrand::Rng) {
        let script = format!(
            "echo >> ran/{number}; sleep 0.{:02}; echo >> ended/{number}; exit {}",
            rng.u8(..30),
            number % 3
        );
        let (pooled, item) = (
            format!("{CLAIM_GPU}; {script}"),
            format!("{CLAIM_GPU}; echo >> ran/{number}-$1; sleep 0.02"),
        );
        let graph = self.sandbox.work.join("graph.json").display().to_string();
        let writer = format!("echo {number} > made; cd ~/work; {script}");
        let work: &[&str] = match number % 400 {
            // Seldom, since pi takes as long to start as fifty commands.
            7 | 32 | 57 | 82 | 207 | 232 => &["task", "go"],
            13 => &["task", "--batch", "batch.json", "--capability", "read-only"],
            27 => &["loop", "--cwd", "repo"],
            45 => &["loop", "--cwd", "repo", "--attempts", "2"],
            5 | 50 | 205 => &["loop", "--cwd", "repo", "--graph", &self.mixed_graph(number)],
            _ if number % 100 == 15 => &["loop", "--cwd", "repo", "--graph", &graph],
            _ if number % 100 == 19 => &["bash", "--cwd", "repo", "--worktree", &writer],
            _ if number % 16 == 3 => &["bash", "--each", "items", "--needs", "gpu", &item],
            _ if number % 8 == 1 => &["bash", "--needs", "gpu", &pooled],
            _ if number % 8 == 2 => &["bash", "--notify-on", "never", "--repeat", &script],
            _ => &["bash", &script],
        };
        let mut command = self.sandbox.bg(work);
        command
            .args(["--parent", "p", "--name", &format!("n{number}")])
            .env("SECRET", "canary-value");
        let (fate, point) = (rng.u8(..10), number % CRASH_POINTS);
        match fate {
            0 => command.env("PI_BG_CRASH", format!("{}:{}", work[0], point % 2)),
            1..=3 => command.env("PI_BG_CRASH", format!("__wrap:{point}")),
            _ => &mut command,
        };
        let mut launcher = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        if fate == 4 {
            sleep(Duration::from_micros(rng.u64(..30_000)));
            launcher.kill().ok();
        }
        let output = launcher.wait_with_output().unwrap();
        if output.status.success() {
            self.launched
                .lock()
                .unwrap()
                .insert(number, String::from_utf8(output.stdout).unwrap().trim().into());
        }
    }

    /// Writes a graph with a member of every kind, and returns its path.
    fn mixed_graph(&self, number: usize) -> String {
        let once = |node: &str| {
            format!("{CLAIM_GPU}; echo >> ~/work/ran/{number}-{node}$1; touch {node}$1")
        };
        let nodes = json!({
            "command": {"cmd": once("command"), "needs": "gpu"},
            "agent": {"prompt": "go", "after": "command"},
            "list": {"cmd": once("item"), "each": ["1", "2"], "needs": "gpu"},
            "loop": {"task": "t", "check": "test -e command", "after": "command", "needs": "gpu"},
            "graph": {"after": "list", "nodes": {"inner": {"cmd": once("inner"), "needs": "gpu"}}},
        });
        let file =
            self.sandbox.write(format!("mixed-{number}.json"), json!({"nodes": nodes}).to_string());
        file.display().to_string()
    }

    fn strike(&self, rng: &mut fastrand::Rng) {
        let panes = self.sandbox.tmux(&["list-panes", "-a", "-F", "#{pid} #{pane_pid}"]).stdout;
        let pane =
            rng.choice(panes.lines().collect::<Vec<_>>()).and_then(|line| line.split_once(' '));
        match (rng.u8(..20), pane) {
            (0, Some((server, _))) => kill(server.parse().unwrap()),
            (1..=8, Some((_, wrapper))) => kill(wrapper.parse().unwrap()),
            (9..=12, _) => kill(self.watcher.swap(0, SeqCst)),
            (13..=15, _) => drop(
                self.sandbox
                    .bg(&["recover"])
                    .env("SECRET", "canary-value")
                    .env("PI_BG_CRASH", format!("recover:{}", rng.u8(..12)))
                    .run(),
            ),
            (16, _) => {
                let live = self.sandbox.live();
                rng.choice(&live).map(|job| self.sandbox.run(&["kill", job]));
            }
            // Whoever looks may be the one to repair a job, and die of it.
            _ => drop(
                self.sandbox
                    .bg(&["list", "--running", "--parent", "p"])
                    .env("PI_BG_CRASH", format!("list:{}", rng.u8(..8)))
                    .run(),
            ),
        }
    }

    /// A host: it saves each notice, and then acknowledges it.
    fn watch(&self) {
        let mut acknowledged = HashSet::new();
        while !self.is_over.load(SeqCst) {
            let mut watcher = self
                .sandbox
                .bg(&["watch", "--parent", "p"])
                .stdout(Stdio::piped())
                .spawn()
                .unwrap();
            self.watcher.store(watcher.id(), SeqCst);
            for line in BufReader::new(watcher.stdout.take().unwrap()).lines() {
                let Ok(notice) = serde_json::from_str::<Value>(&line.unwrap()) else { continue };
                let id = notice["id"].as_str().unwrap().to_owned();
                assert!(
                    acknowledged.insert(id.clone()),
                    "{id} came again after its acknowledgement"
                );
                self.ledger.lock().unwrap().insert(id.clone(), notice);
                self.sandbox.run(&["ack", "--parent", "p", &id]).ok();
            }
            self.watcher.store(0, SeqCst);
            watcher.wait().unwrap();
        }
    }

    /// Whether the run has tried both ends, which a given number of jobs does only by luck.
    fn has_done_and_lost_jobs(&self) -> bool {
        let (ledger, launched) = (self.ledger.lock().unwrap(), self.launched.lock().unwrap());
        let notices = launched.values().filter_map(|name| ledger.get(&format!("{name}.finished")));
        ["done", "lost"].iter().all(|&end| notices.clone().any(|notice| notice["status"] == end))
    }

    fn check(&self) {
        let (sandbox, ledger) = (&self.sandbox, self.ledger.lock().unwrap());
        let records: HashMap<_, _> = sandbox
            .records()
            .into_iter()
            .map(|r| (r["name"].as_str().unwrap().to_owned(), r))
            .collect();
        let times = |folder: &str, number| {
            fs::read(sandbox.work.join(format!("{folder}/{number}"))).map_or(0, |file| file.len())
        };
        let [mut kinds, mut statuses] =
            [(); 2].map(|()| std::collections::BTreeMap::<_, usize>::new());
        for (&number, name) in self.launched.lock().unwrap().iter() {
            let record = &records[name];
            let status = record["status"].as_str().unwrap();
            *kinds.entry(record["kind"].as_str().unwrap()).or_default() += 1;
            *statuses.entry(status).or_default() += 1;
            assert_eq!(ledger[&format!("{name}.finished")]["status"], status, "{name}");
            if number % 100 == 19 && times("ran", number) > 0 {
                let tree = record["worktree"]["path"].as_str().unwrap();
                let made = fs::read_to_string(format!("{tree}/made"));
                assert!(times("ran", number) == 1 && made.is_ok(), "{record:#}");
            }
            let members = || record["members"].as_array().unwrap().iter();
            match status {
                "killed" | "lost" => {}
                // The checks of a loop or a race never pass.
                _ if [27, 45].contains(&(number % 400)) => assert_eq!(status, "failed"),
                _ if [5, 13, 50, 205].contains(&(number % 400)) || number % 100 == 15 => {
                    let are_done = members().all(|member| member["status"] == "done");
                    assert_eq!(status == "done", are_done, "{record:#}");
                }
                "done" if record["kind"] == "pi" => assert_eq!(record["result"], "ok"),
                "done" if record["kind"] == "group" => assert_eq!(record["items"]["done"], 3),
                "done" | "failed" => {
                    assert_eq!(
                        (&record["exit_code"], times("ended", number)),
                        (&json!(number % 3), 1),
                        "{record:#}"
                    );
                }
                _ => panic!("{record:#}"),
            }
        }
        println!(
            "of {} launches, these reported success: {kinds:?}, and ended as: {statuses:?}",
            self.next_job.load(SeqCst) - LAUNCHERS as usize
        );
        assert!(statuses.contains_key("done") && statuses.contains_key("lost"));
        for file in Sandbox::files_under(&sandbox.work.join("ran")) {
            assert_eq!(fs::read(&file).unwrap().len(), 1, "{file:?} ran twice");
        }
        assert_eq!(sandbox.run(&["pools", "--json"]).json()[0]["used"], 0);
        assert!(!sandbox.work.join("over-the-cap").exists());
        assert_eq!(sandbox.tickets(), json!([]));
        for file in Sandbox::files_under(&sandbox.state()) {
            assert!(
                !String::from_utf8_lossy(&fs::read(&file).unwrap_or_default())
                    .contains("canary-value"),
                "{file:?}"
            );
        }
        until("no process and no session is left", || sandbox.processes().is_empty());
    }
}

#[test]
#[ignore = "needs the real pi: run scripts/test"]
fn every_promise_holds_whatever_is_killed() {
    let (seed, jobs) = (setting("CHAOS_SEED", 1), setting("CHAOS_JOBS", 100) as usize);
    let sandbox = Sandbox::new();
    let model = Model::start(&sandbox);
    let never = json!({"task": "t", "checks": [{"name": "c", "cmd": "false"}], "maxIterations": 1, "sandbox": "off"});
    sandbox.repo(&[(".pi/harness.json", &never.to_string())]);
    sandbox.sh("mkdir ran ended repo; mv .git .pi repo; seq 3 > items");
    sandbox.write("batch.json", r#"{"tasks": [{"prompt": "a"}, {"prompt": "b"}]}"#);
    let nodes =
        json!([{"name": "a", "cmd": "touch a"}, {"name": "b", "cmd": "test -e a", "after": ["a"]}]);
    sandbox.write("graph.json", json!({"nodes": nodes}).to_string());
    // Each pi holds one of as many locks as there are slots, for as long as it lives. One that is
    // dead can keep its lock for a moment, until the kernel has ended its last thread.
    let counted = format!(
        "for wait in 0 0.1; do for n in $(seq {AGENT_CAP}); do
           exec 9> ~/slot-$n; flock -w $wait 9 && {{ {EXEC_PI} }}
         done; done
        touch ~/work/over-the-cap"
    );
    sandbox.configure(json!({"pi_bin": sandbox.script("counted-pi", &counted), "max_agents": AGENT_CAP, "kill_grace": 0.2, "pools": {"gpu": {"values": ["0", "1"]}}}));
    let (next_job, launched, ledger, watcher, is_calm, is_over) = Default::default();
    let chaos = &Chaos { sandbox, next_job, launched, ledger, watcher, is_calm, is_over };

    std::thread::scope(|scope| {
        let host = scope.spawn(|| chaos.watch());
        scope.spawn(move || {
            while !chaos.is_over.load(SeqCst) {
                model.answer_any("ok");
            }
        });
        let killer = scope.spawn(move || {
            let mut rng = fastrand::Rng::with_seed(seed);
            while !chaos.is_calm.load(SeqCst) {
                sleep(Duration::from_millis(rng.u64(..150)));
                chaos.strike(&mut rng);
            }
        });
        let launch = |lane| {
            let mut rng = fastrand::Rng::with_seed(seed * 100 + lane);
            scope.spawn(move || {
                let numbers = std::iter::repeat_with(|| chaos.next_job.fetch_add(1, SeqCst));
                let is_enough = |n| n >= jobs && chaos.has_done_and_lost_jobs() || n >= jobs + 500;
                numbers
                    .take_while(|&number| !is_enough(number))
                    .for_each(|number| chaos.launch(number, &mut rng));
            })
        };
        let launchers: Vec<_> = (0..LAUNCHERS).map(launch).collect();
        // A failure must still end the other threads.
        let calmed = scope.spawn(move || {
            let launched: Vec<_> = launchers.into_iter().map(|launcher| launcher.join()).collect();
            chaos.is_calm.store(true, SeqCst);
            assert!(killer.join().is_ok() && launched.iter().all(Result::is_ok));
            // Only the watcher looks, so every notice must come unprompted.
            until("every job has been reported", || {
                chaos.sandbox.live().is_empty() && chaos.sandbox.pending().is_empty()
            });
        });
        let calmed = calmed.join().inspect_err(|_| {
            println!("live: {:?}, pending: {:?}", chaos.sandbox.live(), chaos.sandbox.pending());
        });
        chaos.is_over.store(true, SeqCst);
        until("the watcher ends", || {
            kill(chaos.watcher.swap(0, SeqCst));
            host.is_finished()
        });
        calmed.unwrap();
    });
    chaos.check();
}
