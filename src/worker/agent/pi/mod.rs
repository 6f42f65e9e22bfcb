//! pi as a worker: how it is started.

mod flags;
mod rpc;
mod wire;

use std::io;
use std::path::PathBuf;
use std::process::Command;

use serde::Serialize;
use serde_json::json;

use super::event::{AgentPipes, Protocol};
use super::{briefing, messages};
use crate::control::caller;
use crate::error::{Error, Result};
use crate::job::{Role, Session, Task, Usage};
use crate::sys::files;
use crate::sys::pi::session;
use crate::worker::Run;
use crate::worker::bounds::Fence;

/// Made of `companion.ts`. pi loads a plain module without first starting its compiler.
const COMPANION: &str = include_str!("../../../../dist/companion.mjs");

/// Names the file from which the companion learns about its job.
const BRIEFING: &str = "PI_BG_BRIEFING";

/// What the companion learns about its job.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Briefing {
    system_prompt: String,
    /// The title of a dialog that the wrapper answers when the next turn may begin.
    pause: Option<&'static str>,
    guards_git: bool,
    fence: Option<Fence>,
    /// Only these skills, by name or path.
    skills: Option<Vec<String>>,
    /// Of the extensions that are loaded, only these may offer tools.
    tools_from: Option<Vec<String>>,
    /// Tools that the wrapper serves, through a dialog with the title `call`.
    tools: Vec<messages::WorkerTool>,
    call: &'static str,
    fork: Option<ForkBriefing>,
}

/// For a fork that may go on with its parent's system prompt and tools, which the provider has cached.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
struct ForkBriefing {
    /// It stands in for `system_prompt`, as a message.
    message: String,
    /// Whether it does so even if it has tools that the parent lacks.
    is_side_question: bool,
}

impl ForkBriefing {
    fn of(run: &Run, task: &Task) -> Option<Self> {
        let profile = &task.profile;
        let is_side_question = run.plan.role == Role::SideQuestion;
        let chooses_its_prompt = profile.is_minimal()
            || profile.skills.is_some()
            || profile.extensions.is_some()
            || profile.context_files == Some(false);
        if task.fork.is_none() || chooses_its_prompt && !is_side_question {
            return None;
        }
        Some(Self { message: briefing::system_prompt(run, task, false), is_side_question })
    }
}

pub struct Pi<'a> {
    run: &'a Run,
    task: &'a Task,
    session: &'a Session,
    companion: PathBuf,
    briefing: PathBuf,
}

impl<'a> Pi<'a> {
    pub fn new(run: &'a Run, task: &'a Task, session: &'a Session) -> Result<Self> {
        let store = &run.store;
        // Named by its text, so that jobs of two versions can run side by side.
        let companion = store.kit_dir().join(format!("companion-{}.mjs", files::key(COMPANION)));
        let briefing = store.job_dir(&run.name).join("briefing.json");
        let tools = messages::tools(run);
        let has_limit = task.profile.max_turns.is_some() || task.profile.budget().is_set();
        let facts = Briefing {
            system_prompt: briefing::system_prompt(run, task, messages::can_ask(run)),
            pause: has_limit.then_some(rpc::PAUSE),
            guards_git: task.profile.guards_git(),
            fence: run.bounds.borrow().fence.clone(),
            skills: task.profile.skills.clone(),
            tools_from: flags::chosen_extensions(run, task),
            tools,
            call: rpc::CALL,
            fork: ForkBriefing::of(run, task),
        };
        let write = || {
            if !companion.exists() {
                files::replace(&companion, COMPANION.as_bytes())?;
            }
            if let Some(inbox) = &run.inbox.file {
                files::append(inbox, b"")?;
            }
            session.file.parent().map_or(Ok(()), files::create_dir)?;
            files::replace(&briefing, json!(facts).to_string().as_bytes())
        };
        write().map_err(store.cannot("write the worker's files"))?;
        Ok(Self { run, task, session, companion, briefing })
    }
}

impl Protocol for Pi<'_> {
    fn command(&self, model: Option<&str>) -> Result<Command> {
        let (program, args) =
            self.task.program.split_first().ok_or(Error::failed("no pi to run"))?;
        let mut command = self.run.command(program);
        command.args(args).args(["--mode", "rpc", "--session"]).arg(&self.session.file);
        command.arg("--extension").arg(&self.companion).args(flags::of(self.run, self.task, model));
        command
            .env(BRIEFING, &self.briefing)
            .envs(self.run.inbox.file.iter().map(|f| (caller::INBOX, f)));
        Ok(command)
    }

    async fn talk(&self, link: AgentPipes) -> io::Result<()> {
        rpc::talk(link).await
    }

    fn remembers_prompt(&self) -> bool {
        session::has_user_message(self.session)
    }

    fn delegated(&self) -> Option<Usage> {
        let may_nest = self.run.lineage.max_depth > Some(self.run.lineage.depth);
        may_nest.then(|| session::workers_usage(self.session))?
    }
}
