//! A job that is ready to be launched.

use crate::control::call::Call;
use crate::job::group::MergeState;
use crate::job::{MemberState, Plan, Workspace};
use crate::sys::environment;

pub struct Draft {
    pub plan: Plan,
    /// Holds what the job takes over from the job that it resumes or restarts. The launch fills in
    /// the rest.
    pub workspace: Workspace,
    pub warnings: Vec<String>,
    /// Its command, if that is running already.
    pub call: Option<Call>,
    /// A group's members and merged work, with what is done already.
    pub members: Vec<MemberState>,
    pub merged: Option<MergeState>,
    /// The changes that turn the caller's toolchain into that of the job that is being run again.
    pub toolchain: environment::Changes,
}

impl From<Plan> for Draft {
    fn from(plan: Plan) -> Self {
        Self {
            workspace: Workspace::planned(&plan),
            members: MemberState::of_named(&plan.kind),
            plan,
            warnings: Vec::new(),
            call: None,
            merged: None,
            toolchain: Vec::new(),
        }
    }
}

impl Draft {
    /// Gives a list its items.
    pub fn with_items(mut self, items: Vec<String>) -> Self {
        let queued = |(number, text)| MemberState::queued(number, None, text);
        self.members.extend((1..).zip(items).map(queued));
        self
    }
}
