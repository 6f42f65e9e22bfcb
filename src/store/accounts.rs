//! What has been spent of each budget. Every agent adds each turn to the account of every job above
//! it that has a budget, so all of them draw on it as they go.

use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use super::Store;
use crate::error::Result;
use crate::job::{Name, Usage};
use crate::sys::files;

/// An account is overwritten in place at this size, which needs no room on a full disk.
const ACCOUNT_BYTES: usize = 256;

impl Store {
    fn account_path(&self, job: &Name) -> PathBuf {
        self.job_dir(job).join("spent.json")
    }

    pub fn charge(&self, job: &Name, usage: Usage) -> Result<()> {
        let path = self.account_path(job);
        let add = || {
            let account = files::private().create(true).read(true).write(true).open(&path)?;
            account.lock()?;
            let total = serde_json::to_string(&(balance(&account)? + usage))?;
            account.write_all_at(format!("{total:ACCOUNT_BYTES$}").as_bytes(), 0)
        };
        files::with_dir(&path, add).map_err(self.cannot("note what was spent"))
    }

    pub fn spent(&self, job: &Name) -> Usage {
        let read = || {
            let account = fs::File::open(self.account_path(job))?;
            account.lock_shared()?;
            balance(&account)
        };
        read().unwrap_or_default()
    }
}

fn balance(mut account: &fs::File) -> io::Result<Usage> {
    let mut json = Vec::new();
    account.read_to_end(&mut json)?;
    Ok(serde_json::from_slice(&json).unwrap_or_default())
}
