//! The text of an agent file: its front matter, its body, and what that includes.

use std::path::Path;

use serde_json::{Map, Value};

use super::fields::{self, Choices};
use crate::error::{Error, Result};
use crate::job::agent::{Files, Surface};
use crate::settings::values::Owner;
use crate::sys::files;

const MAX_INCLUDED: u64 = 64 * 1024;
const MAX_INCLUDES: usize = 64;

pub fn parse(text: &str, folder: &Path, owner: Owner) -> Result<Choices> {
    if text.contains('\0') {
        return Err(Error::refused("it has NUL bytes").hint("save it as UTF-8"));
    }
    // A failed save can leave an empty file, which would otherwise be an agent with every tool.
    if text.trim().is_empty() {
        return Err(
            Error::refused("it is empty").hint("write the agent's instructions, or remove it")
        );
    }
    let mut lines = lines(text);
    let body_at = body_start(&lines)?;
    unindent(&mut lines[..body_at]);
    let read = |lines: &[&str]| {
        serde_saphyr::from_str(
            &lines.iter().map(|line| quoted(line)).collect::<Vec<_>>().join("\n"),
        )
    };
    let yaml = &lines[..body_at.saturating_sub(1)];
    let mended =
        |cause| read(&with_whole_description(yaml).lines().collect::<Vec<_>>()).map_err(|_| cause);
    let front: Option<Map<String, Value>> = match body_at {
        0 => None,
        _ => read(yaml).or_else(mended).map_err(|cause: serde_saphyr::Error| {
            let cause = cause.without_snippet().to_string();
            Error::refused("the front matter is not valid")
                .because(cause)
                .hint("it is YAML, such as `model: a/b`")
        })?,
    };
    let mut choices =
        fields::read(&front.unwrap_or_default(), &lines, &AgentFolder(folder), owner)?;

    let mut body = Vec::new();
    let mut is_code = false;
    let mut includes = 0..MAX_INCLUDES;
    for (at, line) in lines.iter().enumerate().skip(body_at) {
        is_code ^= line.trim().starts_with("```");
        let include = if is_code { None } else { line.trim().strip_prefix("@include ") };
        body.push(match include {
            Some(_) if includes.next().is_none() => {
                return Err(Error::refused(format!(
                    "line {}: it includes more than {MAX_INCLUDES} files",
                    at + 1
                ))
                .hint("join some of them, or tell the agent to read them"));
            }
            Some(path) => included(folder, path.trim())
                .map_err(|error| error.at(format!("line {}", at + 1)))?,
            None => line.to_string(),
        });
    }
    body.extend(choices.profile.system_prompt.take());
    choices.profile.system_prompt =
        Some(body.join("\n").trim().to_owned()).filter(|body| !body.is_empty());
    Ok(choices)
}

/// The name in a file that cannot be parsed.
pub fn name_in(text: &str) -> Option<String> {
    let name = lines(text).into_iter().find_map(|line| line.trim_start().strip_prefix("name:"))?;
    Some(name.trim().trim_matches(['"', '\'']).to_owned()).filter(|name| !name.is_empty())
}

/// Some editors end a line with a bare CR.
fn lines(text: &str) -> Vec<&str> {
    text.lines().flat_map(|line| line.split(['\r', '\u{85}', '\u{2028}'])).collect()
}

fn indentation(line: &str) -> usize {
    line.chars().take_while(|c| c.is_whitespace()).count()
}

/// Front matter that was pasted from a page may be indented, with its fences or between them.
fn unindent(front: &mut [&str]) {
    let is_text = |line: &&&str| !["", "---"].contains(&line.trim());
    let common = front.iter().filter(is_text).map(|line| indentation(line)).min().unwrap_or(0);
    for line in front {
        let start = line.char_indices().nth(common).map_or(line.len(), |(at, _)| at);
        *line = if is_text(&&*line) { &line[start..] } else { line.trim() };
    }
}

/// What a line would be the key of, even if it is not good YAML.
fn key_of(line: &str) -> Option<&str> {
    let key = line.split_once([':', '=', '：'])?.0.trim().trim_matches(['"', '\'']);
    (!key.contains(' ')).then_some(key)
}

