//! Restricts an untrusted project's agent to what the person's own agent of that name may do.

use super::fields::Choices;
use crate::job::agent::PI;
use crate::job::{Capability, Profile};

impl Choices {
    /// Removes whatever exceeds `bound`, with a warning. Options that are not set take their values
    /// from `bound`.
    pub fn narrow(&mut self, bound: &Self, source: &str) {
        let own = &mut self.profile;
        let most = &bound.profile;
        let mut undone = Vec::new();
        let mut note = |key, is_undone: bool| undone.extend(is_undone.then_some(key));

        let is_foreign = own.backend() != PI && own.backend() != most.backend();
        if is_foreign {
            // Its models were meant for that backend.
            let Profile { backend, model, fallback_models, thinking, .. } = most.clone();
            *own = Profile { backend, model, fallback_models, thinking, ..own.clone() };
        }
        note("backend", is_foreign);
        note("capability", narrow(&mut own.capability, &most.capability, both));
        note("tools", narrow(&mut own.tools, &most.tools, |own, most| common_tools(own, most)));
        note("skills", narrow(&mut own.skills, &most.skills, |own, most| common(own, most)));
        note(
            "extensions",
            narrow(&mut own.extensions, &most.extensions, |own, most| common(own, most)),
        );
        note("minimal", narrow(&mut own.minimal, &most.minimal, |own, most| *own || *most));
        note("worktree", narrow(&mut self.worktree, &bound.worktree, |own, most| *own || *most));
        note("max_turns", narrow(&mut own.max_turns, &most.max_turns, least));
        note("max_cost", narrow(&mut own.max_cost, &most.max_cost, least));
        note("max_tokens", narrow(&mut own.max_tokens, &most.max_tokens, least));
        note("timeout", narrow(&mut own.run_timeout_ms, &most.run_timeout_ms, least));
        note("max_resumes", narrow(&mut own.max_resumes, &most.max_resumes, least));
        note("grace_turns", narrow(&mut own.grace_turns, &most.grace_turns, least));
        note("spawns", narrow(&mut own.spawns, &most.spawns, |own, most| common_agents(own, most)));
        // Unless it has every tool, an agent may start others only if it is explicitly allowed to.
        if most.spawns.is_none() && most.capability.unwrap_or_default() != Capability::All {
            note("spawns", own.spawns.take_if(|agents| !agents.is_empty()).is_some());
        }
        let denials =
            Profile { disallowed_tools: most.disallowed_tools.clone(), ..Profile::default() };
        *own = own.clone().over(denials);

        let warning = |key| format!("{source}: {key}: ignored until you run `pi-bg trust`");
        self.warnings.extend(undone.into_iter().map(warning));
    }
}

/// Returns whether that has changed a choice that was made.
fn narrow<T: Clone + PartialEq>(
    own: &mut Option<T>,
    most: &Option<T>,
    meet: fn(&T, &T) -> T,
) -> bool {
    let Some(most) = most else { return false };
    let narrowed = own.as_ref().map_or(most.clone(), |own| meet(own, most));
    own.replace(narrowed.clone()).is_some_and(|own| own != narrowed)
}

fn least<T: Copy + PartialOrd>(own: &T, most: &T) -> T {
    if own < most { *own } else { *most }
}

fn both(own: &Capability, most: &Capability) -> Capability {
    match (own.edits() && most.edits(), own.executes() && most.executes()) {
        (true, true) => Capability::All,
        (true, false) => Capability::ReadWrite,
        (false, true) => Capability::Execute,
        (false, false) => Capability::ReadOnly,
    }
}

fn common(own: &[String], most: &[String]) -> Vec<String> {
    own.iter().filter(|name| most.contains(name)).cloned().collect()
}

fn common_agents(own: &[String], most: &[String]) -> Vec<String> {
    let is_all = |agents: &[String]| agents.iter().any(|agent| agent == "*");
    match (is_all(own), is_all(most)) {
        (_, true) => own.to_vec(),
        (true, _) => most.to_vec(),
        _ => common(own, most),
    }
}

/// A list either names all the tools, or has changes to pi's usual ones, such as `-bash`.
fn common_tools(own: &[String], most: &[String]) -> Vec<String> {
    let are_changes = |tools: &[String]| {
        !tools.is_empty() && tools.iter().all(|tool| tool.starts_with(['+', '-']))
    };
    let not_removed = |tools: &[String], changes: &[String]| {
        let is_kept =
            |tool: &&String| !changes.contains(&format!("-{}", tool.trim_start_matches('+')));
        tools.iter().filter(is_kept).cloned().collect::<Vec<_>>()
    };
    match (are_changes(own), are_changes(most)) {
        (false, false) => common(own, most),
        (true, false) => not_removed(most, own),
        (false, true) => not_removed(own, most),
        (true, true) => {
            let mut changes = not_removed(own, most);
            let more = most.iter().filter(|it| it.starts_with('-') && !own.contains(it));
            changes.extend(more.cloned());
            changes
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// What is left of `own`, and how many warnings that takes.
    fn narrowed(own: Value, bound: Value) -> (Value, usize) {
        let choices =
            |json| Choices { profile: serde_json::from_value(json).unwrap(), ..Choices::default() };
        let mut own = choices(own);
        own.narrow(&choices(bound), "a.md");
        (json!(own.profile), own.warnings.len())
    }

    #[test]
    fn what_is_left_open_or_widened_is_as_in_the_bound() {
        let bound = json!({"capability": "execute", "tools": ["read"], "disallowed_tools": ["bash"],
                           "max_turns": 3, "max_cost": 1.0, "spawns": ["a"], "minimal": true});
        let wide = json!({"capability": "all", "tools": ["read", "bash"], "max_turns": 9, "max_cost": 2.0,
                          "spawns": ["*"], "minimal": false, "backend": "codex", "model": "gpt"});
        assert_eq!(narrowed(json!({}), bound.clone()), (bound.clone(), 0));
        assert_eq!(narrowed(wide, bound.clone()), (bound, 7));
    }

    #[test]
    fn what_is_narrower_stays() {
        let own = json!({"capability": "read-only", "max_turns": 2, "model": "a/b", "spawns": []});
        assert_eq!(
            narrowed(own.clone(), json!({"capability": "execute", "max_turns": 3})),
            (own, 0)
        );
    }

    #[test]
    fn lists_of_tools_meet_in_either_form() {
        let meet =
            |own, bound| narrowed(json!({"tools": own}), json!({"tools": bound})).0["tools"].take();
        assert_eq!(meet(vec!["+bash", "-ls"], vec!["read", "ls"]), json!(["read"]));
        assert_eq!(meet(vec!["read", "bash"], vec!["-bash"]), json!(["read"]));
        assert_eq!(meet(vec!["+bash", "-ls"], vec!["-bash"]), json!(["-ls", "-bash"]));
    }
}
