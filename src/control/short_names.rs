//! Shows a job by its slug, if that slug would resolve to the job.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;

use super::Caller;
use crate::job::{Name, name};
use crate::store::SlugScope;

type BySlug = HashMap<String, Vec<Name>>;

/// It gives the answers of `resolve`, but reads the index and the history once for any number of
/// jobs. In doubt, a job keeps its full name.
pub struct ShortNames<'a> {
    caller: &'a Caller,
    live: OnceCell<BySlug>,
    all: OnceCell<BySlug>,
    meanings: RefCell<HashMap<String, Option<Name>>>,
}

impl<'a> ShortNames<'a> {
    pub fn new(caller: &'a Caller) -> Self {
        Self { caller, live: OnceCell::new(), all: OnceCell::new(), meanings: RefCell::default() }
    }

    pub fn of(&self, job: &Name) -> String {
        let slug = job.slug();
        let mut meanings = self.meanings.borrow_mut();
        let meant = meanings.entry(slug.into()).or_insert_with(|| self.meaning(slug));
        if meant.as_ref() == Some(job) { slug.into() } else { job.to_string() }
    }

    pub fn in_text(&self, text: &str) -> String {
        name::replace_all(text, |job| self.of(job))
    }

    fn meaning(&self, slug: &str) -> Option<Name> {
        let Caller { store, parent, dir, .. } = self.caller;
        let scope = parent.as_deref().map_or(SlugScope::Dir(dir), SlugScope::Parent);
        let is_in_scope =
            |job: &&Name| store.read(job).ok().flatten().is_some_and(|job| scope.holds(&job));
        let is_live = |job: &&Name| {
            let has_live_record = store.read(job).ok().flatten().is_some_and(|job| job.is_live());
            has_live_record && store.is_alive(job).unwrap_or(true)
        };
        let live = self.live.get_or_init(|| by_slug(store.live_names().unwrap_or_default()));
        let live = live.get(slug).into_iter().flatten().filter(is_in_scope).filter(is_live);
        match live.take(2).collect::<Vec<_>>()[..] {
            [] => {}
            [only] => return Some(only.clone()),
            _ => return None,
        }
        if let Some(newest) = store.newest(scope, slug) {
            return Some(newest.name);
        }
        let all = self.all.get_or_init(|| by_slug(store.names().unwrap_or_default()));
        match &all.get(slug)?[..] {
            [only] if parent.is_none() || is_in_scope(&only) => Some(only.clone()),
            _ => None,
        }
    }
}

fn by_slug(names: Vec<Name>) -> BySlug {
    let mut groups = BySlug::new();
    for name in names {
        groups.entry(name.slug().into()).or_default().push(name);
    }
    groups
}
