//! The most that a pi worker may have, when a model has started it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

/// It is taken from the caller's pi at each launch, so a resumed worker gets the present one.
/// A worker with a ceiling always loads the person's extensions, since any of them may be a gate.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ceiling {
    /// The tools that the caller is denied, as names or as pi's patterns.
    pub withheld: Vec<String>,
    /// All of the caller's tools, if the person has listed them.
    pub only: Option<Vec<String>>,
    /// The extensions on the caller's command line, and the flags that extensions were given there.
    pub extensions: Vec<String>,
    pub flags: Vec<String>,
    /// The project's extensions, which pi would not find from another directory.
    pub project_extensions: Vec<PathBuf>,
}
