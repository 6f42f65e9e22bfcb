//! Planning a job for another machine, and fitting that plan to the machine once it is there.

use std::path::{Path, PathBuf};

use globset::Glob;

use super::request::MachineOptions;
use super::{Draft, Options, agent, check_loop};
use crate::control::Caller;
use crate::error::{Error, Result};
use crate::job::machine::{Abilities, Machine, RemotePlan};
use crate::job::worktree::Start;
use crate::job::{Alerts, Io, Kind, Plan, Role, pool};
use crate::settings::Settings;
use crate::sys::git::Git;
use crate::text::listed;

/// Removes the options that are about the machine. Plan the rest with the returned caller, and then
/// pass the result to `assign`.
pub fn choose(caller: &Caller, options: &mut Options) -> Result<(Caller, Option<RemotePlan>)> {
    let MachineOptions { on, env, send, fetch, sbatch } = std::mem::take(&mut options.machine);
    let refuse = |what: String, hint: &str| Err(Error::refused(what).hint(hint));
    let Some(name) = on else {
        return match [env, send, fetch, sbatch].concat()[..] {
            [] => Ok((caller.clone(), None)),
            _ => refuse(
                "`env`, `send`, `fetch` and `sbatch` are options for another machine".into(),
                "name one with --on",
            ),
        };
    };
    if name.contains(',') {
        return refuse("only a race can run on several machines".into(), "name one machine");
    }
    let settings = caller.settings(&caller.dir)?;
    check_allowed(caller, &settings, &name)?;
    let mut machine = settings.machines.get(&name).cloned().unwrap_or(Machine::unlisted(&name));
    let Abilities { has_own_pi_bg, is_batch } = machine.abilities();
    let globs = [&send[..], &fetch].concat();
    if !is_batch && !sbatch.is_empty() || !has_own_pi_bg && !globs.is_empty() {
        return refuse(
            format!("that option means nothing for {name}"),
            "--sbatch is for a machine with `slurm`, and --send and --fetch for one with `ssh`",
        );
    }
    if let Some(unset) = env.iter().find(|variable| std::env::var(variable).is_err()) {
        // What follows a `=` may be a secret.
        let variable = unset.split('=').next().unwrap_or_default();
        return refuse(
            format!(
                "`env` takes the name of a variable that is set, and {variable} is not given so"
            ),
            "set the variable, and give only its name",
        );
    }
    if let Some(cause) = globs.iter().find_map(|glob| Glob::new(glob).err()) {
        return refuse(cause.to_string(), "give a pattern such as 'out/*.pt'");
    }
    if let Some(glob) =
        globs.iter().find(|glob| glob.starts_with('/') || glob.split('/').any(|part| part == ".."))
    {
        return refuse(
            format!("{glob:?} is outside the job's directory"),
            "give a pattern such as 'out/*.pt'",
        );
    }
    machine.add_batch_options(sbatch);
    let mut remote = RemotePlan { name, machine, env, send, fetch, ..RemotePlan::default() };
    if has_own_pi_bg {
        let git = options.directory(caller).and_then(|dir| Git::around(&dir)).ok();
        remote.dir = git.is_none().then(|| options.cwd.take().unwrap_or_default());
        // A remote job's results always come back in a worktree.
        if !options.keeps_worktree
            && let Some(Start::Base(revision)) = options.take_start()
        {
            let none = || {
                Error::refused(format!("{revision:?} names no commit"))
                    .hint("give a branch, a tag or a hash")
            };
            remote.base = Some(git.and_then(|git| git.commit_of(&revision)).ok_or_else(none)?);
        }
    }
    Ok((Caller { plans_for_remote: has_own_pi_bg, ..caller.clone() }, Some(remote)))
}

/// The options for each of the machines that `--on` lists. Among several, `local` is this one.
pub fn each_named(options: &MachineOptions) -> Vec<MachineOptions> {
    let Some(names) = options.on.as_ref().filter(|names| names.contains(',')) else {
        return vec![options.clone()];
    };
    let one = |name: &str| match name.trim() {
        "local" => MachineOptions::default(),
        name => MachineOptions { on: Some(name.into()), ..options.clone() },
    };
    names.split(',').filter(|name| !name.trim().is_empty()).map(one).collect()
}

/// The caller to use for planning a job that continues an old one on the same machine.
pub fn planner_for(caller: &Caller, old: &Plan) -> Caller {
    Caller { plans_for_remote: old.is_mirrored(), ..caller.clone() }
}

pub fn check_all_allowed(caller: &Caller, settings: &Settings, plan: &Plan) -> Result<()> {
    let mut machines = plan.with_members().into_iter().filter_map(|it| it.on.as_ref());
    machines.try_for_each(|on| check_allowed(caller, settings, &on.name))
}

