//! The person's options for `sbatch`: #SBATCH lines, then variables, then flags. As with plain
//! `sbatch`, the later ones win.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::error::{Error, Result};
use crate::job::Bash;
use crate::sys;

const INTERPRETERS: [&str; 4] = ["bash", "sh", "zsh", "python"];

#[derive(Default)]
pub struct Options {
    /// The #SBATCH lines.
    pub lines: Vec<String>,
    /// True if the command runs a script that is not there yet, and that may have such lines.
    pub lacks_script: bool,
    flags: Vec<String>,
}

impl Options {
    /// The lines are at the top of the command, or else of the script that it runs in `dir`.
    pub fn read(flags: &[String], bash: &Bash, dir: &Path) -> Self {
        let lines = directives(bash.command.as_bytes());
        let mut options = Self { lines, lacks_script: false, flags: flags.to_vec() };
        if options.lines.is_empty()
            && let Some(script) = script_of(&bash.command)
        {
            match start_of(&dir.join(sys::files::expand_tilde(&script))) {
                Some(text) => options.lines = directives(&text),
                None => options.lacks_script = true,
            }
        }
        options
    }

    /// Refuses the options with which pi-bg could not follow the job.
    pub fn check(&self) -> Result<()> {
        if self.value("--array", Some("-a"), &[]).is_some() {
            return Err(Error::refused("pi-bg makes its own arrays")
                .hint("give the tasks as items, with --each"));
        }
        let is_unfit = |word: &String| {
            ["--wait", "-W", "--test-only"].contains(&word.as_str()) || word.starts_with("--wrap")
        };
        match self.words_of_lines().into_iter().chain(self.flags.clone()).find(is_unfit) {
            Some(word) => Err(Error::refused(format!("pi-bg cannot pass {word} to sbatch"))
                .hint("leave it out; pi-bg submits the command, and `bg_wait` waits for it")),
            None => Ok(()),
        }
    }

    pub fn apply(&self, sbatch: &mut Command) {
        sbatch.args(&self.flags).env_remove("SBATCH_WAIT").env_remove("SBATCH_ARRAY_INX");
        // A launch from inside an array would pass these on to a job that is none.
        for name in ["JOB_ID", "TASK_ID", "TASK_COUNT", "TASK_MIN", "TASK_MAX", "TASK_STEP"] {
            sbatch.env_remove(format!("SLURM_ARRAY_{name}"));
        }
    }

    /// The flag that adds these variables to those that the job gets, unless it gets all.
    pub fn export(&self, names: &[String]) -> Option<String> {
        let given = self.value("--export", None, &["SBATCH_EXPORT"])?;
        let is = |word: &str| given.split(',').any(|part| part.eq_ignore_ascii_case(word));
        if names.is_empty() || is("ALL") {
            return None;
        }
        let kept = if is("NONE") || is("NIL") { String::new() } else { format!("{given},") };
        Some(format!("--export={kept}{}", names.join(",")))
    }

    pub fn directory(&self, from: &Path) -> PathBuf {
        self.value("--chdir", Some("-D"), &[]).map_or(from.into(), |dir| from.join(dir))
    }

    /// The cluster that the job goes to, if exactly one is named.
    pub fn cluster(&self) -> Option<String> {
        self.value("--clusters", Some("-M"), &["SBATCH_CLUSTERS", "SLURM_CLUSTERS"])
            .filter(|names| names != "all" && !names.contains(','))
    }

    fn value(&self, long: &str, short: Option<&str>, variables: &[&str]) -> Option<String> {
        last_value(&self.flags, long, short)
            .or_else(|| variables.iter().find_map(|name| sys::env(name)))
            .or_else(|| last_value(&self.words_of_lines(), long, short))
    }

    fn words_of_lines(&self) -> Vec<String> {
        self.lines
            .iter()
            .filter_map(|line| shlex::split(&line["#SBATCH".len()..]))
            .flatten()
            .collect()
    }
}

fn last_value(words: &[String], long: &str, short: Option<&str>) -> Option<String> {
    let value_at = |at: usize| {
        let word = &words[at];
        let next = words.get(at + 1).cloned();
        if let Some(rest) = short.and_then(|short| word.strip_prefix(short)) {
            return if rest.is_empty() { next } else { Some(rest.into()) };
        }
        let (name, value) = match word.split_once('=') {
            Some((name, value)) => (name, Some(value.into())),
            None => (word.as_str(), next),
        };
        // `sbatch` accepts any unambiguous prefix of an option's name.
        if name.len() > 4 && long.starts_with(name) { value } else { None }
    };
    (0..words.len()).rev().find_map(value_at)
}

/// `sbatch` reads them up to the first line that is neither blank nor a comment.
fn directives(script: &[u8]) -> Vec<String> {
    String::from_utf8_lossy(script)
        .lines()
        .take_while(|line| line.trim().is_empty() || line.trim_start().starts_with('#'))
        .filter(|line| line.starts_with("#SBATCH"))
        .map(String::from)
        .collect()
}

/// The script that a command starts with, as in `./job.sh` or `A=1 python3 -u job.py`.
fn script_of(command: &str) -> Option<PathBuf> {
    let first_command = command.split([';', '&', '|', '<', '>']).next()?;
    let mut words = shlex::Shlex::new(first_command).skip_while(|word| word.contains('='));
    let first = words.next()?;
    let program =
        first.rsplit('/').next()?.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    if !INTERPRETERS.contains(&program) {
        return first.contains('/').then(|| first.into());
    }
    let script =
        words.find(|word| !word.starts_with('-') || ["-c", "-m"].contains(&word.as_str()))?;
    (!script.starts_with('-')).then(|| script.into())
}

fn start_of(file: &Path) -> Option<Vec<u8>> {
    if !file.is_file() {
        return None;
    }
    let mut start = Vec::new();
    std::fs::File::open(file).ok()?.take(1 << 16).read_to_end(&mut start).ok()?;
    Some(start)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_script_is_found_however_it_is_started() {
        for command in ["./t; true", "./t>log", "A=1 ./t", "python3.11 -u ./t", "bash -e './t' a"] {
            assert_eq!(script_of(command), Some("./t".into()), "{command}");
        }
        for command in ["make a/b", "python -m a.b", "bash -c ./t", "A=b/c make"] {
            assert_eq!(script_of(command), None, "{command}");
        }
    }
}
