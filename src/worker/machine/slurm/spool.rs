//! The folder that a job shares with the compute nodes. It is in the home, since the state directory
//! may be on a disk that they do not have.
//!
//! A command is the one task number 0, and a list's items are tasks by their numbers. One
//! submission is under way at a time.
//!
//! | File | What it holds |
//! |---|---|
//! | `round`, `key`, `id` | The submission's tasks, what its own files are named by, and Slurm's id. |
//! | `KEY.sh`, `KEY-INDEX.said` | Its batch script, and what Slurm prints for each of its tasks. |
//! | `KEY.claim` | A link that either its first task makes, or pi-bg to withdraw it. |
//! | `command`, `script`, `TASK.item` | What to run. |
//! | `TASK.log`, `.start`, `.stop`, `.exit` | The output, and that it began, was told to stop, and ended. |

use std::collections::HashSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use crate::error::OrLog;
use crate::job::Bash;
use crate::sys::slurm::JobId;
use crate::sys::{self, files, shell};

pub struct Spool(pub PathBuf);

pub struct Submission<'a> {
    pub name: &'a str,
    pub bash: &'a Bash,
    /// The person's #SBATCH lines.
    pub lines: &'a [String],
    pub dir: &'a Path,
    /// Each task's number and, in a list, its item.
    pub tasks: &'a [(usize, Option<String>)],
    pub attempt: u32,
    /// When the node itself cancels it, in seconds since 1970. 0 is never.
    pub deadline: i64,
}

pub struct Exit {
    /// The exit code, or a word for why there is none.
    pub code: String,
    pub attempt: u32,
}

impl Spool {
    pub fn file(&self, task: usize, kind: &str) -> PathBuf {
        self.0.join(format!("{task}.{kind}"))
    }

    pub fn script(&self) -> PathBuf {
        self.0.join(format!("{}.sh", self.key()))
    }

    /// Lays out the next submission. `round` comes last, since it says that there is one.
    pub fn lay_out(&self, next: &Submission) -> io::Result<()> {
        files::optional(fs::remove_file(self.0.join("round")))?;
        files::optional(fs::remove_file(self.0.join("id")))?;
        let key = sys::now().max(self.key().parse::<i64>().unwrap_or(0) + 1).to_string();
        files::replace(&self.0.join("key"), key.as_bytes())?;
        files::replace(&self.script(), self.batch_script(next, &key)?.as_bytes())?;
        self.write_command(next.bash, next.dir)?;
        for (task, item) in next.tasks {
            for kind in ["start", "stop", "exit"] {
                files::optional(fs::remove_file(self.file(*task, kind)))?;
            }
            if let Some(item) = item {
                fs::write(self.file(*task, "item"), item)?;
            }
        }
        let round: String = next.tasks.iter().map(|(task, _)| format!("{task}\n")).collect();
        files::replace(&self.0.join("round"), round.as_bytes())
    }

    /// Our own #SBATCH lines come first, so that any option of the person's wins over them.
    fn batch_script(&self, next: &Submission, key: &str) -> io::Result<String> {
        let Submission { name, attempt, deadline, .. } = next;
        let quoted = |path: &Path| {
            let path = path.to_string_lossy();
            shlex::try_quote(&path).map(String::from).map_err(io::Error::other)
        };
        let pattern = self.0.to_string_lossy().replace('%', "%%").replace('"', "\\\"");
        let index = if next.tasks.iter().any(|(_, item)| item.is_some()) { "%a" } else { "0" };
        let tasks: Vec<_> = next.tasks.iter().map(|(task, _)| task.to_string()).collect();
        let mut lines = vec![
            "#!/usr/bin/env bash".into(),
            format!("#SBATCH --job-name={name} --output=\"{pattern}/{key}-{index}.said\""),
        ];
        lines.extend_from_slice(next.lines);
        lines.push(format!("spool={} dir={}", quoted(&self.0)?, quoted(next.dir)?));
        lines.push(format!("key={key} attempt={attempt} deadline={deadline}"));
        lines.push(format!("tasks=({})", tasks.join(" ")));
        lines.push(include_str!("task.sh").into());
        Ok(lines.join("\n"))
    }

    fn write_command(&self, bash: &Bash, dir: &Path) -> io::Result<()> {
        let file = self.0.join("script");
        let variable = format!("PI_BG_SCRIPT={}", file.display());
        let argv = match bash.script() {
            Some(script) => {
                fs::write(&file, &*shell::finishing(script, dir))?;
                // bash replaces itself with a lone command that it gets by `-c`. As with plain
                // `sbatch`, there is then no shell to die of a signal that the program handles.
                let is_lone =
                    script.len() < 64 << 10 && !script.trim().contains([';', '&', '|', '\n']);
                let run = if is_lone {
                    r#"exec bash -c -- "$(<"$PI_BG_SCRIPT")" bash "$@""#
                } else {
                    r#"eval -- "$(<"$PI_BG_SCRIPT")""#
                };
                vec!["env", &variable, "bash", "-c", run, "bash"]
            }
            None => bash.argv.iter().map(String::as_str).collect(),
        };
        fs::write(self.0.join("command"), argv.join("\0") + "\0")
    }

    /// The tasks of the last submission, in the order of the array.
    pub fn round(&self) -> Vec<usize> {
        self.read("round").unwrap_or_default().lines().flat_map(str::parse).collect()
    }

    fn key(&self) -> String {
        self.read("key").unwrap_or_else(|| self.round().first().unwrap_or(&0).to_string())
    }

    pub fn id(&self) -> Option<JobId> {
        JobId::parse(&self.read("id")?)
    }

    pub fn set_id(&self, id: &JobId) -> io::Result<()> {
        files::replace(&self.0.join("id"), id.line().as_bytes())
    }

    fn claim_path(&self) -> PathBuf {
        self.0.join(format!("{}.claim", self.key()))
    }

    /// Makes sure that the submission never runs its command. If it has begun, returns its id.
    pub fn withdraw(&self) -> io::Result<Option<JobId>> {
        // A link is made atomically even over NFS, though an error does not prove that it was not.
        let made = std::os::unix::fs::symlink("withdrawn", self.claim_path());
        match fs::read_link(self.claim_path()) {
            Ok(claim) => Ok(JobId::parse(&claim.to_string_lossy())),
            Err(error) => made.and(Err(error)),
        }
    }

    pub fn is_claimed(&self) -> bool {
        self.claim_path().is_symlink()
    }

    pub fn said(&self, index: usize) -> Option<String> {
        self.read(&format!("{}-{index}.said", self.key()))
    }

    pub fn has_begun(&self, index: usize, task: usize) -> bool {
        self.file(task, "start").exists() || self.said(index).is_some()
    }

    pub fn exit(&self, task: usize) -> Option<Exit> {
        let text = self.read(&format!("{task}.exit"))?;
        let (code, attempt) = text.trim().split_once(' ')?;
        Some(Exit { code: code.into(), attempt: attempt.parse().ok()? })
    }

    pub fn remove(&self) {
        files::optional(fs::remove_dir_all(&self.0)).or_log("remove the job's folder");
    }

    fn read(&self, name: &str) -> Option<String> {
        fs::read(self.0.join(name)).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Listing the folder also makes an NFS client look for new files.
    pub fn signs_of_life(&self) -> HashSet<String> {
        let is_sign = |name: &String| {
            [".log", ".start", ".stop", ".exit"].iter().any(|end| name.ends_with(end))
        };
        files::names_in(&self.0).unwrap_or_default().into_iter().filter(is_sign).collect()
    }
}
