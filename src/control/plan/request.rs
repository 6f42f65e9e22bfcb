//! Every option of a launch, declared once. A field here is a flag of the command, an argument of
//! its tool, and a key of a group's member, and its comment is the help of all three. An agent's own
//! options are declared in `job/agent/options.rs`.
//!
//! `#[arg(skip)]` marks what a command takes in another way, and `#[serde(skip)]` what only a person
//! at a shell may give.

use std::borrow::Cow;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::error::{Error, Result};
use crate::job::agent::AgentOptions;
use crate::job::worktree::Start;
use crate::job::{Budget, Pick};
use crate::text::value::{self, list};
use crate::text::{duration, keys};

// The help's headings.
const LIMITS: &str = "Limits";
const WHEN: &str = "When it starts";
const MACHINES: &str = "On another machine";
const WORKTREE: &str = "Git";
pub const GROUPS: &str = "Many items as one job";
const NOTICES: &str = "Notices while it runs";
const CONVERSATIONS: &str = "Earlier conversations";
const MODELS: &str = "Models and races";

// What every launch takes.
#[derive(Clone, Default, Args, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Options {
    /// A short name for the job [default: the first words of its work]
    #[arg(long, value_name = "SLUG")]
    pub name: Option<String>,
    /// Where to run it [default: here]
    #[arg(long, value_name = "DIR")]
    pub cwd: Option<PathBuf>,
    /// Stop it after this long, time in the queue included
    #[arg(long, value_name = "DUR", help_heading = LIMITS)]
    pub timeout: Option<Span>,
    /// Start it when these jobs are done, and skip it if one ends in any other way
    #[arg(long, value_name = "JOB", help_heading = WHEN)]
    #[serde(deserialize_with = "list")]
    pub after: Vec<String>,
    /// Start it when these jobs have ended, in any way
    #[arg(long, value_name = "JOB", help_heading = WHEN)]
    #[serde(deserialize_with = "list")]
    pub after_any: Vec<String>,
    /// Start it when these jobs have printed the line that they notify on, and skip it if one ends
    #[arg(long, value_name = "JOB", help_heading = WHEN)]
    #[serde(deserialize_with = "list")]
    pub after_match: Vec<String>,
    /// Wait for room in these pools, as in gpu or gpu=2, and hold that while it runs
    #[arg(long, value_name = "POOL[=N]", help_heading = WHEN)]
    #[serde(deserialize_with = "list")]
    pub needs: Vec<String>,
    #[command(flatten)]
    #[serde(flatten)]
    pub machine: MachineOptions,
    /// Whether it needs the worktree that it asks for here, even if it runs on another machine.
    #[arg(skip)]
    #[serde(skip)]
    pub keeps_worktree: bool,
    /// Let it run until its last process exits, instead of stopping what it leaves behind
    #[arg(long, help_heading = LIMITS)]
    pub keep_background: bool,
    /// Run it in a git worktree of its own, made from HEAD
    #[arg(long, num_args = 0, default_missing_value = "true", help_heading = WORKTREE)]
    pub worktree: Option<bool>,
    /// Carry the checkout's uncommitted changes into the worktree
    #[arg(long, conflicts_with = "base", help_heading = WORKTREE)]
    pub include_wip: bool,
    /// Make the worktree from this commit, whatever is uncommitted
    #[arg(long, value_name = "REF", help_heading = WORKTREE)]
    pub base: Option<String>,
}

