//! A night's work: pools, lists, recovery, and the look in the morning.

mod attention;
mod backlogs;
mod lists;
mod morning;
mod pools;
mod queues;
mod recovery;
mod usage_limits;

use crate::support::*;

fn statuses(sandbox: &Sandbox, list: &str) -> Vec<String> {
    let items = sandbox.run(&["items", list, "--json"]).json();
    items
        .as_array()
        .unwrap()
        .iter()
        .map(|item| item["status"].as_str().unwrap().to_owned())
        .collect()
}

/// A script's first line. It leaves the file `shared` if someone else has its value of `gpu`.
const CLAIM_GPU: &str = "exec 9> gpu-$PI_BG_GPU; flock -n 9 || touch shared";
