//! Choosing whose rules to read.

use std::path::Path;

use super::project::Project;
use super::{Permissions, Worker, claude, codex, copilot, gemini, opencode};
use crate::error::Result;
use crate::job::Task;

impl Permissions {
    /// For an agent that works in `dir`. It only reads, and may block.
    pub fn read(task: &Task, agent_dir: &Path, dir: &Path, scratch: &Path) -> Result<Self> {
        let read = match task.profile.backend() {
            "claude" => claude::read,
            "codex" => codex::read,
            "copilot" => copilot::read,
            "gemini" => gemini::read,
            "opencode" => opencode::read,
            _ => return Ok(Self::default()),
        };
        let capability = task.profile.capability.unwrap_or_default();
        read(&Worker { task, capability, project: Project::at(agent_dir, dir), scratch })
    }
}
