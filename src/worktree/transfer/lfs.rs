//! Git LFS. git holds only pointers to these files, so their contents travel beside the packs.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::{Context, Result};
use crate::sys::files;
use crate::sys::git::Git;

/// What `git lfs install` would set.
pub const CONFIG: [(&str, &str); 4] = [
    ("filter.lfs.clean", "git-lfs clean -- %f"),
    ("filter.lfs.smudge", "git-lfs smudge -- %f"),
    ("filter.lfs.process", "git-lfs filter-process"),
    ("filter.lfs.required", "true"),
];

const MAX_POINTER_BYTES: u64 = 1024;

#[derive(Clone, Serialize, Deserialize)]
pub struct Pointer {
    pub path: PathBuf,
    object: String,
}

impl Pointer {
    /// Where its contents are, below the folder that has `lfs` in it.
    pub fn stored(&self) -> PathBuf {
        Path::new("lfs").join(self.below_storage())
    }

    pub fn below_storage(&self) -> PathBuf {
        let object = &self.object;
        format!("objects/{}/{}/{object}", &object[..2], &object[2..4]).into()
    }
}

/// Those in git's index.
pub fn pointers(git: &Git) -> Result<Vec<Pointer>> {
    let plain = ["--no-color", "--no-line-number", "--no-column", "--no-recurse-submodules"];
    let search = ["--cached", "-zaoE", "^oid sha256:[0-9a-f]{64}$", "--", ":(attr:filter=lfs)"];
    let grep = git.call(["grep"]).args(plain).args(search).env("GIT_NO_LAZY_FETCH", "1");
    let found = grep.allow_exit(1).bytes()?;
    let pointer = |line: &[u8]| {
        let mut fields = line.split(|&byte| byte == 0);
        let path = OsStr::from_bytes(fields.next()?).into();
        let object = str::from_utf8(fields.next()?).ok()?.strip_prefix("oid sha256:")?.into();
        Some(Pointer { path, object })
    };
    Ok(found.split(|&byte| byte == b'\n').filter_map(pointer).collect())
}

/// The repository's folder for LFS.
pub fn storage(git: &Git) -> Result<PathBuf> {
    let chosen = git.call(["config", "--default=lfs", "lfs.storage"]).text()?;
    Ok(git.common_dir()?.join(chosen))
}

/// Replaces the pointers in a working tree whose contents are in the store. A checkout that did this
/// by itself would try to download the others.
pub fn fill(git: &Git, pointers: &[Pointer], store: &Path) -> Result<()> {
    let is_pointer = |file: PathBuf| {
        file.metadata().is_ok_and(|file| file.len() < MAX_POINTER_BYTES)
            && fs::read(file).is_ok_and(|text| text.starts_with(b"version https://git-lfs"))
    };
    let mut due = Vec::new();
    for pointer in pointers {
        let file = git.top.join(&pointer.path);
        if store.join(pointer.stored()).exists() && is_pointer(file.clone()) {
            files::optional(fs::remove_file(file)).cannot("replace an LFS pointer")?;
            due.push(&pointer.path);
        }
    }
    if due.is_empty() {
        return Ok(());
    }
    let write = git.call(["checkout-index", "--index", "-z", "--stdin"]);
    write.env("GIT_LFS_SKIP_SMUDGE", "0").paths_in(due).run()
}
