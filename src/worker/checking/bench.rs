//! One turn at running a repository's checks: its pools, the clean tree, and the processes.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use super::subject::{Place, Subject};
use crate::checks::{self, Reading, definitions, measure};
use crate::error::{OrLog, Result};
use crate::job::check_loop::Suite;
use crate::job::check_loop::manifest::Check;
use crate::job::pool::{self, Needs, Pool};
use crate::sys::git::Git;
use crate::sys::{blocking, confine, files, shell};
use crate::text::{Excerpt, Limit, listed};
use crate::worker::Run;
use crate::worker::command::HeldPools;
use crate::worker::isolation::SETUP_TIMEOUT;
use crate::worktree::{self, CheckTree, Contents};

/// What has to be compiled before Python can import it.
const COMPILED: [&str; 12] =
    ["c", "h", "cc", "cpp", "cxx", "hpp", "pyx", "pxd", "rs", "f", "f90", "cu"];

pub struct Bench<'a> {
    run: &'a Run,
    suite: &'a Suite,
    checkout: &'a Git,
    turn: HeldPools,
    /// Without one, the checks run in the job's own directory.
    clean: Option<CheckTree>,
    /// The tree that it has been given.
    holds: Option<String>,
}

impl<'a> Bench<'a> {
    /// The repository's turn is a pool like any other. It is taken together with the pools that the
    /// commands match, so that nobody holds one of them while waiting for another.
    pub async fn take(run: &'a Run, suite: &'a Suite, checkout: &'a Git) -> Result<Self> {
        let mut pools = run.settings.pools.clone();
        let mut needs = Needs::new();
        for command in suite.commands() {
            needs.extend(pool::needs(&[], Some(command), &pools)?);
        }
        let git = checkout.clone();
        let common = blocking::run(move || git.common_dir()).await?;
        let repository = match common.parent() {
            Some(parent) if common.ends_with(".git") => parent,
            _ => &common,
        };
        let name = format!("checks of {}", repository.display());
        pools.insert(name.clone(), Pool { size: run.settings.check_parallel, ..Pool::default() });
        needs.insert(name, 1);
        let turn = HeldPools::take(run, 0, &needs, &pools).await?;
        Ok(Self { run, suite, checkout, turn, clean: None, holds: None })
    }

    pub fn end(self) {
        drop(self.clean);
        self.turn.end();
    }

    /// Returns why the checks cannot run, if the work has broken the tree's set-up.
    pub async fn prepare(&mut self, subject: &Subject) -> Result<Option<String>> {
        let Place::Clean(work) = &subject.place else { return Ok(None) };
        if self.holds.as_ref() == Some(&subject.tree) {
            return Ok(None);
        }
        let run = self.run;
        let checkout = self.checkout.clone();
        let settings = run.settings.clone();
        let open = self.clean.take();
        let own = subject.clone();
        let work = work.clone();
        let fill = move || {
            let mut clean = open.map_or_else(|| CheckTree::open(&checkout, &settings), Ok)?;
            let mut contents = contents(&checkout, own, work)?;
            let mut kept = None;
            if contents.installed_in.is_none() {
                kept = CheckTree::with_packages(&checkout, &contents.dependencies, &settings)?;
            }
            contents.installed_in =
                contents.installed_in.or(kept.as_ref().map(|it| it.git.top.clone()));
            clean.fill(&contents, &settings).map(|()| (clean, contents))
        };
        let (clean, contents) = blocking::run(fill).await?;
        run.store.note_check_tree(&clean.git.top).or_log("note a check tree");
        let clean = self.clean.insert(clean);
        if let Some(script) = &run.settings.worktree_setup
            && clean.awaits_setup()
        {
            let top = clean.git.top.clone();
            let setup = Check { name: "worktree_setup".into(), ..Check::default() };
            let mut command = self.command("bash", &top);
            shell::run_script(&mut command, script);
            let reading = self.execute(command, &setup, SETUP_TIMEOUT).await?;
            if !reading.is_green() {
                return Ok(Some(format!("worktree_setup failed:\n{}", reading.output)));
            }
            // Again, since the set-up may have written to files of the tree.
            let mut clean = self.clean.take().expect("it has been filled");
            let finish = move || {
                clean.check_out(&contents)?;
                clean.mark_set_up().map(|()| clean)
            };
            self.clean = Some(blocking::run(finish).await?);
        }
        self.holds = Some(subject.tree.clone());
        Ok(None)
    }

