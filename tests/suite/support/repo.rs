//! A real git repository in the sandbox's working directory.

use super::{Run, Sandbox};

impl Sandbox {
    /// Makes the working directory a repository with one commit of these files.
    pub fn repo(&self, files: &[(&str, &str)]) {
        self.write("../.gitconfig", "[user]\nname = Tester\nemail = tester@example.com\n");
        files.iter().for_each(|(path, text)| drop(self.write(path, text)));
        self.sh("git init -qb main && git add -A && git commit -qm first --allow-empty");
    }

    /// Runs a script that must succeed, and returns its output.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.command("bash").args(["-ec", script]).run().ok()
    }

    /// All that a person could notice of the checkout: HEAD, branches, the index and the files.
    pub fn checkout(&self) -> String {
        self.sh("git symbolic-ref HEAD; git show-ref --heads main; git ls-files --stage
                 git --no-optional-locks status --porcelain; ls .git | grep _HEAD | grep -v ORIG || true
                 find . -name .git -prune -o -name .worktrees -prune -o -type f -exec cksum {} + | sort")
    }

    pub fn branches(&self) -> String {
        self.sh("echo $(git branch --format='%(refname:short)')")
    }
}
