//! The arguments of the verbs that start a job. The options of the launch itself are declared in
//! `control/plan/request.rs`.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use crate::control::plan::request::{self, GROUPS};
use crate::ops::loop_init::Language;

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
#[group(skip)]
pub struct Bash {
    /// A bash script as one argument, or - to read it from stdin
    #[arg(index = 1)]
    pub script: Vec<String>,
    #[command(flatten)]
    pub parent: Parent,
    #[command(flatten)]
    pub reporting: Reporting,
    #[command(flatten)]
    pub request: request::Command,
}

#[derive(Args)]
#[group(skip)]
pub struct Task {
    /// The task as one argument, or - to read it from stdin
    pub prompt: Vec<String>,
    #[command(flatten)]
    pub parent: Parent,
    #[command(flatten)]
    pub reporting: Reporting,
    /// Check the call and print its plan as JSON, but start nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub request: request::Task,
    /// Run the tasks in this JSON file, or - for stdin, as one job; the other options are their
    /// defaults
    #[arg(long, value_name = "FILE", help_heading = GROUPS)]
    pub batch: Option<PathBuf>,
}

#[derive(Args)]
#[group(skip)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Loop {
    #[command(subcommand)]
    pub helper: Option<LoopHelper>,
    #[command(flatten)]
    pub parent: Parent,
    #[command(flatten)]
    pub reporting: Reporting,
    #[command(flatten)]
    pub request: request::Loop,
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tools;

    /// These are about the shell's own output, or only a person may give them.
    const SHELL_ONLY: &[&str] =
        &["parent", "wait", "json", "dry_run", "events", "allow_git", "argv"];

    fn assert_tool_has_options<Verb: Args>(tool: &str, other_names: &[(&str, &str)]) {
        for flag in Verb::augment_args(clap::Command::new("verb")).get_arguments() {
            let id = flag.get_id().as_str();
            let other_name = other_names.iter().find(|(flag, _)| *flag == id).map(|pair| pair.1);
            let key = other_name.unwrap_or(id.trim_start_matches("agent "));
            assert!(
                SHELL_ONLY.contains(&key) || tools::has_argument(tool, key),
                "{tool} lacks {key}"
            );
        }
    }

    #[test]
    fn each_tool_has_every_option_of_its_command() {
        assert_tool_has_options::<Bash>("bg_bash", &[("script", "command"), ("within", "in")]);
        assert_tool_has_options::<Loop>("bg_loop", &[]);
        for tool in ["bg_task", "task"] {
            let other_names = [("timeout", "job_timeout"), ("batch", "tasks"), ("fork", "context")];
            assert_tool_has_options::<Task>(tool, &other_names);
        }
    }
}
