//! Which job a caller means by a name or a slug.

use std::time::Duration;

use tokio::time::Instant;

use super::Caller;
use super::observe::observe;
use super::wait::{Subscription, within};
use crate::error::{Error, Result};
use crate::job::{Member, MemberState, Name, Record, Status, name};
use crate::store::{SlugScope, Store};

/// A group's launch returns before its first members exist. That is usually a matter of
/// milliseconds, but its worktree's set-up comes first.
const MEMBER_TIMEOUT: Duration = Duration::from_secs(10);

pub enum Found {
    Job(Name),
    /// This batch or graph is about to launch it.
    Coming(Name),
}

pub async fn resolve(caller: &Caller, job: &str) -> Result<Record> {
    observe(&caller.store, &name_of(caller, job).await?).await
}

async fn name_of(caller: &Caller, job: &str) -> Result<Name> {
    match launched(caller, job, Some(Instant::now() + MEMBER_TIMEOUT)).await? {
        Found::Job(name) => Ok(name),
        Found::Coming(group) => Err(not_started(job, &group)),
    }
}

/// Resolves a job, and waits until the deadline if its group is about to launch it.
pub async fn launched(caller: &Caller, job: &str, deadline: Option<Instant>) -> Result<Found> {
    let group = match look_up(caller, job)? {
        Found::Coming(group) => group,
        found => return Ok(found),
    };
    let come = async {
        let mut changes = Subscription::new(&caller.store, &group, true).await;
        loop {
            changes.next().await?;
            if let found @ Found::Job(_) = look_up(caller, job)? {
                return Ok(found);
            }
        }
    };
    within(deadline, come).await.unwrap_or(Ok(Found::Coming(group.clone())))
}

/// A full name means that job. A slug means the one live job, else the newest, among the
/// caller's parent's jobs; with no parent, among this directory's, else among anyone's.
fn look_up(caller: &Caller, job: &str) -> Result<Found> {
    let store = &caller.store;
    if let Some(name) = Name::parse(job)
        && store.read(&name)?.is_some()
    {
        return Ok(Found::Job(name));
    }
    let scopes = match &caller.parent {
        Some(parent) => vec![SlugScope::Parent(parent)],
        None => vec![SlugScope::Dir(&caller.dir), SlugScope::Anyone],
    };
    let slug = name::slug(job);
    let label = name::label(job);
    let fits = |record: &Record| label.is_none() || record.plan.label == label;
    for &scope in &scopes {
        if let Some(found) = find(store, scope, &slug, label.as_ref().unwrap_or(&slug), fits)? {
            return Ok(found);
        }
    }
    Err(unknown(store, scopes[scopes.len() - 1], job, &slug))
}

/// Resolves every job before anything is done to one, and drops repeats.
pub async fn resolve_all(caller: &Caller, jobs: &[String]) -> Result<Vec<Name>> {
    let mut names = Vec::new();
    for job in jobs {
        let name = name_of(caller, job).await?;
        if !names.contains(&name) {
            names.push(name);
        }
    }
    Ok(names)
}

/// `link` is the slug or the label under which the newest such job is noted.
fn find(
    store: &Store,
    scope: SlugScope<'_>,
    slug: &str,
    link: &str,
    fits: impl Fn(&Record) -> bool,
) -> Result<Option<Found>> {
    let is_alive = |job: &Record| job.is_live() && store.is_alive(&job.name).unwrap_or(true);
    let mut names = store.live_names()?;
    let is_above =
        |name: &&Name| slug.strip_prefix(name.slug()).is_some_and(|rest| rest.starts_with('-'));
    let groups: Vec<_> =
        names.iter().filter(is_above).filter_map(|name| store.read(name).ok()?).collect();
    let is_starting = |group: &&Record| {
        let is_first =
            unlaunched(group, slug).is_some_and(|member| member.awaited().next().is_none());
        group.status == Status::Running && scope.holds(group) && is_first && is_alive(group)
    };
    if let Some(group) = groups.iter().find(is_starting) {
        return Ok(Some(Found::Coming(group.name.clone())));
    }
    // Read the index again, since the member may have been launched meanwhile.
    if !groups.is_empty() {
        names = store.live_names()?;
    }
    let named = |names| with_slug(store, names, slug).filter(|job| scope.holds(job) && fits(job));
    let mut live: Vec<_> = named(names).filter(is_alive).map(|job| job.name).collect();
    if live.len() > 1 {
        live.sort();
        let names = live.iter().map(Name::as_str).collect::<Vec<_>>().join(", ");
        return Err(Error::refused(format!("several live jobs are named {slug:?}: {names}"))
            .hint("give the full name of the one you mean"));
    }
    let found = match live.pop().or_else(|| Some(store.newest(scope, link).filter(&fits)?.name)) {
        Some(name) => Some(name),
        None => newest(named(store.names()?)).map(|record| record.name),
    };
    Ok(found.map(Found::Job))
}

fn not_started(job: &str, group: &Name) -> Error {
    Error::refused(format!("{job:?} has not started yet"))
        .hint(format!("it is a member of {group}, and a job once its turn comes"))
}

/// The member of a group that `slug` names, as long as it is still to be launched.
fn unlaunched<'a>(group: &'a Record, slug: &str) -> Option<&'a Member> {
    let mut members = group.plan.kind.named_members().iter().enumerate();
    let (at, member) = members.find(|(_, member)| group.plan.slug_of_part(&member.name) == slug)?;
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

fn unknown(store: &Store, scope: SlugScope<'_>, job: &str, slug: &str) -> Error {
    const LIST: &str = "`bg_list --all` shows all jobs";
    let groups =
        store.live_names().into_iter().flatten().filter_map(|name| store.read(&name).ok()?);
    for group in groups {
        if scope.holds(&group) && unlaunched(&group, slug).is_some() {
            return not_started(job, &group.name);
        }
    }
    let names = store.names().unwrap_or_default();
    let similar = names
        .iter()
        .flat_map(|name| [name.as_str(), name.slug()])
        .map(|known| (strsim::normalized_damerau_levenshtein(known, slug), known))
        .filter(|&(likeness, known)| likeness >= 0.6 || (slug.len() > 2 && known.starts_with(slug)))
        .max_by(|a, b| a.0.total_cmp(&b.0));
    let others = with_slug(store, names.clone(), slug).filter(|other| !scope.holds(other));
    let hint = match (newest(others), similar) {
        (Some(other), _) => {
            format!("{} belongs to another parent; its full name reaches it", other.name)
        }
        (None, Some((_, known))) => format!("did you mean {known:?}? {LIST}"),
        (None, None) => LIST.to_owned(),
    };
    Error::refused(format!("no job named {job:?}")).hint(hint)
}