#[derive(Clone, Default, PartialEq, Args, Deserialize, JsonSchema)]
#[serde(default)]
pub struct MachineOptions {
    /// Run it on a machine from the settings, or on any ssh host that a person names. A race takes
    /// several, as in local,box
    #[arg(long, value_name = "MACHINE", help_heading = MACHINES)]
    pub on: Option<String>,
    /// Send these variables along
    #[arg(long, value_name = "NAME", help_heading = MACHINES)]
    #[serde(deserialize_with = "list")]
    pub env: Vec<String>,
    /// Also send the ignored or private files that match these globs
    #[arg(long, value_name = "GLOB", help_heading = MACHINES)]
    #[serde(deserialize_with = "list")]
    pub send: Vec<String>,
    /// Also bring back the ignored files that match these globs
    #[arg(long, value_name = "GLOB", help_heading = MACHINES)]
    #[serde(deserialize_with = "list")]
    pub fetch: Vec<String>,
    /// Add these arguments for Slurm's sbatch, such as --gres=gpu:1
    #[arg(long, value_name = "ARG", allow_hyphen_values = true, help_heading = MACHINES)]
    #[serde(deserialize_with = "list")]
    pub sbatch: Vec<String>,
}

#[derive(Clone, Default, Args, Deserialize, JsonSchema)]
#[serde(default)]
pub struct List {
    /// Run it for each of these items, as one job; the item is $1 in a script, and {item} in a
    /// prompt. The flag names a file with one item a line (for a loop, a Markdown checklist), or - for stdin
    #[arg(long, value_name = "FILE", help_heading = GROUPS)]
    pub each: Option<Items>,
    /// How many items run at once [default: a command for each core, or 4 agents]
    #[arg(long = "jobs", short = 'j', value_name = "N", requires = "each", help_heading = GROUPS)]
    pub parallel: Option<usize>,
}

#[derive(Clone, Default, Args, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Command {
    /// A bash script
    #[arg(skip)]
    pub command: String,
    /// A program and its arguments, run with no shell
    #[arg(last = true, value_name = "ARG", index = 2)]
    #[serde(skip)]
    pub argv: Vec<String>,
    #[command(flatten)]
    #[serde(flatten)]
    pub launch: Options,
    #[command(flatten)]
    #[serde(flatten)]
    pub list: List,
    /// Run it in this job's directory, with that job's worktree environment and pool values
    #[arg(long = "in", value_name = "JOB")]
    #[serde(rename = "in")]
    pub within: Option<String>,
    /// Run a command or an item that fails again, this many times at most
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = LIMITS)]
    pub retries: u32,
    /// Keep its input open, for steers and for keys in its pane
    #[arg(long)]
    pub interactive: bool,
    /// Give it pipes instead of a terminal
    #[arg(long, conflicts_with = "interactive")]
    pub no_tty: bool,
    /// Tell the parent at the first line that matches this regex, and go on
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true, help_heading = NOTICES)]
    pub notify_on: Option<String>,
    /// Tell the parent of every match: one notice at a time, and at most every 15 s
    #[arg(long, requires = "notify_on", help_heading = NOTICES)]
    pub repeat: bool,
    /// Tell the parent, once, if it prints nothing for this long
    #[arg(long, value_name = "DUR", help_heading = NOTICES)]
    pub quiet_after: Option<Span>,
}

#[derive(Clone, Default, Args, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Task {
    /// The whole task: it sees nothing else of this conversation
    #[arg(skip)]
    pub prompt: String,
    #[command(flatten)]
    #[serde(flatten)]
    pub launch: Options,
    /// Stop it after this long, time in the queue included
    // Outside the command line, an agent's `timeout` is the limit on its run alone.
    #[arg(skip)]
    pub job_timeout: Option<Span>,
    #[command(flatten)]
    #[serde(flatten)]
    pub agent: AgentOptions,
    #[command(flatten)]
    #[serde(flatten)]
    pub list: List,
    #[arg(skip)]
    #[serde(flatten)]
    pub batch: Batch,
    /// Whether it is a task of a batch that runs in parallel, and so only reads unless stated
    #[arg(skip)]
    #[serde(skip)]
    pub is_beside_others: bool,
    /// Let the agents of a batch or a list write to one directory at the same time
    #[arg(long, help_heading = GROUPS)]
    pub allow_shared_writes: bool,
    #[command(flatten)]
    #[serde(flatten)]
    pub member: MemberLimits,
    /// Start from the conversation in this session of pi's
    #[arg(long, value_name = "SESSION_FILE", help_heading = CONVERSATIONS)]
    #[serde(skip)]
    pub fork: Option<PathBuf>,
    /// Fork only the last N user turns, with their final answers
    #[arg(long, value_name = "N", requires = "fork", help_heading = CONVERSATIONS)]
    pub fork_turns: Option<usize>,
    /// Continue this ended job's conversation, with its settings
    #[arg(long, value_name = "JOB", help_heading = CONVERSATIONS)]
    pub resume: Option<String>,
}

