//! The files of one git tree.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

use crate::error::{Context, Result};
use crate::sys::files;
use crate::sys::git::Git;

#[derive(Clone, PartialEq)]
pub struct Entry {
    pub mode: String,
    pub object: String,
}

pub struct Tree<'a> {
    git: &'a Git,
    id: &'a str,
    pub files: BTreeMap<PathBuf, Entry>,
    texts: RefCell<HashMap<PathBuf, Rc<str>>>,
}

impl<'a> Tree<'a> {
    pub fn read(git: &'a Git, id: &'a str) -> Result<Self> {
        let listing = git.call(["ls-tree", "-r", "-z", "--full-tree", id]).bytes()?;
        let entry = |line: &[u8]| {
            let (head, path) = line.split_at(line.iter().position(|&byte| byte == b'\t')?);
            let (mode, rest) = str::from_utf8(head).ok()?.split_once(' ')?;
            let entry = Entry { mode: mode.into(), object: rest.split_once(' ')?.1.into() };
            Some((OsStr::from_bytes(&path[1..]).into(), entry))
        };
        let files = listing.split(|&byte| byte == 0).filter_map(entry).collect();
        Ok(Self { git, id, files, texts: RefCell::default() })
    }

    pub fn has(&self, path: &Path) -> bool {
        self.files.contains_key(path)
    }

    /// The files at or below this path.
    pub fn under(&self, dir: &Path) -> impl Iterator<Item = &Path> {
        let from = self.files.range(dir.to_owned()..).map(|(path, _)| path.as_path());
        from.take_while(move |path| path.starts_with(dir))
    }

    /// Reads many files with one call to git, so that `text` needs none.
    pub fn load<'p>(&self, paths: impl IntoIterator<Item = &'p Path>) -> Result<()> {
        let mut texts = self.texts.borrow_mut();
        let wanted: Vec<_> = paths
            .into_iter()
            .filter(|path| !texts.contains_key(*path))
            .filter_map(|path| self.files.get_key_value(path))
            .filter(|(_, entry)| entry.mode.starts_with("100"))
            .collect();
        if wanted.is_empty() {
            return Ok(());
        }
        let objects: String = wanted.iter().map(|(_, entry)| entry.object.clone() + "\n").collect();
        let output = self.git.call(["cat-file", "--batch=%(objectsize)"]).input(objects).bytes()?;
        let mut rest = &output[..];
        for (path, _) in wanted {
            let Some(end) = memchr::memchr(b'\n', rest) else { break };
            let size: usize = String::from_utf8_lossy(&rest[..end])
                .parse()
                .cannot(format!("read {} from git", path.display()))?;
            let (contents, after) = rest[end + 1..].split_at(size);
            texts.insert(path.clone(), String::from_utf8_lossy(contents).into());
            rest = &after[1..];
        }
        Ok(())
    }

    /// Empty unless the path is a plain file.
    pub fn text(&self, path: &Path) -> Result<Rc<str>> {
        self.load([path])?;
        Ok(self.texts.borrow().get(path).cloned().unwrap_or_default())
    }

    /// Stores a text, to stand in for the file at `path`.
    pub fn entry_for(&self, path: &Path, text: String) -> Result<Entry> {
        let object = self.git.call(["hash-object", "-w", "--stdin"]).input(text).text()?;
        let is_executable = self.files.get(path).is_some_and(|entry| entry.mode == "100755");
        Ok(Entry { mode: if is_executable { "100755" } else { "100644" }.into(), object })
    }

    /// This tree with some files replaced or, for `None`, removed.
    pub fn amended(&self, mut entries: Vec<(&Path, Option<Entry>)>) -> Result<String> {
        // Removals first, in case a file has become a folder.
        entries.sort_by_key(|(_, entry)| entry.is_some());
        let mut lines = Vec::new();
        for (path, entry) in entries {
            let removal = || Entry { mode: "0".into(), object: self.files[path].object.clone() };
            let Entry { mode, object } = entry.unwrap_or_else(removal);
            lines.extend(format!("{mode} {object}\t").bytes());
            lines.extend(path.as_os_str().as_bytes().iter().chain(b"\0"));
        }
        let dir = files::private_temp_dir("pi-bg-index-").cannot("create a temporary directory")?;
        let scratch = self.git.with_index(&dir.path().join("index"));
        scratch.call(["read-tree", self.id]).run()?;
        scratch.call(["update-index", "-z", "--index-info"]).input(lines).run()?;
        scratch.call(["write-tree"]).text()
    }
}

/// The path in the tree that `relative` means in `dir`, unless it leads out of the tree.
pub fn joined(dir: &Path, relative: &str) -> Option<PathBuf> {
    let mut path = PathBuf::new();
    for part in dir.join(relative).components() {
        match part {
            Component::Normal(name) => path.push(name),
            Component::CurDir => {}
            Component::ParentDir if path.pop() => {}
            _ => return None,
        }
    }
    Some(path)
}