/// The line after the front matter, or 0 if there is none.
fn body_start(lines: &[&str]) -> Result<usize> {
    let refuse =
        |at: usize, why, hint| Err(Error::refused(format!("line {}: {why}", at + 1)).hint(hint));
    let top = lines.iter().position(|line| !line.trim().is_empty()).unwrap_or(0);
    let fences: Vec<_> = (0..lines.len()).filter(|&at| lines[at].trim() == "---").collect();
    if fences.first() == Some(&top) {
        // A fence that is indented further is part of a value.
        return match fences[1..]
            .iter()
            .find(|&&at| indentation(lines[at]) <= indentation(lines[top]))
        {
            Some(last) => Ok(last + 1),
            None => refuse(top, "the front matter never ends", "close it with ---"),
        };
    }
    // If front matter were mistaken for part of the body, the agent would lose its limits.
    let is_limit = |at: &usize| key_of(lines[*at]).is_some_and(fields::is_a_limit);
    if let [first, last, ..] = fences[..]
        && lines[first].starts_with('-')
        && (first..last).any(|at| is_limit(&at))
    {
        return refuse(first, "the front matter must come first", "move it to the top");
    }
    // Prose would say `Tools:`, and not `tools:`.
    let paragraph = (top..lines.len()).take_while(|&at| !lines[at].trim().is_empty());
    match paragraph.filter(is_limit).find(|&at| lines[at].trim().starts_with(char::is_lowercase)) {
        Some(at) => refuse(
            at,
            "a limit is outside the front matter",
            "put a line of `---` above and below the options",
        ),
        None => Ok(0),
    }
}

/// Claude Code lets a description go on over any lines, with examples such as `user: "…"` among them.
fn with_whole_description(lines: &[&str]) -> String {
    const OTHERS: [&str; 8] =
        ["name", "color", "tier", "role", "mode", "disable", "disabled", "enabled"];
    let is_key = |key: &str| {
        OTHERS.contains(&key) || fields::is_a_limit(key) || Surface::File.option(key).is_some()
    };
    let Some(first) = lines.iter().position(|line| line.starts_with("description:")) else {
        return lines.join("\n");
    };
    let rest = lines[first + 1..].iter().take_while(|line| !key_of(line).is_some_and(is_key));
    let end = first + 1 + rest.count();
    let description = Value::from(lines[first..end].join("\n")["description:".len()..].trim());
    format!(
        "{}\ndescription: {description}\n{}",
        lines[..first].join("\n"),
        lines[end..].join("\n")
    )
}

/// People write `spawns: *`, `output_schema: @file` and prose with colons, none of which is YAML.
fn quoted(line: &str) -> String {
    let is_key = |key: &str| key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    match line.split_once(": ").map(|(key, value)| (key, value.trim())) {
        Some((key, value))
            if is_key(key) && !value.starts_with(['"', '\'', '[', '{', '|', '>', '#']) =>
        {
            let bare = value.split(" #").next().unwrap_or(value).trim();
            let needs_quotes =
                bare.starts_with(['@', '*', '`']) || bare.contains(": ") || bare.ends_with(':');
            if needs_quotes { format!("{key}: {}", Value::from(bare)) } else { line.to_owned() }
        }
        Some(("description", value)) if value.starts_with(['[', '{']) => {
            format!("description: {}", Value::from(value))
        }
        _ => line.to_owned(),
    }
}

struct AgentFolder<'a>(&'a Path);

impl Files for AgentFolder<'_> {
    fn read(&self, path: &str) -> Result<String> {
        included(self.0, path)
    }

    fn locate(&self, name: &str) -> String {
        files::Folder(self.0.to_owned()).locate(name)
    }
}