// The command reads this from the file that `--batch` names.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Batch {
    /// Several agents as one job, in parallel and read-only unless stated. Each is an object with
    /// prompt, and any other option of this call
    pub tasks: Vec<Map<String, Value>>,
    /// Run the tasks in order; {previous} or {previous_json} in a prompt is the last answer
    pub chain: bool,
    /// A prompt for one more agent, which folds the answers into one
    pub synthesis: Option<String>,
}

#[derive(Clone, Default, Args, Deserialize, JsonSchema)]
#[serde(default)]
pub struct MemberLimits {
    /// The most that each member of a group may cost, in US dollars
    #[arg(long, value_name = "USD", help_heading = LIMITS)]
    pub max_cost_each: Option<f64>,
}

#[derive(Clone, Default, Args, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Loop {
    #[command(flatten)]
    #[serde(flatten)]
    pub launch: Options,
    /// The manifest [default: .pi/harness.json]
    #[arg(long, value_name = "FILE")]
    pub manifest: Option<PathBuf>,
    /// Run the graph of commands, agents and loops in this file
    #[arg(long, value_name = "FILE")]
    pub graph: Option<PathBuf>,
    /// What the agents are to achieve, in place of the manifest's task
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub task: Option<String>,
    /// Commands that must pass. With them, no manifest is read unless one is named
    #[arg(long, value_name = "CMD")]
    #[serde(deserialize_with = "list")]
    pub check: Vec<String>,
    #[command(flatten)]
    #[serde(flatten)]
    pub list: List,
    /// The checklist that `list` has been read from.
    #[arg(skip)]
    #[serde(skip)]
    pub checklist: Option<PathBuf>,
    /// Let the agents change existing tests and their configuration, for a task that calls for it
    #[arg(long)]
    pub allow_test_changes: bool,
    /// Run no agent if the checks pass at the start
    #[arg(long)]
    pub if_red: bool,
    /// Keep the edits that lower the last number that this command prints
    #[arg(long, value_name = "CMD", conflicts_with = "maximize")]
    pub minimize: Option<String>,
    /// Keep the edits that raise the last number that this command prints
    #[arg(long, value_name = "CMD")]
    pub maximize: Option<String>,
    /// Go on from where this loop has ended, in its worktree; a task is then a message for its agent
    #[arg(long, value_name = "JOB")]
    pub resume: Option<String>,
    /// Models, backends or BACKEND:MODEL pairs to try, cheapest first
    #[arg(long = "model", value_name = "M", help_heading = MODELS)]
    #[serde(deserialize_with = "list")]
    pub models: Vec<String>,
    /// The programs that do the work, such as codex or claude; several are tried in turn
    #[arg(long, value_name = "NAME", help_heading = MODELS)]
    #[serde(deserialize_with = "list")]
    pub backend: Vec<String>,
    /// Run the loop this many times side by side, 2 to 8, with the models shared out among them
    #[arg(long, value_name = "N", help_heading = MODELS)]
    pub attempts: Option<usize>,
    /// Which green attempt wins: the first, or the one with the smallest diff and then cost
    #[arg(long, default_value = "first", requires = "attempts", help_heading = MODELS)]
    pub pick: Pick,
    /// Give up once all of its agents have cost this many US dollars
    #[arg(long, value_name = "USD", help_heading = LIMITS)]
    pub max_cost: Option<f64>,
    /// Give up once all of its agents have used this many tokens
    #[arg(long, value_name = "N", help_heading = LIMITS)]
    pub max_tokens: Option<u64>,
    #[command(flatten)]
    #[serde(flatten)]
    pub member: MemberLimits,
    /// Give up after this many iterations [default: 10, or no count if there is a budget]
    #[arg(long, value_name = "N", help_heading = LIMITS)]
    pub max_iterations: Option<u32>,
    /// Work in this checkout, and not in a worktree
    #[arg(long, help_heading = WORKTREE)]
    pub in_place: bool,
    /// Commit the green work to the branch, once the checks pass there too
    #[arg(long, help_heading = WORKTREE)]
    pub land: bool,
    /// Land on this branch, which is created if need be [default: the one that is checked out]
    #[arg(long, value_name = "BRANCH", requires = "land", help_heading = WORKTREE)]
    pub onto: Option<String>,
    /// Append its progress to this file as JSON lines; only a person can ask for that
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    pub events: Option<PathBuf>,
    /// Lift the git guard; only a person can
    #[arg(long, help_heading = WORKTREE)]
    #[serde(skip)]
    pub allow_git: bool,
}

