//! Applies a host's limits to the jobs that its model launches. Each command is checked as if the
//! model had given it to the host's own shell tool, and a worker gets no tool that its caller
//! lacks.

use std::path::Path;
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use serde::Deserialize;

use super::Caller;
use crate::error::{Context, Error, Result};
use crate::guard;
use crate::job::agent::{Ceiling, PI, capability, tools};
use crate::job::check_loop::Loop;
use crate::job::machine::RemotePlan;
use crate::job::{Bash, Kind, Member, MemberState, Plan, Role, Task};
use crate::permissions::host::Source;
use crate::sys::git::Git;
use crate::sys::pi::parent::Parent;
use crate::sys::{blocking, files, shell};
use crate::text::script::with_pipefail;

/// What a host's shell tool would do with a command.
pub trait Gate {
    /// It may ask the person. An error is the host's refusal.
    fn ask<'a>(&'a self, question: Question<'a>) -> LocalBoxFuture<'a, Result<Allowed>>;

    /// Where the host's rules are, if pi-bg applies them on the host's behalf.
    fn rules(&self) -> Option<Source> {
        None
    }
}

#[derive(Clone, Copy)]
pub struct Question<'a> {
    pub script: &'a str,
    /// Comments that show the gate, and the person whom it asks, what the script leaves out.
    pub remark: &'a str,
    pub items: &'a [&'a str],
}

impl Question<'_> {
    pub fn text(&self) -> String {
        format!("{}{}", self.script, self.remark)
    }
}

/// How the host would run a command.
#[derive(Clone, Default, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct Allowed {
    /// The command, as the host's hooks have left it.
    pub command: String,
    /// A script that the host runs before each command.
    pub prefix: Option<String>,
    /// The shell and its arguments, if the person has chosen one.
    pub shell: Option<Vec<String>>,
}

tokio::task_local! {
    static GATE: Rc<dyn Gate>;
}

/// Runs a model's call of a tool. Whatever it launches has to pass the gate.
pub async fn behind<T>(gate: Rc<dyn Gate>, call: impl Future<Output = T>) -> T {
    GATE.scope(gate, call).await
}

/// Asks about a command that is no part of a launch.
pub async fn ask(script: &str) -> Result<Allowed> {
    put(Question { script, remark: "", items: &[] }).await
}

/// Asks the current gate. Outside a tool's call there is none: a person needs none, and a model
/// that runs `pi-bg` in its shell has already passed the host's checks.
async fn put(question: Question<'_>) -> Result<Allowed> {
    match GATE.try_with(Rc::clone) {
        Ok(gate) => gate.ask(question).await,
        Err(_) => Ok(Allowed { command: question.text(), ..Allowed::default() }),
    }
}

/// A caller that has no tool to edit files could make this change only through its shell.
pub async fn ask_to_write(command: &str) -> Result<()> {
    if !Parent::from_env().edits() {
        ask(command).await?;
    }
    Ok(())
}

/// Refuses the plan, or changes it to run as the host would run it. Returns warnings.
pub async fn admit(
    caller: &Caller,
    plan: &mut Plan,
    members: &[MemberState],
) -> Result<Vec<String>> {
    if !caller.lineage().by_model || plan.role == Role::SideQuestion {
        return Ok(Vec::new());
    }
    let is_list = plan.kind.item().is_some();
    let items =
        if is_list { members.iter().map(|it| it.text.as_str()).collect() } else { Vec::new() };
    for Found { command, dir, on, items } in commands(plan, None, items) {
        let remark = remark(caller, dir, on.map(|on| on.name.as_str()), &items);
        let is_local = on.is_none_or(|on| !on.machine.abilities().has_own_pi_bg);
        Setting { remark, dir, items: &items, is_local }.admit(command).await?;
    }
    admit_landing(caller, plan).await?;
    limit_workers(caller, plan).await
}

/// A landing writes to the checkout, as `worktree merge` does, and runs its own checks.
async fn admit_landing(caller: &Caller, plan: &mut Plan) -> Result<()> {
    let landings: Vec<_> = plan.with_members().into_iter().flat_map(|it| &it.landing).collect();
    if landings.is_empty() {
        return Ok(());
    }
    if landings.iter().any(|landing| landing.no_verify) {
        return Err(Error::refused("only a person can skip the commit hooks")
            .hint("start the landing anew, with them"));
    }
    if guard::covers(&Git::at(&plan.dir).common_dir()?) {
        return Err(guard::refusal("merge or --land"));
    }
    if landings.iter().any(|landing| landing.jobs.is_empty()) {
        ask_to_write("pi-bg loop --land").await?;
    }
    let Plan { landing: Some(landing), dir, .. } = plan else { return Ok(()) };
    let setting =
        Setting { remark: remark(caller, dir, None, &[]), dir, items: &[], is_local: true };
    for check in &landing.checks {
        if let Some(rewritten) = setting.rewrite(check).await? {
            landing.rewritten.insert(check.clone(), rewritten);
        }
    }
    Ok(())
}

