//! The limits that a manifest asks for, around its agents and its checks.

use std::process::Command;

use crate::error::Result;
use crate::job::Task;
use crate::job::check_loop::Loop;
use crate::job::check_loop::manifest::Check;
use crate::sys::{confine, files, shell};
use crate::worker::Run;

/// The agent's program, under the limits.
pub fn of_agent(plan: &Loop, task: &Task) -> Vec<String> {
    [limits(plan), task.program.clone()].concat()
}

pub fn of_check(run: &Run, plan: &Loop, check: &Check) -> Result<Command> {
    let limits = limits(plan);
    let script = plan.script_of(check);
    let mut command = run.command(limits.first().map_or("bash", String::as_str));
    if limits.is_empty() {
        shell::run_script(&mut command, script);
    } else {
        // Through a file, since systemd-run may expand the variables in its arguments.
        let file = run.store.job_dir(&run.name).join("check");
        files::replace(&file, shell::finishing(script, &run.cwd).as_bytes())
            .map_err(run.store.cannot("write a script"))?;
        command.args(&limits[1..]).arg("bash").arg(file);
    }
    Ok(command)
}

fn limits(plan: &Loop) -> Vec<String> {
    let limits = plan.manifest.limits.as_ref().filter(|_| plan.limited);
    limits.map(|limits| confine::limits(&limits.properties())).unwrap_or_default()
}
