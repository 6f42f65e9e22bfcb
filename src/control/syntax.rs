//! Rewrites advice for a model. Messages are written once, for the shell, with a command in
//! backticks and an option as its flag. This turns those into tool calls and arguments.

use std::sync::LazyLock;

use serde_json::{Map, Value, json};

use super::plan::request;
use crate::job::Name;
use crate::sys::pi::parent::Parent;

/// Each verb that has a tool, the tool, and the arguments that the verb's words give in turn.
const VERBS: [(&str, &str, &[&str]); 10] = [
    ("bash", "bg_bash", &["command"]),
    ("task", "bg_task", &["prompt"]),
    ("loop", "bg_loop", &[]),
    ("wait", "bg_wait", &["name"]),
    ("status", "bg_status", &["name"]),
    ("list", "bg_list", &[]),
    ("kill", "bg_kill", &["name"]),
    ("restart", "bg_kill", &["name"]),
    ("steer", "bg_steer", &["name", "message"]),
    ("worktree", "bg_worktree", &["action", "name"]),
];

/// The switches of the verbs that launch nothing, with their arguments.
const SWITCHES: [(&str, &str); 5] = [
    ("failed", "only_failed"),
    ("running", "only_running"),
    ("new-env", "new_env"),
    ("discard", "discard"),
    ("now", "now"),
];

/// The arguments of the tools that launch a job, with their schemas.
static LAUNCH_ARGUMENTS: LazyLock<Map<String, Value>> = LazyLock::new(|| {
    let schemas = [
        schemars::schema_for!(request::Command),
        schemars::schema_for!(request::Loop),
        schemars::schema_for!(request::Task),
    ];
    let properties = schemas.iter().filter_map(|schema| schema.get("properties")?.as_object());
    properties.flatten().map(|(key, schema)| (key.clone(), schema.clone())).collect()
});

/// Rewrites text that pi-bg wrote entirely. A command that has no tool is left for the model's
/// shell.
pub fn for_model(text: &str) -> String {
    map_pieces(text, with_arguments, as_call)
}

/// Rewrites text that also quotes others, and so changes only the commands that name this job.
pub fn calls_about(job: &Name, text: &str) -> String {
    let is_about = |code: &str| code.split(' ').any(|word| word == job.as_str());
    map_pieces(text, str::to_owned, |code| if is_about(code) { as_call(code) } else { None })
}

fn map_pieces(
    text: &str,
    prose: impl Fn(&str) -> String,
    code: impl Fn(&str) -> Option<String>,
) -> String {
    let piece = |(at, piece): (usize, &str)| match at % 2 {
        0 => prose(piece),
        _ => code(piece).unwrap_or(piece.into()),
    };
    let line = |line: &str| line.split('`').enumerate().map(piece).collect::<Vec<_>>().join("`");
    text.split('\n').map(line).collect::<Vec<_>>().join("\n")
}

/// A flag's argument, and whether that is a switch.
fn argument(flag: &str) -> Option<(String, bool)> {
    let flag = flag.strip_prefix("--")?;
    if let Some((_, key)) = SWITCHES.iter().find(|(own, _)| *own == flag) {
        return Some((key.to_string(), true));
    }
    let key = if flag == "jobs" { "parallel".into() } else { flag.replace('-', "_") };
    let is_switch = LAUNCH_ARGUMENTS.get(&key)?["type"].to_string().contains("boolean");
    Some((key, is_switch))
}

fn with_arguments(prose: &str) -> String {
    let word = |word: &str| {
        let flag = word.trim_end_matches([',', ';', '.', ':', ')']);
        match argument(flag) {
            Some((key, _)) => format!("`{key}`{}", &word[flag.len()..]),
            None => word.to_owned(),
        }
    };
    prose.split(' ').map(word).collect::<Vec<_>>().join(" ")
}

fn as_call(code: &str) -> Option<String> {
    let mut words = shlex::split(code.strip_prefix("pi-bg ").or(code.strip_prefix("bg_"))?)?;
    words.reverse();
    let verb = words.pop()?;
    let (_, tool, keys) = VERBS.iter().find(|(own, ..)| *own == verb)?;
    let mut keys = keys.iter();
    let mut args = Map::new();
    while let Some(word) = words.pop() {
        if verb == "list" && word == "--all" {
            // A model's list has its own jobs, which are the ones that it can name.
        } else if word.starts_with('-') {
            let (key, is_switch) = argument(&word)?;
            let value = if is_switch { json!(true) } else { typed(words.pop()?) };
            args.insert(key, value);
        } else {
            args.insert(keys.next()?.to_string(), word.into());
        }
    }
    // With no job given, the text only mentions the command and is not a call.
    if keys.any(|key| *key == "name") {
        return None;
    }
    let tool = if verb == "wait" { Parent::from_env().wait_tool() } else { *tool };
    if verb == "restart" {
        args.insert("restart".into(), true.into());
    }
    Some(if args.is_empty() { tool.to_string() } else { format!("{tool} {}", Value::from(args)) })
}

fn typed(word: String) -> Value {
    word.parse().map_or(Value::String(word), Value::Number)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_become_arguments_and_commands_become_calls() {
        let said = [
            "carry them along with --include-wip, or leave them out with --base HEAD",
            "`pi-bg restart a --failed` runs those; `bg_list --all --running` shows them",
            "`pi-bg worktree merge a` lands it, and `bg_task --resume a --max-cost 2 'go on'`",
        ];
        expect_test::expect![[r#"
            carry them along with `include_wip`, or leave them out with `base` HEAD
            `bg_kill {"name":"a","only_failed":true,"restart":true}` runs those; `bg_list {"only_running":true}` shows them
            `bg_worktree {"action":"merge","name":"a"}` lands it, and `bg_task {"resume":"a","max_cost":2,"prompt":"go on"}`"#]].assert_eq(&for_model(&said.join("\n")));
    }

    #[test]
    fn what_no_tool_has_is_left_for_the_shell() {
        let text = "`pi-bg loop init`, `pi-bg logs -f a`, `git diff --base`, `pi-bg worktree \
                    discard`, `bg_kill --abandon a` or --no-verify";
        assert_eq!(for_model(text), text);
    }

    #[test]
    fn among_other_peoples_words_only_calls_about_the_job_change() {
        let job = Name::parse("a").unwrap();
        assert_eq!(
            calls_about(&job, "Try --base, `bg_list --all` or `pi-bg status a`."),
            r#"Try --base, `bg_list --all` or `bg_status {"name":"a"}`."#
        );
    }
}
