//! The arguments of the verbs that start a job.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::agent::AgentFlags;
use crate::job::Pick;
use crate::ops::loop_init::Language;

// The help's headings.
const LIMITS: &str = "Limits";
const WHEN: &str = "When it starts";
const MACHINES: &str = "On another machine";
const WORKTREE: &str = "Git";
const LISTS: &str = "Many items as one job";
const NOTICES: &str = "Notices while it runs";
const CONVERSATIONS: &str = "Earlier conversations";
const MODELS: &str = "Models and races";

#[derive(Args)]
pub struct Launch {
    /// A short name for the job [default: the first words of its work]
    #[arg(long, value_name = "SLUG")]
    pub name: Option<String>,
    /// Where to run it [default: here]
    #[arg(long, value_name = "DIR")]
    pub cwd: Option<PathBuf>,
    #[command(flatten)]
    pub parent: Parent,
    /// Stop it after this long, time in the queue included
    #[arg(long, value_name = "DUR", help_heading = LIMITS)]
    pub timeout: Option<String>,
    /// Start it when this job is done, and skip it if this job ends any other way; repeatable
    #[arg(long, value_name = "JOB", help_heading = WHEN)]
    pub after: Vec<String>,
    /// Start it when this job has ended, in any way; repeatable
    #[arg(long, value_name = "JOB", help_heading = WHEN)]
    pub after_any: Vec<String>,
    /// Start it when this job's --notify-on has matched, and skip it if that job ends first
    #[arg(long, value_name = "JOB", help_heading = WHEN)]
    pub after_match: Vec<String>,
    /// Wait for room in this pool, and hold that while it runs; repeatable
    #[arg(long, value_name = "POOL[=N]", help_heading = WHEN)]
    pub needs: Vec<String>,
    /// Run it on a machine from the settings, or on any ssh destination
    #[arg(long, value_name = "MACHINE", help_heading = MACHINES)]
    pub on: Option<String>,
    /// Send this variable along; repeatable
    #[arg(long, value_name = "NAME", help_heading = MACHINES)]
    pub env: Vec<String>,
    /// Also bring back the ignored files that match; repeatable
    #[arg(long, value_name = "GLOB", help_heading = MACHINES)]
    pub fetch: Vec<String>,
    /// Add an argument for Slurm, as in --sbatch=--gres=gpu:1; repeatable
    #[arg(long, value_name = "ARG", allow_hyphen_values = true, help_heading = MACHINES)]
    pub sbatch: Vec<String>,
    /// Let it run until its last process exits, instead of stopping what it leaves behind
    #[arg(long, help_heading = LIMITS)]
    pub keep_background: bool,
    /// Run it in a git worktree of its own, made from HEAD
    #[arg(long, help_heading = WORKTREE)]
    pub worktree: bool,
    /// Carry the checkout's uncommitted changes into the worktree
    #[arg(long, conflicts_with = "base", help_heading = WORKTREE)]
    pub include_wip: bool,
    /// Make the worktree from this commit, whatever is uncommitted
    #[arg(long, value_name = "REF", help_heading = WORKTREE)]
    pub base: Option<String>,
    #[command(flatten)]
    pub reporting: Reporting,
}

#[derive(Args, Clone, Copy)]
pub struct Reporting {
    /// Stream the output and exit with the job's code: 124 for a timeout, 125 for another end
    /// with no code. Ctrl-C only detaches
    #[arg(long)]
    pub wait: bool,
    /// Print the record; with --wait, only the final one
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Each {
    /// Run it for each line of this file, or - for stdin, as one job; the line is $1 in a script,
    /// and {item} in a prompt
    #[arg(long, value_name = "FILE", help_heading = LISTS)]
    pub each: Option<PathBuf>,
    /// How many items run at once [default: a command for each core, or 4 agents]
    #[arg(long, short, value_name = "N", requires = "each", help_heading = LISTS)]
    pub jobs: Option<usize>,
}

#[derive(Args)]
pub struct Bash {
    #[command(flatten)]
    pub launch: Launch,
    #[command(flatten)]
    pub each: Each,
    /// Run a command or an item that fails again, this many times at most
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = LIMITS)]
    pub retries: u32,
    /// Connect its input to the pane and to `pi-bg steer`
    #[arg(long)]
    pub interactive: bool,
    /// Give it pipes instead of a terminal
    #[arg(long, conflicts_with = "interactive")]
    pub no_tty: bool,
    /// Tell the parent at the first line that matches, and go on
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true, help_heading = NOTICES)]
    pub notify_on: Option<String>,
    /// Tell the parent of every match: one notice at a time, and at most every 15 s
    #[arg(long, requires = "notify_on", help_heading = NOTICES)]
    pub repeat: bool,
    /// Tell the parent, once, if it prints nothing for this long
    #[arg(long, value_name = "DUR", help_heading = NOTICES)]
    pub quiet_after: Option<String>,
    /// A bash script as one argument, or - to read it from stdin
    pub script: Vec<String>,
    /// A program and its arguments, run with no shell
    #[arg(last = true, value_name = "ARG")]
    pub argv: Vec<String>,
}

