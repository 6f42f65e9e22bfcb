//! A job that is ready to be launched.

use crate::control::call::Call;
use crate::job::{Item, MemberState, Plan, Workspace};

pub struct Draft {
    pub plan: Plan,
    /// With what it takes over from the job that it resumes or restarts. The launch makes the rest.
    pub workspace: Workspace,
    pub warnings: Vec<String>,
    /// Its command, if that is running already.
    pub call: Option<Call>,
    /// Its list or its members, with what is done of them already.
    pub items: Vec<Item>,
    pub members: Vec<MemberState>,
}

impl From<Plan> for Draft {
    fn from(plan: Plan) -> Self {
        Self {
            workspace: Workspace::planned(&plan),
            plan,
            warnings: Vec::new(),
            call: None,
            items: Vec::new(),
            members: Vec::new(),
        }
    }
}
