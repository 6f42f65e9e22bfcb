//! Classifies each edit in the work: it changes the program, adds tests, or changes the checks.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::additions::{self, Names};
use super::commands::{self, Reach};
use super::inline::{self, Version};
use super::javascript::{setup_files, test_options};
use super::outline::{Unit, outline};
use super::sections::{self, Around, Format};
use super::syntax::Language;
use super::tree::{Tree, joined};
use super::{paths, recipes};
use crate::error::Result;
use crate::job::check_loop::scope::Scope;

#[derive(Debug, Clone, Default)]
pub struct Sources {
    /// The folder in which the checks run, relative to the top of the tree.
    pub subdir: PathBuf,
    /// The checks' scripts, and a measuring command. If none of them can run a test, as with a
    /// linter, the tests are not put back.
    pub commands: Vec<String>,
    /// More globs to put back, relative to `subdir`. One that begins with `!` exempts.
    pub paths: Vec<String>,
}

pub enum Edit {
    /// It changes only the program, so it is never put back.
    Program,
    /// It only adds tests.
    Addition(Original),
    /// It changes what the checks ask for.
    Change(Original),
}

/// The file without the edit.
pub enum Original {
    /// As at the start, which for a new file means no file.
    Whole,
    /// The work's text, with some parts as at the start.
    Merged(String),
}

const CHANGE: Edit = Edit::Change(Original::Whole);
const ADDITION: Edit = Edit::Addition(Original::Whole);

pub struct Edits<'a> {
    start: &'a Tree<'a>,
    work: &'a Tree<'a>,
    subdir: PathBuf,
    reach: Reach,
    /// The files that the manifest's patterns protect.
    protected: Option<Scope>,
    not_exempt: Scope,
}

impl<'a> Edits<'a> {
    pub fn new(start: &'a Tree, work: &'a Tree, sources: &Sources) -> Result<Self> {
        let subdir = joined(&sources.subdir, "").unwrap_or_default();
        let mut reach = commands::reach(start, &subdir, &sources.commands)?;
        if reach.runs_tests {
            reach.files.extend(setup_files(start)?);
        }
        let (exempt, protected): (Vec<_>, Vec<_>) =
            sources.paths.iter().cloned().partition(|pattern| pattern.starts_with('!'));
        let protected = if protected.is_empty() { None } else { Some(Scope::new(&protected)?) };
        Ok(Self { start, work, subdir, reach, protected, not_exempt: Scope::new(&exempt)? })
    }

    pub fn all(&self) -> Result<Vec<(&'a Path, Edit)>> {
        let start = self.start;
        let work = self.work;
        let both = start.files.keys().chain(work.files.keys()).map(PathBuf::as_path);
        let edited: BTreeSet<_> =
            both.filter(|path| start.files.get(*path) != work.files.get(*path)).collect();
        let code = || edited.iter().copied().filter(|path| is_code(path));
        start.load(code())?;
        work.load(code())?;
        let (givers, takers) = self.moves(code().filter(|path| paths::extension(path) == "rs"))?;
        let mut all = Vec::new();
        for path in edited {
            match self.edit(path)? {
                _ if givers.contains(path) => {}
                Edit::Addition(_) if takers.contains(path) || self.is_asked_for(path) => {}
                edit => all.push((path, edit)),
            }
        }
        Ok(all)
    }

    /// The path from where the checks run. A project may itself lie in a folder named `tests`.
    fn relative(&self, path: &Path) -> PathBuf {
        let shared = self.subdir.iter().zip(path).take_while(|(a, b)| a == b).count();
        let up = self.subdir.iter().skip(shared).map(|_| "..".as_ref());
        up.chain(path.iter().skip(shared)).collect()
    }

    fn is_test(&self, path: &Path) -> bool {
        paths::is_test(&self.relative(path))
    }

    fn had_tests(&self, dir: &Path) -> bool {
        self.start.under(dir).any(|path| self.is_test(path))
    }

