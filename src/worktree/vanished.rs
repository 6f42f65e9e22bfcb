//! Decides whether a change to a file has destroyed someone's uncommitted work.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use super::snapshot::LARGE_BYTES;

/// True if the file is back as it was committed, or has lost a line that was never committed.
pub fn has_vanished(committed: Option<Vec<u8>>, before: &[u8], now: &[u8]) -> bool {
    fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
        text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| !line.is_empty())
    }
    if committed.as_deref() == Some(now) {
        return before != now;
    }
    let committed = committed.unwrap_or_default();
    let left: HashSet<_> = lines(&committed).chain(lines(now)).collect();
    lines(before).any(|line| !left.contains(line))
}

/// A file's contents, or a link's target. `None` for a file that is gone, or too large to compare.
pub fn contents(file: &Path) -> Option<Vec<u8>> {
    let found = file.symlink_metadata().ok()?;
    if found.is_symlink() {
        return Some(file.read_link().ok()?.into_os_string().into_encoded_bytes());
    }
    if found.is_file() && found.len() <= LARGE_BYTES { fs::read(file).ok() } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_vanishes_when_it_is_reverted_or_overwritten_and_not_when_it_is_built_on() {
        let vanished = |before: &str, now: &str| {
            has_vanished(Some(b"a\nb\n".into()), before.as_bytes(), now.as_bytes())
        };
        assert!(vanished("a\nb\nmine\n", "a\nb\n"));
        assert!(vanished("a\nb\nmine\n", "a\nb\ntheirs\n"));
        assert!(vanished("a\n", "a\nb\n"));
        assert!(!vanished("a\nb\nmine\n", "b\n  mine\ntheirs\n"));
    }
}
