//! Planning a batch: several tasks as one job, side by side or as a chain.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Draft, Options, agent, task};
use crate::control::Caller;
use crate::error::{Error, Result};
use crate::job::agent::{OPTIONS, Surface};
use crate::job::chain::PLACEHOLDERS;
use crate::job::worktree::Start;
use crate::job::{Batch, Capability, Kind, Member, Profile, name, order};
use crate::sys::git::Git;
use crate::text::value::{decoded, given};
use crate::text::{count, one_line};

const MAX_TASKS: usize = 8;

// As a tool's arguments and a batch file give it. A model reads the comments.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Request {
    /// Up to 8 agents as one job, in parallel and read-only unless stated. Each is an object with
    /// prompt, and may have name, cwd, worktree and any option of an agent
    pub tasks: Vec<Item>,
    /// Run the tasks in order; {previous} or {previous_json} in a prompt is the last answer
    pub chain: bool,
    /// A prompt for one more agent, which folds the answers into one
    pub synthesis: Option<String>,
    /// Let parallel tasks write to one directory
    pub allow_shared_writes: bool,
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct Item {
    #[serde(alias = "task")]
    prompt: String,
    name: Option<String>,
    cwd: Option<String>,
    worktree: Option<bool>,
    #[serde(flatten)]
    #[schemars(skip)]
    options: Map<String, Value>,
}

/// `shared` has what the call says beside its tasks. Every task is checked before any starts.
pub async fn plan(caller: &Caller, mut shared: task::Request, batch: Request) -> Result<Draft> {
    let synthesis = batch.synthesis.clone().filter(|prompt| !prompt.trim().is_empty());
    check(&shared, &batch, synthesis.is_some())?;
    let Request { tasks, chain, allow_shared_writes, .. } = batch;
    let what = if chain { "Chain" } else { "Batch" };
    let title =
        format!("{what} of {}: {}", count(tasks.len(), "task"), one_line(&tasks[0].prompt, 200));
    // As for a single task, the job's timeout replaces the default limit on a run.
    let timeout_ms = shared.launch.timeout.map(|timeout| timeout.as_millis() as u64);
    shared.profile.run_timeout_ms = shared.profile.run_timeout_ms.or(timeout_ms);
    let (mut members, mut warnings) = (Vec::<Member>::new(), Vec::new());
    let folding =
        synthesis.map(|prompt| Item { prompt, name: Some("synthesis".into()), ..Item::default() });
    let items = tasks.into_iter().map(|item| (item, false)).chain(folding.map(|item| (item, true)));
    for (at, (item, gathers)) in items.enumerate() {
        let name = name::choose_slug(item.name.as_deref(), &(at + 1).to_string())
            .map_err(|error| error.at(format!("task {}", at + 1)))?;
        let planned = member_plan(caller, &shared, item, chain, gathers).await;
        let Draft { plan, warnings: more, .. } =
            planned.map_err(|error| error.at(format!("task {name}")))?;
        let before = if gathers {
            0
        } else if chain {
            at.saturating_sub(1)
        } else {
            at
        };
        let after = members[before..].iter().map(|member| member.name.clone()).collect();
        members.push(Member { name, after, plan, gathers });
        warnings.extend(more);
    }
    order::sort(
        "task",
        &members.iter().map(|m| (m.name.as_str(), &m.after[..])).collect::<Vec<_>>(),
    )?;
    if !chain && !allow_shared_writes {
        check_writers(caller, &members)?;
    }
    if !chain && members.iter().any(|member| refers_back(member.plan.work())) {
        warnings.push("{previous} is left as it is, since the tasks are not a chain".into());
    }
    let worktree = if chain { chain_worktree(caller, &shared.launch, &mut members)? } else { None };
    let name = given(shared.launch.name).or(Some(what.into()));
    let launch = Options { name, worktree, ..shared.launch };
    let plan = launch.complete(caller, Kind::Batch(Batch { title, members })).await?;
    Ok(Draft { warnings, ..plan.into() })
}

async fn member_plan(
    caller: &Caller,
    shared: &task::Request,
    item: Item,
    chain: bool,
    gathers: bool,
) -> Result<Draft> {
    if let Some(key) = item.options.keys().find(|key| Surface::Call.option(key).is_none()) {
        let options: Vec<_> = OPTIONS.iter().map(|option| option.key).collect();
        return Err(Error::refused(format!("unknown field `{key}`"))
            .hint(format!("a task has prompt, name, cwd, worktree, {}", options.join(", "))));
    }
    let (own, warnings) = agent::read_call(caller, &item.options)?;
    let mut draft = task::plan(caller, request(shared, item, own, chain, gathers)).await?;
    draft.warnings.extend(warnings);
    // Naming tools or taking a worktree also says that it is to write.
    if !chain && draft.plan.isolation.is_none() {
        draft.plan.kind = draft.plan.kind.with_tasks(&|task| {
            if task.profile.tools.is_none() {
                task.profile.capability.get_or_insert(Capability::ReadOnly);
            }
        });
    }
    Ok(draft)
}

