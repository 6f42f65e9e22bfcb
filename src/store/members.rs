//! The states of a group's members. A list's are too many for its record, so they have a file with
//! a line for each item as it was given, and another whenever it has changed.

use std::fs;
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;

use super::Store;
use crate::error::{Context, OrLog, Result};
use crate::job::{MemberState, Name, Record, Status};
use crate::sys::files;

impl Store {
    fn items_path(&self, job: &Name) -> PathBuf {
        self.job_dir(job).join("items.jsonl")
    }

    pub fn item_log_path(&self, job: &Name, number: usize) -> PathBuf {
        self.job_dir(job).join(format!("items/{number}.log"))
    }

    pub fn log_of_member(&self, group: &Name, member: &MemberState) -> PathBuf {
        match &member.job {
            Some(job) => self.log_path(job),
            None => self.item_log_path(group, member.number),
        }
    }

    /// Links the logs of the commands that ran in an earlier job, since that may expire first.
    pub fn take_over_item_logs(&self, job: &Name, items: &[MemberState]) {
        for item in items.iter().filter(|item| item.job.is_none()) {
            let Some(earlier) = &item.ran_in else { continue };
            let theirs = self.item_log_path(earlier, item.number);
            let ours = self.item_log_path(job, item.number);
            files::optional(files::with_dir(&ours, || fs::hard_link(&theirs, &ours)))
                .or_log("link an item's log");
        }
    }

    pub fn note_items(&self, job: &Name, items: &[MemberState]) -> Result<()> {
        if items.is_empty() {
            return Ok(());
        }
        // A full disk may have left half a line, which must not swallow the next.
        let mut lines = vec![b'\n'];
        for item in items {
            serde_json::to_writer(&mut lines, item).cannot("encode an item")?;
            lines.push(b'\n');
        }
        files::append(&self.items_path(job), &lines).map_err(self.cannot("write the items"))
    }

    /// The changes from this place in the file on, which moves past them.
    pub fn item_changes(&self, job: &Name, place: &mut u64) -> Vec<MemberState> {
        let mut lines = Vec::new();
        _ = fs::File::open(self.items_path(job)).and_then(|mut file| {
            file.seek(SeekFrom::Start(*place)).and_then(|_| file.read_to_end(&mut lines))
        });
        lines.truncate(memchr::memrchr(b'\n', &lines).map_or(0, |last| last + 1));
        *place += lines.len() as u64;
        parse(&lines).collect()
    }

    /// The members of any group. Once the group has ended, so have they.
    pub fn members(&self, group: &Record) -> Result<Vec<MemberState>> {
        let mut members = match group.plan.kind.item() {
            Some(_) => self.items(&group.name)?,
            None => named(group),
        };
        if !group.is_live() {
            self.overtake(&mut members, group.status);
        }
        Ok(members)
    }

    /// Gives this status to the members that were still live when their group ended.
    pub fn overtake(&self, members: &mut [MemberState], group: Status) {
        for member in members.iter_mut().filter(|member| member.status.is_live()) {
            member.overtake(group, self.job_of(member).and_then(|job| job.outcome()));
        }
    }

    pub fn job_of(&self, member: &MemberState) -> Option<Record> {
        self.read(member.job.as_ref()?).ok()?
    }

    fn items(&self, list: &Name) -> Result<Vec<MemberState>> {
        let lines = fs::read(self.items_path(list)).map_err(self.cannot("read the items"))?;
        let mut items = Vec::new();
        for item in parse(&lines) {
            match items.get_mut(item.number.wrapping_sub(1)) {
                Some(earlier) => *earlier = item,
                None => items.push(item),
            }
        }
        Ok(items)
    }
}

/// The first format version stored no numbers or texts, and no states until the group had started.
fn named(group: &Record) -> Vec<MemberState> {
    let mut members = MemberState::of_named(&group.plan.kind);
    for (member, stored) in members.iter_mut().zip(&group.progress.members) {
        *member =
            MemberState { number: member.number, text: member.text.clone(), ..stored.clone() };
    }
    members
}

/// Passes over a line that a power cut or a full disk has torn.
fn parse(lines: &[u8]) -> impl Iterator<Item = MemberState> {
    let lines = lines.split(|&byte| byte == b'\n').filter(|line| !line.is_empty());
    lines.flat_map(serde_json::from_slice)
}
