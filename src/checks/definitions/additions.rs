//! Decides whether an edit to tests only adds to them. If so, the old tests have run unchanged and
//! need no second run. A wrong "no" only costs that run, so any edit that is not clearly harmless
//! counts as a change.

use std::collections::BTreeSet;

use super::outline::{Kind, Unit};

pub type Names = BTreeSet<String>;

/// The names that this code uses or defines, apart from its imports.
pub fn names(unit: &Unit) -> Names {
    let code = unit.all().into_iter().filter(|unit| !matches!(unit.kind, Kind::Import(_)));
    code.flat_map(|unit| unit.tokens.identifiers.iter().cloned()).collect()
}

pub fn meddles(unit: &Unit) -> bool {
    unit.all().iter().any(|unit| unit.tokens.meddles || unit.name == "pytest_plugins")
}

/// True if `work` only adds to `start`. `shared` lists the names in other files that a new
/// definition in this file could shadow.
pub fn only_adds(start: &Unit, work: &Unit, shared: &Names) -> bool {
    Old { own: names(start), shared }.is_kept(start, work, false)
}

struct Old<'a> {
    own: Names,
    shared: &'a Names,
}

impl Old<'_> {
    fn is_kept(&self, start: &Unit, work: &Unit, is_class: bool) -> bool {
        let is_code = |unit: &&Unit| !matches!(unit.kind, Kind::Import(_));
        let mut old = start.members.iter().filter(is_code).peekable();
        for unit in work.members.iter().filter(is_code) {
            let is_fine = match old.next_if(|old| old.tokens.canonical == unit.tokens.canonical) {
                Some(old) => self.is_kept(old, unit, unit.tokens.canonical.contains("class\0")),
                None => self.is_harmless(unit, start, is_class),
            };
            if !is_fine {
                return false;
            }
        }
        let is_unused = |(name, _): &&(String, String)| {
            name != "*" && !self.own.contains(name) && !is_special(name)
        };
        old.next().is_none() && imports(start).symmetric_difference(&imports(work)).all(is_unused)
    }

    fn is_harmless(&self, new: &Unit, beside: &Unit, is_in_class: bool) -> bool {
        // The effects of these outlast the test that uses them, unless they are undone.
        const LASTING: [&str; 7] =
            ["autouse", "spyOn", "mock", "doMock", "stubGlobal", "useFakeTimers", "macro_use"];
        let is_lasting = names(new).iter().any(|name| LASTING.contains(&name.as_str()));
        let name = &new.name;
        let is_fresh = !self.own.contains(name) && !self.shared.contains(name);
        let is_inert = match new.kind {
            Kind::Test | Kind::Group if name.is_empty() => true,
            Kind::Test => beside.members.iter().all(|old| old.name != *name),
            Kind::Group => is_fresh && !name.contains(' '),
            // A method may override one of the framework's.
            Kind::Definition => is_fresh && !is_special(name) && !is_in_class,
            Kind::Import(_) | Kind::Other => false,
        };
        // Go starts every file with its package.
        let is_package = beside.members.is_empty() && new.tokens.canonical.contains("package\0");
        is_package || is_inert && !is_lasting && !meddles(new)
    }
}

fn imports(group: &Unit) -> BTreeSet<&(String, String)> {
    let bindings = group.members.iter().flat_map(|unit| match &unit.kind {
        Kind::Import(bindings) => &bindings[..],
        _ => &[],
    });
    bindings.collect()
}

/// True if a test runner gives this name a special meaning.
fn is_special(name: &str) -> bool {
    let starts = ["pytest_", "pytestmark", "collect_ignore", "setup", "teardown", "__", "test_"];
    starts.iter().any(|start| name.to_lowercase().starts_with(start))
        || matches!(name, "init" | "main" | "TestMain" | "load_tests")
}
