//! Finds the simple commands in a shell script, for matching rules against. When in doubt, it finds
//! too many and not too few.

const KEYWORDS: [&str; 12] =
    ["if", "then", "elif", "else", "fi", "while", "until", "do", "done", "!", "{", "}"];
/// Programs that run the command in their arguments.
const RUNNERS: [&str; 14] = [
    "env", "sudo", "time", "timeout", "nice", "nohup", "stdbuf", "xargs", "command", "exec",
    "eval", "bash", "sh", "zsh",
];

/// Each command as it is written.
pub fn commands(script: &str) -> Vec<String> {
    let script = script.replace("\\\n", " ");
    let mut pieces = split(&script, true);
    // A stray quote in a comment or a here-document would hide the commands after it.
    if script.contains("<<") || (script.contains('#') && script.contains('\n')) {
        pieces.extend(split(&script, false));
    }
    let without_keywords = |piece: &String| {
        let words = piece.split_whitespace().skip_while(|word| KEYWORDS.contains(word));
        words.collect::<Vec<_>>().join(" ")
    };
    pieces.iter().map(without_keywords).filter(|command| !command.is_empty()).collect()
}

/// The other ways to read one of those commands: without its quotes, its variables and its program's
/// folder, and as whatever it would run in turn.
pub fn readings(command: &str) -> Vec<String> {
    let words = words(command);
    let Some(start) = words.iter().position(|word| !word.contains('=')) else { return Vec::new() };
    let from = |at: usize| {
        let program = words[at].rsplit('/').next().unwrap_or_default();
        [&[program.to_owned()], &words[at + 1..]].concat()
    };
    let mut all = vec![from(start).join(" ")];
    if RUNNERS.contains(&from(start)[0].as_str()) {
        for (at, word) in words.iter().enumerate().skip(start + 1) {
            all.push(from(at).join(" "));
            all.extend(commands(word));
        }
    }
    all
}

pub fn words(command: &str) -> Vec<String> {
    shlex::split(command).unwrap_or_else(|| command.split_whitespace().map(String::from).collect())
}

fn split(script: &str, heeds_quotes: bool) -> Vec<String> {
    let mut done = Vec::new();
    let mut text = String::new();
    let mut quote = None;
    // The commands that a substitution has interrupted, each with its open quote and its closing mark.
    let mut outer: Vec<(String, Option<char>, char)> = Vec::new();
    let mut chars = script.chars().peekable();
    while let Some(c) = chars.next() {
        let closes = quote.is_none() && outer.last().is_some_and(|(_, _, close)| *close == c);
        let opens = c == '`' || (c == '(' && (quote.is_none() || text.ends_with('$')));
        let redirects = c == '&' && (text.ends_with(['>', '<']) || chars.peek() == Some(&'>'));
        match (quote, c) {
            (Some(open), _) if c == open => {
                quote = None;
                text.push(c);
            }
            (Some('\''), _) => text.push(c),
            (_, '\\') => text.extend([c].into_iter().chain(chars.next())),
            _ if closes => {
                let (rest, open, _) = outer.pop().unwrap_or_default();
                done.push(std::mem::replace(&mut text, rest));
                quote = open;
            }
            _ if opens => {
                outer.push((
                    std::mem::take(&mut text),
                    quote.take(),
                    if c == '(' { ')' } else { c },
                ));
            }
            (None, '\'' | '"') if heeds_quotes => {
                quote = Some(c);
                text.push(c);
            }
            (None, ';' | '|' | '&' | '\n' | ')') if !redirects => {
                done.push(std::mem::take(&mut text))
            }
            _ => text.push(c),
        }
    }
    done.extend(outer.into_iter().map(|(text, ..)| text).chain([text]));
    done
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_is_split_at_its_operators_and_not_in_its_text() {
        assert_eq!(commands("a 2>&1 | b 'c; d' && (e)"), ["a 2>&1", "b 'c; d'", "e"]);
        assert_eq!(commands("if a; then b \"$(c; d) ; e\"; fi"), ["a", "c", "d", "b \"$ ; e\""]);
    }

    #[test]
    fn a_command_is_found_however_it_is_called() {
        for script in [
            "ls; rm a",
            "echo `rm a`",
            "A=b /bin/rm 'a'",
            "timeout 5 rm a",
            "bash -c 'ls && rm a'",
            "cat <<E\nit's\nE\nrm a",
            "for f in a; do rm \\\n a; done",
        ] {
            let mut all = commands(script).into_iter().flat_map(|command| readings(&command));
            assert!(all.any(|reading| reading == "rm a"), "{script}");
        }
    }
}
