//! The folder that a job shares with the compute nodes. It is in the home, since the state directory
//! may be on a disk that they do not have.
//!
//! A command is the one task number 0, and a list's items are tasks by their numbers.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use crate::job::{Bash, MemberState};
use crate::sys::{files, shell};

pub struct Spool(pub PathBuf);

impl Spool {
    pub fn file(&self, task: usize, kind: &str) -> PathBuf {
        self.0.join(format!("{task}.{kind}"))
    }

    pub fn script(&self) -> PathBuf {
        self.0.join("task.sh")
    }

    /// Lays out the next submission. Its tasks are those `items`, or else the command alone.
    pub fn lay_out(
        &self,
        bash: &Bash,
        dir: &Path,
        items: &[MemberState],
    ) -> io::Result<Vec<usize>> {
        let file = self.0.join("script").display().to_string();
        let script = ["bash", "-c", r#"eval -- "$(<"$PI_BG_SCRIPT")""#, "bash"].map(String::from);
        let argv = if bash.script().is_some() {
            [&["env".into(), format!("PI_BG_SCRIPT={file}")], &script[..]].concat()
        } else {
            bash.argv.clone()
        };
        let round: Vec<_> =
            if items.is_empty() { vec![0] } else { items.iter().map(|item| item.number).collect() };
        files::discard(&self.0.join("id"));
        files::replace(&self.script(), include_bytes!("task.sh"))?;
        fs::write(file, &*shell::finishing(bash.script().unwrap_or_default(), dir))?;
        fs::write(
            self.0.join("command"),
            argv.iter().flat_map(|word| [word, "\0"]).collect::<String>(),
        )?;
        items.iter().try_for_each(|item| fs::write(self.file(item.number, "item"), &item.text))?;
        files::replace(
            &self.0.join("round"),
            round.iter().map(|task| format!("{task}\n")).collect::<String>().as_bytes(),
        )?;
        Ok(round)
    }

    /// The tasks of the last submission, in the order of the array.
    pub fn round(&self) -> Vec<usize> {
        self.read("round").unwrap_or_default().lines().flat_map(str::parse).collect()
    }

    pub fn read(&self, name: &str) -> Option<String> {
        fs::read(self.0.join(name)).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Listing the folder also makes an NFS client look for new files.
    pub fn signs_of_life(&self) -> HashSet<String> {
        let names = files::names_in(&self.0).unwrap_or_default().into_iter();
        names
            .filter(|name| [".log", ".exit", ".stop"].iter().any(|kind| name.ends_with(kind)))
            .collect()
    }
}
