//! A loop's manifest, `.pi/harness.json`.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use super::scope::Scope;
use crate::error::{Error, Result};
use crate::job::Budget;
use crate::job::order;
use crate::text::value::list;
use crate::text::{Pattern, keys, one_line};

pub const DEFAULT_PATH: &str = ".pi/harness.json";

/// The keys that restrict a loop, so that ignoring one would let it do more or pass more easily.
/// The other keys follow.
const LIMITS: &[&str] = &[
    "sensors",
    "checks",
    "maxIterations",
    "maxCost",
    "maxTokens",
    "writeScope",
    "tools",
    "humanGate",
    "timeoutMs",
    "agentTimeoutMs",
    "sandbox",
    "limits",
    "protect",
    "minimize",
    "maximize",
];
const OTHER_KEYS: &[&str] = &[
    "task",
    "models",
    "model",
    "backend",
    "allowFewerTests",
    "allowTestChanges",
    "ifRed",
    "stallPatience",
    "rules",
    "guide",
    "baseline",
];
const CHECK_LIMITS: &[&str] = &["timeoutMs", "expect"];
const OTHER_CHECK_KEYS: &[&str] =
    &["name", "cmd", "hint", "after", "kind", "canary", "junit", "metric"];

const MAX_CHECKS: usize = 200;
pub const MAX_ITERATIONS: u32 = 1000;
pub const DEFAULT_ITERATIONS: u32 = 10;
const DEFAULT_TIMEOUT_MS: u64 = 600_000;