/// Each step must see the work of the one before, so a worktree that one asks for is the chain's.
fn chain_worktree(
    caller: &Caller,
    launch: &Options,
    steps: &mut [Member],
) -> Result<Option<Start>> {
    let checkout = Git::around(&launch.directory(caller)?).ok().map(|git| git.top);
    let mut start = launch.worktree.clone();
    for step in steps {
        if step.plan.isolation.take_if(|tree| Some(&tree.checkout) == checkout.as_ref()).is_some() {
            start.get_or_insert(Start::Head);
        }
    }
    Ok(start)
}

fn refers_back(prompt: &str) -> bool {
    PLACEHOLDERS.iter().any(|placeholder| prompt.contains(placeholder))
}

fn check(shared: &task::Request, batch: &Request, has_synthesis: bool) -> Result<()> {
    let refuse = |message: &str, hint: &str| Err(Error::refused(message).hint(hint));
    if !(1..=MAX_TASKS).contains(&batch.tasks.len()) {
        refuse(&format!("a batch has 1 to {MAX_TASKS} tasks"), "split a larger one")
    } else if !shared.prompt.trim().is_empty() {
        refuse("a batch has no prompt of its own", "give either a prompt or tasks")
    } else if shared.fork.is_some() || shared.resume.is_some() {
        refuse(
            "a fork or a resume cannot be fanned out",
            "start one task, or put what each needs in its prompt",
        )
    } else if batch.chain && has_synthesis {
        refuse("a chain has no synthesis", "make it the chain's last task")
    } else if batch.chain && refers_back(&batch.tasks[0].prompt) {
        refuse("the first task of a chain has no previous answer", "take {previous} out of it")
    } else {
        Ok(())
    }
}

fn request(
    shared: &task::Request,
    item: Item,
    own: Profile,
    chain: bool,
    gathers: bool,
) -> task::Request {
    let mut profile = own.over(shared.profile.clone());
    if gathers {
        (profile.agent, profile.capability, profile.tools) = (None, None, None);
    }
    let start = shared.launch.worktree.clone();
    let no_worktree =
        gathers || (chain && start.is_some()) || item.worktree.map_or(shared.no_worktree, |on| !on);
    let worktree = match item.worktree {
        _ if no_worktree => None,
        Some(true) => start.or(Some(Start::Head)),
        _ => start,
    };
    let cwd = shared.launch.cwd.clone().unwrap_or_default();
    let cwd = Some(
        given(item.cwd)
            .map_or(cwd.clone(), |own| cwd.join(crate::sys::files::expand_tilde(own.as_ref()))),
    );
    let launch = Options {
        cwd,
        worktree,
        keep_background: shared.launch.keep_background,
        ..Options::default()
    };
    task::Request {
        launch,
        prompt: decoded(item.prompt),
        profile,
        fork: None,
        resume: None,
        no_worktree,
    }
}

fn check_writers(caller: &Caller, members: &[Member]) -> Result<()> {
    let harmless = caller.settings(&members[0].plan.dir)?.read_only_tools;
    let could_write = |member: &&Member| {
        let profile =
            member.plan.kind.agent().map(|agent| agent.task.profile.clone()).unwrap_or_default();
        let only_reads = (profile.capability == Some(Capability::ReadOnly)
            && profile.is_held_to_capability())
            || profile.tools.is_some_and(|tools| {
                tools.iter().all(|tool| Capability::only_reads(tool, &harmless))
            });
        !only_reads && !member.gathers && member.plan.isolation.is_none()
    };
    let writers: Vec<_> = members.iter().filter(could_write).collect();
    let mut pairs = writers.iter().flat_map(|a| writers.iter().map(move |b| (a, b)));
    match pairs.find(|(a, b)| a.name != b.name && b.plan.dir.starts_with(&a.plan.dir)) {
        Some((a, b)) => Err(Error::refused(format!(
            "the tasks {} and {} could both write to {}",
            a.name,
            b.name,
            b.plan.dir.display()
        ))
        .hint(
            "give each a worktree, or make them read-only or a chain; or set allow_shared_writes",
        )),
        None => Ok(()),
    }
}
