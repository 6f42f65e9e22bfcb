//! Printing. Styles are dropped where the output is no terminal, or `NO_COLOR` is set.

use std::io::{self, Write};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use anstyle::{AnsiColor, Style};
use serde::Serialize;

use crate::control::Caller;
use crate::control::short_names::ShortNames;
use crate::error::{Context, Error, ErrorKind, Result};
use crate::text::clean;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

static HAS_REPLIED: AtomicBool = AtomicBool::new(false);

pub fn line(text: &str) -> Result<()> {
    written(writeln!(anstream::stdout().lock(), "{text}"))
}

/// Prints pi-bg's own text, with the names of jobs shortened.
pub fn prose(text: &str) -> Result<()> {
    line(&shortened(text))
}

pub fn shortened(text: &str) -> String {
    with_names(|names| names.in_text(text)).unwrap_or_else(|_| text.into())
}

/// Whatever `--parent` says, a name is shown as the next command in this shell would take it.
pub fn with_names<T>(show: impl FnOnce(&ShortNames) -> T) -> Result<T> {
    Ok(show(&ShortNames::new(&Caller::from_env()?)))
}

pub fn json(value: &impl Serialize) -> Result<()> {
    let mut json = serde_json::to_vec(value).cannot("encode the reply")?;
    json.push(b'\n');
    HAS_REPLIED.store(true, Relaxed);
    raw(&json)
}

pub fn raw(bytes: &[u8]) -> Result<()> {
    written(io::stdout().write_all(bytes))
}

/// Ignores a closed pipe, since a reader such as `head` may stop early.
fn written(result: io::Result<()>) -> Result<()> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.cannot("print"),
    }
}

pub fn error(error: &Error) {
    labelled("error", RED, &error.to_string());
    if let Some(text) = &error.hint {
        hint(text);
    }
}

pub fn exit_code(error: &Error) -> u8 {
    if error.kind == ErrorKind::Refused { 2 } else { 1 }
}

/// Prints the error as JSON under `--json`, unless a reply has been printed already.
pub fn error_as_json(message: &str, hint: Option<&str>, exit_code: u8) {
    let mut flags = std::env::args_os().take_while(|arg| arg != "--");
    if flags.any(|flag| flag == "--json") && !HAS_REPLIED.load(Relaxed) {
        _ = json(&error_value(message, hint, exit_code));
    }
}

pub fn error_value(message: &str, hint: Option<&str>, exit_code: u8) -> serde_json::Value {
    serde_json::json!({"error": {"message": message, "hint": hint, "exit_code": exit_code}})
}

pub fn warning(text: &str) {
    labelled("warning", YELLOW, text);
}

pub fn hint(text: &str) {
    labelled("hint", CYAN, text);
}

pub fn note(text: &str) {
    _ = writeln!(anstream::stderr(), "{}", clean(&shortened(text)));
}

fn labelled(label: &str, style: Style, text: &str) {
    let style = style.bold();
    // In one write, so that the lines of parallel launches do not mix.
    let mut line =
        anstream::AutoStream::new(Vec::new(), anstream::AutoStream::choice(&io::stderr()));
    _ = writeln!(line, "{style}{label}:{style:#} {}", clean(&shortened(text)));
    _ = io::stderr().write_all(&line.into_inner());
}