    fn had_code(&self, dir: &Path) -> bool {
        self.start.under(dir).any(|path| is_code(path) || paths::extension(path) == "sh")
    }

    /// Whether a check names this path, or its folder, and the task is to create it.
    fn is_asked_for(&self, path: &Path) -> bool {
        let is_new = |path: &Path| self.start.under(path).next().is_none();
        path.ancestors().any(|above| self.reach.named.contains(above) && is_new(above))
    }

    /// The folder of the package that the file is in.
    fn package<'p>(&self, path: &'p Path) -> &'p Path {
        let manifests = ["Cargo.toml", "go.mod", "package.json", "pyproject.toml"];
        let is_package = |dir: &&Path| manifests.iter().any(|name| self.work.has(&dir.join(name)));
        paths::parent(path).ancestors().find(is_package).unwrap_or("".as_ref())
    }

    fn edit(&self, path: &Path) -> Result<Edit> {
        let relative = self.relative(path);
        let is_new = !self.start.has(path);
        let dir = paths::governed(path);
        let change_if = |is_change| Ok(if is_change { CHANGE } else { Edit::Program });
        if !self.not_exempt.allows(&relative) {
            return Ok(Edit::Program);
        }
        if self.protected.as_ref().is_some_and(|scope| scope.allows(&relative)) {
            return Ok(CHANGE);
        }
        if self.reach.files.contains(path) && !(self.is_test(path) && is_code(path)) {
            return Ok(CHANGE);
        }
        if is_new && self.reach.dirs.iter().any(|dir| paths::shadows_tool(path, dir)) {
            return Ok(CHANGE);
        }
        // A new configuration file can only weaken tests that were there before.
        if paths::configures_runner(path) {
            return change_if(!is_new || self.had_tests(dir));
        }
        if paths::configures_tools(path) {
            return change_if(!is_new || self.had_code(dir));
        }
        if paths::name(path) == ".gitignore" {
            return change_if(self.hides_code(path)?);
        }
        if self.reach.makefiles.contains(path) {
            let old = self.start.text(path)?;
            let new = self.work.text(path)?;
            let text = recipes::put_back(&old, &new, &self.reach.recipes);
            return Ok(text.map_or(Edit::Program, |text| Edit::Change(Original::Merged(text))));
        }
        // A new module takes its packages out of `./...`.
        if is_new && paths::name(path) == "go.mod" && dir != self.subdir && dir != "" {
            return change_if(self.had_tests(dir));
        }
        let is_fixture = self.is_test(path) && !self.reach.scripts.contains_key(path);
        match Format::of(path) {
            Some(format) if !is_fixture || paths::name(path) == "Cargo.toml" => {
                self.mixed(path, format)
            }
            _ if !self.reach.runs_tests && !self.reach.files.contains(path) => Ok(Edit::Program),
            _ if self.is_test(path) => self.test_file(path),
            _ if paths::name(path).starts_with("vite.config.") => {
                let old = self.start.text(path)?;
                let new = self.work.text(path)?;
                change_if(test_options(&old) != test_options(&new) && self.had_tests(dir))
            }
            _ => self.source_file(path),
        }
    }

    /// Whether new lines in a `.gitignore` match code that stays tracked. Linters would skip that
    /// code.
    fn hides_code(&self, path: &Path) -> Result<bool> {
        let dir = paths::parent(path);
        let old = self.start.text(path)?;
        let new = self.work.text(path)?;
        let is_added = |line: &&str| {
            !line.is_empty() && !line.starts_with(['#', '!']) && old.lines().all(|it| it != *line)
        };
        let glob = |line: &str| match line.trim_end_matches('/').contains('/') {
            true => line.trim_start_matches('/').to_owned(),
            false => format!("**/{line}"),
        };
        let scopes = new.lines().filter(is_added).filter_map(|it| Scope::new(&[glob(it)]).ok());
        let scopes: Vec<_> = scopes.collect();
        let kept = self.start.under(dir).filter(|file| is_code(file) && self.work.has(file));
        let mut inside = kept.filter_map(|file| file.strip_prefix(dir).ok());
        Ok(inside.any(|file| scopes.iter().any(|scope| scope.allows(file))))
    }

    fn mixed(&self, path: &Path, format: Format) -> Result<Edit> {
        let dir = paths::parent(path);
        // The package is new, or has been removed.
        if !self.start.has(path) && !self.had_code(dir) || self.work.under(dir).next().is_none() {
            return Ok(Edit::Program);
        }
        let Some(old) = format.parse(&self.start.text(path)?) else { return Ok(Edit::Program) };
        let Some(new) = format.parse(&self.work.text(path)?) else { return Ok(CHANGE) };
        let exists =
            |name: &str| joined(dir, name).is_some_and(|it| self.work.under(&it).next().is_some());
        let scripts = self.reach.scripts.get(path);
        let around = Around { had_tests: self.had_tests(dir), scripts, exists: &exists };
        let mut value = sections::put_back(path, &old, &new, &around);
        let mut is_change = value != new;
        if paths::name(path) == "Cargo.toml" {
            for (key, folder) in [("test", "tests"), ("bench", "benches")] {
                let targets = |value: &Value| value[key].as_array().cloned().unwrap_or_default();
                let then = targets(&old);
                let now = targets(&new);
                let was_found = |target: &Value| {
                    let name = target["name"].as_str().unwrap_or_default();
                    self.start.under(&dir.join(folder)).any(|file| {
                        paths::stem(file) == name || paths::name(paths::parent(file)) == name
                    })
                };
                is_change |= then.iter().any(|target| !now.contains(target))
                    || now.iter().any(|target| !then.contains(target) && was_found(target));
                sections::restore(&mut value, &old, &[key]);
            }
        }
        if value == new {
            return Ok(Edit::Program);
        }
        let original = match format.print(&value) {
            Some(text) if value != old && self.work.has(path) => Original::Merged(text),
            _ => Original::Whole,
        };
        Ok(if is_change { Edit::Change(original) } else { Edit::Addition(original) })
    }

    fn test_file(&self, path: &Path) -> Result<Edit> {
        let is_new = !self.start.has(path);
        if is_new && !self.had_tests(self.package(path)) && !self.had_tests(&self.subdir) {
            return Ok(Edit::Program);
        }
        // A link's text is not the code that runs.
        let is_plain = self.work.files.get(path).is_some_and(|it| it.mode.starts_with("100"));
        if !is_plain || is_new && self.stands_in(path) {
            return Ok(CHANGE);
        }
        let versions = match is_code(path) {
            true => {
                outline(path, &self.start.text(path)?).zip(outline(path, &self.work.text(path)?))
            }
            false => None,
        };
        let is_shared = paths::extension(path) == "go" || paths::name(path) == "conftest.py";
        let is_harmless = match versions {
            None => is_new,
            Some((_, new)) if is_new && !is_shared => !additions::meddles(&new),
            Some((old, new)) => {
                let shared = if is_shared { self.shared_names(path)? } else { Names::new() };
                // A new file in Go can affect only the tests of its own package.
                let is_alone = is_new && paths::extension(path) == "go" && shared.is_empty();
                is_alone || additions::only_adds(&old, &new, &shared)
            }
        };
        Ok(match is_harmless {
            // Its package may need it to build.
            true if is_new && !self.had_tests(self.package(path)) => Edit::Program,
            true => ADDITION,
            false => CHANGE,
        })
    }

    /// Whether the tests would load this new file in place of a module of the program.
    fn stands_in(&self, path: &Path) -> bool {
        let module = |path: &Path| match paths::stem(path) {
            "__init__" => paths::name(paths::parent(path)).to_owned(),
            stem => stem.to_owned(),
        };
        let is_same = |old: &Path| {
            paths::extension(old) == "py" && !self.is_test(old) && module(old) == module(path)
        };
        paths::is_in(path, &["__mocks__"])
            || paths::extension(path) == "py" && self.start.under("".as_ref()).any(is_same)
    }

    /// The names used by the old tests that can see this file's definitions.
    fn shared_names(&self, path: &Path) -> Result<Names> {
        let dir = paths::parent(path);
        let extension = paths::extension(path);
        let sees_it = |test: &&Path| {
            self.is_test(test)
                && paths::extension(test) == extension
                && (extension == "py" || paths::parent(test) == dir)
        };
        let tests: Vec<_> = self.start.under(dir).filter(sees_it).collect();
        self.start.load(tests.iter().copied())?;
        let mut names = Names::new();
        for test in tests {
            // Split the text into words and don't parse it: a fixture can be named in a string, and
            // this is much quicker.
            let text = self.start.text(test)?;
            let words: BTreeSet<_> =
                text.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
            names.extend(words.into_iter().filter(|word| !word.is_empty()).map(String::from));
        }
        Ok(names)
    }

    fn source_file(&self, path: &Path) -> Result<Edit> {
        if !is_code(path) || !self.had_code(self.package(path)) {
            return Ok(Edit::Program);
        }
        let then = self.start.text(path)?;
        let now = self.work.text(path)?;
        if !inline::may_have_tests(&then) && !inline::may_have_tests(&now) {
            return Ok(Edit::Program);
        }
        let Some((old, new)) = outline(path, &then).zip(outline(path, &now)) else {
            return Ok(Edit::Program);
        };
        let is_python = paths::extension(path) == "py";
        // In Python, `test_connection` is a test only in a file that a check names.
        let has_tests = !is_python || self.reach.named.contains(path) && self.start.has(path);
        let tests = |unit| match has_tests {
            true => inline::without_inherited_imports(inline::tests_of(unit), &old),
            false => Unit::default(),
        };
        let old_tests = tests(&old);
        let new_tests = tests(&new);
        if !self.work.has(path) {
            return Ok(if old_tests.members.is_empty() { Edit::Program } else { CHANGE });
        }
        let start = Version { text: &then, outline: &old };
        let work = Version { text: &now, outline: &new };
        let mut splices = inline::doctest_splices(start, work, is_python);
        let is_change =
            !splices.is_empty() || !additions::only_adds(&old_tests, &new_tests, &Names::new());
        if !is_change && old_tests.all().len() == new_tests.all().len() {
            return Ok(Edit::Program);
        }
        if has_tests {
            splices.extend(inline::test_splices(&then, &old, &new));
        }
        let original = Original::Merged(inline::spliced(&now, splices));
        Ok(if is_change { Edit::Change(original) } else { Edit::Addition(original) })
    }

    /// Rust's tests move with their code, and would not compile in their old place. Returns the
    /// files whose lost tests are all unchanged in other files, and those other files.
    fn moves(
        &self,
        files: impl Iterator<Item = &'a Path>,
    ) -> Result<(BTreeSet<&'a Path>, BTreeSet<&'a Path>)> {
        let mut lost = Vec::new();
        let mut gained = Vec::new();
        for path in files {
            let tests = |tree: &Tree| {
                let outline = tree.text(path).map(|text| outline(path, &text))?;
                Result::Ok(outline.as_ref().map(inline::each_test).unwrap_or_default())
            };
            let old: BTreeSet<String> = tests(self.start)?;
            let new = tests(self.work)?;
            if !old.is_subset(&new) && !self.is_test(path) {
                lost.push((path, &old - &new));
            }
            gained.push((path, &new - &old));
        }
        let mut givers = BTreeSet::new();
        let mut takers = BTreeSet::new();
        for (giver, tests) in lost {
            let taker = |test| gained.iter().find(|(_, new)| new.contains(test)).map(|it| it.0);
            if let Some(found) = tests.iter().map(taker).collect::<Option<Vec<_>>>() {
                givers.insert(giver);
                takers.extend(found);
            }
        }
        Ok((givers, takers))
    }
}

fn is_code(path: &Path) -> bool {
    Language::of(paths::extension(path)).is_some()
}
