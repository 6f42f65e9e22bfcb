//! The slug of a job that was given no name.

use crate::control::Caller;
use crate::job::{Assignment, Record, name};
use crate::store::SlugScope;

/// Uses the first words of the job's command or prompt. If those already name a different job that
/// the caller may still refer to, adds the first word that tells the two apart.
pub fn slug(caller: &Caller, work: Assignment<'_>) -> String {
    let plain = match work {
        Assignment::Command(script) => name::of_script(script),
        _ => name::of_prose(work.text()),
    };
    let scope = caller.parent.as_deref().map_or(SlugScope::Dir(&caller.dir), SlugScope::Parent);
    // A model may refer to its agents after they have ended. A script expects a slug to mean the
    // newest job.
    let is_remembered = caller.is_model && !matches!(work, Assignment::Command(_));
    let is_rival =
        |other: &Record| other.plan.work() != work.text() && (other.is_live() || is_remembered);
    let rival = |slug: &str| caller.store.newest(scope, slug).filter(is_rival);
    let Some(first) = rival(&plain) else { return plain };
    let own_word = name::first_word_not_in(work.text(), first.plan.work());
    let suffixes = own_word.into_iter().chain((2..).map(|number: u32| number.to_string()));
    let mut slugs = suffixes.map(|suffix| name::slug(&format!("{plain}-{suffix}")));
    slugs.find(|slug| rival(slug).is_none()).unwrap_or_default()
}
