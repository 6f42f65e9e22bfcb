//! A manifest's `writeScope`: the files that a loop's agent may change.

use std::path::Path;

use globset::{GlobBuilder, GlobSet};

use crate::error::{Error, Result};

#[derive(Clone)]
pub struct Scope {
    allowed: GlobSet,
    /// By the patterns that begin with `!`.
    excepted: GlobSet,
}

impl Scope {
    pub fn new(patterns: &[String]) -> Result<Self> {
        let excepted = globs(patterns.iter().filter_map(|pattern| pattern.strip_prefix('!')))?;
        let allowed = globs(patterns.iter().map(String::as_str).filter(|p| !p.starts_with('!')))?;
        Ok(Self { allowed, excepted })
    }

    pub fn allows(&self, path: impl AsRef<Path>) -> bool {
        (self.allowed.is_empty() || self.allowed.is_match(&path)) && !self.excepted.is_match(&path)
    }
}

/// A pattern also covers what is below a folder that it names.
fn globs<'a>(patterns: impl Iterator<Item = &'a str>) -> Result<GlobSet> {
    let with_contents = |pattern: &str| match pattern.trim_start_matches("./").trim_end_matches('/')
    {
        "" | "." => ["**".to_owned(), "**".to_owned()],
        pattern => [pattern.to_owned(), format!("{pattern}/**")],
    };
    let glob = |pattern: String| GlobBuilder::new(&pattern).literal_separator(true).build();
    let globs: Result<Vec<_>, _> = patterns.flat_map(with_contents).map(glob).collect();
    globs.and_then(GlobSet::new).map_err(|cause| {
        Error::refused("a glob is not valid").because(cause).hint(r#"give globs such as "src/**""#)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exception_narrows_the_other_patterns_or_else_everything() {
        let allowed = |patterns: &[&str]| {
            let scope = Scope::new(&patterns.iter().map(|p| p.to_string()).collect::<Vec<_>>());
            ["src/a.ts", "src/a.test.ts", "README"].map(|path| scope.as_ref().unwrap().allows(path))
        };
        assert_eq!(allowed(&["!**/*.test.ts", "src"]), [true, false, false]);
        assert_eq!(allowed(&["!**/*.test.ts"]), [true, false, true]);
    }
}
