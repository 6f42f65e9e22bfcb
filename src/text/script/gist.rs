//! What a script is about, at a glance: the program that it runs, and whose exit code it has.

use super::tokens::{Token, tokens};

/// Commands that only prepare for the next one.
const PREPARATIONS: [&str; 6] = ["cd", "set", "export", "source", ".", "umask"];

/// Words that only run the command after them.
const LAUNCHERS: [&str; 10] =
    ["env", "exec", "time", "nice", "nohup", "sudo", "npx", "uvx", "bunx", "timeout"];
const RUNNERS: [&str; 4] = ["uv", "poetry", "pipenv", "bundle"];

/// Programs that succeed whatever became of the command that feeds them.
const FILTERS: [&str; 11] =
    ["tail", "head", "tee", "cat", "grep", "sed", "awk", "sort", "uniq", "cut", "wc"];

/// The first command that does any work, from its program's own name up to its redirections.
pub fn first_command(script: &str) -> Option<String> {
    let tokens = tokens(script)?;
    let mut commands = tokens.split(|token| !token.is_word()).map(essence);
    let words =
        commands.find(|words| words.first().is_some_and(|it| !PREPARATIONS.contains(it)))?;
    Some(words.join(" "))
}

/// If the script ends in a pipe to a filter: the program whose exit code is lost, and the filter.
pub fn hidden_exit_code(script: &str) -> Option<(&str, &str)> {
    if script.contains("pipefail") {
        return None;
    }
    let tokens = tokens(script)?;
    let is_pipe = |token: &Token| ["|", "|&"].contains(&token.text);
    let mut pipelines = tokens.split(|token| !token.is_word() && !is_pipe(token));
    let mut stages = pipelines.rfind(|pipeline| !pipeline.is_empty())?.split(is_pipe).map(essence);
    let first = *stages.next()?.first()?;
    let last = *stages.next_back()?.first()?;
    let is_keyword = ["done", "fi", "esac", "}"].contains(&first);
    FILTERS.contains(&last).then_some((if is_keyword { "the script" } else { first }, last))
}

/// A simple command's words, without its variables, launchers and redirections.
fn essence<'a>(command: &[Token<'a>]) -> Vec<&'a str> {
    let is_redirection = |token: &Token| token.text.starts_with(['<', '>', '&']);
    let mut end = command.iter().position(is_redirection).unwrap_or(command.len());
    if let [.., number, arrow] = &command[..command.len().min(end + 1)]
        && is_redirection(arrow)
        && number.text.len() == 1
        && number.start + 1 == arrow.start
    {
        end -= 1;
    }
    let all: Vec<_> = command[..end].iter().map(|token| token.text).collect();
    let mut words = &all[..];
    loop {
        words = match words {
            [variable, rest @ ..] if is_assignment(variable) => rest,
            ["timeout", time, rest @ ..] if time.starts_with(|c: char| c.is_ascii_digit()) => rest,
            [launcher, next, ..] if LAUNCHERS.contains(launcher) && !next.starts_with('-') => {
                &words[1..]
            }
            [runner, "run" | "exec", _, ..] if RUNNERS.contains(runner) => &words[2..],
            [python, "-m", _, ..] if file_name(python).starts_with("python") => &words[2..],
            [program, rest @ ..] => return [&[file_name(program)], rest].concat(),
            [] => return Vec::new(),
        };
    }
}

fn is_assignment(word: &str) -> bool {
    word.split_once('=')
        .is_some_and(|(name, _)| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_command_is_found_behind_what_only_sets_it_up() {
        for (script, command) in [
            ("SLOW=1 .venv/bin/python -m pytest 2>&1", "pytest"),
            ("cd app && source .env; timeout 60 uv run pytest -x | tail", "pytest -x"),
            ("sleep 2 > log", "sleep 2"),
            ("./scripts/build.sh all", "build.sh all"),
            ("time", "time"),
        ] {
            assert_eq!(first_command(script).unwrap(), command);
        }
        assert_eq!(first_command("A=1"), None);
    }

    #[test]
    fn only_a_last_pipe_into_a_filter_hides_an_exit_code() {
        let script = "cd app && python -m pytest 2>&1 | grep -v ok | tail -5\n";
        assert_eq!(hidden_exit_code(script), Some(("pytest", "tail")));
        for script in
            ["tail f", "a | tail; b", "yes | make", "set -o pipefail; a | tail", "a '|' wc"]
        {
            assert_eq!(hidden_exit_code(script), None, "{script}");
        }
    }
}
