//! What all agents but pi have in common. They keep their conversations themselves, so a job's
//! session file only says which one it is, and how often it has been prompted.

use std::process::Command;

use serde_json::{Value, json};

use super::briefing;
use super::event::{Event, Message, Stop};
use crate::error::{Error, OrLog, Result};
use crate::job::agent::vendors::SetUp;
use crate::job::{Failure, Profile, Session, Task, Usage};
use crate::permissions::{self, Permissions};
use crate::sys::pi::session;
use crate::sys::{blocking, files, json_lines};
use crate::worker::Run;

pub struct Foreign<'a> {
    pub run: &'a Run,
    pub task: &'a Task,
    pub session: &'a Session,
    pub permissions: Permissions,
}

impl<'a> Foreign<'a> {
    /// The rules are read anew, since the job may have waited and may have a worktree by now.
    pub async fn new(run: &'a Run, task: &'a Task, session: &'a Session) -> Result<Self> {
        let own_task = task.clone();
        let store = run.store.clone();
        let dir = run.cwd.clone();
        let scratch = store.job_dir(&run.name);
        let read = move || Permissions::read(&own_task, store.agent_dir(), &dir, &scratch);
        let permissions = blocking::run(read).await?;
        for (file, text) in &permissions.files {
            files::replace(file, text.as_bytes())
                .map_err(run.store.cannot("write an agent's rules"))?;
        }
        Ok(Self { run, task, session, permissions })
    }

    pub fn set_up(&self, model: Option<&str>) -> SetUp {
        let mut set_up = (self.task.profile.vendor().set_up)(&self.task.profile, model);
        set_up.args.extend(self.permissions.args.clone());
        set_up.env.extend(self.permissions.env.clone());
        if !self.permissions.meta.is_null() {
            permissions::merge(&mut set_up.meta, &self.permissions.meta);
        }
        set_up
    }

    pub fn command(&self, model: Option<&str>) -> Result<Command> {
        let (program, args) =
            self.task.program.split_first().ok_or(Error::failed("no agent to run"))?;
        let mut command = self.run.command(program);
        let set_up = self.set_up(model);
        command.args(args).args(set_up.args).envs(set_up.env);
        Ok(command)
    }

    pub fn remembers_prompt(&self) -> bool {
        session::has_user_message(self.session)
    }

    pub fn briefing(&self) -> String {
        let capability = self.task.profile.capability.unwrap_or_default();
        let limits = [
            (!capability.edits(), "\n\nYou may not edit files."),
            (
                !capability.executes(),
                "\n\nOf shell commands, you may run only plain ones that read, such as cat, ls, grep and git diff.",
            ),
        ];
        briefing::system_prompt(self.run, self.task, false)
            + &limits.map(|(holds, words)| if holds { words } else { "" }).concat()
            + &self.permissions.instructions
    }

    /// The conversation to continue.
    pub fn conversation(&self) -> Option<String> {
        conversation_in(self.session)
    }

    /// What the conversation had cost when that was last noted. An agent reports only this total.
    pub fn noted_cost(&self) -> f64 {
        let notes = std::fs::read_to_string(&self.session.file).unwrap_or_default();
        notes
            .lines()
            .rev()
            .find_map(|line| json_lines::parse(line.as_bytes())?["cost"].as_f64())
            .unwrap_or(0.0)
    }

    pub fn note_cost(&self, conversation: &str, cost: f64) {
        let entry = json!({"type": "custom", "conversation": conversation, "cost": cost});
        files::append(&self.session.file, format!("{entry}\n").as_bytes()).or_log("note the cost");
    }

    /// In the shape of pi's entries, so that one reader serves all. If it cannot be written, the
    /// next attempt starts anew.
    pub fn note_prompt(&self, conversation: &str) {
        let entry =
            json!({"type": "message", "message": {"role": "user"}, "conversation": conversation});
        files::append(&self.session.file, format!("{entry}\n").as_bytes())
            .or_log("note the conversation");
    }

    pub fn not_logged_in(&self, error: &str) -> Failure {
        let backend = self.task.profile.backend();
        Failure::permanent(format!(
            "{error} (authentication failed: log in with {backend}'s own command, then try again)"
        ))
    }
}

/// The agent's own id for the conversation that a session file stands for.
pub fn conversation_in(session: &Session) -> Option<String> {
    let notes = std::fs::read_to_string(&session.file).ok()?;
    let last = json_lines::parse(notes.lines().last()?.as_bytes())?;
    last["conversation"].as_str().map(String::from)
}

/// Cuts a stream of text and tool calls into the model's turns, which these agents do not mark.
pub struct Turns {
    /// Whether there is a limit to check after each turn.
    pauses: bool,
    text: String,
    running: usize,
}

impl Turns {
    pub fn new(profile: &Profile) -> Self {
        Self {
            pauses: profile.max_turns.is_some() || profile.budget().is_set(),
            text: String::new(),
            running: 0,
        }
    }

    pub fn say(&mut self, delta: &str) -> Event {
        self.text.push_str(delta);
        Event::Delta { text: delta.to_owned() }
    }

    pub fn has_text(&self) -> bool {
        !self.text.is_empty()
    }

    pub fn end(&mut self, stop: Stop) -> Event {
        if stop != Stop::Tools {
            self.running = 0;
        }
        Event::Message(Message {
            text: std::mem::take(&mut self.text),
            stop,
            usage: Usage::default(),
        })
    }

    pub fn start_tool(
        &mut self,
        id: &str,
        name: String,
        summary: String,
        args: &Value,
    ) -> Vec<Event> {
        let turn = (self.running == 0 || self.has_text()).then(|| self.end(Stop::Tools));
        self.running += 1;
        turn.into_iter().chain([Event::tool_start(id, name, summary, args)]).collect()
    }

    pub fn end_tool(&mut self, id: &str, name: String, failed: bool, output: &str) -> Vec<Event> {
        self.running = self.running.saturating_sub(1);
        [Event::tool_end(id, name, failed, output)]
            .into_iter()
            .chain((self.running == 0 && self.pauses).then_some(Event::Pause))
            .chain((self.running == 0).then_some(Event::Asking))
            .collect()
    }
}
