//! Follows the checks' commands through scripts, `npm run` and `make`, to find which files are part
//! of a check. The program under test is also run by a check, and must not be taken for one.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::paths::{self, TOOLS, has_word};
use super::roles::{CHECK_WORDS, LIKELY_WORDS, NOT_RUNNERS, compares, starts_runner};
use super::tree::{Tree, joined};
use super::{recipes, shell};
use crate::error::Result;

#[derive(Default)]
pub struct Reach {
    /// Scripts, configuration and expected output, which are put back whole.
    pub files: BTreeSet<PathBuf>,
    /// For each package.json, the names of its scripts.
    pub scripts: BTreeMap<PathBuf, BTreeSet<String>>,
    pub makefiles: BTreeSet<PathBuf>,
    /// The make targets and variables that the checks use.
    pub recipes: BTreeSet<String>,
    /// Every path that a command may name, whether or not it exists.
    pub named: BTreeSet<PathBuf>,
    /// The folders that commands run in.
    pub dirs: BTreeSet<PathBuf>,
    pub runs_tests: bool,
}

pub fn reach(tree: &Tree, dir: &Path, commands: &[String]) -> Result<Reach> {
    let mut walk = Walk { tree, found: Reach::default(), seen: BTreeSet::new() };
    for command in commands {
        walk.script(command, dir, None)?;
    }
    Ok(walk.found)
}

struct Walk<'a> {
    tree: &'a Tree<'a>,
    found: Reach,
    seen: BTreeSet<(PathBuf, String)>,
}

/// Where a command was found, and where it runs.
#[derive(Clone, Copy)]
struct CommandSite<'a> {
    dir: &'a Path,
    /// The script that contains the command, unless it is a check's own command.
    file: Option<&'a Path>,
    is_read: bool,
}

