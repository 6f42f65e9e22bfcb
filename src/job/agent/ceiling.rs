//! The most that a pi worker may have, when a model has started it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// Taken from the caller's pi at each launch, so a resumed worker gets the current limits. A worker
/// with a ceiling always loads the person's extensions, since any of them may restrict its tools.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ceiling {
    /// The tools that the caller is denied, as names or as pi's patterns.
    pub withheld: Vec<String>,
    /// The tools that the caller has, and whether the person has limited it to a list of them.
    pub tools: Vec<String>,
    pub is_listed: bool,
    /// The extensions on the caller's command line, and the flags that extensions were given there.
    pub extensions: Vec<String>,
    pub flags: Vec<String>,
    /// The project's extensions, which pi would not find from another directory.
    pub project_extensions: Vec<PathBuf>,
}