#[derive(Args)]
pub struct Task {
    #[command(flatten)]
    pub launch: Launch,
    #[command(flatten)]
    pub options: AgentFlags,
    #[command(flatten)]
    pub each: Each,
    /// Run the tasks in this JSON file, or - for stdin, as one job; the other options are their
    /// defaults
    #[arg(long, value_name = "FILE", help_heading = LISTS)]
    pub batch: Option<PathBuf>,
    /// Start from the conversation in this session of pi's
    #[arg(long, value_name = "SESSION_FILE", help_heading = CONVERSATIONS)]
    pub fork: Option<PathBuf>,
    /// Fork only the last N user turns, with their final answers
    #[arg(long, value_name = "N", requires = "fork", help_heading = CONVERSATIONS)]
    pub fork_turns: Option<usize>,
    /// Continue an ended job's conversation, with its settings
    #[arg(long, value_name = "JOB", help_heading = CONVERSATIONS)]
    pub resume: Option<String>,
    /// Check the call and print its plan as JSON, but start nothing
    #[arg(long)]
    pub dry_run: bool,
    /// The task as one argument, or - to read it from stdin
    pub prompt: Vec<String>,
}

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Loop {
    #[command(subcommand)]
    pub helper: Option<LoopHelper>,
    #[command(flatten)]
    pub launch: Launch,
    /// The manifest [default: .pi/harness.json]
    #[arg(long, value_name = "FILE")]
    pub manifest: Option<PathBuf>,
    /// Run a graph of loops and commands
    #[arg(long, value_name = "FILE")]
    pub graph: Option<PathBuf>,
    /// What the agents are to achieve, in place of the manifest's task
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub task: Option<String>,
    /// A command that must pass; repeatable. With it, no manifest is read unless one is named
    #[arg(long, value_name = "CMD")]
    pub check: Vec<String>,
    /// A model, a backend or BACKEND:MODEL; repeat it, cheapest first, for those to try next
    #[arg(long, value_name = "M", help_heading = MODELS)]
    pub model: Vec<String>,
    /// The program that does the work, such as codex or claude; several are tried in turn
    #[arg(long, value_name = "NAME", help_heading = MODELS)]
    pub backend: Vec<String>,
    /// Run the loop this many times side by side, 2 to 8, with the models shared out among them
    #[arg(long, value_name = "N", help_heading = MODELS)]
    pub attempts: Option<usize>,
    /// Which green attempt wins: the first, or the one with the smallest diff and then cost
    #[arg(long, default_value = "first", requires = "attempts", help_heading = MODELS)]
    pub pick: Pick,
    /// Give up once all of its agents have cost this much
    #[arg(long, value_name = "USD", help_heading = LIMITS)]
    pub max_cost: Option<f64>,
    /// Give up after this many iterations
    #[arg(long, value_name = "N", help_heading = LIMITS)]
    pub max_iterations: Option<u32>,
    /// Work in this checkout, and not in a worktree
    #[arg(long, help_heading = WORKTREE)]
    pub in_place: bool,
    /// Append its progress to this file as JSON lines
    #[arg(long, value_name = "FILE")]
    pub events: Option<PathBuf>,
    /// Lift the git guard; only a person can
    #[arg(long, help_heading = WORKTREE)]
    pub allow_git: bool,
}

#[derive(Subcommand)]
pub enum LoopHelper {
    /// Write .pi/harness.json for this project
    Init {
        /// [default: by the project's files]
        language: Option<Language>,
        /// What the agents are to achieve
        #[arg(long, value_name = "TEXT")]
        task: Option<String>,
    },
    /// Show a loop's history
    Report {
        /// [default: the newest loop]
        job: Option<String>,
        /// Print the record
        #[arg(long)]
        json: bool,
    },
    /// Plant each canary in a scratch copy, and see that its check catches it
    Verify {
        /// The manifest [default: .pi/harness.json]
        #[arg(long, value_name = "FILE")]
        manifest: Option<PathBuf>,
        /// Print an array of findings
        #[arg(long)]
        json: bool,
    },
}

#[derive(Args)]
pub struct Parent {
    /// The id that owns jobs and gets their notices [default: PI_SESSION_ID]
    #[arg(long = "parent", id = "parent", value_name = "ID", global = true)]
    pub id: Option<String>,
}