#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Manifest {
    pub task: String,
    /// Stored under its released name, which scripts read.
    #[serde(rename = "sensors", alias = "checks")]
    pub checks: Vec<Check>,
    pub max_iterations: Option<u32>,
    #[serde(deserialize_with = "list")]
    pub models: Vec<String>,
    pub model: Option<String>,
    pub backend: Option<String>,
    pub max_cost: Option<f64>,
    pub max_tokens: Option<u64>,
    pub allow_fewer_tests: Option<bool>,
    pub allow_test_changes: Option<bool>,
    /// More globs of files that define the checks.
    #[serde(deserialize_with = "list", skip_serializing_if = "Vec::is_empty")]
    pub protect: Vec<String>,
    pub if_red: Option<bool>,
    /// A command whose last number is to go down, or up.
    pub minimize: Option<String>,
    pub maximize: Option<String>,
    pub stall_patience: Option<u32>,
    #[serde(deserialize_with = "list")]
    pub write_scope: Vec<String>,
    #[serde(deserialize_with = "list")]
    pub tools: Vec<String>,
    #[serde(deserialize_with = "list")]
    pub rules: Vec<String>,
    #[serde(deserialize_with = "list")]
    pub guide: Vec<String>,
    pub baseline: Option<bool>,
    pub human_gate: Option<bool>,
    pub timeout_ms: Option<u64>,
    pub agent_timeout_ms: Option<u64>,
    pub sandbox: Option<Sandbox>,
    #[serde(deserialize_with = "limits")]
    pub limits: Option<Limits>,
    #[serde(flatten)]
    pub unknown: BTreeMap<String, Value>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Check {
    pub name: String,
    pub cmd: String,
    pub hint: Option<String>,
    pub timeout_ms: Option<u64>,
    #[serde(default, deserialize_with = "list")]
    pub after: Vec<String>,
    pub expect: Option<Expect>,
    pub kind: Option<CheckKind>,
    /// A command that plants the fault which the check is there to catch.
    pub canary: Option<String>,
    /// The JUnit file that the command writes, or a folder of them.
    pub junit: Option<String>,
    /// A pattern for a number in the output that is to go down.
    pub metric: Option<String>,
    #[serde(flatten)]
    pub unknown: BTreeMap<String, Value>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Goal {
    Minimize,
    Maximize,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Expect {
    Pass,
    Fail,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CheckKind {
    #[serde(rename = "sensor", alias = "check")]
    Check,
    Premise,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Sandbox {
    #[default]
    Auto,
    Off,
    Require,
}

/// Each is a number or a string, as systemd takes it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Limits {
    pub memory_max: Value,
    pub cpu_quota: Value,
    pub tasks_max: Value,
}

fn limits<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Limits>, D::Error> {
    let Some(fields) = Option::deserialize(deserializer)? else { return Ok(None) };
    let fields = keys::respell(fields, &["memoryMax", "cpuQuota", "tasksMax"])
        .map_err(serde::de::Error::custom)?;
    serde_json::from_value(fields.into()).map_err(serde::de::Error::custom)
}

/// Parses a manifest or a check again, with its `unknown` keys changed to their usual spelling.
/// This is never done to a stored manifest, which must open whatever it contains.
fn respelt<T: Serialize + DeserializeOwned>(
    read: &T,
    limits: &[&str],
    others: &[&str],
) -> Result<T> {
    let known = [limits, others].concat();
    let Value::Object(mut fields) = serde_json::json!(read) else { unreachable!("it is a struct") };
    // Drop empty values, which stand for a key that was not given.
    fields.retain(|key, value| {
        !known.contains(&&**key) || *value != "" && *value != serde_json::json!([])
    });
    let fields = keys::respell(fields, &known)?;
    let mut unknown = fields.keys().filter(|key| !known.contains(&key.as_str()));
    unknown.try_for_each(|key| keys::check_is_no_limit(key, limits))?;
    serde_json::from_value(fields.into())
        .map_err(|cause| Error::refused("a value is not valid").because(cause).hint("correct it"))
}

impl Check {
    pub fn of_command(cmd: &str) -> Self {
        Self { name: one_line(cmd, 200), cmd: cmd.to_owned(), ..Self::default() }
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_millis(self.timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS))
    }

    pub fn is_premise(&self) -> bool {
        self.kind == Some(CheckKind::Premise)
    }

    pub fn must_start_red(&self) -> bool {
        self.expect == Some(Expect::Fail)
    }
}

impl Manifest {
    pub fn max_iterations(&self) -> u32 {
        self.max_iterations.unwrap_or(DEFAULT_ITERATIONS)
    }

    /// With the command that measures it.
    pub fn goal(&self) -> Option<(Goal, &str)> {
        let minimize = self.minimize.as_deref().map(|command| (Goal::Minimize, command));
        minimize.or(self.maximize.as_deref().map(|command| (Goal::Maximize, command)))
    }

    pub fn budget(&self) -> Budget {
        Budget { max_cost: self.max_cost, max_tokens: self.max_tokens }
    }

    /// Cheapest first. `None` is the default model.
    pub fn ladder(&self) -> Vec<Option<&str>> {
        let models = if self.models.is_empty() { self.model.as_slice() } else { &self.models };
        let rungs = models.iter().map(|model| Some(model.trim()).filter(|model| !model.is_empty()));
        if models.is_empty() { vec![None] } else { rungs.collect() }
    }

    pub fn timeout_of(&self, check: &Check) -> Duration {
        Duration::from_millis(check.timeout_ms.or(self.timeout_ms).unwrap_or(DEFAULT_TIMEOUT_MS))
    }

    /// The checks that this one comes after, directly or not, in their order.
    pub fn before<'a>(&'a self, check: &'a Check) -> Vec<&'a Check> {
        let mut found = vec![check];
        for earlier in self.checks.iter().rev() {
            if found.iter().any(|later| later.after.contains(&earlier.name)) {
                found.push(earlier);
            }
        }
        found.into_iter().skip(1).rev().collect()
    }

    /// `None` allows everything.
    pub fn scope(&self) -> Result<Option<Scope>> {
        let scope = || Scope::new(&self.write_scope).map_err(|error| error.at("writeScope"));
        (!self.write_scope.is_empty()).then(scope).transpose()
    }

    /// With each key read in any of its spellings. A misspelt limit is refused.
    pub fn respelt(&self) -> Result<Self> {
        let mut manifest = respelt(self, LIMITS, OTHER_KEYS)?;
        for check in manifest.checks.iter_mut().filter(|check| !check.unknown.is_empty()) {
            *check = respelt(check, CHECK_LIMITS, OTHER_CHECK_KEYS)
                .map_err(|error| error.at(format!("the check {:?}", check.name)))?;
        }
        Ok(manifest)
    }

    /// Also puts each check behind those that it comes after.
    pub fn checked(mut self) -> Result<Self> {
        self = self.respelt()?;
        let refuse = |message: String, hint: &str| Err(Error::refused(message).hint(hint));
        if self.task.trim().is_empty() {
            return refuse(
                "the task is empty".into(),
                "say in `task` what the agent is to achieve",
            );
        }
        if self.checks.iter().all(Check::is_premise) || self.checks.len() > MAX_CHECKS {
            let hint =
                r#"a check is a command that must pass: {"name": "test", "cmd": "make test"}"#;
            return refuse(format!("a loop needs 1 to {MAX_CHECKS} checks"), hint);
        }
        if !(1..=MAX_ITERATIONS).contains(&self.max_iterations()) || self.stall_patience == Some(0)
        {
            let message =
                format!("maxIterations must be 1 to {MAX_ITERATIONS}, and stallPatience 1 or more");
            return refuse(message, "leave them out for 10 and 2");
        }
        let timeouts = self.checks.iter().map(|check| check.timeout_ms);
        if timeouts.chain([self.timeout_ms, self.agent_timeout_ms]).any(|ms| ms == Some(0)) {
            return refuse("a timeout is 0".into(), "give milliseconds, or leave it out");
        }
        self.budget().check()?;
        if self.minimize.is_some() && self.maximize.is_some() {
            return refuse("a loop improves one number".into(), "choose minimize or maximize");
        }
        if self.goal().is_some_and(|(_, cmd)| cmd.trim().is_empty() || cmd.contains('\0')) {
            return refuse(
                "the measuring command is empty".into(),
                "give one that prints a number",
            );
        }
        Scope::new(&self.protect).map_err(|error| error.at("protect"))?;
        for check in &self.checks {
            check.metric.as_deref().map(Pattern::new).transpose()?;
            let name = &check.name;
            if name.trim().is_empty() || check.cmd.trim().is_empty() || check.cmd.contains('\0') {
                return refuse(
                    format!("the check {name:?} needs a name and a cmd"),
                    "give it both",
                );
            }
            if check.is_premise() && check.must_start_red() {
                let message =
                    format!("the premise {name:?} must start green, and is expected to fail");
                return refuse(message, "remove its `kind` or its `expect`");
            }
        }
        self.scope()?;
        let edges: Vec<_> = self.checks.iter().map(|s| (s.name.as_str(), &s.after[..])).collect();
        self.checks =
            order::sort("check", &edges)?.iter().map(|&at| self.checks[at].clone()).collect();
        Ok(self)
    }

    /// The keys that pi-bg does not know, except those that people use as comments.
    pub fn unknown_keys(&self) -> Vec<&str> {
        let keys = self.unknown.keys().chain(self.checks.iter().flat_map(|s| s.unknown.keys()));
        keys.map(String::as_str).filter(|key| !keys::is_comment(key)).collect()
    }
}

impl Limits {
    pub fn properties(&self) -> Vec<String> {
        let limits = [
            ("MemoryMax", &self.memory_max, ""),
            ("CPUQuota", &self.cpu_quota, "%"),
            ("TasksMax", &self.tasks_max, ""),
        ];
        let property = |(name, value, unit): (&str, &Value, &str)| match value {
            Value::Null => None,
            Value::String(text) => Some(format!("{name}={text}")),
            number => Some(format!("{name}={number}{unit}")),
        };
        limits.into_iter().filter_map(property).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn manifest(json: Value) -> Manifest {
        serde_json::from_value(json).unwrap()
    }

    #[test]
    fn the_ladder_is_read_in_all_its_forms() {
        assert_eq!(manifest(json!({"models": null})).ladder(), [None]);
        assert_eq!(manifest(json!({"models": [], "model": "a"})).ladder(), [Some("a")]);
        assert_eq!(manifest(json!({"models": ["", null, "b"]})).ladder(), [None, None, Some("b")]);
    }

    #[test]
    fn a_key_counts_in_any_spelling_and_a_misspelt_limit_is_refused() {
        let checks = json!([{"name": "a", "cmd": "b", "timeout_ms": 5}]);
        let read = manifest(
            json!({"max_cost": 2, "write-scope": "src", "Checks": checks, "limits": {"memory_max": "1G"}, "colour": 1}),
        );
        let read = read.respelt().unwrap();
        assert_eq!((read.max_cost, &read.write_scope[..]), (Some(2.0), &["src".to_owned()][..]));
        assert_eq!((read.checks[0].timeout_ms, read.unknown_keys()), (Some(5), vec!["colour"]));
        assert_eq!(read.limits.unwrap().properties(), ["MemoryMax=1G"]);
        let wrong = [
            json!({"maxCots": 2}),
            json!({"writeScopes": []}),
            json!({"max_turns": 2}),
            json!({"max_cost": "lots"}),
            json!({"maxCost": 1, "max_cost": 2}),
            json!({"checks": [{"name": "a", "cmd": "b", "timeout": 5}]}),
        ];
        for json in wrong {
            assert!(manifest(json.clone()).respelt().is_err(), "{json}");
        }
    }

    #[test]
    fn a_scope_takes_globs_and_folders() {
        let scope = manifest(json!({"writeScope": ["./src/", "*.md", "lib/**/*.rs"]})).scope();
        let paths = ["src/a/b", "x.md", "lib/x.rs", "tests/x.md", "srcs", "../src/a"];
        let allowed = paths.map(|path| scope.as_ref().unwrap().as_ref().unwrap().allows(path));
        assert_eq!(allowed, [true, true, true, false, false, false]);
    }
}