enum Command<'a> {
    Job(&'a mut Bash),
    /// A loop's checks and their canaries.
    Checks(&'a mut Loop),
}

/// A command, with where it runs and the items that it runs for.
struct Found<'a> {
    command: Command<'a>,
    dir: &'a Path,
    on: Option<&'a RemotePlan>,
    items: Vec<&'a str>,
}

/// Every command that this work may run, in members at any depth. `above` is its group's machine.
fn commands<'a>(
    plan: &'a mut Plan,
    above: Option<&'a RemotePlan>,
    items: Vec<&'a str>,
) -> Vec<Found<'a>> {
    let Plan { kind, dir, on, .. } = plan;
    let dir = dir.as_path();
    let on = on.as_ref().or(above);
    match kind {
        Kind::Bash(bash) => vec![Found { command: Command::Job(bash), dir, on, items }],
        Kind::Loop(own) => {
            vec![Found { command: Command::Checks(own), dir, on, items: Vec::new() }]
        }
        Kind::Group(group) => {
            let of_member = |member: &'a mut Member| {
                let own = member.items.iter().map(String::as_str);
                commands(&mut member.plan, on, items.iter().copied().chain(own).collect())
            };
            group.members_mut().iter_mut().flat_map(of_member).collect()
        }
        Kind::Agent(_) | Kind::Other(_) => Vec::new(),
    }
}

/// Comments that show the gate, and the person whom it asks, what a command's text leaves out.
fn remark(caller: &Caller, dir: &Path, machine: Option<&str>, items: &[&str]) -> String {
    let mut remark = String::new();
    if dir != caller.dir {
        remark += &format!("\n# in {dir:?}");
    }
    if let Some(machine) = machine {
        remark += &format!("\n# on {machine:?}");
    }
    for item in items {
        remark += &format!("\n# with {item:?}");
    }
    if !remark.is_empty() {
        remark.push('\n');
    }
    remark
}

/// The circumstances of a command.
struct Setting<'a> {
    remark: String,
    dir: &'a Path,
    items: &'a [&'a str],
    is_local: bool,
}

impl Setting<'_> {
    fn is_list(&self) -> bool {
        !self.items.is_empty()
    }

    /// The original command is kept, so that a restart asks the gate about the same command.
    async fn admit(&self, command: Command<'_>) -> Result<()> {
        match command {
            Command::Job(bash) => {
                let mut script = bash.command.clone();
                // A list gives its item to a program as one more argument.
                if self.is_list() && !bash.argv.is_empty() {
                    script += r#" "$1""#;
                }
                if let Some(rewritten) = self.rewrite(&script).await? {
                    bash.rewritten = Some(rewritten);
                }
            }
            Command::Checks(check_loop) => {
                let manifest = &check_loop.manifest;
                let measure = manifest.goal().map(|(_, command)| command);
                for command in manifest.checks.iter().map(|it| it.cmd.as_str()).chain(measure) {
                    if let Some(rewritten) = self.rewrite_check(command).await? {
                        check_loop.rewritten.insert(command.to_owned(), rewritten);
                    }
                }
                // Only `loop verify` runs a canary, so the host's consent is enough.
                for canary in manifest.checks.iter().flat_map(|check| &check.canary) {
                    self.rewrite(canary).await?;
                }
            }
        }
        Ok(())
    }

    /// The host's rules judge the check as it was written. If the host runs it in a shell of its
    /// own, `pipefail` has to be set in there.
    async fn rewrite_check(&self, command: &str) -> Result<Option<String>> {
        let strict = with_pipefail(command);
        match self.rewrite(command).await? {
            Some(_) if strict != command => self.rewrite(&strict).await,
            rewritten => Ok(rewritten),
        }
    }

    /// A bash script that does what the host would do with this one, if that differs.
    async fn rewrite(&self, script: &str) -> Result<Option<String>> {
        let question = Question { script, remark: &self.remark, items: self.items };
        let Allowed { mut command, prefix, shell } = put(question).await?;
        if let Some(before) = command.strip_suffix(&question.text()) {
            command = format!("{before}{script}");
        } else if self.is_list() {
            return Err(Error::refused(
                "a hook wraps each command, and would hide a list's item from it",
            )
            .hint("start a job for each item, or loop over them in one command"));
        }
        // The host's shell settings apply only on this machine.
        if self.is_local {
            if let Some(prefix) = prefix {
                command = format!("{prefix}\n{command}");
            }
            if let Some(chosen) = shell {
                command =
                    shell::handed_to(&chosen, &command, self.dir).cannot("quote a command")?;
            }
        }
        Ok((command != script).then_some(command))
    }
}

