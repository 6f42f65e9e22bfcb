//! Launches that have begun to create things, but have no job yet that owns them. Each has a file,
//! locked by its launcher, whose last line says what to clean up.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Store;
use crate::error::Result;
use crate::sys::process_tree::ProcessTree;
use crate::sys::{files, platform};

pub struct Launch {
    pub id: String,
    /// The programs that it runs, such as git.
    pub processes: ProcessTree,
    file: File,
}

impl Launch {
    pub fn note(&self, made: &impl Serialize) -> io::Result<()> {
        (&self.file).write_all(format!("{}\n", serde_json::to_string(made)?).as_bytes())
    }
}

impl Store {
    fn launch_path(&self, id: &str) -> PathBuf {
        self.launches_dir().join(id)
    }

    fn launch_token(&self, id: &str) -> PathBuf {
        self.launch_path(id).with_extension("token")
    }

    fn launch(&self, id: String, file: File) -> Launch {
        let token = (!platform::ADOPTS_ORPHANS).then(|| self.launch_token(&id));
        Launch { processes: ProcessTree { mark: id.clone(), token, root: None }, id, file }
    }

    pub fn begin_launch(&self) -> Result<Launch> {
        let id = uuid::Uuid::now_v7().to_string();
        let path = self.launch_path(&id);
        let create = || {
            let draft = files::draft(&path)?;
            draft.as_file().lock()?;
            Ok(self.launch(id, draft.persist(&path)?))
        };
        create().map_err(self.cannot("register the launch"))
    }

    /// Ends the launch, so that nothing that it has created is cleaned up.
    pub fn end_launch(&self, id: &str) -> Result<()> {
        files::discard(&self.launch_token(id));
        files::optional(fs::remove_file(self.launch_path(id)))
            .map(drop)
            .map_err(self.cannot("complete the launch"))
    }

    /// Takes over the launches whose launchers have gone, each with its last note.
    pub fn abandoned_launches<T: DeserializeOwned>(&self) -> Vec<(Launch, Option<T>)> {
        let take_over = |id: String| {
            let file = File::open(self.launch_path(&id)).ok()?;
            file.try_lock().ok()?;
            // By its path, which is gone if a wrapper has taken the launch over meanwhile.
            let notes = fs::read_to_string(self.launch_path(&id)).ok()?;
            Some((
                self.launch(id, file),
                notes.lines().rev().find_map(|line| serde_json::from_str(line).ok()),
            ))
        };
        let ids = files::names_in(&self.launches_dir()).unwrap_or_default().into_iter();
        // Drafts and tokens have a dot.
        ids.filter(|id| !id.contains('.')).filter_map(take_over).collect()
    }
}
