//! Every vendor's rules in one form, and what they say of a tool call.

use std::path::{Path, PathBuf};

use fancy_regex::Regex;
use globset::GlobMatcher;
use serde::{Deserialize, Serialize};

use super::script;
use crate::guard::reading::only_reads;

/// From the mildest to the strictest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RuleVerdict {
    Allow,
    #[serde(alias = "ask_user")]
    Ask,
    Deny,
}

#[derive(Default)]
pub struct Call<'a> {
    /// The agent's own name for the tool.
    pub tool: &'a str,
    pub command: Option<&'a str>,
    pub paths: Vec<PathBuf>,
    /// The target of a tool that has neither a command nor paths, such as a URL.
    pub target: Option<&'a str>,
    /// Its arguments, as JSON.
    pub arguments: String,
}

#[derive(Clone)]
pub struct Rule {
    /// The names of the tools that it is about, with wildcards.
    pub tools: Vec<String>,
    pub subject: CallFilter,
    pub verdict: RuleVerdict,
    /// The rule as it is written, and where.
    pub source: String,
}

/// Which of a tool's calls a rule is about.
#[derive(Clone)]
pub enum CallFilter {
    Any,
    /// All but commands that only read.
    Changes,
    /// A simple command, an absolute path or a target.
    Text(Regex),
    Path(GlobMatcher),
    Arguments(Regex),
}

/// Lists of rules. In each list the last rule that matches decides, and the strictest list wins.
#[derive(Default)]
pub struct Rules(pub Vec<Vec<Rule>>);

impl Rules {
    /// The rule that forbids the call or requires approval for it, if there is one.
    pub fn against(&self, call: &Call) -> Option<&Rule> {
        let parts = parts(call);
        let deciding = self.0.iter().flat_map(|list| {
            parts.iter().filter_map(|part| list.iter().rfind(|rule| rule.matches(call, part)))
        });
        deciding.filter(|rule| rule.verdict != RuleVerdict::Allow).max_by_key(|rule| rule.verdict)
    }
}

/// Each of these is judged by itself. `None` stands for a call that does not say what it is aimed at.
fn parts(call: &Call) -> Vec<Option<String>> {
    let parts = match (call.command, call.target) {
        (Some(command), _) => script::commands(command),
        (None, Some(target)) => vec![target.to_owned()],
        (None, None) => call.paths.iter().map(|path| path.display().to_string()).collect(),
    };
    if parts.is_empty() { vec![None] } else { parts.into_iter().map(Some).collect() }
}

impl Rule {
    pub fn new(
        tools: &[&str],
        subject: CallFilter,
        verdict: RuleVerdict,
        words: &str,
        file: &Path,
    ) -> Self {
        let tools = tools.iter().map(|tool| tool.to_string()).collect();
        Self { tools, subject, verdict, source: format!("`{words}` in {}", file.display()) }
    }

    /// In doubt, a rule that restricts matches and one that allows does not.
    fn matches(&self, call: &Call, part: &Option<String>) -> bool {
        let restricts = self.verdict != RuleVerdict::Allow;
        let finds = |regex: &Regex, text: &str| regex.is_match(text).unwrap_or(restricts);
        if !self.tools.iter().any(|tool| fits(tool, call.tool)) {
            return false;
        }
        match (&self.subject, part) {
            (CallFilter::Any, _) => true,
            (CallFilter::Arguments(regex), _) => finds(regex, &call.arguments),
            (CallFilter::Changes, part) => {
                call.command.is_none() || !part.as_deref().is_some_and(only_reads)
            }
            (_, None) => restricts,
            (CallFilter::Path(glob), Some(path)) => {
                Path::new(path).ancestors().any(|path| glob.is_match(path))
            }
            (CallFilter::Text(regex), Some(command)) if restricts && call.command.is_some() => {
                finds(regex, command) || script::readings(command).iter().any(|it| finds(regex, it))
            }
            (CallFilter::Text(regex), Some(text)) => finds(regex, text),
        }
    }
}

/// Whether `name` fits a pattern of `wildcards`.
pub fn fits(pattern: &str, name: &str) -> bool {
    wildcards(pattern).is_match(name).unwrap_or(true)
}

/// `*` is any text and `?` any character. A last ` *` also matches a command with no arguments.
pub fn wildcards(pattern: &str) -> Regex {
    let (start, end) = pattern.strip_suffix(" *").map_or((pattern, ""), |start| (start, "( .*)?"));
    let start = fancy_regex::escape(start).replace(r"\*", ".*").replace(r"\?", ".");
    Regex::new(&format!("(?s)^{start}{end}$")).expect("it is escaped")
}

#[cfg(test)]
mod tests {
    use super::RuleVerdict::*;
    use super::*;

    fn list(rules: &[(&str, RuleVerdict)]) -> Vec<Rule> {
        let rule = |&(pattern, verdict): &(&str, RuleVerdict)| {
            Rule::new(
                &["bash"],
                CallFilter::Text(wildcards(pattern)),
                verdict,
                pattern,
                "f".as_ref(),
            )
        };
        rules.iter().map(rule).collect()
    }

    #[test]
    fn the_last_rule_decides_in_a_list_and_the_strictest_among_lists_and_commands() {
        let own = list(&[("git *", Ask), ("git log *", Allow), ("rm *", Deny)]);
        let rules = Rules(vec![own, list(&[("rm *", Allow), ("make *", Ask)])]);
        let verdict = |command| {
            let rule = rules.against(&Call { tool: "bash", command, ..Call::default() });
            rule.map_or(Allow, |rule| rule.verdict)
        };
        let commands = ["gitk", "git log", "git push", "git log; make", "make && env rm a"];
        assert_eq!(commands.map(|it| verdict(Some(it))), [Allow, Allow, Ask, Ask, Deny]);
        assert_eq!(verdict(None), Deny);
        assert!(rules.against(&Call { tool: "read", ..Call::default() }).is_none());
    }
}
