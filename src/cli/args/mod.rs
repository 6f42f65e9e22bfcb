//! The command line. The comments here are the help text and the manual pages.

pub mod examples;
mod launch;
mod worktree;

use clap::{Args, Parser, Subcommand};
pub use launch::*;
pub use worktree::*;

use crate::job::Status;
use crate::mcp::host::Host;

const ABOUT_JOBS: &str = "\
JOB is a job's full name, or the short name that --name gave it. If several jobs have that short \
name, it means the live one, or else the newest. It is looked up among the jobs of the parent \
(--parent, or else PI_SESSION_ID). With no parent, this directory's jobs come first.

DUR is a time in seconds or with units, such as 90, 0.5, 90s, 5m or 1h30m.

Exit codes: 0 for success, 2 for a refused or malformed call, 1 for any other failure.";

/// Background jobs in tmux for the pi coding agent and for the shell
#[derive(Parser)]
#[command(name = "pi-bg", version, propagate_version = true, after_help = ABOUT_JOBS)]
#[command(disable_help_subcommand = true, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    pub verb: Verb,
}

// Deferred, so that a call pays only for its own verb's flags.
#[derive(Subcommand)]
#[command(defer = true)]
pub enum Verb {
    /// Run a command in the background and print the job's name (also bg_bash)
    Bash(Box<Bash>),
    /// Run an agent in the background and print the job's name (also bg_task)
    ///
    /// Under pi, the agent takes after that pi: its model, thinking level, trust decision,
    /// extensions and skills. With no --timeout it may run for 4 hours, its time in the queue not
    /// counted.
    Task(Box<Task>),
    /// Run agents in the background until checks pass, and print the job's name (also bg_loop)
    ///
    /// The job's exit code is 0 for green, 1 for still red, 2 if it refused to begin, and 3 if a
    /// person should look, as when the checks are flaky or were changed.
    Loop(Box<Loop>),
    /// Show, land or discard the work in ended jobs' worktrees
    ///
    /// A conflict changes nothing.
    Worktree {
        #[command(subcommand)]
        verb: WorktreeVerb,
        #[command(flatten)]
        parent: Parent,
        /// Print the changed files and what was done
        #[arg(long, global = true)]
        json: bool,
    },
    /// Let this project's files choose a backend, widen an agent, name outside paths and run code
    Trust {
        /// Take that back
        #[arg(long)]
        revoke: bool,
    },
    /// Wait until jobs end or print a matching line (also bg_wait)
    ///
    /// Exits 0 if the jobs are done or, with a pattern, if it matched; 1 if not; and 124 if the
    /// timeout passed first. The jobs go on in any case.
    Wait(Wait),
    /// Show a job's state and last output (also bg_status)
    Status {
        job: String,
        /// How many lines of output to show
        #[arg(long, short = 'n', value_name = "N", default_value_t = 20)]
        lines: usize,
        /// Print the record
        #[arg(long)]
        json: bool,
    },
    /// List jobs, newest first (also bg_list)
    List {
        /// Only jobs that are running or queued
        #[arg(long)]
        running: bool,
        /// Only the newest N
        #[arg(short = 'n', long = "limit", value_name = "N")]
        most: Option<usize>,
        /// Only those that have been live within this time
        #[arg(long, value_name = "DUR")]
        since: Option<String>,
        /// Only those with this status; repeatable, or with commas between
        #[arg(long, value_delimiter = ',')]
        status: Vec<Status>,
        #[command(flatten)]
        parent: Parent,
        /// Every parent's jobs, even where PI_SESSION_ID is set
        #[arg(long, conflicts_with = "parent")]
        all: bool,
        /// Print an array of records
        #[arg(long)]
        json: bool,
    },
    /// Print a job's exact output
    Logs {
        job: String,
        /// Go on printing until the job ends
        #[arg(long, short)]
        follow: bool,
        /// Start at the last N lines
        #[arg(long, short = 'n', value_name = "N")]
        lines: Option<usize>,
        /// Print clean lines, with no escapes or redrawn versions
        #[arg(long)]
        plain: bool,
        /// Print the output of this member of a group, by its name or its number from 1
        #[arg(long)]
        item: Option<String>,
    },
    /// Print the lines of jobs' clean output that match, and exit 1 if there are none
    Grep {
        #[arg(value_name = "REGEX", allow_hyphen_values = true)]
        pattern: String,
        /// [default: the jobs that `list` shows]
        #[arg(value_name = "JOB")]
        jobs: Vec<String>,
    },
    /// Show each item of a list or a backlog, or each member of a group
    Items {
        job: String,
        /// Only those with this status; repeatable, or with commas between
        #[arg(long, value_delimiter = ',')]
        status: Vec<Status>,
        /// Print an array of them
        #[arg(long)]
        json: bool,
    },
    /// Show on one screen what needs you, and what has been done
    Summary {
        /// How far back to look
        #[arg(long, value_name = "DUR", default_value = "24h")]
        since: String,
        /// Print all of it, however long
        #[arg(long)]
        json: bool,
    },
    /// Take up the jobs that a reboot, a logout or a killed tmux server has ended
    ///
    /// Agents resume their conversations, loops their last checkpoint, and groups their unfinished
    /// members. Each goes on as a new job, with its old toolchain. If one of its other variables is
    /// missing or has changed, it is refused.
    Recover {
        /// Only say what would be done
        #[arg(long)]
        dry_run: bool,
        /// Also run the commands again that had begun
        #[arg(long)]
        commands: bool,
        /// Go ahead in this environment, even if the jobs had another
        #[arg(long)]
        new_env: bool,
        /// Print an array of what became of each job
        #[arg(long)]
        json: bool,
    },
    /// Check that each machine in the settings can run jobs, and exit 1 if one cannot
    Machines {
        /// Print an array of them
        #[arg(long)]
        json: bool,
    },
    /// Show who holds each pool, and who waits for it
    Pools {
        /// Print an array of them
        #[arg(long)]
        json: bool,
    },
    /// Stop jobs and everything that they started (also bg_kill)
    ///
    /// Sends TERM, and KILL after the grace period. When it returns no process of the jobs is
    /// left, or it exits 1 and names those that it may not signal.
    Kill {
        #[arg(required = true, value_name = "JOB")]
        jobs: Vec<String>,
        #[command(flatten)]
        parent: Parent,
        /// Give up on a job whose machine cannot be reached, although it may still run there
        #[arg(long)]
        abandon: bool,
        /// Print the final records, and the ids of the notices about them
        #[arg(long)]
        json: bool,
    },
    /// Show a job's tmux pane; detach with Ctrl-B d, kill the job with Ctrl-C
    Attach {
        job: String,
        /// Attach to this member of a group, by its name or its number from 1
        #[arg(long)]
        item: Option<String>,
    },
    /// Send a message to an agent or a loop, or type a line into an interactive job's terminal
    ///
    /// An agent or a loop that has ended goes on, under the same short name and in its worktree.
    Steer {
        job: String,
        #[arg(allow_hyphen_values = true)]
        text: String,
        /// Interrupt the agent's tool call or model request, so that it reads this at once
        #[arg(long)]
        now: bool,
    },
    /// Pause a worker, and open its conversation in the interactive agent
    ///
    /// When you quit, you choose whether the job goes on.
    Takeover { job: String },
    /// Take ended jobs off the summary and the dashboard's list of what needs you
    ///
    /// Their records and worktrees stay. An interrupted job is no longer recovered.
    Dismiss {
        #[arg(required = true, value_name = "JOB")]
        jobs: Vec<String>,
    },
    /// Run a job again as a new one, first stopping it if it is live
    ///
    /// The new job has the same command, directory, options and toolchain. If one of its other
    /// variables is missing or has changed, it is refused.
    Restart {
        #[arg(required = true, value_name = "JOB")]
        jobs: Vec<String>,
        /// Run this script in place of its command
        #[arg(long, value_name = "SCRIPT", allow_hyphen_values = true)]
        command: Option<String>,
        /// Of a group, run only the members that are not done
        #[arg(long)]
        failed: bool,
        /// Go ahead in this environment, even if the job had another
        #[arg(long)]
        new_env: bool,
        #[command(flatten)]
        reporting: Reporting,
    },
    /// Print a parent's unacknowledged notices as JSON lines, and new ones as they come
    Watch {
        #[command(flatten)]
        parent: Parent,
        /// Share the notices with other watchers of this parent, and take first those of jobs
        /// that were launched with PI_BG_HOST=ID
        #[arg(long, value_name = "ID")]
        host: Option<String>,
        /// Also print {"withdrawn": ID} when a question is no longer open
        #[arg(long)]
        withdrawals: bool,
    },
    /// Acknowledge notices, so that they are not delivered again
    Ack {
        #[command(flatten)]
        parent: Parent,
        #[arg(required = true, value_name = "NOTICE")]
        notices: Vec<String>,
    },
    /// Show what agents have used, by parent, as far as their records have not expired
    Cost {
        /// Only this parent's
        #[arg(long, value_name = "ID")]
        parent: Option<String>,
        /// Print each parent's sum, and the total
        #[arg(long)]
        json: bool,
    },
    /// Remove the records and logs of ended jobs that are past the retention setting
    ///
    /// A job with an unacknowledged notice is always kept.
    Clean {
        /// Remove those that ended at least this long ago
        #[arg(long, value_name = "DUR")]
        older_than: Option<String>,
        /// Remove them however recently they ended
        #[arg(long, conflicts_with = "older_than")]
        all: bool,
        /// Also remove the workers' conversations that no job's record names
        #[arg(long)]
        conversations: bool,
        /// Also remove the work that discards and rollbacks have saved in this repository
        #[arg(long)]
        saved: bool,
        /// Print what was removed and how many were kept
        #[arg(long)]
        json: bool,
    },
    /// List the agents that --agent can name, and where each comes from
    Agents {
        /// Print an array of them
        #[arg(long)]
        json: bool,
    },
    /// Serve the tools to an MCP client, over stdin and stdout
    ///
    /// With no parent, the jobs belong to the directory, so a later server there gets their results.
    Mcp {
        /// The agent that `pi-bg install --for` has set up
        #[arg(long = "for", value_name = "AGENT")]
        host: Option<Host>,
        #[command(flatten)]
        parent: Parent,
    },
    /// Watch and steer every parent's jobs on a full-screen dashboard; ? lists its keys
    Ui,
    /// Give pi, or another agent, the background tools
    Install {
        /// The agent to set up
        #[arg(long = "for", value_name = "AGENT", default_value = "pi")]
        host: Host,
    },
    /// Take them away again; jobs and their records stay
    Uninstall {
        /// The agent to take them from
        #[arg(long = "for", value_name = "AGENT", default_value = "pi")]
        host: Host,
    },
    /// Check tmux, pi, Node, the state directory and the extension
    Doctor,
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct Wait {
    #[arg(required = true, value_name = "JOB")]
    pub jobs: Vec<String>,
    /// Return when the first of them ends
    #[arg(long)]
    pub any: bool,
    /// Return at the first line, old or new, that matches
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    pub pattern: Option<String>,
    /// Succeed if the jobs are done, even with no line that matches
    #[arg(long, requires = "pattern", overrides_with = "must_match")]
    pub no_must_match: bool,
    /// Fail if the jobs end with no line that matches, which is the default
    #[arg(long, requires = "pattern", overrides_with = "no_must_match")]
    pub must_match: bool,
    /// Ignore what was printed before this wait
    #[arg(long, requires = "pattern")]
    pub new: bool,
    /// Give up after this long
    #[arg(long, value_name = "DUR")]
    pub timeout: Option<String>,
    /// Look the jobs up as this parent, and return early when it gets a notice about another job
    #[arg(long, value_name = "ID")]
    pub parent: Option<String>,
    /// Print the result, the matching line, the records, and the ids of the notices about them
    #[arg(long)]
    pub json: bool,
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::fs;
    use std::path::{Path, PathBuf};

    use clap::CommandFactory;

    use super::*;

    fn pages_in(dir: &Path) -> BTreeMap<PathBuf, String> {
        let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
        paths
            .map(|path| (path.file_name().unwrap().into(), fs::read_to_string(path).unwrap()))
            .collect()
    }

    #[test]
    fn the_man_pages_match_the_command_line() {
        let fresh = tempfile::tempdir().unwrap();
        clap_mangen::generate_to(examples::add_to(Cli::command()), &fresh).unwrap();
        let root = Path::new(env!("CARGO_MANIFEST_DIR"));
        for alias in fs::read_dir(root.join("src/bin")).unwrap() {
            let alias = alias.unwrap().path().file_stem().unwrap().to_str().unwrap().to_owned();
            if let Some(verb) = alias.strip_prefix("bg_") {
                let redirect = format!(".so man1/pi-bg-{verb}.1\n");
                fs::write(fresh.path().join(format!("{alias}.1")), redirect).unwrap();
            }
        }
        let man = root.join("man");
        let mut fresh = pages_in(fresh.path());
        let extra = format!(".SH EXTRA\n{}\n", examples::HEADING);
        for page in fresh.values_mut().filter(|page| page.contains(&extra)) {
            *page = page
                .replace(&extra, ".SH EXAMPLES\n.nf\n")
                .replace(".SH VERSION", ".fi\n.SH VERSION");
        }
        if std::env::var_os("UPDATE_MAN").is_some() {
            fs::remove_dir_all(&man).unwrap();
            fs::create_dir(&man).unwrap();
            fresh.iter().for_each(|(name, page)| fs::write(man.join(name), page).unwrap());
        }
        assert!(pages_in(&man) == fresh, "man/ is stale: run `UPDATE_MAN=1 cargo test man_pages`");
    }
}
