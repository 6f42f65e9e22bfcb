//! The verbs of `pi-bg worktree`.

use clap::{Args, Subcommand};

#[derive(Subcommand)]
pub enum WorktreeVerb {
    /// List the work that waits to be landed
    List {
        /// Every parent's, and also the worktrees whose work has landed
        #[arg(long)]
        all: bool,
    },
    /// Print the work; into a pipe, as a patch for `git apply`
    Diff {
        job: String,
        /// Only how many lines it changes in each file
        #[arg(long)]
        stat: bool,
        /// Only what has changed since the job was last steered
        #[arg(long)]
        since_steer: bool,
    },
    /// Merge the work into your files, uncommitted
    Apply {
        #[arg(required = true, value_name = "JOB")]
        jobs: Vec<String>,
        /// Then discard the worktree
        #[arg(long)]
        discard: bool,
    },
    /// Like merge, but with copies of the job's own commits
    CherryPick(Commit),
    /// Commit each job's work onto the branch, once its checks pass on the result
    Merge(Commit),
    /// Bring the branch into the job's worktree, and mark the conflicts there
    Update {
        job: String,
        /// The branch that the work is to land on [default: the one that is checked out]
        #[arg(long, value_name = "BRANCH")]
        onto: Option<String>,
    },
    /// Remove the worktrees and their branches, and say how to get the work back
    Discard {
        #[arg(required = true, value_name = "JOB")]
        jobs: Vec<String>,
    },
}

#[derive(Args)]
pub struct Commit {
    /// Jobs, or groups whose members have worktrees
    #[arg(required = true, value_name = "JOB")]
    pub jobs: Vec<String>,
    /// The commit message [default: an agent's task, or which files a command changed]
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    pub message: Option<String>,
    /// Commands that must pass on the result, besides a loop's own checks
    #[arg(long, value_name = "CMD")]
    pub check: Vec<String>,
    /// Land on this branch, which is created if need be [default: the one that is checked out]
    #[arg(long, value_name = "BRANCH")]
    pub onto: Option<String>,
    /// Skip the checks, and land work that is not green; only a person may
    #[arg(long, conflicts_with = "check")]
    pub force: bool,
    /// Skip the commit hooks; only a person may
    #[arg(long)]
    pub no_verify: bool,
    /// Then discard the worktree
    #[arg(long)]
    pub discard: bool,
}
