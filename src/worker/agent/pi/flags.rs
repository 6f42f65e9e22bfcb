//! The flags that give a pi worker its tools, its extensions and its model.

use std::path::PathBuf;

use crate::job::Task;
use crate::job::agent::Ceiling;
use crate::job::agent::capability::READING;
use crate::sys::pi;
use crate::worker::Run;
use crate::worker::agent::messages;

pub fn of(run: &Run, task: &Task, model: Option<&str>) -> Vec<String> {
    let profile = &task.profile;
    let provider = pi::provider_of(run.store.agent_dir(), model);
    let is_local = provider.as_ref().is_some_and(|it| run.settings.local_providers.contains(it));
    let allowed = profile.allowed_tools(&run.settings.read_only_tools);
    let names_mcp = |tools: &Vec<String>| tools.iter().any(|tool| tool.starts_with("mcp__"));

    let mut flags = task.inherited.clone();
    flags.extend(extension_flags(run, task));
    flags.extend(tool_flags(run, task, is_local));
    let mut add = |words: &[&str]| flags.extend(words.iter().map(|word| word.to_string()));
    if profile.is_minimal() {
        add(&["--no-skills", "--no-prompt-templates"]);
    }
    if provider.is_some_and(|provider| provider == "llama.cpp") {
        add(&["--extension", "builtin:llama.cpp"]);
    }
    for skill in profile.skills.iter().flatten().filter(|skill| skill.starts_with('/')) {
        add(&["--skill", skill]);
    }
    if profile.context_files == Some(false) {
        add(&["--no-context-files"]);
    }
    if is_local || allowed.is_some_and(|tools| !names_mcp(&tools)) {
        add(&["--no-mcp"]);
    }
    if let Some(is_trusted) = task.trusted {
        add(&[if is_trusted { "--approve" } else { "--no-approve" }]);
    }
    if let Some(model) = model {
        add(&["--model", model]);
    }
    if let Some(level) = &profile.thinking {
        add(&["--thinking", level]);
    }
    flags
}

/// The only extensions that the worker was asked to have, if there was such a choice.
pub fn chosen_extensions(run: &Run, task: &Task) -> Option<Vec<String>> {
    let locate = |name: &String| pi::extension(run.store.agent_dir(), name);
    match &task.profile.extensions {
        Some(names) => Some(names.iter().map(locate).collect()),
        None => task.profile.is_minimal().then(Vec::new),
    }
}

fn extension_flags(run: &Run, task: &Task) -> Vec<String> {
    let mut flags = Vec::new();
    let mut sources = Vec::new();
    if let Some(chosen) = chosen_extensions(run, task) {
        // Where the others have to load all the same, the companion hides their tools.
        if task.ceiling.is_none() && !task.needs_extensions {
            flags.push("--no-extensions".into());
        } else if !chosen.iter().any(|source| source == "builtin:mcp") {
            flags.push("--no-mcp".into());
        }
        sources = chosen;
    }
    if let Some(ceiling) = &task.ceiling {
        let own = run.cwd.join(pi::PROJECT_EXTENSIONS);
        let is_missing = |file: &&PathBuf| {
            file.exists() && file.file_name().is_some_and(|name| !own.join(name).exists())
        };
        let missing = ceiling.project_extensions.iter().filter(is_missing);
        sources.extend(missing.map(|file| file.display().to_string()));
        sources.extend(ceiling.extensions.clone());
        flags.extend(ceiling.flags.clone());
    }
    for source in sources.into_iter().filter(|source| !task.inherited.contains(source)) {
        flags.extend(["--extension".into(), source]);
    }
    flags
}

fn tool_flags(run: &Run, task: &Task, is_local: bool) -> Vec<String> {
    let mut denied = task.profile.disallowed_tools.clone().unwrap_or_default();
    denied.extend(task.ceiling.iter().flat_map(|ceiling| ceiling.withheld.clone()));
    let has_shell = !denied.iter().any(|tool| tool == "bash");
    let mut tools = wanted_tools(run, task, is_local, has_shell);
    // `--tools -name` does not take away an extension's tool.
    denied.extend(tools.iter().flatten().filter_map(|it| it.strip_prefix('-')).map(String::from));
    match &task.ceiling {
        Some(Ceiling { tools: only, is_listed: true, .. }) => {
            tools = Some(within(only, tools.unwrap_or_else(|| only.clone())));
        }
        // pi resumes a session with the tools that it had, and some may have been withheld then.
        Some(ceiling) if task.resumes.is_some() && tools.as_deref().is_none_or(are_changes) => {
            for tool in &ceiling.tools {
                tools.get_or_insert_default().push(format!("+{tool}"));
            }
        }
        _ => {}
    }
    // A list hides our own tools too, unless it only adds to pi's and takes from them.
    if let Some(tools) = tools.as_mut().filter(|tools| !are_changes(tools)) {
        tools.extend(messages::tools(run).iter().map(|tool| tool.name.into()));
    }

    let mut flags = Vec::new();
    if !denied.is_empty() {
        flags.extend(["--exclude-tools".into(), denied.join(",")]);
    }
    match tools {
        Some(tools) if tools.is_empty() => flags.push("--no-tools".into()),
        Some(tools) => flags.extend(["--tools".into(), tools.join(",")]),
        None => {}
    }
    flags
}

/// A list of tools, or changes to pi's usual ones, as `--tools` takes them.
fn wanted_tools(run: &Run, task: &Task, is_local: bool, has_shell: bool) -> Option<Vec<String>> {
    let allowed = task.profile.allowed_tools(&run.settings.read_only_tools);
    let mut chosen = task.profile.tools.clone();
    if chosen.is_none() && !has_shell {
        chosen = Some(["+grep", "+find", "+ls"].map(String::from).into());
    }
    match (chosen, allowed) {
        // pi would apply them to its usual tools, which are beyond the capability.
        (Some(changes), Some(mut allowed)) if are_changes(&changes) => {
            allowed.retain(|tool| !changes.contains(&format!("-{tool}")));
            Some(allowed)
        }
        (None, allowed) if is_local => {
            let is_allowed = |tool: &&String| allowed.as_ref().is_none_or(|all| all.contains(tool));
            Some(run.settings.local_tools.iter().filter(is_allowed).cloned().collect())
        }
        (chosen, allowed) => chosen.or(allowed),
    }
}

/// Those of the wanted tools that the caller has too. Tools that only read are withheld by name.
fn within(only: &[String], mut wanted: Vec<String>) -> Vec<String> {
    if are_changes(&wanted) {
        let added = wanted.iter().filter_map(|tool| tool.strip_prefix('+')).map(String::from);
        wanted = only.iter().cloned().chain(added).collect();
    }
    wanted.retain(|tool| only.contains(tool) || READING.contains(&tool.as_str()));
    wanted
}

fn are_changes(tools: &[String]) -> bool {
    tools.iter().any(|tool| tool.starts_with(['+', '-']))
}
