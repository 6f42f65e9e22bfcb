//! Where an agent may write: in a worktree not to the checkout, and in a loop's sandbox to little
//! else than its own tree.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::Serialize;

use crate::error::{Context, Result};
use crate::job::{Profile, Worktree};
use crate::store::Store;
use crate::sys::confine::{Access, View};
use crate::sys::git::Git;
use crate::sys::{self, files};
use crate::worktree;

/// With these a fetch only adds a pack, and leaves the loose objects alone.
const FETCH_SETTINGS: &str = "'fetch.unpackLimit=1' 'maintenance.auto=false'";

/// The facts that decide where an agent may write.
pub struct Situation {
    pub store: Store,
    pub dir: PathBuf,
    /// The job's own. An agent that has none may still work in another job's.
    pub worktree: Option<Worktree>,
    pub profile: Profile,
    pub program: Vec<String>,
    pub is_sandboxed: bool,
    pub may_start_agents: bool,
}

#[derive(Default)]
pub struct Bounds {
    pub worktree: Option<Worktree>,
    /// For an agent in a worktree.
    pub fence: Option<Fence>,
    view: View,
    /// Whether the kernel holds the agent to the view.
    pub is_enforced: bool,
}

/// What lets a file tool refuse a path in the checkout, and name the right one.
#[derive(Clone, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Fence {
    worktree: String,
    /// Folders, each with whether it may be written. The last that holds a path decides.
    folders: Vec<(String, bool)>,
}

impl Bounds {
    pub fn of(agent: &Situation) -> Result<Self> {
        let worktree = agent.worktree.clone().or_else(|| worktree::containing(&agent.dir));
        let git = match &worktree {
            Some(tree) => Git::at(&tree.path),
            None if agent.is_sandboxed => Git::around(&agent.dir)?,
            None => return Ok(Self::default()),
        };
        let trees = worktree::all_trees(&git)?;
        let common = git.common_dir()?;
        let own_folders = agent.own_folders();
        let close_trees = |view: &mut View| {
            // These may lie in the checkout, as when the home directory is one.
            view.set(Access::Writable, &own_folders);
            if let Some(tree) = &worktree {
                view.set(Access::ReadOnly, trees.iter().chain([&tree.checkout]));
                let shared = tree.runtime.shared.iter().map(|path| tree.checkout.join(path));
                view.set(Access::Writable, shared);
            }
            view.set(Access::Writable, [&git.top]);
        };

        let mut view = View::default();
        view.set(Access::Writable, [std::env::temp_dir()]);
        close_trees(&mut view);
        let fence = worktree.is_some().then(|| Fence::new(&git.top, &view));
        if agent.is_sandboxed {
            let mut needed = [&own_folders[..], &trees].concat();
            needed.extend(agent.program.iter().map(PathBuf::from));
            needed.extend([sys::own_binary()?.into(), common.clone()]);
            view = View::sandbox(&needed);
            close_trees(&mut view);
        }
        view.set(Access::ReadOnly, [&git.top.join(".git"), &common]);
        if !agent.is_sandboxed {
            open_repository(&mut view, &git, &common, agent)?;
        }
        // A loop's agent that was promised a sandbox fails rather than goes without.
        let is_enforced = agent.is_sandboxed || view.try_out().is_ok();
        Ok(Self { worktree, fence, view, is_enforced })
    }

    pub fn apply(&self, command: &mut Command) -> Result<()> {
        if !self.is_enforced {
            return Ok(());
        }
        let given = sys::env("GIT_CONFIG_PARAMETERS").unwrap_or_default();
        command.env("GIT_CONFIG_PARAMETERS", format!("{given} {FETCH_SETTINGS}").trim_start());
        self.view.apply(command).cannot("confine the agent")
    }
}

impl Fence {
    fn new(worktree: &Path, view: &View) -> Self {
        let folder =
            |(path, access): (&Path, _)| (path.display().to_string(), access == Access::Writable);
        let folders = view.rules().into_iter().map(folder).collect();
        Self { worktree: worktree.display().to_string(), folders }
    }

    /// What to tell an agent that wants to write this file, unless it may. pi's companion does the same.
    pub fn refusal(&self, file: &Path) -> Option<String> {
        let real =
            |above: &Path| Some(above.canonicalize().ok()?.join(file.strip_prefix(above).ok()?));
        let file: PathBuf = file.ancestors().find_map(real)?.components().collect();
        let (folder, is_writable) =
            self.folders.iter().rfind(|(folder, _)| file.starts_with(folder))?;
        if *is_writable {
            return None;
        }
        let own = Path::new(&self.worktree).join(file.strip_prefix(folder).ok()?);
        let file = file.display();
        let own = own.display();
        Some(format!(
            "{file} is outside your worktree, and you cannot change it. Use {own} instead."
        ))
    }
}

impl Situation {
    /// Where pi-bg and the agent's program keep their state, such as a login.
    fn own_folders(&self) -> Vec<PathBuf> {
        const USUAL: [&str; 6] = [
            "~/.*",
            "~/.*.json",
            "~/.config/*",
            "~/.local/share/*",
            "~/.local/state/*",
            "~/.cache/*",
        ];
        let backend = self.profile.backend();
        let variables = ["HOME", "CONFIG_DIR"].map(|it| format!("{}_{it}", backend.to_uppercase()));
        let chosen = variables.iter().filter_map(|name| sys::env(name));
        let homes = USUAL.iter().map(|path| path.replace('*', backend)).chain(chosen);
        let ours = [self.store.agent_dir(), self.store.root()].map(Path::to_owned);
        homes.map(|path| files::expand_tilde(path.as_ref())).chain(ours).collect()
    }
}

/// Opens as much of the shared `.git` as the agent's work needs.
fn open_repository(view: &mut View, git: &Git, common: &Path, agent: &Situation) -> Result<()> {
    if !agent.profile.guards_git() {
        view.set(Access::Writable, [common]);
        return Ok(());
    }
    if agent.may_start_agents {
        // Its workers' worktrees need branches, and git locks those at the top of the folder.
        view.set(Access::Writable, [common]);
        view.set(Access::ReadOnly, ["HEAD", "index", "config", "hooks"].map(|it| common.join(it)));
        return Ok(());
    }
    // The guard lets it fetch, which adds to these folders. What they hold now stays.
    for growing in [common.join("objects/pack"), common.join("refs/tags"), git.git_dir()?] {
        let entries = fs::read_dir(&growing).into_iter().flatten().flatten();
        let held = entries.map(|entry| entry.path()).filter(|path| !path.ends_with("FETCH_HEAD"));
        view.set(Access::ReadOnly, held);
        view.set(Access::Writable, [growing]);
    }
    let remotes = ["refs/remotes", "logs/refs/remotes"].map(|name| common.join(name));
    remotes.iter().for_each(|dir| _ = fs::create_dir_all(dir));
    view.set(Access::Writable, remotes);
    // Even to compare a file, git-lfs stores it.
    view.set(Access::Writable, [common.join("lfs")]);
    Ok(())
}