impl Options {
    /// Saying where a worktree starts is asking for one.
    pub fn start(&self) -> Option<Start> {
        match &self.base {
            Some(revision) => Some(Start::Base(revision.clone())),
            None if self.include_wip => Some(Start::Wip),
            None => (self.worktree == Some(true)).then_some(Start::Head),
        }
    }

    /// Leaves options that ask for no worktree.
    pub fn take_start(&mut self) -> Option<Start> {
        let start = self.start();
        self.worktree = Some(false);
        self.include_wip = false;
        self.base = None;
        start
    }
}

impl Loop {
    pub fn budget(&self) -> Budget {
        Budget { max_cost: self.max_cost, max_tokens: self.max_tokens }
    }
}

/// A duration as it was written: seconds, or a number with units.
#[derive(Clone)]
pub struct Span(String);

impl Span {
    pub fn parse(span: &Option<Self>) -> Result<Option<Duration>> {
        span.as_ref().map(|span| duration::parse(&span.0)).transpose()
    }
}

impl From<String> for Span {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl From<Duration> for Span {
    fn from(duration: Duration) -> Self {
        Self(duration.as_secs_f64().to_string())
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Value::deserialize(deserializer).map(|given| Self(value::text(&given)))
    }
}

impl JsonSchema for Span {
    fn schema_name() -> Cow<'static, str> {
        "Span".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        f64::json_schema(generator)
    }
}

#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "a list of items, or the name of a file")]
pub enum Items {
    Given(Vec<String>),
    File(PathBuf),
}

impl From<OsString> for Items {
    fn from(file: OsString) -> Self {
        Self::File(file.into())
    }
}

impl JsonSchema for Items {
    fn schema_name() -> Cow<'static, str> {
        "Items".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        Vec::<String>::json_schema(generator)
    }
}

/// Reads a member of a group. A key may have any of its spellings, and an unknown one is refused.
pub fn of_member<T: DeserializeOwned + JsonSchema>(fields: Map<String, Value>) -> Result<T> {
    let schema = schemars::schema_for!(T).to_value();
    let known = schema["properties"].as_object().into_iter().flat_map(Map::keys);
    let mut fields = keys::only(fields, &known.map(String::as_str).collect::<Vec<_>>())?;
    // Models often send nothing, or an empty text, for an option that they do not mean.
    fields.retain(|_, value| !value.is_null() && *value != "");
    // Each key is read alone first, since serde's errors do not name the key of a flattened field.
    for (key, value) in &fields {
        let alone = Map::from_iter([(key.clone(), value.clone())]);
        T::deserialize(alone).map_err(|cause| {
            Error::refused(format!("`{key}` is not valid")).because(cause).hint("correct its value")
        })?;
    }
    T::deserialize(fields).map_err(|cause| Error::refused("it is not valid").because(cause))
}
