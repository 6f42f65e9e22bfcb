//! Why work has not landed, classified by who can fix it.

use crate::error::Error;
use crate::text::listed;

#[derive(Debug, Clone)]
pub enum Setback {
    /// The work conflicts with the branch in these files.
    Conflict(Vec<String>),
    /// These files of the work still have conflict markers.
    Markers(Vec<String>),
    /// A hook has rejected the commit's files.
    Hook(Error),
    /// A hook has rejected the commit's message.
    Message(Error),
    /// The person's uncommitted edits, or a git command of theirs, are in the way.
    Blocked(Error),
    /// The branch has moved since the landing was prepared.
    Moved,
    Other(Error),
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl Setback {
    /// `update` is the advice for a conflict, where an update can help.
    pub fn into_error(self, update: Option<String>) -> Error {
        match self {
            Self::Conflict(files) => {
                let by_hand = "`diff` shows the work, so that you can merge those by hand";
                let next = update.unwrap_or(by_hand.into());
                Error::failed(format!("the work conflicts in: {}", listed(&files)))
                    .hint(format!("nothing was changed; {next}"))
            }
            Self::Markers(files) => {
                Error::failed(format!("the work has conflict markers in: {}", listed(&files))).hint(
                    "nothing was changed; resolve them in the worktree, or set git's attribute \
                     conflict-marker-size for a file that is meant to have such lines",
                )
            }
            Self::Moved => {
                Error::failed("the checkout keeps changing").hint("nothing was changed; try again")
            }
            Self::Hook(error)
            | Self::Message(error)
            | Self::Blocked(error)
            | Self::Other(error) => error,
        }
    }
}
