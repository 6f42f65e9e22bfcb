//! pi as a worker: how it is started.

mod rpc;
mod wire;

use std::io;
use std::path::PathBuf;
use std::process::Command;

use serde::Serialize;
use serde_json::json;

use super::event::{Link, Protocol};
use super::{briefing, messages};
use crate::control::caller;
use crate::error::{Error, Result};
use crate::job::{Session, Task, Usage};
use crate::sys::pi::session;
use crate::sys::{self, files};
use crate::worker::Run;

const COMPANION: &str = include_str!("companion.ts");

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
    /// Only these skills, by name or path.
    skills: Option<Vec<String>>,
    /// Tools that the wrapper serves, through a dialog with the title `call`.
    tools: Vec<messages::WorkerTool>,
    call: &'static str,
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
        let companion = store.kit_dir().join(format!("companion-{}.ts", files::key(COMPANION)));
        let briefing = store.job_dir(&run.name).join("briefing.json");
        let tools = messages::tools(run);
        let has_limit = task.profile.max_turns.is_some() || task.profile.max_cost.is_some();
        let facts = Briefing {
            system_prompt: briefing::system_prompt(task, !tools.is_empty()),
            pause: has_limit.then_some(rpc::PAUSE),
            guards_git: task.profile.guards_git(),
            skills: task.profile.skills.clone(),
            tools,
            call: rpc::CALL,
        };
        let write = || {
            if !companion.exists() {
                files::replace(&companion, COMPANION.as_bytes())?;
            }
            run.inbox.file.iter().try_for_each(|inbox| files::append(inbox, b""))?;
            session.file.parent().map_or(Ok(()), files::create_dir)?;
            files::replace(&briefing, json!(facts).to_string().as_bytes())
        };
        write().map_err(store.cannot("write the worker's files"))?;
        Ok(Self { run, task, session, companion, briefing })
    }

    fn flags(&self, model: Option<&str>) -> Vec<String> {
        let (settings, profile) = (&self.run.settings, &self.task.profile);
        let provider = sys::pi::provider_of(self.run.store.agent_dir(), model);
        let is_local =
            provider.as_ref().is_some_and(|provider| settings.local_providers.contains(provider));
        let allowed = profile.allowed_tools(&settings.read_only_tools);
        let lean = is_local.then(|| {
            let is_allowed = |tool: &&String| allowed.as_ref().is_none_or(|all| all.contains(tool));
            settings.local_tools.iter().filter(is_allowed).cloned().collect()
        });
        let names_mcp = |tools: &Vec<String>| tools.iter().any(|tool| tool.starts_with("mcp__"));
        let needs_no_mcp = is_local || allowed.as_ref().is_some_and(|tools| !names_mcp(tools));
        // Without a shell, it needs other tools for searching.
        let searching = profile
            .disallowed_tools
            .iter()
            .flatten()
            .any(|tool| tool == "bash")
            .then(|| ["+grep", "+find", "+ls"].map(String::from).into());
        let is_changes = |tools: &[String]| tools.iter().any(|tool| tool.starts_with(['+', '-']));
        // The extensions are there only for their provider.
        let own = self
            .task
            .needs_extensions
            .then(|| ["read", "bash", "edit", "write"].map(String::from).into());
        let mut tools = match (profile.tools.clone().or(searching), allowed) {
            (Some(changes), None) if is_changes(&changes) && own.is_some() => {
                let added =
                    changes.iter().filter_map(|tool| tool.strip_prefix('+')).map(String::from);
                let all = own.into_iter().flat_map(|own: Vec<String>| own).chain(added);
                Some(all.filter(|tool| !changes.contains(&format!("-{tool}"))).collect())
            }
            // pi would apply them to its usual tools, which are beyond the capability.
            (Some(changes), Some(mut allowed)) if is_changes(&changes) => {
                allowed.retain(|tool| !changes.contains(&format!("-{tool}")));
                Some(allowed)
            }
            (chosen, allowed) => chosen.or(lean).or(allowed).or(own),
        };
        // A list hides our own tools too, unless it only adds to pi's and takes from them.
        if let Some(tools) = tools.as_mut().filter(|tools| !is_changes(tools)) {
            tools.extend(messages::tools(self.run).iter().map(|tool| tool.name.into()));
        }

        let mut flags = self.task.inherited.clone();
        let mut add = |words: &[&str]| flags.extend(words.iter().map(|word| word.to_string()));
        if profile.is_minimal() {
            add(&["--no-skills", "--no-prompt-templates"]);
            add(if self.task.needs_extensions { &["--no-mcp"] } else { &["--no-extensions"] });
        }
        if provider.is_some_and(|provider| provider == "llama.cpp") {
            add(&["--extension", "builtin:llama.cpp"]);
        }
        for skill in profile.skills.iter().flatten().filter(|skill| skill.starts_with('/')) {
            add(&["--skill", skill]);
        }
        if let Some(extensions) = &profile.extensions {
            add(&["--no-extensions"]);
            extensions.iter().for_each(|name| {
                add(&["--extension", &sys::pi::extension(self.run.store.agent_dir(), name)])
            });
        }
        if profile.context_files == Some(false) {
            add(&["--no-context-files"]);
        }
        if needs_no_mcp {
            add(&["--no-mcp"]);
        }
        self.task.trusted.inspect(|&yes| add(&[if yes { "--approve" } else { "--no-approve" }]));
        model.inspect(|model| add(&["--model", model]));
        profile.thinking.as_ref().inspect(|level| add(&["--thinking", level]));
        // `--tools -name` does not take away an extension's tool.
        let denied = profile.disallowed_tools.iter().flatten().map(String::as_str);
        let off: Vec<_> = tools
            .iter()
            .flatten()
            .filter_map(|tool| tool.strip_prefix('-'))
            .chain(denied)
            .collect();
        if !off.is_empty() {
            add(&["--exclude-tools", &off.join(",")]);
        }
        match tools.map(|tools| tools.join(",")).as_deref() {
            Some("") => add(&["--no-tools"]),
            Some(tools) => add(&["--tools", tools]),
            None => {}
        }
        flags
    }
}

impl Protocol for Pi<'_> {
    fn command(&self, model: Option<&str>) -> Result<Command> {
        let (program, args) =
            self.task.program.split_first().ok_or(Error::failed("no pi to run"))?;
        let mut command = self.run.command(program);
        command.args(args).args(["--mode", "rpc", "--session"]).arg(&self.session.file);
        command.arg("--extension").arg(&self.companion).args(self.flags(model));
        command
            .env(BRIEFING, &self.briefing)
            .envs(self.run.inbox.file.iter().map(|f| (caller::INBOX, f)));
        Ok(command)
    }

    async fn talk(&self, link: Link) -> io::Result<()> {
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