impl Walk<'_> {
    fn script(&mut self, text: &str, dir: &Path, file: Option<&Path>) -> Result<()> {
        if !self.seen.insert((dir.to_owned(), text.to_owned())) {
            return Ok(());
        }
        let mut dir = dir.to_owned();
        for command in shell::split(text) {
            match shell::unwrapped(&command.words) {
                [cd, to, ..] if cd == "cd" || cd == "pushd" => dir = self.folder(&dir, to),
                words => {
                    self.command(words, CommandSite { dir: &dir, file, is_read: command.is_read })?
                }
            }
        }
        Ok(())
    }

    fn folder(&self, dir: &Path, word: &str) -> PathBuf {
        let exists = |to: &PathBuf| self.tree.under(to).next().is_some();
        joined(dir, word).filter(exists).unwrap_or(dir.to_owned())
    }

    /// The file that a word names. What comes before the path, such as `$(dirname $0)/`, is guessed.
    fn file(&self, word: &str, place: CommandSite) -> Option<PathBuf> {
        let word = match word.rfind('$') {
            Some(at) => word[at..].split_once('/')?.1,
            None => word,
        };
        let dirs =
            [Some(place.dir), place.file.map(paths::parent), place.file.and(Some("".as_ref()))];
        dirs.into_iter().flatten().filter_map(|dir| joined(dir, word)).find(|it| self.tree.has(it))
    }

    fn command(&mut self, words: &[String], place: CommandSite) -> Result<()> {
        let Some((first, args)) = words.split_first() else { return Ok(()) };
        self.found.dirs.insert(place.dir.to_owned());
        let named = words.iter().filter_map(|word| joined(place.dir, word.split("::").next()?));
        self.found.named.extend(named);
        if first.contains('/')
            && let Some(file) = self.file(first, place)
        {
            return self.program(&file, place);
        }
        let tool = first.rsplit('/').next().unwrap_or_default();
        let tool = if tool.starts_with("python") { "python" } else { tool };
        self.arguments(tool, args, place);
        let operands: Vec<_> = args.iter().filter(|arg| !arg.starts_with(['-', '+'])).collect();
        let after = |flag: &str| args.iter().position(|arg| arg == flag).map(|at| &args[at + 1..]);
        match (tool, operands.first().map(|word| word.as_str())) {
            ("npm" | "pnpm" | "yarn" | "bun" | "turbo" | "lerna", _) => {
                self.package_manager(tool, args, place)?;
            }
            ("run-s" | "run-p" | "npm-run-all", _) => {
                for name in operands {
                    self.package_script(&self.nearest_package(place.dir), name)?;
                }
            }
            ("make" | "gmake" | "just", _) => self.make(tool, args, place)?,
            ("sh" | "bash" | "zsh", Some(text)) if text.contains(' ') => {
                self.script(text, place.dir, place.file)?;
            }
            ("python", _) if let Some(words @ [module, ..]) = after("-m") => {
                match self.file(&(module.replace('.', "/") + ".py"), place) {
                    Some(file) => self.program(&file, place)?,
                    None => self.command(words, place)?,
                }
            }
            (
                "sh" | "bash" | "zsh" | "source" | "." | "python" | "node" | "tsx" | "ts-node"
                | "deno" | "ruby" | "perl",
                _,
            )
            | ("go", Some("run")) => match operands.iter().find_map(|it| self.file(it, place)) {
                Some(file) => self.program(&file, place)?,
                None => self.found.runs_tests = true,
            },
            ("cargo", Some("build" | "check" | "clippy" | "fmt" | "doc")) => {}
            ("go", Some("build" | "vet" | "fmt")) => {}
            _ => self.found.runs_tests |= !NOT_RUNNERS.contains(&tool),
        }
        Ok(())
    }

    /// Records the arguments that name a tool's configuration or a file of expected output.
    fn arguments(&mut self, tool: &str, args: &[String], place: CommandSite) {
        const OPTIONS: [&str; 6] =
            ["-c", "--config", "--config-file", "--rcfile", "--require", "-r"];
        let words: Vec<_> = args.iter().flat_map(|arg| arg.splitn(2, '=')).collect();
        for (at, word) in words.iter().enumerate() {
            let Some(file) = self.file(word, place) else { continue };
            let is_tool = TOOLS.contains(&tool);
            let is_option = is_tool && at > 0 && OPTIONS.contains(&words[at - 1]);
            let is_examples = matches!(tool, "doctest" | "pytest")
                && matches!(paths::extension(&file), "md" | "rst" | "txt");
            if is_option || is_examples || has_word(word, &["expected", "golden", "want"]) {
                self.found.files.insert(file);
            }
        }
    }

    /// Handles a command that runs a file of the project, which is either a check or the program
    /// under test.
    fn program(&mut self, file: &Path, place: CommandSite) -> Result<()> {
        let text = self.tree.text(file)?;
        let first_line = text.lines().next().unwrap_or_default();
        let is_shell = match first_line.strip_prefix("#!") {
            Some(interpreter) => has_word(interpreter, &["sh", "bash", "zsh", "dash"]),
            None => matches!(paths::extension(file), "sh" | "bash" | ""),
        };
        let name = paths::name(file);
        let is_judge = place.file.is_none() && !place.is_read;
        let is_check = has_word(name, &CHECK_WORDS)
            || paths::is_in(file, &["test", "tests", "ci", "bench", "benchmarks"])
            || is_judge && has_word(name, &LIKELY_WORDS)
            || is_shell && (starts_runner(&text) || is_judge && compares(&text));
        if is_check {
            self.found.files.insert(file.to_owned());
        }
        if is_check && is_shell {
            return self.script(&text, place.dir, Some(file));
        }
        self.found.runs_tests = true;
        Ok(())
    }

    fn nearest_package(&self, dir: &Path) -> PathBuf {
        let mut above = dir.ancestors().map(|dir| dir.join("package.json"));
        above.find(|file| self.tree.has(file)).unwrap_or_default()
    }

    fn package_manager(&mut self, tool: &str, args: &[String], place: CommandSite) -> Result<()> {
        const WITH_VALUE: [&str; 9] = [
            "--prefix",
            "-C",
            "--dir",
            "--cwd",
            "-w",
            "--workspace",
            "workspace",
            "--filter",
            "-F",
        ];
        let mut is_everywhere = matches!(tool, "turbo" | "lerna");
        let mut rest = args;
        while let [word, after @ ..] = rest {
            let option = word.split('=').next().unwrap_or_default();
            is_everywhere |= WITH_VALUE.contains(&option)
                || ["-r", "--recursive", "--workspaces", "-ws", "workspaces"].contains(&option);
            rest = match word.as_str() {
                word if WITH_VALUE.contains(&word) => after.get(1..).unwrap_or_default(),
                "run" | "run-script" | "workspaces" | "foreach" => after,
                word if word.starts_with('-') => after,
                _ => break,
            };
        }
        let Some(name) = rest.first() else { return Ok(()) };
        let mut packages = vec![self.nearest_package(place.dir)];
        if is_everywhere {
            let all = self.tree.files.keys().filter(|file| paths::name(file) == "package.json");
            packages = all.cloned().collect();
            self.tree.load(packages.iter().map(PathBuf::as_path))?;
        }
        let mut is_script = false;
        for package in packages {
            is_script |= self.package_script(&package, if name == "t" { "test" } else { name })?;
        }
        // As in `yarn jest`.
        if is_script { Ok(()) } else { self.command(rest, place) }
    }

    /// Returns whether the package has such a script. The name may end in `*`.
    fn package_script(&mut self, package: &Path, wanted: &str) -> Result<bool> {
        let json: Value = serde_json::from_str(&self.tree.text(package)?).unwrap_or_default();
        let is_wanted = |name: &&String| match wanted.split_once('*') {
            Some((start, _)) => name.starts_with(start),
            None => *name == wanted,
        };
        let all = json["scripts"].as_object().into_iter().flat_map(|scripts| scripts.keys());
        let names: Vec<_> = all.filter(is_wanted).collect();
        for name in &names {
            for name in ["pre", "", "post"].map(|when| format!("{when}{name}")) {
                let text = json["scripts"][&name].as_str().unwrap_or_default();
                self.found.scripts.entry(package.to_owned()).or_default().insert(name.clone());
                // A script that builds the program counts as part of the program, even if a check
                // calls it.
                let is_build = |command: &shell::Simple| {
                    !has_word(wanted, &["build"])
                        && command.words.iter().any(|word| word == "run")
                        && command.words.last().is_some_and(|word| word.starts_with("build"))
                };
                let steps = text.split("&&").filter(|it| !shell::split(it).iter().any(is_build));
                let steps = steps.collect::<Vec<_>>().join("&&");
                self.script(&steps, paths::parent(package), None)?;
            }
        }
        Ok(!names.is_empty())
    }

    fn make(&mut self, tool: &str, args: &[String], place: CommandSite) -> Result<()> {
        let mut names = match tool {
            "just" => vec!["justfile", "Justfile", ".justfile"],
            _ => vec!["GNUmakefile", "makefile", "Makefile"],
        };
        let mut dir = place.dir.to_owned();
        let mut targets = Vec::new();
        let mut args = args.iter().map(String::as_str);
        while let Some(arg) = args.next() {
            match arg {
                "-C" => dir = self.folder(&dir, args.next().unwrap_or_default()),
                "-f" => names = Vec::from_iter(args.next()),
                _ if arg.starts_with('-') || arg.contains('=') || arg.parse::<u32>().is_ok() => {}
                _ => targets.push(arg.to_owned()),
            }
        }
        let files: Vec<_> = names.iter().filter_map(|name| joined(&dir, name)).collect();
        let Some(at) = files.iter().position(|file| self.tree.has(file)) else {
            self.found.runs_tests = true;
            return Ok(());
        };
        // Protect the names that make tries first, since a new file with one of them would be read
        // instead.
        self.found.files.extend(files[..at].iter().cloned());
        let mut items = recipes::parse(&self.tree.text(&files[at])?);
        let includes = items.iter().filter_map(|item| item.text.split_once("include "));
        let includes = includes.flat_map(|(_, names)| names.split_whitespace());
        for file in includes.filter_map(|name| joined(&dir, name)).collect::<Vec<_>>() {
            items.extend(recipes::parse(&self.tree.text(&file)?));
            self.found.makefiles.insert(file);
        }
        self.found.makefiles.insert(files[at].clone());
        if targets.is_empty() {
            let rules = items.iter().filter(|item| item.is_rule).flat_map(|item| &item.names);
            targets.extend(rules.filter(|name| !name.starts_with('.')).take(1).cloned());
        }
        self.targets(targets, &items, &dir, &files[at])
    }

    fn targets(
        &mut self,
        mut targets: Vec<String>,
        items: &[recipes::RuleOrVariable],
        dir: &Path,
        file: &Path,
    ) -> Result<()> {
        let asked_for = targets.clone();
        let mut seen = BTreeSet::new();
        while let Some(target) = targets.pop() {
            if !seen.insert(target.clone()) {
                continue;
            }
            for rule in recipes::named(items, &target).into_iter().filter(|item| item.is_rule) {
                let mut used = BTreeSet::from([target.clone()]);
                let needs = recipes::expand(&rule.value, items, &mut used);
                targets.extend(needs.split_whitespace().map(String::from));
                let recipe = recipes::expand(&rule.recipe, items, &mut used);
                let lines: Vec<_> = recipe
                    .lines()
                    .map(|line| line.trim_start_matches(['@', '-', '+', ' ']))
                    .collect();
                let is_check = has_word(&target, &CHECK_WORDS)
                    || starts_runner(&lines.join("\n"))
                    || asked_for.contains(&target) && compares(&lines.join("\n"));
                if is_check {
                    self.found.recipes.extend(used);
                    // With a file of the target's name, make would have nothing to do.
                    let decoy = joined(dir, &target).filter(|path| !self.tree.has(path));
                    self.found.files.extend(decoy);
                    for line in lines {
                        self.script(line, dir, Some(file))?;
                    }
                }
            }
        }
        Ok(())
    }
}
