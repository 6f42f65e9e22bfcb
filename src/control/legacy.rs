//! Records of the older `bg-tasks` extension. They have no status, and are never rewritten.

use crate::job::{Outcome, Record, Status};

pub fn interpret(record: Record) -> Record {
    let outcome = match record.exit_code {
        Some(-1) => Outcome::killed("stopped on request"),
        Some(code) => Outcome::exited(code),
        None => Outcome::without_code(Status::Lost, "the older extension recorded no result"),
    };
    Record { status: outcome.status, error: outcome.error, ..record }
}
