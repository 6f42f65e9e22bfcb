//! The sandbox and the limits that a manifest asks for, around its agents and its checks.

use std::path::PathBuf;
use std::process::Command;

use crate::error::Result;
use crate::job::Task;
use crate::job::check_loop::Loop;
use crate::job::check_loop::manifest::Check;
use crate::sys::git::Git;
use crate::sys::{self, blocking, confine, files, shell};
use crate::worker::Run;

/// The agent's program, behind whatever confines it.
pub async fn of_agent(run: &Run, plan: &Loop, git: &Git, task: &Task) -> Result<Vec<String>> {
    let mut sandbox = Vec::new();
    if plan.sandboxed {
        let programs = task.program.iter().map(String::as_str).chain([sys::own_binary()?]);
        let checkout = run.worktree().map(|tree| tree.checkout);
        let visible: Vec<_> =
            programs.map(PathBuf::from).chain([git.top.clone()]).chain(checkout).collect();
        let own = git.clone();
        let sealed = [blocking::run(move || own.common_dir()).await?, git.top.join(".git")];
        let homes = homes_of(task.profile.backend());
        let writable = homes.iter().map(PathBuf::as_path).chain([
            run.store.agent_dir(),
            run.store.root(),
            &git.top,
        ]);
        sandbox = confine::sandbox(&writable.collect::<Vec<_>>(), &visible, &sealed);
    }
    Ok([limits(plan), sandbox, task.program.clone()].concat())
}

/// Where a vendor's agent keeps its login and its conversations.
fn homes_of(backend: &str) -> Vec<PathBuf> {
    let usual =
        ["~/.*", "~/.*.json", "~/.config/*", "~/.local/share/*", "~/.local/state/*", "~/.cache/*"]
            .map(|path| path.replace('*', backend));
    let chosen =
        ["HOME", "CONFIG_DIR"].map(|what| sys::env(&format!("{}_{what}", backend.to_uppercase())));
    usual
        .into_iter()
        .chain(chosen.into_iter().flatten())
        .map(|path| files::expand_tilde(path.as_ref()))
        .collect()
}

pub fn of_check(run: &Run, plan: &Loop, check: &Check) -> Result<Command> {
    let limits = limits(plan);
    let mut command = run.command(limits.first().map_or("bash", String::as_str));
    if limits.is_empty() {
        shell::run_script(&mut command, &check.cmd);
    } else {
        // Through a file, since systemd-run may expand the variables in its arguments.
        let file = run.store.job_dir(&run.name).join("check");
        files::replace(&file, check.cmd.as_bytes()).map_err(run.store.cannot("write a script"))?;
        command.args(&limits[1..]).arg("bash").arg(file);
    }
    Ok(command)
}

fn limits(plan: &Loop) -> Vec<String> {
    let limits = plan.manifest.limits.as_ref().filter(|_| plan.limited);
    limits.map(|limits| confine::limits(&limits.properties())).unwrap_or_default()
}
