//! Why a landing with checks has ended without the work on the branch.

use crate::checks::{self, Reading};
use crate::error::Error;
use crate::job::Name;
use crate::job::landing::Landing;
use crate::text::{Excerpt, Limit};
use crate::worktree::Setback;

const FAILING_OUTPUT: Limit = Limit { lines: 20, bytes: 1500 };

pub enum LandingFailure {
    /// Never `Blocked` or `Moved`, which only delay the landing.
    Setback(Setback),
    /// The checks do not pass on the result.
    Red { why: String, readings: Vec<Reading> },
}

impl<T: Into<Setback>> From<T> for LandingFailure {
    fn from(setback: T) -> Self {
        Self::Setback(setback.into())
    }
}

impl LandingFailure {
    pub fn to_error(&self, landing: &Landing, job: &Name) -> Error {
        let update = landing.how_to_update(job);
        match self {
            Self::Setback(setback) => setback.clone().into_error(update),
            Self::Red { why, readings } => {
                let first = checks::red(readings).next().map(|it| it.output.as_bytes());
                let said = Excerpt::of_output(first.unwrap_or_default(), FAILING_OUTPUT).text;
                Error::failed(format!("{why}\n{said}").trim_end())
                    .hint(format!("nothing was changed; {}", update.unwrap_or_default()))
            }
        }
    }
}
