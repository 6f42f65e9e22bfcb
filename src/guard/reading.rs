//! Decides whether a shell command only reads. Some agents have no other way to look at a file, so
//! they may run such commands even if they may run nothing else. Any command that is not known to
//! be harmless is refused.

const READERS: [&str; 18] = [
    "cat", "head", "tail", "ls", "wc", "grep", "pwd", "cd", "echo", "nl", "cut", "tr", "stat",
    "du", "basename", "dirname", "which", "true",
];

pub fn only_reads(script: &str) -> bool {
    let script = script.replace(" 2>/dev/null", "").replace(" 2>&1", "");
    commands(&script).is_some_and(|all| {
        all.iter().all(|(text, has_glob)| {
            shlex::split(text).is_some_and(|words| is_reader(&words, *has_glob))
        })
    })
}

/// Each simple command, and whether the shell expands a pattern in it. `None` if the script uses
/// any other shell syntax.
fn commands(script: &str) -> Option<Vec<(String, bool)>> {
    let mut all = vec![(String::new(), false)];
    let mut quote = None;
    let mut chars = script.chars().peekable();
    while let Some(c) = chars.next() {
        let (text, has_glob) = all.last_mut()?;
        match (quote, c) {
            (Some(open), _) if c == open => quote = None,
            (Some('"'), '\\') if chars.peek().is_some_and(|next| !"$`\"\\\n".contains(*next)) => {}
            (None | Some('"'), '$' | '`' | '\\')
            | (None, '<' | '>' | '(' | ')' | '{' | '}' | '#') => return None,
            (None, '\'' | '"') => quote = Some(c),
            (None, '*' | '?' | '[') => *has_glob = true,
            (None, '&') if chars.next_if_eq(&'&').is_none() => return None,
            (None, '&' | '|' | ';' | '\n') => {
                all.push(Default::default());
                continue;
            }
            _ => {}
        }
        text.push(c);
    }
    quote.is_none().then_some(all)
}

fn is_reader(words: &[String], has_glob: bool) -> bool {
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    // A pattern could expand to a file whose name is one of these options.
    let lacks = |options: &[&str]| {
        !has_glob && words.iter().all(|word| options.iter().all(|option| !word.starts_with(option)))
    };
    let shell = |path: &str| {
        ["bash", "sh", "zsh"].contains(&path.trim_start_matches("/usr").trim_start_matches("/bin/"))
    };
    match words[..] {
        [] => true,
        [program, "-c" | "-lc", script] if shell(program) => only_reads(script),
        [program, ..] if READERS.contains(&program) => true,
        ["rg", ..] => lacks(&["--pre", "--hostname-bin"]),
        ["find", ..] => lacks(&["-exec", "-ok", "-delete", "-fprint", "-fls"]),
        ["sed", "-n", lines, ref files @ ..] => {
            let is_range = lines
                .strip_suffix('p')
                .is_some_and(|range| range.chars().all(|c| c.is_ascii_digit() || ",$".contains(c)));
            is_range && !has_glob && files.iter().all(|file| !file.starts_with('-'))
        }
        ["git", "status" | "log" | "diff" | "show" | "blame" | "ls-files", ..] => {
            lacks(&["--ou", "--ext"])
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn looking_is_told_from_all_else() {
        let looks = [
            "cat a",
            "ls *.rs | wc -l",
            "cd src && rg -n 'a|b > c' 2>/dev/null",
            "/bin/bash -c \"sed -n '1,9p' a\"",
            "find . -name '*.rs'",
            r#"grep "a\|b" c"#,
            "git diff HEAD",
        ];
        assert_eq!(looks.iter().find(|script| !only_reads(script)), None);
        let deeds = [
            "touch a",
            "cat a > b",
            "cat a; rm b",
            "cat a\nrm b",
            "echo $(rm a)",
            "echo \"`rm a`\"",
            "cat <(rm a)",
            "ls & rm a",
            "find . -delete",
            "find *",
            "sed -n 'w b' a",
            "sed -n 1p -i a",
            "rg --pre=rm a",
            "git diff --output=a",
            "git commit",
            "A=b ls",
            "./cat a",
            "bash -c 'rm a'",
            "echo 'a",
            "ls # '\nrm a # '",
        ];
        assert_eq!(deeds.iter().find(|script| only_reads(script)), None);
    }
}
