//! The files that go from one machine to the other. They arrive in a folder with these three in it.

use std::fs::File;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::error::{Context, Result};
use crate::sys::files;
use crate::sys::git::Git;

/// Packs of git objects.
const PACKS: &str = "packs";
/// Files of git's that are named by their contents, with the paths that they have in `.git`.
pub(super) const STORED: &str = "stored";
/// Files that git does not hold, with the paths that they have in the working tree.
pub const FILES: &str = "files";

/// A smaller pack is stored as loose objects, since many small packs slow git down.
const KEPT_PACK_BYTES: u64 = 100_000;

#[derive(Default)]
pub struct Shipment {
    /// The path with which each arrives, and where it is now.
    pub files: Vec<(PathBuf, PathBuf)>,
    packs: Vec<TempDir>,
}

impl Shipment {
    pub fn add_file(&mut self, path: &Path, file: PathBuf) {
        self.files.push((Path::new(FILES).join(path), file));
    }

    pub(super) fn add_stored(&mut self, path: &Path, file: PathBuf) {
        self.files.push((Path::new(STORED).join(path), file));
    }

    /// Adds the objects that `wanted` lead to and `theirs` do not. Of a partial clone, that leaves out
    /// whatever it has got from its remote.
    pub(super) fn add_pack(
        &mut self,
        git: &Git,
        wanted: &[String],
        theirs: &[String],
        is_partial: bool,
    ) -> Result<()> {
        let look_up = git.call(["cat-file", "--batch-check=^%(objectname)"]);
        let shared = look_up.env("GIT_NO_LAZY_FETCH", "1").input(theirs.join("\n")).text()?;
        let shared = shared.lines().filter(|line| line.starts_with('^'));
        let revisions = shared.chain(wanted.iter().map(String::as_str));

        let dir = files::private_temp_dir("pi-bg-pack-").cannot("create a temporary directory")?;
        let path = dir.path().join("pack");
        let kind = if is_partial { "--exclude-promisor-objects" } else { "--thin" };
        git.call(["pack-objects", "--revs", "--stdout", "--quiet", "--delta-base-offset", kind])
            .input(Vec::from_iter(revisions).join("\n") + "\n")
            .writing(File::create(&path).cannot("write a pack")?)
            .run()?;
        self.files.push((Path::new(PACKS).join(self.packs.len().to_string()), path));
        self.packs.push(dir);
        Ok(())
    }
}

/// Gives a repository the packs that have arrived in this folder.
pub(super) fn unpack(git: &Git, arrived: &Path) -> Result<()> {
    let dir = arrived.join(PACKS);
    for name in files::names_in(&dir).cannot("list the packs")? {
        let pack = File::open(dir.join(name)).cannot("read a pack")?;
        let store: &[&str] = if pack.metadata().cannot("read a pack")?.len() < KEPT_PACK_BYTES {
            &["unpack-objects", "-q"]
        } else {
            &["index-pack", "--stdin", "--fix-thin"]
        };
        git.call(store).reading(pack).run()?;
    }
    Ok(())
}
