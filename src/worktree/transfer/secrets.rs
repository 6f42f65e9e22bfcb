//! Which untracked files stay on this machine unless they are asked for.

use std::collections::BTreeSet;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::error::{Context, Result};
use crate::worktree::Snapshots;

const NAMES: [&str; 9] = [
    ".envrc",
    ".netrc",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".git-credentials",
    ".htpasswd",
    ".dev.vars",
    "kubeconfig",
];
const KEYS: [&str; 4] = ["id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"];
const EXTENSIONS: [&str; 9] =
    ["env", "pem", "key", "p12", "pfx", "jks", "keystore", "tfvars", "tfstate"];

/// These count in the name of a data file, but not in that of source code such as `secrets.py`.
const WORDS: [&str; 4] = ["secret", "credential", "service-account", "service_account"];
const DATA: [&str; 7] = ["", "json", "yaml", "yml", "toml", "ini", "txt"];

const SAMPLES: [&str; 5] = ["example", "sample", "template", "dist", "pub"];

/// Leaves them out of the snapshots, and returns them. The `known` ones are no secret.
pub fn hold_back(snapshots: &mut Snapshots, known: &BTreeSet<PathBuf>) -> Result<Vec<PathBuf>> {
    let is_private = |mode: u32| mode & 0o044 == 0;
    // If the umask makes every file private, a private mode is no sign of a secret.
    let new = File::create(snapshots.dir.path().join("new")).and_then(|file| file.metadata());
    let is_telling = !is_private(new.cannot("create a temporary file")?.mode());
    let top = snapshots.git.top.clone();
    let is_closed = |dir: &Path| {
        dir != Path::new("") && top.join(dir).metadata().is_ok_and(|it| it.mode() & 0o011 == 0)
    };
    snapshots.leave_out_new(|path, file| {
        let is_hidden = || is_private(file.mode()) || path.ancestors().skip(1).any(is_closed);
        file.is_file()
            && !known.contains(path)
            && (is_telling && is_hidden() || is_named_secret(path))
    })
}

pub fn is_named_secret(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    if name.split('.').skip(1).any(|part| SAMPLES.contains(&part)) {
        return false;
    }
    NAMES.contains(&name.as_str())
        || name.starts_with(".env.")
        || KEYS.iter().any(|key| name.starts_with(key))
        || EXTENSIONS.contains(&extension)
        || DATA.contains(&extension) && WORDS.iter().any(|word| name.contains(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_told_from_their_samples_and_from_source_code() {
        let secrets = ".env app/.env.local prod.env tls/Server.KEY id_ed25519 .npmrc credentials \
                       client_secret_1.json";
        let others = ".env.example id_rsa.pub secrets.py environment.yml keys.rs credentials.ts";
        for path in secrets.split_whitespace() {
            assert!(is_named_secret(path.as_ref()), "{path}");
        }
        for path in others.split_whitespace() {
            assert!(!is_named_secret(path.as_ref()), "{path}");
        }
    }
}
