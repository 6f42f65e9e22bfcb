//! Keeping an agent's process down while a person has its conversation.

use tokio::sync::watch;

#[derive(Default)]
pub struct Pause {
    is_wanted: watch::Sender<bool>,
    /// Whether the agent is between two attempts, so that nothing writes to its conversation.
    is_down: watch::Sender<bool>,
}

impl Pause {
    /// Returns once the agent's process has ended. It does not start again before `lift`.
    pub async fn request(&self) {
        self.is_wanted.send_replace(true);
        _ = self.is_down.subscribe().wait_for(|&is_down| is_down).await;
    }

    pub fn lift(&self) {
        self.is_wanted.send_replace(false);
    }

    pub(super) fn is_wanted(&self) -> bool {
        *self.is_wanted.borrow()
    }

    pub(super) async fn wanted(&self) {
        _ = self.is_wanted.subscribe().wait_for(|&is_wanted| is_wanted).await;
    }

    pub(super) async fn lifted(&self) {
        _ = self.is_wanted.subscribe().wait_for(|&is_wanted| !is_wanted).await;
    }

    pub(super) fn set_down(&self, is_down: bool) {
        self.is_down.send_replace(is_down);
    }
}