async fn limit_workers(caller: &Caller, plan: &mut Plan) -> Result<Vec<String>> {
    if plan.kind.tasks().is_empty() {
        return Ok(Vec::new());
    }
    let parent = Parent::from_env();
    let are_local = are_local(plan);
    let mut ceiling = parent.ceiling(&caller.store.kit_dir(), caller.trusts_project());
    let mut edits = parent.edits();
    let rules = GATE.try_with(|gate| gate.rules()).ok().flatten();
    let is_known = parent.is_known() || rules.is_some();
    if let Some(rules) = rules {
        edits &= add_host_rules(caller, rules, &mut ceiling).await?;
    }
    let mut warnings = Vec::new();
    for (task, &is_local) in plan.kind.tasks().into_iter().zip(&are_local) {
        let backend = task.profile.backend();
        if backend != PI && !edits && may_edit(task) {
            return Err(Error::refused(format!("you may not edit files, so {backend} may not"))
                .hint("give it the capability read-only"));
        }
        if !may_execute(task) || ceiling.withheld.iter().any(|tool| tool == "bash") && backend == PI
        {
            continue;
        }
        // A pi worker here loads its caller's gates. But a mode that has taken away the tools for
        // editing, such as plan mode, is the caller's alone, and usually restricts the shell too.
        let has_same_gates = backend == PI && is_local && parent.is_known();
        if has_same_gates && parent.edits() {
            continue;
        }
        match ask_for_shell(backend).await {
            Ok(()) => {}
            Err(_) if has_same_gates => {
                ceiling.withheld.extend(tools::denied("bash"));
                warnings.push("your own shell is restricted, so workers get none".into());
            }
            Err(refusal) => {
                return Err(refusal
                    .at("this worker would have a shell of its own")
                    .hint("give it the capability read-only or read-write"));
            }
        }
    }
    for (task, is_local) in plan.kind.tasks_mut().into_iter().zip(are_local) {
        // On another machine, the ceiling that has come with the plan stays.
        if task.profile.backend() == PI && (is_known || task.ceiling.is_none()) {
            let own = task.ceiling.insert(ceiling.clone());
            if !is_local {
                own.extensions.clear();
                own.flags.clear();
                own.project_extensions.clear();
            }
        }
    }
    Ok(warnings)
}

/// For each of the plan's agents, whether it runs on this machine.
fn are_local(plan: &Plan) -> Vec<bool> {
    match plan.kind.group() {
        Some(group) if !plan.is_mirrored() => {
            group.members().iter().flat_map(|member| are_local(&member.plan)).collect()
        }
        _ => vec![!plan.is_mirrored(); plan.kind.tasks().len()],
    }
}

/// Returns whether those rules let the host edit files.
async fn add_host_rules(caller: &Caller, source: Source, ceiling: &mut Ceiling) -> Result<bool> {
    let extension = source.extension()?;
    let agent_dir = caller.agent_dir.clone();
    let policy = blocking::run(move || source.read(&agent_dir)).await?;
    if !policy.is_empty() {
        let file = caller.store.root().join(format!("rules/{}.ts", files::key(&extension)));
        files::replace(&file, extension.as_bytes())
            .map_err(caller.store.cannot("write the rules"))?;
        ceiling.extensions.push(file.display().to_string());
    }
    if policy.denies_edits() {
        ceiling.withheld.extend(capability::EDITING.map(String::from));
    }
    Ok(!policy.denies_edits())
}

fn may_edit(task: &Task) -> bool {
    task.profile.capability.unwrap_or_default().edits() || !task.profile.is_held_to_capability()
}

fn may_execute(task: &Task) -> bool {
    task.profile.capability.unwrap_or_default().executes() || !task.profile.is_held_to_capability()
}

/// Asks about the command that would start such a worker.
async fn ask_for_shell(backend: &str) -> Result<()> {
    let command = format!("pi-bg task --backend {backend} --capability all");
    let allowed = ask(&command).await?;
    // Commands that the host puts before ours are harmless. A command that wraps ours may be a
    // sandbox.
    let is_unwrapped = allowed.command.strip_suffix(&command).is_some_and(|before| {
        let before = before.trim_end_matches(' ');
        before.is_empty() || before.ends_with(['\n', ';', '&'])
    });
    if !is_unwrapped {
        return Err(Error::refused("a hook wraps your commands, and cannot wrap the worker's"));
    }
    Ok(())
}
