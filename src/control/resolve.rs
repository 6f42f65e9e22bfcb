//! Which job a caller means by a name or a slug.

use super::Caller;
use super::observe::observe;
use super::wait::Subscription;
use crate::error::{Error, Result};
use crate::job::{Member, MemberState, Name, Record, Status, name};
use crate::store::{Scope, Store};

/// A full name means that job. A slug means the one live job, else the newest, among the
/// caller's parent's jobs; with no parent, among this directory's, else among anyone's.
pub async fn resolve(caller: &Caller, job: &str) -> Result<Record> {
    let store = &caller.store;
    if let Some(name) = Name::parse(job)
        && store.read(&name)?.is_some()
    {
        return observe(store, &name).await;
    }
    let slug = name::slug(job);
    let scopes = match &caller.parent {
        Some(parent) => vec![Scope::Parent(parent)],
        None => vec![Scope::Dir(&caller.dir), Scope::Anyone],
    };
    for &scope in &scopes {
        if let Some(name) = find(store, scope, &slug).await? {
            return observe(store, &name).await;
        }
    }
    Err(unknown(store, scopes[scopes.len() - 1], job, &slug))
}

/// Resolves every job before anything is done to one, and drops repeats.
pub async fn resolve_all(caller: &Caller, jobs: &[String]) -> Result<Vec<Name>> {
    let mut names = Vec::new();
    for job in jobs {
        let name = resolve(caller, job).await?.name;
        if !names.contains(&name) {
            names.push(name);
        }
    }
    Ok(names)
}

async fn find(store: &Store, scope: Scope<'_>, slug: &str) -> Result<Option<Name>> {
    let names = live_names(store, scope, slug).await?;
    let mut live = Vec::new();
    for record in with_slug(store, names, slug).filter(|record| scope.holds(record)) {
        if observe(store, &record.name).await?.is_live() {
            live.push(record.name);
        }
    }
    if live.len() > 1 {
        live.sort();
        let names = live.iter().map(Name::as_str).collect::<Vec<_>>().join(", ");
        return Err(Error::refused(format!("several live jobs are named {slug:?}: {names}"))
            .hint("give the full name of the one you mean"));
    }
    if let Some(name) = live.pop().or_else(|| Some(store.newest(scope, slug)?.name)) {
        return Ok(Some(name));
    }
    let ended = with_slug(store, store.names()?, slug).filter(|record| scope.holds(record));
    Ok(newest(ended).map(|record| record.name))
}

/// The live index, once it has the member that `slug` may name: a group's launch returns just
/// before its first members exist.
async fn live_names(store: &Store, scope: Scope<'_>, slug: &str) -> Result<Vec<Name>> {
    let is_about_to_start = |name: &Name| {
        let Ok(Some(record)) = store.read(name) else { return false };
        let is_first = unlaunched(&record, slug).is_some_and(|member| member.after.is_empty());
        record.status == Status::Running && scope.holds(&record) && is_first
    };
    let live = store.live_names()?;
    let is_above =
        |name: &&Name| slug.strip_prefix(name.slug()).is_some_and(|rest| rest.starts_with('-'));
    if !live.iter().any(|name| is_above(&name)) {
        return Ok(live);
    }
    for group in live.iter().filter(is_above).filter(|name| is_about_to_start(name)) {
        let mut changes = Subscription::new(store, group, true).await;
        while is_about_to_start(group) && changes.next().await.is_ok() {}
    }
    store.live_names()
}

/// The member of a group that `slug` names, as long as it is still to be launched.
fn unlaunched<'a>(group: &'a Record, slug: &str) -> Option<&'a Member> {
    let mut members = group.plan.kind.members().iter().enumerate();
    let (at, member) = members.find(|(_, member)| member.slug(&group.plan) == slug)?;
    group.progress.members.get(at).is_none_or(MemberState::is_unlaunched).then_some(member)
}

/// A job's name contains its slug, so most records need not be opened.
fn with_slug(store: &Store, names: Vec<Name>, slug: &str) -> impl Iterator<Item = Record> {
    names
        .into_iter()
        .filter(move |name| !slug.is_empty() && name.as_str().to_ascii_lowercase().contains(slug))
        .filter_map(|name| store.read(&name).ok()?)
        .filter(move |record| name::slug(&record.plan.slug) == slug)
}

fn newest(records: impl Iterator<Item = Record>) -> Option<Record> {
    records.max_by(|a, b| a.age_key().cmp(&b.age_key()))
}

fn unknown(store: &Store, scope: Scope<'_>, job: &str, slug: &str) -> Error {
    const LIST: &str = "`bg_list --all` shows all jobs";
    let groups =
        store.live_names().into_iter().flatten().filter_map(|name| store.read(&name).ok()?);
    for group in groups {
        if scope.holds(&group) && unlaunched(&group, slug).is_some() {
            return Error::refused(format!("{job:?} has not started yet"))
                .hint(format!("it is a member of {}, and a job once its turn comes", group.name));
        }
    }
    let names = store.names().unwrap_or_default();
    let similar = names
        .iter()
        .flat_map(|name| [name.as_str(), name.slug()])
        .map(|known| (strsim::normalized_damerau_levenshtein(known, slug), known))
        .filter(|&(likeness, known)| likeness >= 0.6 || (slug.len() > 2 && known.starts_with(slug)))
        .max_by(|a, b| a.0.total_cmp(&b.0));
    let hint = match (newest(with_slug(store, names.clone(), slug)), similar) {
        (Some(other), _) => {
            format!("{} belongs to another parent; its full name reaches it", other.name)
        }
        (None, Some((_, known))) => format!("did you mean {known:?}? {LIST}"),
        (None, None) => LIST.to_owned(),
    };
    Error::refused(format!("no job named {job:?}")).hint(hint)
}
