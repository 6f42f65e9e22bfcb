//! The flags with which the person has limited a host.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use crate::job::agent::tools;

/// Where a rule is said to be, if it is a flag.
pub const PLACE: &str = "the host's command line";

/// The others are not kept, since they may hold secrets.
const LIMITING: [&str; 11] = [
    "--disallowedTools",
    "--disallowed-tools",
    "--tools",
    "--settings",
    "--setting-sources",
    "--bare",
    "--deny-tool",
    "--excluded-tools",
    "--available-tools",
    "--policy",
    "--admin-policy",
];
const LIMITING_SETTINGS: [&str; 4] = ["permissions", "sandbox", "hooks", "disableAllHooks"];

/// Each flag that is used, with the words that follow it up to the next flag.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Flags(BTreeMap<String, Vec<String>>);

impl Flags {
    /// Those of the process that has started this one.
    pub fn of_parent() -> Self {
        let parent = Pid::from_u32(std::os::unix::process::parent_id());
        let details = ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always);
        let Ok(mut system) = System::new() else { return Self::default() };
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[parent]), false, details);
        let words = system.process(parent).map(sysinfo::Process::cmd).unwrap_or_default();
        Self::parse(&words.iter().map(|word| word.to_string_lossy().into()).collect::<Vec<_>>())
    }

    fn parse(words: &[String]) -> Self {
        let mut flags = BTreeMap::<_, Vec<_>>::new();
        for (at, word) in words.iter().enumerate() {
            let (flag, values) = match word.split_once('=') {
                Some((flag, value)) => (flag, vec![value]),
                None => {
                    let following = words[at + 1..].iter().take_while(|it| !it.starts_with('-'));
                    (word.as_str(), following.map(String::as_str).collect())
                }
            };
            if LIMITING.contains(&flag) {
                flags.entry(flag.into()).or_default().extend(values.into_iter().map(limits_in));
            }
        }
        Self(flags)
    }

    pub(super) fn values(&self, flag: &str) -> Option<&[String]> {
        self.0.get(flag).map(Vec::as_slice)
    }

    /// The names in a flag's list.
    pub(super) fn tools(&self, flag: &str) -> Option<Vec<String>> {
        self.values(flag).map(tools::separated)
    }
}

/// Settings that are given as JSON, without those that limit nothing. Any other value stays as it is.
fn limits_in(value: &str) -> String {
    let Ok(mut settings) = serde_json::from_str::<Map<_, _>>(value) else { return value.into() };
    settings.retain(|key, _| LIMITING_SETTINGS.contains(&key.as_str()));
    Value::from(settings).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limits_are_kept_and_no_secret_is() {
        let line = r#"host --api-key SECRET --deny-tool 'a(b, c),d' e -p x --deny-tool=f
                      --settings '{"env": {"KEY": "SECRET"}, "sandbox": {}}'"#;
        let flags = Flags::parse(&shlex::split(line).unwrap());
        assert_eq!(flags.tools("--deny-tool").unwrap(), ["a(b, c)", "d", "e", "f"]);
        assert_eq!(flags.values("--settings").unwrap(), [r#"{"sandbox":{}}"#]);
        assert!(!serde_json::to_string(&flags).unwrap().contains("SECRET"));
    }
}
