//! The arguments, shared by several tools, that say when and where a job runs, and how many times.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::control::plan::each::List;
use crate::control::plan::{Away, Options};
use crate::error::Result;
use crate::job::each;
use crate::text::value::given;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Queueing {
    /// Pools to wait for and hold, as "gpu" or "gpu=2"; `pi-bg pools` lists them
    needs: Vec<String>,
    /// Jobs that must end, in any way, before it starts
    after_any: Vec<String>,
    /// Jobs whose notify_on must have matched before it starts
    after_match: Vec<String>,
    /// Items to run it for, as one job; each is $1 in a command, and {item} in a prompt
    each: Vec<String>,
    /// How many of the items run at once
    parallel: Option<usize>,
    #[serde(flatten)]
    machine: Machine,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Machine {
    /// One of the person's machines to run it on; changed files come back as a worktree
    on: Option<String>,
    /// Names of variables to send there
    env: Vec<String>,
    /// Globs of ignored files to bring back too
    fetch: Vec<String>,
    /// Arguments for Slurm's sbatch
    sbatch: Vec<String>,
}

impl From<Machine> for Away {
    fn from(Machine { on, env, fetch, sbatch }: Machine) -> Self {
        Self { on: given(on), env, fetch, sbatch }
    }
}

impl Queueing {
    pub fn split(self) -> Result<(Options, Option<List>)> {
        let Self { needs, after_any, after_match, each, parallel, machine } = self;
        let items =
            (!each.is_empty()).then(|| each::items(each.iter().map(String::as_str))).transpose()?;
        let list = items.map(|items| List { items, parallel: parallel.filter(|&count| count > 0) });
        Ok((
            Options { needs, after_any, after_match, away: machine.into(), ..Options::default() },
            list,
        ))
    }
}
