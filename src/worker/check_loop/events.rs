//! The JSON lines with which a program follows a loop.

use std::time::Duration;

use serde_json::{Value, json};

use crate::checks::Reading;
use crate::job::check_loop::Loop;
use crate::sys::{self, files};
use crate::worker::Run;

pub fn emit(run: &Run, plan: &Loop, kind: &str, mut event: Value) {
    event["type"] = kind.into();
    event["at"] = sys::now().into();
    // The loop's name goes under `loop`, since `job` names the iteration's agent.
    event["loop"] = json!(run.name);
    let own = run.store.job_dir(&run.name).join("events.jsonl");
    for file in [&own].into_iter().chain(&plan.events) {
        if let Err(cause) = files::append(file, format!("{event}\n").as_bytes()) {
            run.say(&format!("cannot write to {}: {cause}", file.display()));
        }
    }
}

pub fn of_reading(run: &Run, plan: &Loop, reading: &Reading, time: Duration) {
    let iteration = run.note(|progress| progress.loop_state.as_ref().map_or(0, |it| it.iteration));
    let facts = json!({
        "iteration": iteration,
        "name": reading.check.name,
        "state": reading.status,
        "ok": reading.is_green(),
        "duration_ms": time.as_millis() as u64,
    });
    emit(run, plan, "sensor", facts);
}
