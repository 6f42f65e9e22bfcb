//! Cutting a bash script into words and control operators. Every step gives `None` for text that it
//! cannot follow.

use std::ops::Range;

/// Longest first. Those that redirect count as words.
const OPERATORS: [&str; 23] = [
    "<<<", "<<-", "&>>", ";;&", "&&", "||", "|&", ";;", ";&", "<<", "&>", ">&", "<&", ">>", ">|",
    "&", ";", "|", "(", ")", "<", ">", "\n",
];

/// How deeply a script may nest, which bounds the stack.
pub const MAX_DEPTH: usize = 100;

#[derive(Clone, Copy)]
pub struct Token<'a> {
    pub start: usize,
    /// With its quotes, so that a quoted word is never taken for a keyword.
    pub text: &'a str,
}

impl Token<'_> {
    pub fn is_word(&self) -> bool {
        !OPERATORS.contains(&self.text) || self.text.contains(['<', '>'])
    }
}

pub fn tokens(script: &str) -> Option<Vec<Token<'_>>> {
    read(script).map(|(tokens, _)| tokens)
}

/// Where the commands of each `$(…)` stand, at any depth.
pub fn substitutions(script: &str) -> Vec<Range<usize>> {
    read(script).map(|(_, lexer)| lexer.substitutions).unwrap_or_default()
}

fn read(script: &str) -> Option<(Vec<Token<'_>>, Lexer<'_>)> {
    let mut lexer = Lexer { script, ..Lexer::default() };
    let mut tokens = Vec::new();
    while let token = lexer.token()?
        && !token.text.is_empty()
    {
        tokens.push(token);
    }
    lexer.here_documents.is_empty().then_some((tokens, lexer))
}

#[derive(Default)]
struct Lexer<'a> {
    script: &'a str,
    at: usize,
    depth: usize,
    /// The last lines of those that begin after the next newline, and whether tabs may indent them.
    here_documents: Vec<(String, bool)>,
    substitutions: Vec<Range<usize>>,
}

impl<'a> Lexer<'a> {
    fn rest(&self) -> &'a str {
        &self.script[self.at..]
    }

    fn eat(&mut self, text: &str) -> bool {
        let is_next = self.rest().starts_with(text);
        if is_next {
            self.at += text.len();
        }
        is_next
    }

    fn next_char(&mut self) -> Option<char> {
        let next = self.rest().chars().next()?;
        self.at += next.len_utf8();
        Some(next)
    }

    fn rest_of_line(&mut self) -> &'a str {
        let line = self.rest().split('\n').next().unwrap_or_default();
        self.at += line.len();
        line
    }

    /// The next one, which is empty at the end.
    fn token(&mut self) -> Option<Token<'a>> {
        while self.eat(" ") || self.eat("\t") || self.eat("\\\n") {}
        if self.eat("#") {
            self.rest_of_line();
        }
        let start = self.at;
        if self.eat("((") {
            self.arithmetic()?;
        } else if self.eat("<(") || self.eat(">(") {
            self.nested(Self::commands)?;
        } else if !OPERATORS.iter().any(|operator| self.eat(operator)) {
            self.word()?;
        }
        let text = &self.script[start..self.at];
        match text {
            "<<" | "<<-" => {
                let last_line = self.token()?.text.replace(['\'', '"', '\\'], "");
                self.here_documents.push((last_line, text == "<<-"));
            }
            "\n" => self.skip_here_documents()?,
            _ => {}
        }
        Some(Token { start, text })
    }

    fn skip_here_documents(&mut self) -> Option<()> {
        for (last_line, is_indented) in std::mem::take(&mut self.here_documents) {
            loop {
                let line = self.rest_of_line();
                let line = if is_indented { line.trim_start_matches('\t') } else { line };
                let has_more = self.eat("\n");
                if line == last_line {
                    break;
                }
                has_more.then_some(())?;
            }
        }
        Some(())
    }

    fn word(&mut self) -> Option<()> {
        while self.rest().starts_with(|c| !" \t\n&;|()<>".contains(c)) {
            // An array, or an extended glob.
            if ["=(", "@(", "*(", "?(", "+(", "!("].iter().any(|opening| self.eat(opening)) {
                self.nested(Self::commands)?;
            } else {
                self.piece(false)?;
            }
        }
        Some(())
    }

    /// One character of a word, or all of a quotation or an expansion.
    fn piece(&mut self, is_quoted: bool) -> Option<()> {
        match self.next_char()? {
            '\\' => self.next_char().map(drop),
            '`' => self.escaped_until("`"),
            '"' => self.nested(|lexer| lexer.pieces_until("\"", true)),
            '\'' if !is_quoted => self.rest().find('\'').map(|length| self.at += length + 1),
            '$' if !is_quoted && self.eat("'") => self.escaped_until("'"),
            '$' if self.eat("((") => self.arithmetic(),
            '$' if self.eat("(") => {
                let start = self.at;
                self.nested(Self::commands).map(|()| self.substitutions.push(start..self.at - 1))
            }
            '$' if self.eat("{") => self.nested(|lexer| lexer.pieces_until("}", is_quoted)),
            _ => Some(()),
        }
    }

    fn pieces_until(&mut self, end: &str, is_quoted: bool) -> Option<()> {
        while !self.eat(end) {
            self.piece(is_quoted)?;
        }
        Some(())
    }

    fn escaped_until(&mut self, end: &str) -> Option<()> {
        while !self.eat(end) {
            self.eat("\\");
            self.next_char()?;
        }
        Some(())
    }

    fn arithmetic(&mut self) -> Option<()> {
        let mut open = 2;
        while open > 0 {
            match self.next_char()? {
                '(' => open += 1,
                ')' => open -= 1,
                _ => {}
            }
        }
        Some(())
    }

    /// Up to the `)` that closes them.
    fn commands(&mut self) -> Option<()> {
        let mut open_cases = 0;
        loop {
            match self.token()?.text {
                "" => return None,
                "case" => open_cases += 1,
                "esac" => open_cases -= 1,
                "(" => self.nested(Self::commands)?,
                ")" if open_cases <= 0 => return Some(()),
                _ => {}
            }
        }
    }

    fn nested(&mut self, read: impl FnOnce(&mut Self) -> Option<()>) -> Option<()> {
        self.depth += 1;
        (self.depth < MAX_DEPTH).then_some(())?;
        read(self).map(|()| self.depth -= 1)
    }
}
