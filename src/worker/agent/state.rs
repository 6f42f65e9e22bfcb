//! What lasts from one of an agent's attempts to the next.

use super::answer::Answer;
use super::ending::Ending;
use super::limits::TurnLimits;
use super::messages::Messages;
use super::repeats::Repeats;
use super::transcript::Transcript;
use crate::job::Profile;
use crate::worker::Run;

pub struct AgentState<'a> {
    pub run: &'a Run,
    pub profile: &'a Profile,
    pub messages: &'a Messages,
    pub transcript: Transcript<'a>,
    pub answer: Answer,
    pub limits: TurnLimits,
    pub ending: Ending,
    pub repeats: Repeats,
    pub last_message_id: u64,
    /// What the next attempt begins with, if it follows an interruption and not an error.
    pub reopening: Option<String>,
}
