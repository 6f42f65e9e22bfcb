//! Turning a call's words into a verb, or into an error that says what to type instead.

use std::ffi::OsString;
use std::path::Path;

use clap::error::ContextValue::StyledStrs;
use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, FromArgMatches};

use super::args::{Cli, Verb, examples};
use super::print;

pub const QUOTE_SCRIPT: &str = "quote the script, as in bg_bash 'ls -l', or use bg_bash -- ls -l";

/// Through a link named `bg_VERB`, the command is `pi-bg VERB`.
pub fn expand_alias(mut words: Vec<OsString>) -> Vec<OsString> {
    let called = words.first().and_then(|word| Path::new(word).file_name()?.to_str());
    if let Some(verb) = called.and_then(|name| name.strip_prefix("bg_")).map(OsString::from) {
        words.splice(..1, ["pi-bg".into(), verb]);
    }
    words
}

pub fn verb(words: Vec<OsString>) -> Verb {
    let read =
        |cli: clap::Command| Cli::from_arg_matches_mut(&mut cli.try_get_matches_from(&words)?);
    // Only the help needs the examples.
    let cli = read(Cli::command()).or_else(|_| read(examples::add_to(Cli::command())));
    let cli = cli.unwrap_or_else(|mut error| {
        if words.get(1).is_some_and(|verb| verb == "bash") && is_unquoted_script(&error) {
            error.insert(ContextKind::Suggested, StyledStrs(vec![QUOTE_SCRIPT.into()]));
        }
        if error.use_stderr() {
            let text = error.to_string();
            let message = text.lines().next().unwrap_or_default().trim_start_matches("error: ");
            print::error_as_json(message, None, 2);
        }
        error.exit()
    });
    cli.verb
}

/// Whether clap took a script's own flags for ours, so that its advice would mislead.
fn is_unquoted_script(error: &clap::Error) -> bool {
    let has = |kind| error.get(kind).is_some();
    // For `bg_bash ls -l`, clap would suggest `ls -- -l`, which is refused too.
    let suggests_dashes = has(ContextKind::Suggested) && !has(ContextKind::SuggestedArg);
    // For `bg_bash make -j4`, clap would ask for --each.
    let asks_for_each = error.kind() == ErrorKind::MissingRequiredArgument
        && error.to_string().contains("--each <FILE>");
    suggests_dashes || asks_for_each
}
