//! Finding the work that a bash script puts in the background as its last act.
//!
//! `for f in a b; do work $f & done` wants that work done, while `server & tests` has no more use for
//! the server. Their processes look alike once the shell has exited, so only the text can tell.

pub mod gist;
mod pipefail;
mod tokens;

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

pub use self::pipefail::with_pipefail;
use self::tokens::{MAX_DEPTH, Token, tokens};

const CLOSERS: [&str; 12] =
    ["then", "elif", "else", "fi", "do", "done", "esac", "}", ")", ";;", ";&", ";;&"];

/// What a loop does between its launches, to count, report or pace them.
const BOOKKEEPING: [&str; 13] = [
    "echo", "printf", "sleep", "wait", "read", "let", "shift", "test", "[", ":", "true",
    "continue", "break",
];

/// Gives the text of a shell script, by its path from where the commands start.
type Read<'a> = &'a dyn Fn(&Path) -> Option<String>;

/// If the script ends by starting work in the background, itself or in a script file that it runs,
/// returns the position at which those commands begin.
pub fn last_background_work(script: &str, read: Read) -> Option<usize> {
    let tokens = tokens(script)?;
    let mut parser = Parser::new(&tokens, read);
    let commands = parser.list()?;
    if !parser.tokens.is_empty() {
        return None;
    }
    let acts = commands.into_iter().rev().filter(|(_, act)| *act != Act::Nothing);
    acts.take_while(|(_, act)| *act == Act::Background).last().map(|(start, _)| start)
}

/// What a command does. For a command with branches, the greatest value among the branches counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Act {
    Nothing,
    Bookkeeping,
    Foreground,
    Background,
    /// It starts something in the background, and then goes on to use it.
    Serves,
}

struct Parser<'a> {
    tokens: &'a [Token<'a>],
    functions: HashMap<&'a str, Act>,
    depth: usize,
    /// How many loops are open.
    loops: usize,
    /// Where the `cd` commands so far have led.
    dir: PathBuf,
    read: Read<'a>,
    writers: Vec<Writer>,
}

/// A command that writes to a pipe.
struct Writer {
    place: Range<usize>,
    /// Whether its pipeline searches for errors, so that the pipeline's failure is the script's
    /// success.
    is_search: bool,
}

impl<'a> Parser<'a> {
    fn new(tokens: &'a [Token<'a>], read: Read<'a>) -> Self {
        Self {
            tokens,
            functions: HashMap::new(),
            depth: 0,
            loops: 0,
            dir: PathBuf::new(),
            read,
            writers: Vec::new(),
        }
    }

    fn next(&mut self) -> Option<&'a str> {
        self.tokens.split_off_first().map(|token| token.text)
    }

    fn eat(&mut self, any_of: &[&str]) -> bool {
        self.tokens.first().is_some_and(|token| any_of.contains(&token.text))
            && self.next().is_some()
    }

    fn skip_past(&mut self, text: &str) -> Option<()> {
        while self.next()? != text {}
        Some(())
    }

    fn then(&self, earlier: Act, later: Act) -> Act {
        match (earlier, later) {
            (Act::Background, Act::Foreground) => Act::Serves,
            (Act::Background, Act::Bookkeeping) if self.loops == 0 => Act::Serves,
            _ => earlier.max(later),
        }
    }

    /// The commands up to the end of their block, each with where it starts.
    fn list(&mut self) -> Option<Vec<(usize, Act)>> {
        let mut commands = Vec::new();
        loop {
            while self.eat(&[";", "\n"]) {}
            let start = match self.tokens.first() {
                Some(token) if !CLOSERS.contains(&token.text) => token.start,
                _ => return Some(commands),
            };
            let mut act = self.pipeline()?;
            while self.eat(&["&&", "||"]) {
                let later = self.pipeline()?;
                act = self.then(act, later);
            }
            commands.push((start, if self.eat(&["&"]) { Act::Background } else { act }));
        }
    }

    fn pipeline(&mut self) -> Option<Act> {
        let mut writers = Vec::new();
        let mut is_negated = false;
        let mut act = Act::Nothing;
        let reader = loop {
            while let Some(word @ ("\n" | "time" | "!")) = self.tokens.first().map(|it| it.text) {
                is_negated |= word == "!";
                self.next();
            }
            let first = *self.tokens.first()?;
            let later = self.command()?;
            act = self.then(act, later);
            let end = self.tokens.first().map(|token| token.start);
            if !self.eat(&["|", "|&"]) {
                break first.text;
            }
            writers.push(first.start..end?);
        };
        let mut rest = self.tokens.iter().map(|it| it.text).filter(|it| ![";", "\n"].contains(it));
        let is_condition = matches!(rest.next(), Some("then" | "do"))
            || matches!(self.tokens, [and, next, ..] if and.text == "&&" && ["exit", "false", "{"].contains(&next.text));
        let is_search =
            is_negated || is_condition && ["grep", "egrep", "fgrep", "rg"].contains(&reader);
        self.writers.extend(writers.into_iter().map(|place| Writer { place, is_search }));
        Some(act)
    }

    fn block(&mut self) -> Option<Act> {
        let acts = self.list()?.into_iter().map(|(_, act)| act);
        Some(acts.fold(Act::Nothing, |earlier, later| self.then(earlier, later)))
    }

    /// Blocks with any of `between` between them, up to `end`.
    fn blocks(&mut self, between: &[&str], end: &str) -> Option<Act> {
        let mut act = self.block()?;
        while self.eat(between) {
            act = act.max(self.block()?);
        }
        self.eat(&[end]).then_some(act)
    }

    fn command(&mut self) -> Option<Act> {
        self.depth += 1;
        (self.depth < MAX_DEPTH).then_some(())?;
        let act = match self.next()? {
            "{" => self.blocks(&[], "}")?,
            "(" => self.blocks(&[], ")")?,
            "if" => self.blocks(&["then", "elif", "else"], "fi")?,
            "for" | "select" => self.skip_past("do").and_then(|()| self.rest_of_loop())?,
            "while" | "until" => self.rest_of_loop()?,
            "case" => self.cases()?,
            "[[" => self.skip_past("]]").map(|()| Act::Bookkeeping)?,
            "function" => self.next().and_then(|name| self.function(name))?,
            name if self.eat(&["("]) => self.function(name)?,
            first => self.simple(first),
        };
        // Its arguments and redirections.
        let is_compound_end = |token: &Token| !token.is_word() || CLOSERS.contains(&token.text);
        while self.tokens.first().is_some_and(|token| !is_compound_end(token)) {
            self.next();
        }
        self.depth -= 1;
        Some(act)
    }

    fn rest_of_loop(&mut self) -> Option<Act> {
        self.loops += 1;
        let blocks = self.blocks(&["do"], "done")?;
        self.loops -= 1;
        Some(blocks)
    }

    fn cases(&mut self) -> Option<Act> {
        self.skip_past("in")?;
        let mut act = Act::Bookkeeping;
        loop {
            while self.eat(&["\n", ";;", ";&", ";;&"]) {}
            if self.eat(&["esac"]) {
                return Some(act);
            }
            self.skip_past(")")?;
            act = act.max(self.block()?);
        }
    }

    fn function(&mut self, name: &'a str) -> Option<Act> {
        if let [open, close, ..] = self.tokens
            && (open.text, close.text) == ("(", ")")
        {
            self.next();
        }
        self.eat(&[")"]);
        while self.eat(&["\n"]) {}
        let body = self.command()?;
        self.functions.insert(name, body);
        Some(Act::Bookkeeping)
    }

    fn simple(&mut self, first: &'a str) -> Act {
        let mut words = vec![first];
        while self.tokens.first().is_some_and(Token::is_word) {
            words.extend(self.next());
        }
        let only_computes = |word: &str| word.contains('=') || word.starts_with("((");
        let mut words = words.into_iter().skip_while(|word| only_computes(word));
        let Some(name) = words.next() else { return Act::Bookkeeping };
        let argument = words.find(|word| !word.starts_with('-')).unwrap_or_default();
        match name {
            _ if let Some(&act) = self.functions.get(name) => act,
            "disown" => Act::Nothing,
            "cd" => {
                self.dir.push(unquoted(argument));
                Act::Bookkeeping
            }
            _ if BOOKKEEPING.contains(&name) => Act::Bookkeeping,
            "bash" | "sh" if self.ends_in_background(argument) => Act::Background,
            _ if name.contains('/') && self.ends_in_background(name) => Act::Background,
            _ => Act::Foreground,
        }
    }

    /// A file's work can only be waited for as a whole, so one that also runs a server is left alone.
    fn ends_in_background(&self, file: &str) -> bool {
        let Some(text) = (self.read)(&self.dir.join(unquoted(file))) else { return false };
        let Some(tokens) = tokens(&text) else { return false };
        let mut parser = Parser::new(&tokens, &|_| None);
        parser.block() == Some(Act::Background) && parser.tokens.is_empty()
    }
}

