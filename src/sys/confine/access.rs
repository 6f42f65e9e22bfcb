//! What a confined command may do with a path.

use std::path::Path;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Access {
    /// A new, empty folder takes its place.
    Private,
    /// As it is outside, and so never more than the caller has.
    Writable,
    ReadOnly,
}

/// What holds for a path under rules that are in order.
pub fn access_under(rules: &[(&Path, Access)], path: &Path) -> Access {
    let nearest = rules.iter().rfind(|(above, _)| path.starts_with(above));
    nearest.map_or(Access::Writable, |(_, access)| *access)
}
