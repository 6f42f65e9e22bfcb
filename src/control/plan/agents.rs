//! Planning what `bg_task` starts: one agent, one for each item of a list, or a batch of them.

use serde_json::{Map, Value};

use super::request::{self, Batch, Options, Span, Task};
use super::{Draft, agent, list, machine, member, task};
use crate::control::Caller;
use crate::error::{Error, Result};
use crate::job::agent::Fork;
use crate::job::group::chain::PLACEHOLDERS;
use crate::job::{Budget, Capability, Combine, Group, Kind, Member, Members, Plan, Profile, name};
use crate::sys::files;
use crate::sys::git::Git;
use crate::text::value::decoded;
use crate::text::{count, keys, one_line};

/// `defaults` has the options of the group that it is a member of.
pub async fn plan(caller: &Caller, mut request: Task, defaults: Profile) -> Result<Draft> {
    let (own, warnings) = agent::read(caller, &request.agent)?;
    let mut profile = own.over(defaults);
    if !request.agent.are_flags() {
        request.launch.timeout = request.job_timeout.take();
        request.prompt = decoded(request.prompt);
    }
    let is_batch = !request.batch.tasks.is_empty();
    // A group whose members have worktrees or machines of their own runs here, and sends each.
    let is_list_of_worktrees = request.list.each.is_some() && request.launch.start().is_some();
    request.launch.keeps_worktree |= is_list_of_worktrees;
    let (caller, mut remote) = if is_batch && has_members_apart(&request) {
        (caller.clone(), None)
    } else {
        machine::choose(caller, &mut request.launch)?
    };
    let caller = &caller;
    let each = request.member.max_cost_each;
    let mut budget = Budget::default();
    if is_batch || request.list.each.is_some() {
        budget = profile.budget();
        profile.max_cost = each;
        profile.max_tokens = None;
    } else {
        profile.max_cost = profile.max_cost.into_iter().chain(each).reduce(f64::min);
    }
    Budget { max_cost: each, max_tokens: None }.check()?;

    let Task { list, allow_shared_writes, .. } = request.clone();
    let is_parallel_list = list.each.is_some() && list.parallel != Some(1) && !allow_shared_writes;
    let mut single = if is_batch {
        batch(caller, request, profile).await?
    } else {
        let is_beside_others = request.is_beside_others || is_parallel_list;
        let Task { launch, prompt, resume, fork, fork_turns, .. } = request;
        let fork = fork.map(|session| Fork { session, turns: fork_turns });
        let request = task::Request { launch, prompt, profile, fork, resume, is_beside_others };
        task::plan(caller, request).await?
    };
    if is_list_of_worktrees {
        single = machine::assign(single, remote.take())?;
    }
    let mut draft = list::of(single, &list)?;
    if is_parallel_list {
        let item = draft.plan.single_mut();
        read_only_by_default(item);
        if could_write(caller, item)? {
            return Err(Error::refused(format!("the items' agents could all write to {}", item.dir.display()))
                .hint("give each a worktree, make them read-only, or run one at a time; or set allow_shared_writes"));
        }
    }
    if let Some(group) = draft.plan.kind.group_mut() {
        group.budget = budget;
    }
    draft.warnings.extend(warnings);
    machine::assign(draft, remote)
}

fn has_members_apart(request: &Task) -> bool {
    let is_apart = |fields: &Map<String, Value>| {
        read_task(fields.clone()).is_ok_and(|Task { launch, .. }| {
            launch.machine.on.is_some() || !request.batch.chain && launch.start().is_some()
        })
    };
    !request.batch.chain && request.launch.start().is_some()
        || request.batch.tasks.iter().any(is_apart)
}

