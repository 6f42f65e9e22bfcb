//! `agents`: the agents that there are, for a person and for a model.

use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::control::Caller;
use crate::control::plan::{backend, models};
use crate::job::agent::PI;
use crate::job::{Capability, Profile, Task};
use crate::settings::Settings;
use crate::settings::agents::{Agent, Choices};
use crate::text::one_line;

const MAX_TOLD: usize = 40;

const ON_REQUEST: &str = "Start agents only when the person asks for delegated or parallel work.";

const LEAD: &str = "\
You are the lead. Keep the planning, the hard decisions and the final review for yourself, and \
delegate work once it is decided, to the cheapest tier that can do it: light for mechanical edits \
and running checks, medium for searching, implementing and reviewing, heavy only for what needs \
judgement. Keep one sidekick for each workstream, and give it each next step with `resume`, so that \
it need not read everything again. Brief an agent fully, and check its work before you rely on it.";

#[derive(Serialize)]
pub struct Entry {
    pub name: String,
    pub description: String,
    /// Its file, or `bundled`.
    pub source: PathBuf,
    pub capability: Capability,
    pub tools: Option<Vec<String>>,
    pub disallowed_tools: Option<Vec<String>>,
    pub tier: Option<String>,
    pub model: Option<String>,
    pub warnings: Vec<String>,
    /// Why it cannot be used.
    pub error: Option<String>,
}

impl Entry {
    /// What it may do, in a few words.
    pub fn access(&self) -> String {
        let listed = |tools: &[String]| match one_line(&tools.join(" "), 60) {
            names if names.is_empty() => "none".into(),
            names => names,
        };
        let capability = Some(self.capability).filter(|&it| it != Capability::All);
        let parts = [
            capability.map(|capability| capability.to_string()),
            self.tools.as_deref().map(|tools| format!("tools: {}", listed(tools))),
            self.disallowed_tools.as_deref().map(|tools| {
                // pi's own tools first, since the list may be cut.
                let mut tools = tools.to_vec();
                tools.sort_by_key(|tool| (tool.contains('_'), tool.clone()));
                tools.dedup();
                format!("without: {}", listed(&tools))
            }),
        ];
        let parts: Vec<_> = parts.into_iter().flatten().collect();
        if parts.is_empty() { self.capability.to_string() } else { parts.join(", ") }
    }
}

/// With what a launch of each would warn of. That may have to ask pi which models it can use.
pub async fn checked(caller: &Caller) -> Vec<Entry> {
    let settings = caller.settings(&caller.dir).unwrap_or_default();
    let mut agents = as_launched(caller, &settings);
    for Agent { file, choices, .. } in &mut agents {
        let (Some(file), Ok(choices)) = (file, choices) else { continue };
        let mut task = Task { profile: choices.profile.clone(), ..Task::default() };
        let mut more = backend::caveats(&task.profile, &settings);
        if task.profile.backend() == PI {
            let settled = models::settle(caller, &settings, &mut task.profile).await;
            more.extend(
                settled.unwrap_or_else(|refusal| vec![format!("it would not start: {refusal}")]),
            );
        } else if let Err(refusal) = backend::program(&task, &settings) {
            more.push(format!("it would not start: {refusal}"));
        }
        choices
            .warnings
            .extend(more.iter().map(|warning| format!("{}: {warning}", file.display())));
    }
    entries(agents)
}

/// Each agent with the options that a launch would give it, except that the model stays as its file
/// names it.
fn as_launched(caller: &Caller, settings: &Settings) -> Vec<Agent> {
    let mut agents = caller.agents(&caller.dir);
    for agent in &mut agents {
        let model = agent.choices.as_ref().ok().and_then(|file| file.profile.model.clone());
        agent.choices = agent.resolve(&Profile::default(), settings).map(|mut choices| {
            choices.profile.model.take_if(|resolved| Some(&*resolved) != model.as_ref());
            choices
        });
    }
    agents
}

fn entries(agents: Vec<Agent>) -> Vec<Entry> {
    let entry = |Agent { name, file, choices, .. }| {
        let error = choices.as_ref().err().map(|error| error.to_string());
        let Choices { description, tier, profile, warnings, .. } = choices.unwrap_or_default();
        Entry {
            name,
            description,
            source: file.unwrap_or("bundled".into()),
            capability: profile.capability.unwrap_or_default(),
            tools: profile.tools,
            disallowed_tools: profile.disallowed_tools.filter(|tools| !tools.is_empty()),
            tier,
            model: profile.model,
            warnings,
            error,
        }
    };
    agents.into_iter().map(entry).collect()
}

/// What a model is told about delegating, and about machines. `leads` overrides the `fusion` setting.
pub fn guidance(caller: &Caller, leads: Option<bool>) -> String {
    let machines =
        Vec::from_iter(caller.settings(&caller.dir).unwrap_or_default().machines.into_keys());
    let on = (!machines.is_empty()).then(|| {
        format!(
            "\nFor `on` in the options of bg_bash, bg_task and bg_loop, the machines are: {}.",
            machines.join(", ")
        )
    });
    about_agents(caller, leads) + &on.unwrap_or_default()
}

fn about_agents(caller: &Caller, leads: Option<bool>) -> String {
    let settings = caller.settings(&caller.dir).unwrap_or_default();
    let lineage = caller.lineage();
    if !lineage.may_start_agents(settings.max_depth) {
        return "You cannot start agents: bg_task, task and bg_loop would be refused.".into();
    }
    let leads = leads.unwrap_or(settings.fusion) && lineage.depth == 0;
    let line = |agent: &Entry| {
        let tier = match &agent.tier {
            Some(tier) if leads => format!(", {}", one_line(tier, 20)),
            _ => String::new(),
        };
        format!(
            "- {} ({}{tier}): {}",
            one_line(&agent.name, 200),
            agent.access(),
            one_line(&agent.description, 120)
        )
    };
    let mut agents = entries(as_launched(caller, &settings));
    agents.retain(|agent| agent.error.is_none() && lineage.may_start(&agent.name));
    if agents.len() > MAX_TOLD {
        agents.sort_by_key(|agent| agent.source != Path::new("bundled"));
    }
    let more = agents.len().saturating_sub(MAX_TOLD);
    let more = (more > 0)
        .then(|| format!("There are {more} more. `pi-bg agents | grep -i WORD` finds them."));
    let lines = agents.iter().take(MAX_TOLD).map(line).chain(more);
    let rule = if leads { LEAD } else { ON_REQUEST };
    format!("{rule}\nFor `agent` in bg_task and task:\n{}", lines.collect::<Vec<_>>().join("\n"))
}
