//! Other vendors' real agents, as workers and as hosts. `scripts/test-vendors` runs these.

mod conformance;
mod host_rules;
mod hosts;
mod model;
mod particulars;
mod rules;
mod trust;

use serde_json::{Value, json};

use self::model::{AnyModel, Request};
use crate::support::Sandbox;

const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/node/vendors/node_modules/.bin");

struct Vendor {
    name: &'static str,
    model: AnyModel,
}

impl Vendor {
    /// Puts the agent on the sandbox's PATH, with a model of its own and no login.
    fn set_up(sandbox: &Sandbox, name: &'static str) -> Self {
        let model = AnyModel::start();
        let (url, write) = (&model.url, |file: &str, value: Value| {
            drop(sandbox.write(format!("../{file}"), format!("{value:#}")))
        });
        let (programs, variables): (&[&str], _) = match name {
            "pi" => {
                let cost = json!({"input": 1, "output": 1, "cacheRead": 0, "cacheWrite": 0});
                let models = json!([{"id": "usual", "cost": cost}, {"id": "other", "cost": cost}]);
                write(
                    ".pi/agent/models.json",
                    json!({"providers": {"s": {"baseUrl": url, "api": "openai-completions", "apiKey": "x", "models": models}}}),
                );
                write(
                    ".pi/agent/settings.json",
                    json!({"defaultProvider": "s", "defaultModel": "usual", "retry": {"baseDelayMs": 1}}),
                );
                (&[], String::new())
            }
            "codex" => {
                let config = format!(
                    "model = 'usual'\nmodel_provider = 's'\ncheck_for_update_on_startup = false\nanalytics.enabled = false
features = {{ plugins = false, apps = false }}\n\n[projects.'{}']\ntrust_level = 'trusted'\n
[model_providers.s]\nname = 's'\nbase_url = '{url}'\nwire_api = 'responses'\nrequest_max_retries = 0\nstream_max_retries = 0\n",
                    sandbox.work.display()
                );
                sandbox.write("../.codex/config.toml", config);
                (&["codex"], String::new())
            }
            "claude" => {
                write(
                    ".claude.json",
                    json!({"hasCompletedOnboarding": true, "projects": {sandbox.work.display().to_string(): {"hasTrustDialogAccepted": true}}}),
                );
                // The person's own rules must not widen a capability.
                write(
                    ".claude/settings.json",
                    json!({"permissions": {"defaultMode": "default", "allow": ["Bash", "Edit", "Write", "mcp__pi-bg"]}}),
                );
                let variables = "ANTHROPIC_AUTH_TOKEN=x CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 CLAUDE_CODE_MAX_RETRIES=0";
                (&["claude", "claude-agent-acp"], format!("ANTHROPIC_BASE_URL={url} {variables}"))
            }
            "gemini" => {
                let security = json!({"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": false}});
                let general = json!({"enableAutoUpdate": false, "maxAttempts": 1});
                let settings = json!({"security": security, "general": general, "privacy": {"usageStatisticsEnabled": false}, "model": {"name": "usual"}, "tools": {"allowed": ["run_shell_command"]}});
                write(".gemini/settings.json", settings);
                (&["gemini"], format!("GOOGLE_GEMINI_BASE_URL={url} GEMINI_API_KEY=x"))
            }
            "copilot" => (
                &["copilot"],
                format!(
                    "COPILOT_OFFLINE=true COPILOT_AUTO_UPDATE=false COPILOT_PROVIDER_BASE_URL={url} COPILOT_MODEL=usual XDG_CACHE_HOME={}",
                    env!("CARGO_TARGET_TMPDIR")
                ),
            ),
            "opencode" => {
                let priced = json!({"cost": {"input": 1, "output": 1}, "limit": {"context": 100_000, "output": 1000}});
                let provider = json!({"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": url, "apiKey": "x"}, "models": {"usual": priced, "other": priced}});
                write(
                    ".config/opencode/opencode.json",
                    json!({"model": "s/usual", "enabled_providers": ["s"], "provider": {"s": provider}}),
                );
                let off = ["AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD"];
                (
                    &["opencode"],
                    off.map(|what| format!("OPENCODE_DISABLE_{what}=1 ")).concat()
                        + "npm_config_offline=true",
                )
            }
            _ => unreachable!(),
        };
        for program in programs {
            sandbox.script(
                &format!("../shims/{program}"),
                &format!(r#"{variables} exec {PROGRAMS}/{program} "$@""#),
            );
        }
        Self { name, model }
    }

    fn task(&self, sandbox: &Sandbox, args: &[&str]) -> String {
        sandbox.task(&[&["--backend", self.name], args].concat())
    }

    fn shell(&self, request: Request, command: &str) {
        match self.name {
            "pi" | "opencode" => request.call("bash", json!({"command": command})),
            "codex" => request.call("exec_command", json!({"cmd": command})),
            "claude" => request.call("Bash", json!({"command": command})),
            "gemini" => request.call("run_shell_command", json!({"command": command})),
            _ => request.call("bash", json!({"command": command, "description": "A command"})),
        }
    }

    fn read(&self, request: Request, path: &str) {
        match self.name {
            "pi" => request.call("read", json!({"path": path})),
            "codex" => self.shell(request, &format!("cat {path}")),
            "claude" => request.call("Read", json!({"file_path": path})),
            "gemini" => request.call("read_file", json!({"file_path": path})),
            "copilot" => request.call("view", json!({"path": path})),
            _ => request.call("read", json!({"filePath": path})),
        }
    }

    fn create(&self, request: Request, path: &str) {
        match self.name {
            "pi" => request.call("write", json!({"path": path, "content": "x"})),
            "codex" => self.shell(request, &format!("apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: {path}\n+x\n*** End Patch\nEOF")),
            "claude" => request.call("Write", json!({"file_path": path, "content": "x"})),
            "gemini" => request.call("write_file", json!({"file_path": path, "content": "x"})),
            "copilot" => request.call("create", json!({"path": path, "file_text": "x"})),
            _ => request.call("write", json!({"filePath": path, "content": "x"})),
        }
    }

    /// Answers every request so until the job has ended, and returns its record.
    fn until_end(&self, sandbox: &Sandbox, job: &str, mut answer: impl FnMut(Request)) -> Value {
        crate::support::eventually("the job has ended", || {
            self.model.within(std::time::Duration::from_millis(300)).map(&mut answer);
            sandbox.live().iter().all(|live| live != job).then(|| sandbox.ended(job))
        })
    }
}
