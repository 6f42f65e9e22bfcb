//! Saving the files of a tool call, before or after it.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::copies::Copies;
use super::project::{is_ignored, real_path};
use super::{Capture, Moment, Obstacle, Project, Seen, State, targets};

#[derive(Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct FileToolCall {
    id: String,
    tool: String,
    #[cfg_attr(test, ts(type = "unknown"))]
    input: Value,
    moment: Moment,
}

/// This cannot fail. Any obstacle is recorded, for an undo to report.
pub fn take(project: &Project, copies: &Copies, session: &str, call: FileToolCall) -> Capture {
    let save = |path: &Path| {
        project.admit(path)?;
        if call.moment == Moment::Disturbed {
            return Err(Obstacle::ChangedDuring);
        }
        if is_ignored(path) {
            return Err(Obstacle::Ignored);
        }
        let (state, bytes) = project.read(path)?;
        bytes.map_or(Ok(()), |bytes| copies.put(session, &bytes))?;
        Ok(state)
    };
    let mut paths = BTreeMap::new();
    if call.moment != Moment::Blocked {
        for (path, moved) in targets::of(&call.tool, &call.input, &project.cwd) {
            *paths.entry(real_path(&path)).or_default() |= moved;
        }
    }
    // Skip paths that are not UTF-8, since JSON cannot hold them.
    let paths = paths.into_iter().filter(|(path, _)| path.to_str().is_some());
    let files = paths.map(|(path, moved)| {
        let missing = path.ancestors().skip(1).take_while(|dir| !dir.exists());
        let missing_dirs = missing.map(Path::to_owned).collect();
        Seen { state: save(&path).unwrap_or_else(State::Unknown), path, missing_dirs, moved }
    });
    Capture { session: session.into(), moment: call.moment, files: files.collect(), call: call.id }
}
