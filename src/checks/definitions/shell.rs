//! Splits a shell script into its simple commands. It only has to find which programs and files a
//! script names, so it expands nothing and never fails.

use std::mem::take;

#[derive(Debug, Default, PartialEq)]
pub struct Simple {
    pub words: Vec<String>,
    /// Its output goes to another command or to a file, and so its exit code is not all that counts.
    pub is_read: bool,
}

pub fn split(script: &str) -> Vec<Simple> {
    let mut all = Vec::new();
    let mut command = Simple::default();
    let mut word = String::new();
    let mut chars = script.chars().chain(['\n']).peekable();
    while let Some(c) = chars.next() {
        match c {
            '\\' => word.extend(chars.next().filter(|&next| next != '\n')),
            '\'' | '"' => word.extend(chars.by_ref().take_while(|&next| next != c)),
            '&' if chars.peek() == Some(&'>') => {}
            '#' if word.is_empty() => while chars.next_if(|&next| next != '\n').is_some() {},
            ' ' | '\t' | '\r' | '<' | '>' | '\n' | ';' | '&' | '|' | '(' | ')' | '`' => {
                let opens_output = c == '`' || c == '(' && word.ends_with('$');
                let is_stderr = word == "2" && c == '>';
                if !word.is_empty() {
                    command.words.push(take(&mut word));
                }
                match c {
                    '>' => command.is_read |= chars.next_if_eq(&'&').is_none() && !is_stderr,
                    '|' => command.is_read |= chars.next_if_eq(&'|').is_none(),
                    _ => {}
                }
                if !" \t\r<>".contains(c) {
                    all.push(take(&mut command));
                    command.is_read = opens_output;
                }
            }
            _ => word.push(c),
        }
    }
    all.retain(|command| !command.words.is_empty());
    all
}

/// Strips assignments, keywords, and programs that only start another, to leave the real command.
pub fn unwrapped(mut words: &[String]) -> &[String] {
    const WRAPPERS: [&str; 23] = [
        "if",
        "then",
        "else",
        "elif",
        "do",
        "while",
        "until",
        "!",
        "{",
        "exec",
        "command",
        "env",
        "time",
        "timeout",
        "nice",
        "xvfb-run",
        "npx",
        "bunx",
        "uvx",
        "cross-env",
        "c8",
        "nyc",
        "xargs",
    ];
    const WITH_VALUE: [&str; 6] = ["--with", "--group", "--extra", "--python", "--package", "-u"];
    loop {
        let first: Vec<_> = words.iter().take(2).map(String::as_str).collect();
        let skipped = match first[..] {
            ["uv" | "poetry" | "pdm" | "pipenv" | "hatch" | "coverage", "run"] => 2,
            ["npm" | "pnpm" | "yarn" | "bundle", "exec"] => 2,
            [option, _] if WITH_VALUE.contains(&option) => 2,
            [word, ..] if WRAPPERS.contains(&word) || word.contains('=') => 1,
            [word, ..] if word.starts_with(|c: char| c == '-' || c.is_ascii_digit()) => 1,
            _ => return words,
        };
        words = &words[skipped..];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_are_found_behind_quotes_comments_and_wrappers() {
        let script = "# it's a check\nif A=1 timeout 5s uv run pytest 'a b' 2>&1; then\n\
                      x=$(./app) || ./b \\\n c | grep ok; fi";
        let shown = |command: &Simple| {
            unwrapped(&command.words).join(",") + if command.is_read { ">" } else { "" }
        };
        let found: Vec<_> = split(script).iter().map(shown).filter(|it| !it.is_empty()).collect();
        assert_eq!(found, ["pytest,a b,2,1", "./app>", "./b,c>", "grep,ok", "fi"]);
    }
}
