//! The interface between an agent's protocol and everything else: orders in, events out.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::process::Command;

use serde::Serialize;
use serde_json::Value;
use tokio::net::unix::pipe;
use tokio::sync::mpsc;

use crate::error::Result;
use crate::job::{Failure, Usage};
use crate::sys::json_lines::Line;
use crate::text::{clean_line, one_line};

/// How much of a tool's arguments and of its output is kept. The agent's session has the rest.
const TOOL_TEXT: usize = 2000;

/// One way of running an agent and talking to it. It serves all of a job's attempts.
pub trait Protocol {
    /// The process for one attempt, which continues the conversation of those before it.
    fn command(&self, model: Option<&str>) -> Result<Command>;

    /// Translates until the orders end, and then closes the agent's input.
    async fn talk(&self, link: AgentPipes) -> io::Result<()>;

    /// Whether the next attempt's agent will remember the job's prompt.
    fn remembers_prompt(&self) -> bool;

    /// What the agent's own workers have used during this job.
    fn delegated(&self) -> Option<Usage> {
        None
    }
}

pub struct AgentPipes {
    pub stdin: pipe::Sender,
    pub stdout: pipe::Receiver,
    pub orders: mpsc::UnboundedReceiver<AgentOrder>,
    pub events: mpsc::Sender<Event>,
    /// For an agent that is told its model by the protocol.
    pub model: Option<String>,
}

pub enum AgentOrder {
    /// Starts a run with this message, or adds it to the one that is going on. The answer is
    /// `Accepted` or `Rejected`, and after that `Heard`.
    Say { id: u64, text: String },
    /// Ends the run that is going on, if the agent can hear a waiting message only after that.
    Interrupt,
    /// Drops the messages that it has not heard, if it would add them to its conversation as it ends.
    Withdraw,
    /// Asks for `Alive`, which only shows that the process still listens.
    Probe,
    /// Lets it go on from a `Pause`.
    Proceed,
    /// Answers a `Call`.
    Reply { call: Value, result: Result<String, String> },
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    Alive {
        model: Option<String>,
        context_window: Option<u64>,
    },
    /// A `Settled` is still to come.
    Accepted {
        id: u64,
    },
    Rejected {
        id: u64,
        error: Failure,
    },
    /// The message is part of the model's conversation now.
    Heard {
        id: u64,
    },
    /// It has tried to write outside its worktree, and its protocol has no way to tell it so.
    Misplaced {
        refusal: String,
    },
    /// The agent has begun to wait for its model.
    Asking,
    /// A piece of the next `Message`'s text. It is empty for thinking and other signs of life.
    Delta {
        text: String,
    },
    Message(Message),
    ToolStart {
        /// A fingerprint of the call's id.
        #[serde(skip)]
        id: u64,
        #[serde(skip)]
        may_be_silent: bool,
        name: String,
        summary: String,
        /// A fingerprint of all its arguments.
        #[serde(skip)]
        input: u64,
    },
    /// A call has printed something.
    ToolOutput {
        id: u64,
        last_line: Option<String>,
    },
    ToolEnd {
        #[serde(skip)]
        id: u64,
        name: String,
        failed: bool,
        output: String,
        /// A fingerprint of all its output.
        #[serde(skip)]
        result: u64,
    },
    /// A turn and its tool calls are over, and the agent waits to be told to proceed. Only an
    /// agent with a limit on turns or cost does this, and only pi really waits.
    Pause,
    /// It has called one of the tools that the wrapper serves, and waits for the `Reply`.
    Call {
        call: Value,
        name: String,
        args: Value,
    },
    /// How full the model's context is, where no `Message` says so.
    Context {
        tokens: u64,
        window: Option<u64>,
    },
    /// The protocol cannot go on.
    Failed {
        error: Failure,
    },
    /// The agent tries again by itself after this error.
    Retrying {
        error: Failure,
    },
    /// Usage outside any turn, as for compacting the context.
    Spent {
        usage: Usage,
    },
    /// Something for a reader of the transcript.
    Note {
        text: String,
    },
    Stderr {
        text: String,
    },
    /// The agent has nothing more to do.
    Settled,
}