    pub async fn read(&self, check: &Check) -> Result<Reading> {
        let run = self.run;
        let suite = self.suite;
        let dir = match &self.clean {
            Some(clean) => clean.git.top.join(&suite.subdir).components().collect(),
            None => run.cwd.clone(),
        };
        // The directory may not exist yet, if it holds nothing that git tracks.
        std::fs::create_dir_all(&dir).or_log("create the checks' directory");
        let script = suite.script_of(check);
        let limits =
            if suite.limits.is_empty() { Vec::new() } else { confine::limits(&suite.limits) };
        let mut command = self.command(limits.first().map_or("bash", String::as_str), &dir);
        if limits.is_empty() {
            shell::run_script(&mut command, &script);
        } else {
            // Through a file, since systemd-run may expand the variables in its arguments.
            let file = run.store.job_dir(&run.name).join("check");
            files::replace(&file, shell::finishing(&script, &dir).as_bytes())
                .map_err(run.store.cannot("write a script"))?;
            command.args(&limits[1..]).arg("bash").arg(file);
        }
        self.execute(command, check, check.timeout()).await
    }

    async fn execute(&self, command: Command, check: &Check, limit: Duration) -> Result<Reading> {
        let run = self.run;
        let grace = run.settings.kill_grace;
        let mut reading =
            checks::command::read(&run.children, command, check, limit, grace).await?;
        if let Some(clean) = &self.clean {
            // Strip the clean tree's path, since the whole group shares this reading and no agent
            // should edit that tree.
            let top = format!("{}/", clean.git.top.display());
            reading.output = reading.output.replace(&top, "");
            reading.packages = clean.packages().map(String::from);
        }
        Ok(reading)
    }

    fn command(&self, program: &str, dir: &Path) -> Command {
        let run = self.run;
        let checkout = &self.checkout.top;
        let environment = match &self.clean {
            Some(clean) => {
                let changes = worktree::environment(checkout, &clean.git.top, clean.runtime());
                run.callers.clone().with(changes)
            }
            None => run.inheritance.borrow().clone(),
        };
        let mut command =
            run.command_in(&environment.with(checks::command::environment()), program);
        command.current_dir(dir).env("PWD", dir).env("PI_BG_CHECKOUT", checkout);
        self.turn.apply(&mut command);
        command
    }

    /// Why the checks have proved nothing, if they have not built what the work has changed.
    pub fn unbuilt(&self) -> Option<String> {
        let unbuilt: Vec<_> =
            self.clean.as_ref()?.unbuilt().iter().map(|it| it.display()).collect();
        (!unbuilt.is_empty()).then(|| {
            format!(
                "The work changes compiled sources, and no check has built {} again. \
                 The build must be one of the checks, or part of worktree_setup.",
                listed(&unbuilt)
            )
        })
    }

    /// The inner error says why there is no number.
    pub async fn measure(&mut self, subject: &Subject) -> Result<Result<f64, String>> {
        let check = self.suite.measure.as_ref().expect("the loop has a goal");
        if let Some(why) = self.prepare(subject).await? {
            return Ok(Err(why));
        }
        let reading = self.read(check).await?;
        let lines: Vec<_> = reading.output.lines().map(String::from).collect();
        let end = Excerpt::tail(&lines, Limit { lines: 10, bytes: 1000 }).text;
        Ok(match measure::last_number(&reading.output) {
            _ if !reading.is_green() => Err(format!("the measuring command failed: {end}")),
            Some(number) => Ok(number),
            None => Err(format!("the measuring command printed no number: {end}")),
        })
    }
}

pub fn contents(
    git: &Git,
    Subject { tree, base, .. }: Subject,
    work: Option<PathBuf>,
) -> Result<Contents> {
    let dependencies = definitions::dependencies(git, &tree)?;
    let are_changed = dependencies != definitions::dependencies(git, &git.tree_of(&base)?)?;
    let sources = COMPILED.map(|extension| format!("*.{extension}"));
    let changes = git.call(["diff-tree", "-r", &base, &tree, "--"]).args(sources).text()?;
    Ok(Contents {
        tree,
        base,
        dependencies,
        installed_in: work.filter(|work| are_changed && work.is_dir()),
        compiled_sources: (!changes.is_empty()).then(|| files::key(&changes)),
    })
}
