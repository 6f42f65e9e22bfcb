//! How each vendor's agent is started and understood. Every one but codex speaks the Agent Client
//! Protocol. What each may do is settled in `permissions`.

use serde_json::{Value, json};

use super::Profile;

pub const CODEX: &str = "codex";

pub struct Vendor {
    pub name: &'static str,
    pub command: &'static str,
    pub install: &'static str,
    /// The command that opens a conversation for a person, given its id as one more argument.
    pub resume: &'static [&'static str],
    /// Whether pi-bg can stop it before it does anything that its capability forbids.
    pub is_held: bool,
    pub set_up: fn(&Profile, Option<&str>) -> SetUp,
    /// The method for `authenticate`, if it needs that call even with a stored login.
    pub login: Option<&'static str>,
    /// The prefixes of the vendor's own messages, which it sends as if the model had written them.
    pub notes: &'static [&'static str],
    pub errors: &'static [&'static str],
    /// Whether it reports an error only as message text, so that the turn seems to end well.
    pub hides_errors: bool,
    /// Whether it retries all transient errors itself, and reports the others without a status
    /// code.
    pub retries_all: bool,
    /// Whether a tool call's title is its command.
    pub titles_commands: bool,
    /// The name that its rules have for a tool, from a call's kind, id and first name or title.
    pub tool_name: for<'a> fn(&str, &'a str, &'a str) -> &'a str,
    /// Whether a prompt's usage is that of all prompts so far.
    pub sums_tokens: bool,
    /// Which kinds of usage it reports, and so which budgets it can be held to.
    pub reports_cost: bool,
    pub reports_tokens: bool,
    /// Its error at a limit on cost, if `set_up` can pass one on.
    pub at_cost_limit: Option<&'static str>,
}

/// What it is started with, for a profile and a model.
#[derive(Default)]
pub struct SetUp {
    pub args: Vec<String>,
    pub env: Vec<(&'static str, String)>,
    /// For `_meta` in the request that opens the session.
    pub meta: Value,
    pub mode: Option<&'static str>,
    /// Whether `args` choose the model, and the level of thinking.
    pub has_model: bool,
    pub has_thinking: bool,
}

/// An agent that the settings have added.
const UNKNOWN: Vendor = Vendor {
    name: "",
    command: "",
    install: "install it",
    resume: &[],
    is_held: false,
    set_up: |_, _| SetUp::default(),
    login: None,
    notes: &[],
    errors: &[],
    hides_errors: false,
    retries_all: false,
    titles_commands: false,
    tool_name: |_, _, name| name,
    sums_tokens: false,
    reports_cost: false,
    reports_tokens: false,
    at_cost_limit: None,
};

pub const PRESETS: [Vendor; 7] = [
    Vendor {
        name: "claude",
        command: "claude-agent-acp",
        install: "npm install -g @agentclientprotocol/claude-agent-acp",
        resume: &["claude", "--resume"],
        is_held: true,
        set_up: claude,
        errors: &["API Error: ", "Failed to authenticate."],
        reports_cost: true,
        reports_tokens: true,
        at_cost_limit: Some("Reached maximum budget"),
        ..UNKNOWN
    },
    Vendor {
        name: "gemini",
        command: "gemini --acp",
        install: "npm install -g @google/gemini-cli",
        resume: &["gemini", "--resume"],
        is_held: true,
        set_up: gemini,
        titles_commands: true,
        tool_name: |kind, id, _| match (id.split_once("__"), kind) {
            (Some((name, _)), _) => name,
            (None, "execute") => "run_shell_command",
            (None, "edit") => "write_file",
            (None, _) => id,
        },
        reports_tokens: true,
        ..UNKNOWN
    },
    Vendor {
        name: "cursor",
        command: "agent acp",
        install: "install Cursor's command line agent",
        ..UNKNOWN
    },
    Vendor {
        name: "copilot",
        command: "copilot --acp --stdio",
        install: "npm install -g @github/copilot",
        resume: &["copilot", "--resume"],
        is_held: true,
        set_up: copilot,
        notes: &["Info: ", "Warning: "],
        errors: &["Error: ", "Info: Operation cancelled"],
        hides_errors: true,
        sums_tokens: true,
        reports_tokens: true,
        ..UNKNOWN
    },
    Vendor {
        name: "opencode",
        command: "opencode acp",
        install: "npm install -g opencode-ai",
        resume: &["opencode", "--session"],
        is_held: true,
        tool_name: |kind, _, title| match kind {
            "execute" => "bash",
            "edit" => "edit",
            "read" => "read",
            _ => title,
        },
        retries_all: true,
        reports_cost: true,
        reports_tokens: true,
        ..UNKNOWN
    },
    Vendor {
        name: "agy",
        command: "agy_acp_server.par --uid=",
        install: "install Antigravity's ACP server",
        login: Some("oauth-personal"),
        ..UNKNOWN
    },
    Vendor {
        name: CODEX,
        command: "codex app-server",
        install: "npm install -g @openai/codex",
        resume: &["codex", "resume"],
        reports_tokens: true,
        is_held: true,
        ..UNKNOWN
    },
];

pub fn named(name: &str) -> &'static Vendor {
    PRESETS.iter().find(|vendor| vendor.name == name).unwrap_or(&UNKNOWN)
}

/// Its usual mode edits unasked.
fn claude(profile: &Profile, model: Option<&str>) -> SetUp {
    // Otherwise claude calls its model once more after each answer, to suggest a prompt that nobody
    // reads.
    let mut options = json!({"promptSuggestions": false});
    if let Some(model) = model {
        options["model"] = model.into();
    }
    if let Some(most) = profile.max_cost {
        options["maxBudgetUsd"] = most.into();
    }
    SetUp {
        // Otherwise claude could end its turn with a command still running.
        env: vec![("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1".into())],
        meta: json!({"claudeCode": {"options": options}}),
        mode: Some("default"),
        ..SetUp::default()
    }
}

fn gemini(_: &Profile, model: Option<&str>) -> SetUp {
    SetUp {
        args: Vec::from_iter(model.map(|model| format!("--model={model}"))),
        has_model: true,
        ..SetUp::default()
    }
}

fn copilot(profile: &Profile, model: Option<&str>) -> SetUp {
    let args = [
        model.map(|model| format!("--model={model}")),
        profile
            .thinking
            .as_ref()
            .map(|level| format!("--reasoning-effort={}", level.replace("off", "none"))),
        Some("--no-ask-user".into()),
    ];
    SetUp {
        args: args.into_iter().flatten().collect(),
        has_model: true,
        has_thinking: true,
        ..SetUp::default()
    }
}