impl Event {
    pub fn tool_start(id: &str, name: String, summary: String, args: &Value) -> Self {
        let may_be_silent = may_be_silent(&name, args);
        Self::ToolStart {
            id: fingerprint(id),
            may_be_silent,
            name,
            summary,
            input: fingerprint(args),
        }
    }

    pub fn tool_output(id: &str, output: &str) -> Self {
        let line = output.rsplit(['\n', '\r']).find(|line| !line.trim().is_empty());
        Self::ToolOutput { id: fingerprint(id), last_line: line.map(|line| one_line(line, 200)) }
    }

    pub fn tool_end(id: &str, name: String, failed: bool, output: &str) -> Self {
        let last = output.ceil_char_boundary(output.len().saturating_sub(TOOL_TEXT));
        // Drop copilot's shell numbers, which would make every result look new.
        let lines: Vec<_> = output.lines().filter(|line| !line.starts_with("<shellId:")).collect();
        let result = fingerprint((failed, lines));
        Self::ToolEnd {
            id: fingerprint(id),
            name,
            failed,
            output: output[last..].to_owned(),
            result,
        }
    }

    /// What to say about a line that is no part of the protocol.
    pub fn from_stray(line: Line) -> Option<Self> {
        match line {
            Line::TooLong => {
                Some(Self::Note { text: "passed over an event of more than 32 MiB".into() })
            }
            Line::Text(text) => {
                let text = clean_line(&text[..text.len().min(TOOL_TEXT)]);
                (!text.trim().is_empty()).then_some(Self::Stderr { text })
            }
            Line::Json(_) => None,
        }
    }
}

/// One turn of the model.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Message {
    pub text: String,
    pub stop: Stop,
    pub usage: Usage,
}

impl Message {
    pub fn is_answer(&self) -> bool {
        matches!(self.stop, Stop::End | Stop::Cut(_)) && !self.text.trim().is_empty()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    /// It is an answer.
    End,
    /// The model goes on after its tool calls.
    Tools,
    /// It is an answer that was cut short, for this reason.
    Cut(String),
    Error(Failure),
}

/// A tool call's most telling arguments, or else all of them.
pub fn gist_of_call(args: &Value) -> String {
    let telling =
        ["command", "pattern", "query", "path", "url", "prompt", "name", "question", "message"];
    let found: Vec<_> = telling.iter().filter_map(|&key| args[key].as_str()).take(2).collect();
    match args.as_object() {
        _ if !found.is_empty() => one_line(&found.join(" "), TOOL_TEXT),
        Some(all) if !all.is_empty() => one_line(&args.to_string(), TOOL_TEXT),
        _ => String::new(),
    }
}

/// Whether a call is a wait, or has a timeout of its own.
pub fn may_be_silent(tool: &str, args: &Value) -> bool {
    const WAITING_TOOLS: [&str; 3] = ["task", "subagent", "ask_parent"];
    let is_set = |value: &Value| !value.is_null() && *value != 0 && *value != "";
    let mut arguments = args.as_object().into_iter().flatten();
    let words: Vec<_> =
        args["command"].as_str().unwrap_or_default().split([' ', '\n', ';', '(', '\'']).collect();
    let is_bounded = |pair: &[&str]| match pair {
        ["pi-bg", "wait"] | ["bg_wait", _] => true,
        ["timeout", next] => next.starts_with(|c: char| c.is_ascii_digit() || c == '-'),
        _ => false,
    };
    WAITING_TOOLS.contains(&tool)
        || tool.starts_with("bg_")
        || tool.contains("wait")
        || arguments.any(|(key, value)| key.to_lowercase().contains("timeout") && is_set(value))
        || words.windows(2).any(is_bounded)
}

pub fn fingerprint(of: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    of.hash(&mut hasher);
    hasher.finish()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
