//! Where the checkout's paths are in a worktree.

use std::path::{Path, PathBuf};

/// Folders and their counterparts: first the mirrored ones, and last the checkout itself.
pub struct Moves(Vec<(PathBuf, PathBuf)>);

impl Moves {
    pub fn new(mirrors: &[(PathBuf, PathBuf)], checkout: &Path, top: &Path) -> Self {
        // The worktree may lie in the checkout, and its paths stay as they are.
        let trees = [(top.into(), top.into()), (checkout.into(), top.into())];
        Self([mirrors, &trees].concat())
    }

    pub fn of(&self, path: &Path) -> Option<PathBuf> {
        let moved = |(from, to): &(PathBuf, PathBuf)| Some(to.join(path.strip_prefix(from).ok()?));
        self.0.iter().find_map(moved).map(|path| path.components().collect())
    }

    pub fn is_mirrored(&self, path: &Path) -> bool {
        self.0[..self.0.len() - 2].iter().any(|(from, _)| path.starts_with(from))
    }

    pub fn in_text(&self, text: &str) -> String {
        let goes_on = |c: char| c.is_alphanumeric() || "-_.".contains(c);
        let mut moved = String::new();
        let mut done = 0;
        for (at, _) in text.match_indices('/') {
            if at < done || text[..at].ends_with(goes_on) {
                continue;
            }
            let named = self.0.iter().find_map(|(from, to)| {
                let rest = text[at..].strip_prefix(from.to_str()?)?;
                (!rest.starts_with(goes_on)).then_some((to, rest))
            });
            if let Some((to, rest)) = named {
                moved.extend([&text[done..at], &to.to_string_lossy()]);
                done = text.len() - rest.len();
            }
        }
        moved + &text[done..]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_paths_move_and_each_only_once() {
        let venv = [("/envs/x".into(), "/app/.worktrees/w/.venv".into())];
        let moves = Moves::new(&venv, "/app".as_ref(), "/app/.worktrees/w".as_ref());
        assert_eq!(
            moves.in_text("#!/envs/x/bin/python\n'/app/app' file:///app /apple /my/app"),
            "#!/app/.worktrees/w/.venv/bin/python\n'/app/.worktrees/w/app' file:///app/.worktrees/w /apple /my/app"
        );
    }
}
