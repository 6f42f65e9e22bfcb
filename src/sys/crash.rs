//! Crashes on demand, so that tests can reach every step between two durable writes.

/// With `PI_BG_CRASH=VERB:N`, a debug build that runs that verb is killed at its Nth point.
pub fn point() {
    #[cfg(debug_assertions)]
    {
        use std::sync::atomic::{AtomicU32, Ordering};

        use rustix::process::{Signal, getpid, kill_process};

        static PASSED: AtomicU32 = AtomicU32::new(0);
        let verb = std::env::args_os().nth(1).unwrap_or_default();
        let here = format!("{}:{}", verb.display(), PASSED.fetch_add(1, Ordering::Relaxed));
        if super::env("PI_BG_CRASH") == Some(here) {
            _ = kill_process(getpid(), Signal::KILL);
        }
    }
}