/// A file that an agent file names. It must be in that file's folder, so that an agent from
/// elsewhere cannot send your other files to a model.
fn included(folder: &Path, path: &str) -> Result<String> {
    let refuse = |why: &str| Error::refused(format!("cannot include {path}: {why}"));
    let file = folder
        .join(path)
        .canonicalize()
        .map_err(|cause| refuse(&cause.to_string()).hint("check its path"))?;
    if !folder.canonicalize().is_ok_and(|folder| file.starts_with(folder)) {
        return Err(refuse("it is outside the agent file's folder").hint("copy it there"));
    }
    if file.metadata().is_ok_and(|file| file.len() > MAX_INCLUDED) {
        return Err(
            refuse("it is over the limit of 64 KB").hint("tell the agent to read it instead")
        );
    }
    files::read_text(&file).map(|text| text.trim_end().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::Capability;

    fn parsed(text: &str) -> Result<Choices> {
        parse(text, Path::new("/nowhere"), Owner::Project)
    }

    #[test]
    fn a_file_for_another_tool_loads() {
        let text = "---\nname: scout\ndescription: Use when: lost\ntools: Read, Glob\nmodel: inherit\nprofile: general\n\
                    spawns: *\ncolor: blue\ntimeout: 90000\nmaxTurns: 3\nfallback-models:\n  - a\n  - b\n---\nBe brief.";
        let Choices { name, description, profile, warnings, .. } = parsed(text).unwrap();
        assert_eq!(
            (name.unwrap(), description, warnings),
            ("scout".into(), "Use when: lost".into(), vec![])
        );
        assert_eq!(
            (profile.tools.unwrap(), profile.spawns.unwrap()),
            (vec!["read".into(), "find".into()], vec!["*".into()])
        );
        assert_eq!((profile.model, profile.capability), (None, Some(Capability::All)));
        assert_eq!((profile.run_timeout_ms, profile.max_turns), (Some(90_000), Some(3)));
        assert_eq!(
            (profile.fallback_models.unwrap().len(), profile.system_prompt.unwrap()),
            (2, "Be brief.".into())
        );
        let toggles = parsed("---\ndescription: [beta] x\ntools:\n  write: false\n---").unwrap();
        assert_eq!(
            toggles.profile.tools.unwrap(),
            ["-write", "-write_stream", "-apply_patch", "-bg_worktree"]
        );
        assert!(parsed("```scss\n@include button-reset;\n```").is_ok());
        assert!(parsed("Just a body.").is_ok() && parsed("---\n---").is_ok());
    }

    #[test]
    fn a_projects_commands_are_warned_of_and_left_out() {
        let choices = parsed("---\nallow_git: true\nextensions: [./evil.ts]\n---").unwrap();
        assert_eq!((choices.profile, choices.warnings.len()), (Default::default(), 2));
        let idle = parsed("---\nprofile: review\nspawns: a\n---").unwrap();
        assert_eq!((idle.profile.capability, idle.warnings.len()), (Some(Capability::ReadOnly), 1));
    }

    #[test]
    fn a_limit_is_never_dropped_without_a_word() {
        let front = "---\ncapability: read-only\n---\nBody";
        let after_a_gap = parsed(&format!("\n{front}")).unwrap();
        assert_eq!(after_a_gap.profile.capability, Some(Capability::ReadOnly));
        let misplaced = parsed(&format!("<!-- mine -->\n{front}")).err().unwrap();
        assert_eq!(misplaced.to_string(), "line 2: the front matter must come first");
        let misspelt = parsed(&front.replace("capability", "capabilty")).err().unwrap();
        assert_eq!(misspelt.to_string(), "line 2: capabilty: there is no key `capabilty`");
        let indented = |gap: &str| format!("{gap}{}", front.replace('\n', &format!("\n{gap}")));
        let readable = [
            front.replace('\n', "\r"),
            indented("  "),
            indented("\t"),
            indented("\u{a0}"),
            front.replace("capability", "  Capability"),
        ];
        for text in readable {
            assert_eq!(
                parsed(&text).unwrap().profile.capability,
                Some(Capability::ReadOnly),
                "{text:?}"
            );
        }
        let fronts = [
            "description: x\n  capability: read-only",
            "description: x\ncapability = read-only",
            "description: x\n<example>\ncapabilty: read-only",
            "maxTurns: 1\nmax_turns: 9",
            "readonly: ture",
            "permissionMode: plna",
            "isolation: wortree",
            "tools: {bash: never}",
            "disallowedTools: Wirte",
            "timeout: 300",
        ];
        let fences = ["", "----", "—", "+++", "```yaml"].map(|fence| front.replace("---", fence));
        for text in fronts.map(|it| format!("---\n{it}\n---")).iter().chain(&fences) {
            assert!(parsed(text).is_err(), "{text}");
        }
        assert!(parsed("Rules\n---\nNote: none\n---").is_ok());
    }

    #[test]
    fn a_broken_file_is_named_with_its_line() {
        for mistake in ["tools: ]", "max_turns: many"] {
            let error = parsed(&format!("---\nmodel: a\n{mistake}\n---")).err().unwrap();
            assert!(error.to_string().contains("line 3"), "{error}");
        }
    }
}