/// The call's own options are the defaults for its tasks. Every task is checked before any starts.
async fn batch(caller: &Caller, mut shared: Task, mut defaults: Profile) -> Result<Draft> {
    let Batch { tasks, chain, mut synthesis } = std::mem::take(&mut shared.batch);
    synthesis.take_if(|prompt| prompt.trim().is_empty());
    let most = caller.settings(&shared.launch.directory(caller)?)?.max_batch;
    if tasks.len() > most {
        return Err(wrong_size(most));
    }
    check(&shared, chain && synthesis.is_some())?;
    // As for a single task, the job's timeout replaces the default limit on a run.
    let timeout = Span::parse(&shared.launch.timeout)?;
    defaults.run_timeout_ms = defaults.run_timeout_ms.or(timeout.map(|it| it.as_millis() as u64));

    let mut members = Vec::<Member>::new();
    let mut warnings = Vec::new();
    for (number, fields) in (1..).zip(tasks) {
        let numbered = |error: Error| error.at(format!("task {number}"));
        let mut task = read_task(fields).map_err(numbered)?;
        let name = name::choose_slug(task.launch.name.as_deref(), &number.to_string())
            .map_err(numbered)?;
        let named = |error: Error| error.at(format!("task {name}"));
        let mut member = member::take(&mut task.launch, name.clone());
        for earlier in [&mut member.after, &mut member.after_any].into_iter().flatten() {
            *earlier = name::slug(earlier);
        }
        if chain {
            member.after.extend(members.last().map(|previous| previous.name.clone()));
        }
        inherit(&mut task.launch, &shared.launch, chain);
        task.is_beside_others = !chain;
        let mut draft = Box::pin(plan(caller, task, defaults.clone())).await.map_err(named)?;
        if !chain {
            read_only_by_default(&mut draft.plan);
        }
        members.push(member::fill(member, draft, &mut warnings));
    }
    let what = if chain { "Chain" } else { "Batch" };
    let first = one_line(members[0].plan.work(), 200);
    let title = format!("{what} of {}: {first}", count(members.len(), "task"));
    if chain && refers_back(&members[0]) {
        return Err(Error::refused("the first task of a chain has no previous answer")
            .hint("take {previous} out of it"));
    }
    if members.iter().any(|member| member.after.is_empty() && refers_back(member)) {
        warnings.push("{previous} is left as it is, since the tasks are not a chain".into());
    }
    if !chain && !shared.allow_shared_writes {
        check_writers(caller, &members)?;
    }
    if let Some(prompt) = synthesis {
        let after = members.iter().map(|member| member.name.clone()).collect();
        let member = Member { name: "synthesis".into(), after, gathers: true, ..Member::default() };
        let draft = synthesizer(caller, prompt, &shared.launch, defaults).await;
        let draft = draft.map_err(|error| error.at("task synthesis"))?;
        members.push(member::fill(member, draft, &mut warnings));
    }

    let mut launch = shared.launch;
    launch.name.get_or_insert(what.into());
    if chain {
        share_worktree(caller, &mut launch, &mut members)?;
    } else {
        launch.take_start();
    }
    let group =
        Group::new(title, Members::Named(member::in_order("task", members)?), Combine::Answers);
    let plan = launch.complete(caller, Kind::Group(group.into())).await?;
    Ok(Draft { warnings, ..plan.into() })
}

