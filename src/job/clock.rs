//! Comparing stored times with the present, although the clock may have been set in between.

use serde::{Deserialize, Serialize};

use super::Millis;

/// A smaller difference is drift, or the time between reading the two clocks.
const LEAST_STEP: Millis = 2000;

/// How the clock was set at some moment. Within one boot, `booted_at` moves by as much as the
/// clock is stepped.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Clock {
    /// Empty where the system does not say.
    pub boot: String,
    pub booted_at: Millis,
}

impl Clock {
    /// What this clock would have shown when the clock `then` showed `time`.
    pub fn translate(&self, time: Millis, then: Option<&Self>) -> Millis {
        let Some(then) = then else { return time };
        let step = self.booted_at.saturating_sub(then.booted_at);
        let is_same_boot = !self.boot.is_empty() && self.boot == then.boot;
        if is_same_boot && step.saturating_abs() >= LEAST_STEP {
            time.saturating_add(step)
        } else {
            time
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_is_known_only_within_one_boot() {
        let clock = |boot: &str, booted_at| Clock { boot: boot.into(), booted_at };
        let now = clock("a", 10_000);
        let thens = [clock("a", 4000), clock("a", 15_000), clock("a", 10_001), clock("b", 0)];
        let times = thens.map(|then| now.translate(20_000, Some(&then)));
        assert_eq!(times, [26_000, 15_000, 20_000, 20_000]);
    }
}
