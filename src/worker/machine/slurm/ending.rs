//! Works out how a task has ended, from Slurm's state, the node's last output and the task's exit
//! file.

use crate::job::{Outcome, Status};
use crate::sys::slurm::Row;

/// Any other state, such as COMPLETING or REQUEUED, is no end.
pub fn is_final(state: &str) -> bool {
    const FINAL: [&str; 9] = [
        "COMPLETED",
        "FAILED",
        "CANCELLED",
        "TIMEOUT",
        "DEADLINE",
        "OUT_OF_MEMORY",
        "NODE_FAIL",
        "BOOT_FAIL",
        "PREEMPTED",
    ];
    FINAL.contains(&state)
}

/// True for a job that is pending, held or requeued.
pub fn is_waiting(state: &str) -> bool {
    const ON_A_NODE: [&str; 7] =
        ["RUNNING", "COMPLETING", "SUSPENDED", "STOPPED", "SIGNALING", "RESIZING", "STAGE_OUT"];
    !is_final(state) && !ON_A_NODE.contains(&state)
}

/// Whether someone has cancelled a whole array of this size, and not only the items that hung.
/// Slurm does not say. `last` has, for each cancelled task at the end, whether it had begun.
pub fn is_whole_array(last: &[bool], size: usize) -> bool {
    last.len() > 1 && (last.len() == size || last.contains(&false))
}

pub fn cancelled() -> Outcome {
    Outcome::killed("it was cancelled in Slurm")
}

/// A task's state, from the rows of its submission. `None` if Slurm has forgotten it.
pub fn state_of(index: usize, rows: &[Row], has_begun: bool) -> Option<&str> {
    let state = |task| rows.iter().find(|row| row.task == task).map(|row| row.state.as_str());
    // Slurm keeps no trace of one task of an array that is cancelled while it waits.
    let vanished = (!has_begun && !rows.is_empty()).then_some("CANCELLED");
    state(Some(index)).or(state(None)).or(vanished)
}

/// For a job that Slurm has forgotten: its state, as slurmstepd has written it into the job's output.
/// If that output is elsewhere, all that is known is whether the job was told to stop.
pub fn state_from(said: &str, was_stopped: bool) -> Option<&'static str> {
    let Some(line) = said.lines().rfind(|line| line.contains("CANCELLED AT")) else {
        return was_stopped.then_some("CANCELLED");
    };
    let causes = [
        ("TIME LIMIT", "TIMEOUT"),
        ("NODE FAILURE", "NODE_FAIL"),
        ("PREEMPTION", "PREEMPTED"),
        ("REQUEUE", "REQUEUED"),
    ];
    Some(
        causes
            .iter()
            .find(|(cause, _)| line.contains(cause))
            .map_or("CANCELLED", |(_, state)| state),
    )
    .filter(|state| is_final(state))
}

/// `exit` is the first word of the exit file. Slurm's state goes first, since a command that it stops
/// may exit with any code.
pub fn outcome(state: Option<&str>, said: &str, exit: Option<&str>) -> Outcome {
    let ended = |status, why: &str| Outcome::without_code(status, why);
    let is_out_of_memory = ["oom-kill", "oom_kill", "exceeded memory limit", "Exceeded job memory"]
        .iter()
        .any(|sign| said.contains(sign));
    match (state, exit.map(str::parse)) {
        (Some("OUT_OF_MEMORY"), _) => ended(Status::Failed, "it ran out of memory"),
        (_, code) if is_out_of_memory && code != Some(Ok(0)) => {
            ended(Status::Failed, "it ran out of memory")
        }
        (Some("TIMEOUT" | "DEADLINE"), _) => {
            ended(Status::Timeout, "it reached Slurm's time limit")
        }
        (Some("CANCELLED"), _) => cancelled(),
        (Some("PREEMPTED"), _) => Outcome::killed("Slurm pre-empted it"),
        (Some("NODE_FAIL" | "BOOT_FAIL"), _) => ended(Status::Failed, "its node failed"),
        (_, Some(Ok(code))) => Outcome::exited(code),
        _ if exit == Some("no-directory") => {
            ended(Status::Failed, "its directory is not there on the compute node")
        }
        (_, Some(Err(_))) => ended(Status::Timeout, "it was still running at its limit"),
        (Some("COMPLETED"), None) => Outcome::exited(0),
        (Some(_), None) => ended(
            Status::Failed,
            format!("Slurm says that it failed, and it left no exit code. It may have been killed, or the node may not share your home. {}", said.trim())
                .trim(),
        ),
        (None, None) => ended(Status::Lost, "Slurm has forgotten it, so how it ended is unknown"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cancelling_the_items_that_hang_is_not_cancelling_the_array() {
        assert!(!is_whole_array(&[true], 1) && !is_whole_array(&[true, true], 5));
        assert!(is_whole_array(&[true, true], 2) && is_whole_array(&[false, true], 5));
    }

    #[test]
    fn a_forgotten_job_is_judged_by_what_it_has_left() {
        let judge = |cause: &str, exit| {
            let said = format!(
                "slurmstepd: error: *** JOB 7 ON a CANCELLED AT 2026-01-01T10:00:00{cause} ***"
            );
            outcome(state_from(&said, true), &said, exit).status
        };
        assert_eq!(judge(" DUE TO TIME LIMIT", Some("0")), Status::Timeout);
        assert_eq!(judge("", Some("143")), Status::Killed);
        assert_eq!(judge(" DUE TO JOB REQUEUE", Some("0")), Status::Done);
        assert_eq!(judge(" DUE TO JOB REQUEUE", None), Status::Lost);
    }
}
