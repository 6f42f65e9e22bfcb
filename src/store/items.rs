//! A list's items: one file that has each as it was given, and again whenever it has changed.

use std::fs;
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;

use super::Store;
use crate::error::{Context, OrLog, Result};
use crate::job::{Item, Name, Record, Status};
use crate::sys::files;

impl Store {
    fn items_path(&self, job: &Name) -> PathBuf {
        self.job_dir(job).join("items.jsonl")
    }

    pub fn item_log_path(&self, job: &Name, number: usize) -> PathBuf {
        self.job_dir(job).join(format!("items/{number}.log"))
    }

    pub fn log_of_item(&self, job: &Name, item: &Item) -> PathBuf {
        item.job
            .as_ref()
            .map_or_else(|| self.item_log_path(job, item.number), |agent| self.log_path(agent))
    }

    /// The earlier job may expire first.
    pub fn take_over_item_logs(&self, job: &Name, items: &[Item]) {
        for (earlier, number) in
            items.iter().filter_map(|item| Some((item.ran_in.as_ref()?, item.number)))
        {
            let (theirs, ours) =
                (self.item_log_path(earlier, number), self.item_log_path(job, number));
            files::optional(files::with_dir(&ours, || fs::hard_link(&theirs, &ours)))
                .or_log("link an item's log");
        }
    }

    pub fn note_items(&self, job: &Name, items: &[Item]) -> Result<()> {
        let mut lines = Vec::new();
        for item in items {
            serde_json::to_writer(&mut lines, item).cannot("encode an item")?;
            lines.push(b'\n');
        }
        if lines.is_empty() {
            Ok(())
        } else {
            files::append(&self.items_path(job), &lines).map_err(self.cannot("write the items"))
        }
    }

    /// The changes from this place in the file on, which moves past them.
    pub fn item_changes(&self, job: &Name, place: &mut u64) -> Vec<Item> {
        let mut lines = Vec::new();
        _ = fs::File::open(self.items_path(job)).and_then(|mut file| {
            file.seek(SeekFrom::Start(*place)).and_then(|_| file.read_to_end(&mut lines))
        });
        lines.truncate(memchr::memrchr(b'\n', &lines).map_or(0, |last| last + 1));
        *place += lines.len() as u64;
        lines.split(|&byte| byte == b'\n').flat_map(serde_json::from_slice).collect()
    }

    /// What was running when the job ended has ended in the same way, and the rest was skipped.
    pub fn items(&self, job: &Record) -> Result<Vec<Item>> {
        let lines = fs::read(self.items_path(&job.name)).map_err(self.cannot("read the items"))?;
        let mut items = Vec::<Item>::new();
        // A power cut may have torn the last line.
        for mut item in lines.split(|&byte| byte == b'\n').flat_map(serde_json::from_slice::<Item>)
        {
            item.status = match item.status {
                Status::Running if !job.is_live() => job.status,
                Status::Queued if !job.is_live() => Status::Skipped,
                status => status,
            };
            match items.get_mut(item.number.wrapping_sub(1)) {
                Some(earlier) => *earlier = item,
                None => items.push(item),
            }
        }
        Ok(items)
    }
}
