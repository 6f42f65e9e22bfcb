//! A job that is ready to be launched.

use crate::job::{Plan, Workspace};

pub struct Draft {
    pub plan: Plan,
    /// With what it takes over from the job that it resumes or restarts. The launch makes the rest.
    pub workspace: Workspace,
    pub warnings: Vec<String>,
}

impl From<Plan> for Draft {
    fn from(plan: Plan) -> Self {
        Self { workspace: Workspace::planned(&plan), plan, warnings: Vec::new() }
    }
}
