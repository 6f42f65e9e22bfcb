//! Making sure that a worker's pi can use the model that it is given.

use std::sync::OnceLock;

use crate::control::Caller;
use crate::error::{Error, Result};
use crate::job::agent::PI;
use crate::job::{Profile, Task};
use crate::settings::Settings;
use crate::sys::pi;
use crate::sys::pi::parent::Parent;

/// The providers that are built into pi. For any other, we have to ask pi.
const OWN_PROVIDERS: [&str; 7] =
    ["anthropic", "openai", "openai-codex", "google", "openrouter", "github-copilot", "llama.cpp"];

/// Checks the models that an agent file names, and returns warnings. The file may have been written
/// for another tool or person, and pi would match `sonnet` to the first model with that in its
/// name, even without a login. An unusable model that names its provider is refused, since the
/// prompt may not be meant for another provider.
pub async fn settle(
    caller: &Caller,
    settings: &Settings,
    file: &mut Profile,
) -> Result<Vec<String>> {
    static USABLE: OnceLock<Option<Vec<String>>> = OnceLock::new();
    let is_set = |model: &String| {
        settings.tiers.values().any(|tier| tier.model.as_ref() == Some(model))
            || settings.agents.values().any(|defaults| defaults["model"] == **model)
    };
    let is_persons = |model: &String| is_set(model) || pi::is_custom(&caller.agent_dir, model);
    if file.model.iter().chain(file.fallback_models.iter().flatten()).all(is_persons) {
        return Ok(Vec::new());
    }
    if USABLE.get().is_none() {
        let parent = Parent::from_env();
        let flags = parent.resource_flags(&caller.store.kit_dir(), &Profile::default());
        let program =
            Some(parent.program).filter(|program| !program.is_empty() && settings.pi_bin.is_none());
        _ = USABLE.set(
            pi::usable_models(&[program.unwrap_or(vec![settings.pi().into()]), flags].concat())
                .await
                .ok()
                .filter(|models| !models.is_empty()),
        );
    }
    let Some(Some(usable)) = USABLE.get() else {
        return Ok(Vec::new());
    };
    let mut warnings = Vec::new();
    if let Some(model) = &file.model
        && model.contains('/')
        && among(usable, model).is_none()
    {
        return Err(Error::refused(format!("the agent's model {model:?} is not available"))
            .hint("set up its provider in pi, or choose another with --model"));
    }
    let mut find = |key: &str, model: String, instead: &str| {
        let found = among(usable, &model);
        if found.is_none() {
            warnings.push(format!("{key}: you have no login for {model:?}, so {instead}"));
        }
        found
    };
    let instead = "the parent's or pi's own model is used";
    file.model = file.model.take().and_then(|model| find("model", model, instead));
    if let Some(models) = &mut file.fallback_models {
        let usable = |model| find("fallback_models", model, "it is left out");
        *models = models.drain(..).filter_map(usable).collect();
    }
    Ok(warnings)
}

/// `usable` are `provider/id`, in pi's order, which puts the newer ones last.
fn among(usable: &[String], model: &str) -> Option<String> {
    let has_provider =
        |provider| usable.iter().any(|known| known.split('/').next() == Some(provider));
    if model.split_once('/').is_some_and(|(provider, _)| has_provider(provider)) {
        return Some(model.into());
    }
    let (name, thinking) = model
        .split_once(':')
        .map_or((model, String::new()), |(name, level)| (name, format!(":{level}")));
    let name = name.to_lowercase();
    let exact = usable
        .iter()
        .find(|known| known.split_once('/').is_some_and(|(_, id)| id == name || id == model));
    let alike =
        || usable.iter().rfind(|known| !name.contains('/') && known.to_lowercase().contains(&name));
    exact.or_else(alike).map(|known| {
        if known.ends_with(model) { known.clone() } else { format!("{known}{thinking}") }
    })
}

/// A minimal worker loads no extensions, but one of them may be where its models come from.
pub async fn keep_provider(caller: &Caller, task: &mut Task) -> Option<String> {
    let profile = &task.profile;
    if !profile.is_minimal() || profile.backend() != PI || caller.plans_for_remote {
        return None;
    }
    let fallbacks = profile.fallback_models.iter().flatten().map(|model| Some(model.as_str()));
    let doubtful: Vec<_> = std::iter::once(profile.model.as_deref())
        .chain(fallbacks)
        .filter_map(|model| pi::provider_of(&caller.agent_dir, model))
        .filter(|provider| !OWN_PROVIDERS.contains(&provider.as_str()))
        .filter(|provider| !pi::is_custom(&caller.agent_dir, &format!("{provider}/")))
        .collect();
    if doubtful.is_empty() {
        return None;
    }
    let bare =
        pi::usable_models(&[&task.program[..], &["--no-extensions".into()]].concat()).await.ok()?;
    let provider = doubtful.iter().find(|it| among(&bare, &format!("{it}/")).is_none())?;
    let whole = Profile { minimal: None, ..task.profile.clone() };
    task.inherited = Parent::from_env().resource_flags(&caller.store.kit_dir(), &whole);
    task.needs_extensions = true;
    Some(format!(
        "minimal: extensions are loaded for the provider {provider}, but their tools are not offered"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_alias_means_a_model_with_a_login_or_none() {
        let usable = ["a/sonnet-4", "a/sonnet-5", "b/gpt", "b/gpt-mini", "c/qwen:7b", "c/z/gpt-2"]
            .map(String::from);
        let found = ["sonnet", "gpt", "sonnet:high", "b/unlisted", "qwen:7b", "opus", "z/gpt"]
            .map(|model| among(&usable, model).unwrap_or_default());
        assert_eq!(
            found,
            ["a/sonnet-5", "b/gpt", "a/sonnet-5:high", "b/unlisted", "c/qwen:7b", "", ""]
        );
    }
}