fn read_task(fields: Map<String, Value>) -> Result<Task> {
    let mut fields = keys::respell(fields, &["task"])?;
    if let Some(prompt) = fields.remove("task") {
        fields.entry("prompt").or_insert(prompt);
    }
    let task: Task = request::of_member(fields)?;
    if task.resume.is_some() || task.fork_turns.is_some() {
        return Err(not_fanned_out());
    }
    if let Some(request::Items::File(_)) = task.list.each {
        return Err(Error::refused("`each` is a list of items here").hint(r#"give ["a", "b"]"#));
    }
    Ok(task)
}

/// A task's directory is below the batch's, and its worktree starts where the batch says. The tasks
/// of a chain share the chain's.
fn inherit(own: &mut Options, shared: &Options, is_chain: bool) {
    let below = own.cwd.as_deref().map(files::expand_tilde).unwrap_or_default();
    own.cwd = Some(shared.cwd.clone().unwrap_or_default().join(below));
    own.keep_background |= shared.keep_background;
    if own.machine.on.is_none() && shared.machine.on.is_some() {
        own.machine = shared.machine.clone();
    }
    if is_chain && shared.start().is_some() {
        own.take_start();
    } else if own.worktree != Some(false) && own.base.is_none() && !own.include_wip {
        own.worktree = own.worktree.or(shared.worktree);
        own.include_wip = shared.include_wip;
        own.base = shared.base.clone();
    }
}

async fn synthesizer(
    caller: &Caller,
    prompt: String,
    shared: &Options,
    defaults: Profile,
) -> Result<Draft> {
    let Options { cwd, machine, .. } = shared.clone();
    let mut launch = Options { cwd, machine, worktree: Some(false), ..Options::default() };
    let (caller, remote) = machine::choose(caller, &mut launch)?;
    let profile =
        Profile { agent: None, capability: Some(Capability::ReadOnly), tools: None, ..defaults };
    let request = task::Request { launch, prompt: decoded(prompt), profile, ..Default::default() };
    machine::assign(task::plan(&caller, request).await?, remote)
}

/// Each step must see the work of the one before. So if any step asks for a worktree, or needs one
/// for its changes on another machine, the whole chain shares it.
fn share_worktree(caller: &Caller, launch: &mut Options, steps: &mut [Member]) -> Result<()> {
    let checkout = Git::around(&launch.directory(caller)?).ok().map(|git| git.top);
    for step in steps {
        let own = step.plan.isolation.take_if(|tree| Some(&tree.checkout) == checkout.as_ref());
        if own.is_some() || step.plan.is_mirrored() && checkout.is_some() {
            launch.worktree = Some(true);
        }
    }
    Ok(())
}

fn refers_back(member: &Member) -> bool {
    PLACEHOLDERS.iter().any(|placeholder| member.plan.work().contains(placeholder))
}

fn check(shared: &Task, is_chain_with_synthesis: bool) -> Result<()> {
    let refuse = |message: &str, hint: &str| Err(Error::refused(message).hint(hint));
    if !shared.prompt.trim().is_empty() {
        refuse("a batch has no prompt of its own", "give either a prompt or tasks")
    } else if shared.fork.is_some() || shared.resume.is_some() {
        Err(not_fanned_out())
    } else if is_chain_with_synthesis {
        refuse("a chain has no synthesis", "make it the chain's last task")
    } else {
        Ok(())
    }
}

pub fn wrong_size(most: usize) -> Error {
    Error::refused(format!("a batch has 1 to {most} tasks"))
        .hint("split a larger one, or raise the setting max_batch")
}

fn not_fanned_out() -> Error {
    Error::refused("a fork or a resume cannot be fanned out")
        .hint("start one task, or put what each needs in its prompt")
}

/// Makes an agent that runs beside others read-only, unless it names its tools or takes a worktree.
fn read_only_by_default(plan: &mut Plan) {
    if let Kind::Agent(agent) = &mut plan.kind
        && plan.isolation.is_none()
        && agent.task.profile.tools.is_none()
    {
        agent.task.profile.capability.get_or_insert(Capability::ReadOnly);
    }
}

/// Whether it could write to its directory, with a tool or a shell.
fn could_write(caller: &Caller, plan: &Plan) -> Result<bool> {
    let harmless = caller.settings(&plan.dir)?.read_only_tools;
    let only_reads = |profile: &Profile| {
        let is_harmless = |tool: &String| Capability::only_reads(tool, &harmless);
        profile.capability == Some(Capability::ReadOnly) && profile.is_held_to_capability()
            || profile.tools.as_ref().is_some_and(|tools| tools.iter().all(is_harmless))
    };
    let is_isolated =
        plan.isolation.is_some() || plan.single().isolation.is_some() || plan.is_mirrored();
    Ok(!is_isolated && !plan.kind.tasks().iter().all(|task| only_reads(&task.profile)))
}

fn check_writers(caller: &Caller, members: &[Member]) -> Result<()> {
    let mut writers = Vec::new();
    for member in members {
        if could_write(caller, &member.plan)? {
            writers.push(member);
        }
    }
    let is_after =
        |a: &Member, b: &Member| a.after.contains(&b.name) || a.after_any.contains(&b.name);
    let could_collide = |(a, b): &(&Member, &Member)| {
        a.name != b.name
            && b.plan.dir.starts_with(&a.plan.dir)
            && !is_after(a, b)
            && !is_after(b, a)
    };
    let mut pairs = writers.iter().flat_map(|&a| writers.iter().map(move |&b| (a, b)));
    let Some((a, b)) = pairs.find(could_collide) else { return Ok(()) };
    let place = b.plan.dir.display();
    Err(Error::refused(format!("the tasks {} and {} could both write to {place}", a.name, b.name))
        .hint(
            "give each a worktree, or make them read-only or a chain; or set allow_shared_writes",
        ))
}