fn unquoted(word: &str) -> String {
    word.replace(['\'', '"', '\\'], "")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(path: &Path) -> Option<String> {
        let name = path.strip_prefix(".").unwrap_or(path);
        let files = [("d/all", "for f in a; do work & done"), ("ci", "server & tests; report &")];
        files.iter().find(|(file, _)| name == Path::new(file)).map(|(_, text)| text.to_string())
    }

    #[test]
    fn the_last_background_work_is_found() {
        // `»` marks where it begins.
        let scripts = [
            "»a & b &",
            "make; »X=1 ./d/all a > log",
            "»cd 'd' && bash -e all",
            "server & ready; »for f in a b; do work $f & done",
            "»for ((i = 0; i < 3; i++)); do work & pids+=($!); echo done; done 2>&1 # go\n\n",
            "»ls | while read f; do work & if (( ++n & 4 )); then wait; fi; done < list",
            "cat <<-'E' >f\n\tit's ) &\n\tE\n»nohup work &> log & disown",
            "main() { a; b & }; function f { main; }\n»X=1 f \"$@\"",
            "x=\"$(case é in a) echo ')';; esac)${y:-\"}\"}\"; »(work &)",
            "»cd d && if [[ a && ( b ) ]]; then { work & } else other; fi",
            "»case $1 in\n a|b) work & ;;\n (*) ;;\nesac",
        ];
        for script in scripts {
            assert_eq!(
                last_background_work(&script.replace('»', ""), &read),
                script.find('»'),
                "{script}"
            );
        }
    }

    #[test]
    fn a_script_that_goes_on_in_the_foreground_has_none() {
        let scripts = [
            "server & tests",
            "d/all && tests",
            "./all",
            "./ci",
            "server & echo $! > pid",
            "a & b & wait",
            "{ server & tests; }",
            "for v in 1 2; do server & tests; kill $!; done",
            "start() { server & }; start; tests",
            "if a; then server & tests; else work & fi",
            "a && b 2>&1 |& c # &",
            "echo '&' \"&\" \\& $'\\'&' `a &`",
            "cat <<E\nwork &",
            "for f in a; do work &",
            &format!("{}a &", "( ".repeat(50_000)),
            &format!("{}a &", "\"$(".repeat(50_000)),
        ];
        for script in scripts {
            assert_eq!(last_background_work(script, &read), None, "{script}");
        }
    }
}
