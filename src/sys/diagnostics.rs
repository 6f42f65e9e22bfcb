//! The diagnostic log, which `PI_BG_LOG=debug` turns on. While it is off, an event costs one
//! comparison.
//!
//! No event has the environment, a command, a prompt or a job's output. An error can quote another
//! program, though, so the values of variables that look like secrets are blanked as well.

use std::io::{self, Write};
use std::path::PathBuf;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::files;

const SECRET_WORDS: [&str; 6] = ["KEY", "TOKEN", "SECRET", "PASS", "CREDENTIAL", "AUTH"];
const MIN_SECRET_BYTES: usize = 6;

pub fn start(file: PathBuf) {
    let Some(level) = super::env("PI_BG_LOG") else { return };
    // Only our own events: the protocols' libraries would log whole messages.
    let ours = Targets::new().with_target("pi_bg", level.parse().unwrap_or(LevelFilter::DEBUG));
    let lines = tracing_subscriber::fmt::layer().with_writer(move || Log(file.clone()));
    // This fails only if the log is on already.
    _ = tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(lines).with(ours),
    );
}

/// Each event is one write, appended, so that processes can share the file.
struct Log(PathBuf);

impl Write for Log {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let mut line = format!("[{}] {}", std::process::id(), String::from_utf8_lossy(event));
        for (name, value) in std::env::vars_os() {
            let name = name.to_string_lossy().to_uppercase();
            let value = value.to_string_lossy();
            if value.len() >= MIN_SECRET_BYTES
                && SECRET_WORDS.iter().any(|word| name.contains(word))
            {
                line = line.replace(&*value, "[secret]");
            }
        }
        files::append(&self.0, line.as_bytes()).map(|()| event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