/// A model may use only the machines that its person has named.
fn check_allowed(caller: &Caller, settings: &Settings, name: &str) -> Result<()> {
    if settings.machines.contains_key(name) || !caller.lineage().by_model {
        return Ok(());
    }
    Err(Error::refused(format!("{name:?} is not one of the person's machines")).hint(
        match Vec::from_iter(settings.machines.keys()) {
            names if names.is_empty() => {
                "there are none; only the person can add one, in the setting `machines`".into()
            }
            names => format!("they are: {}", listed(&names)),
        },
    ))
}

pub fn assign(mut draft: Draft, remote: Option<RemotePlan>) -> Result<Draft> {
    let Some(on) = remote else { return Ok(draft) };
    let plan = &draft.plan;
    if plan.on.as_ref().is_some_and(|earlier| earlier.name == on.name) {
        // The job continues one that is already on that machine.
        return Ok(draft);
    }
    let single = plan.single();
    let is_apart = |member: &&Plan| member.isolation.is_some() || member.on.is_some();
    let is_batch = on.machine.abilities().is_batch;
    let unfit = match &single.kind {
        Kind::Bash(bash) if is_batch && (bash.io == Io::Interactive || plan.keep_background) => {
            Some("an interactive job, or one that keeps its background")
        }
        Kind::Bash(_) => None,
        _ if is_batch => Some("agents, since Slurm runs only commands"),
        _ if plan.with_members()[1..].iter().any(is_apart) => {
            Some("a group in which only a nested one has worktrees or machines")
        }
        kind if kind.tasks().iter().any(|task| task.fork.is_some() || task.resumes.is_some()) => {
            Some("a conversation that is on another machine")
        }
        _ => None,
    };
    if let Some(what) = unfit {
        return Err(Error::refused(format!("{} cannot take {what}", on.name))
            .hint("run it here, or leave that out"));
    }
    draft.plan = for_batch(Plan { on: Some(on), ..draft.plan });
    Ok(draft)
}

/// A Slurm array takes its pools once, as one job.
fn for_batch(mut plan: Plan) -> Plan {
    if plan.kind.item().is_some()
        && plan.on.as_ref().is_some_and(|on| on.machine.abilities().is_batch)
    {
        let mut needs = std::mem::take(&mut plan.single_mut().needs);
        plan.needs.append(&mut needs);
    }
    plan
}

/// The plan as the remote machine runs it. The checkout `from` is at `to` there.
pub fn fit(
    caller: &Caller,
    settings: &Settings,
    mut plan: Plan,
    from: &Path,
    to: &Path,
) -> Result<Plan> {
    let on = plan.on.take();
    let mut plan = move_to(caller, settings, plan, from, to)?;
    // The job that has sent it does the waiting and the landing, and watches the output.
    [&mut plan.after, &mut plan.after_any, &mut plan.after_match].into_iter().for_each(Vec::clear);
    let on = on.and_then(|RemotePlan { name, machine, env, .. }| {
        Some(RemotePlan { name, machine: machine.onward()?, env, ..RemotePlan::default() })
    });
    Ok(for_batch(Plan { role: Role::Standalone, on, isolation: None, landing: None, ..plan }))
}

fn move_to(
    caller: &Caller,
    settings: &Settings,
    mut plan: Plan,
    from: &Path,
    to: &Path,
) -> Result<Plan> {
    let moved = |path: &Path| -> PathBuf {
        to.join(path.strip_prefix(from).unwrap_or("".as_ref())).components().collect()
    };
    plan.dir = moved(&plan.dir);
    let with_program = |task: &mut _| {
        agent::with_program(caller, settings, &plan.dir, std::mem::take(task))
            .map(|found| *task = found)
    };
    match &mut plan.kind {
        Kind::Bash(bash) => {
            bash.alerts = Alerts::default();
            let fitting = pool::needs(&[], Some(&bash.command), &settings.pools)?;
            fitting.into_keys().for_each(|pool| _ = plan.needs.entry(pool).or_insert(1));
        }
        Kind::Agent(agent) => with_program(&mut agent.task)?,
        Kind::Loop(own) => {
            [&mut own.agent]
                .into_iter()
                .chain(own.backends.values_mut())
                .try_for_each(with_program)?;
            own.source = own.source.as_deref().map(moved).filter(|file| file.is_file());
            own.origin = moved(&own.origin);
            own.events = None;
            check_loop::try_out(own)?;
        }
        Kind::Group(group) => {
            for member in group.members_mut() {
                member.plan =
                    move_to(caller, settings, std::mem::take(&mut member.plan), from, to)?;
            }
        }
        Kind::Other(_) => {
            return Err(Error::refused("that kind of job cannot be sent"));
        }
    }
    Ok(plan)
}
