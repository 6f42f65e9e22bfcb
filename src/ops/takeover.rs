//! `takeover`: pause a worker, and give its conversation to the person.

use std::fs::File;
use std::process::Command;

use crate::control::doorbell::{self, Request};
use crate::control::plan::options;
use crate::control::pools::queue;
use crate::control::resolve::resolve;
use crate::control::{Caller, prepare, wait};
use crate::error::{Error, Result};
use crate::job::agent::PI;
use crate::job::{Name, Record, Role, Session, Task, Worktree};
use crate::store::Store;
use crate::sys::lock::{self, Lock};
use crate::sys::pi::session;
use crate::text::listed;
use crate::worker::agent::conversation_in;
use crate::worktree;

/// An agent whose conversation the person can have.
pub struct Worker {
    /// The job that the person has named, which may be a loop or a group above the agent.
    pub job: Name,
    pub agent: Record,
    /// The interactive agent, on that conversation.
    pub command: Command,
    session: Session,
    worktree: Option<Worktree>,
}

/// While this is held, no other job or person gets the conversation, and the worktree stays as it is.
pub struct Claim {
    _conversation: Lock,
    _worktree: Option<File>,
}

/// Changes nothing.
pub async fn find(caller: &Caller, job: &str) -> Result<Worker> {
    if caller.lineage().by_model {
        return Err(Error::refused("only a person can take over a job")
            .hint("steer it, or ask the person to run this"));
    }
    let named = super::steer::addressee(&caller.store, resolve(caller, job).await?);
    let agent = agent_of(&caller.store, &named)?;
    let (Some(session), [task]) = (agent.workspace.session.clone(), &agent.plan.kind.tasks()[..])
    else {
        return Err(Error::refused(format!("{} runs on another machine", agent.name))
            .hint("steer it from here, or take it over there"));
    };
    let mut command = interactive(&agent, task, &session)?;
    let dir = options::directory(&agent.workspace.cwd)
        .map_err(|error| error.hint("its worktree is gone; a steer continues it in a new one"))?;
    let mut variables =
        queue::values_of(&caller.store, &agent, &caller.settings(&agent.plan.dir)?.pools);
    let worktree = worktree::containing(&dir);
    if let Some(tree) = &worktree {
        let changes = worktree::environment(&tree.checkout, &tree.path, &tree.runtime);
        variables.extend(changes.into_iter().map(|(name, value)| (name.into(), value)));
    }
    for (name, value) in variables {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    command.env("PWD", &dir).current_dir(dir);
    Ok(Worker { job: named.name, agent, command, session, worktree })
}

/// The job itself, or the one agent that is at work for it.
fn agent_of(store: &Store, job: &Record) -> Result<Record> {
    let name = &job.name;
    if job.plan.kind.tasks().is_empty() || job.plan.role == Role::SideQuestion {
        return Err(Error::refused(format!("{name} has no worker to take over"))
            .hint(format!("`pi-bg attach {name}` shows its terminal")));
    }
    if job.plan.kind.agent().is_some() || job.plan.on.is_some() {
        return Ok(job.clone());
    }
    let below = store.live_where(|entry| entry.ancestors.contains(name))?;
    let mut agents: Vec<_> = below.iter().filter_map(|name| store.read(name).ok()?).collect();
    agents.retain(|it| it.plan.role == Role::Part && it.plan.kind.agent().is_some());
    agents.retain(|it| it.is_live() && it.running_at.is_some());
    if agents.len() > 1 {
        let names = listed(&Vec::from_iter(agents.iter().map(|agent| agent.name.slug())));
        return Err(Error::refused(format!("{name} has several agents at work"))
            .hint(format!("name one of them: {names}")));
    }
    agents.pop().ok_or_else(|| {
        Error::refused(format!("{name} has no agent at work now"))
            .hint("steer it, and try again while its agent runs")
    })
}

fn interactive(agent: &Record, task: &Task, session: &Session) -> Result<Command> {
    let backend = task.profile.backend();
    let not_begun = || {
        Error::refused(format!("{} has no conversation yet", agent.name))
            .hint("try again once it has begun")
    };
    if backend == PI {
        let whole = Session { start: 0, ..session.clone() };
        let (program, args) = task.program.split_first().ok_or_else(not_begun)?;
        if !session::has_user_message(&whole) || agent.is_live() && agent.running_at.is_none() {
            return Err(not_begun());
        }
        let mut command = Command::new(program);
        command.args(args).args(&task.inherited).arg("--session").arg(&session.file);
        return Ok(command);
    }
    let [program, args @ ..] = task.profile.vendor().resume else {
        return Err(Error::refused(format!("pi-bg cannot open a conversation of {backend}"))
            .hint("steer it instead"));
    };
    let mut command = Command::new(program);
    command.args(args).arg(conversation_in(session).ok_or_else(not_begun)?);
    Ok(command)
}

impl Worker {
    /// Returns once nothing else writes to the conversation. `agent` then says whether
    /// the job is still live, and so paused.
    pub async fn pause(&mut self, store: &Store) -> Result<Claim> {
        let name = self.agent.name.clone();
        let lock = Lock::try_acquire(&prepare::takeover_lock(store, &self.session));
        let lock = lock.map_err(store.cannot("take a lock"))?.ok_or_else(prepare::taken_over)?;
        let mark = |tree| lock::mark_in_use(&prepare::takeover_mark(store, tree));
        let mark =
            self.worktree.as_ref().map(mark).transpose().map_err(store.cannot("take a lock"))?;
        let claim = Claim { _conversation: lock, _worktree: mark };
        if self.agent.is_live() && doorbell::ask(store, &name, &Request::Pause).await.is_some() {
            return Ok(claim);
        }
        self.agent = wait::settled(store, &name).await?;
        if self.agent.is_live() {
            return Err(Error::failed(format!("{name} cannot be paused"))
                .hint("an older version has started it; kill it, and then take it over"));
        }
        prepare::check_no_job_in(store, &self.session).await.map(|()| claim)
    }

    /// Lets the job continue. Returns whether it was still live.
    pub async fn go_on(&self, store: &Store) -> bool {
        doorbell::ask(store, &self.agent.name, &Request::GoOn).await.is_some()
            && store.read(&self.agent.name).iter().flatten().any(Record::is_live)
    }
}
