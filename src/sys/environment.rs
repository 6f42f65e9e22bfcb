//! Stores a job's environment, so that the job is never rerun in a different one by accident. The
//! variables that choose a toolchain are stored as they are. Any other may hold a secret, so only a
//! salted hash of it is stored. Those that describe a login or a terminal are left out.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::text::listed;

/// Variables to set, or to remove.
pub type Changes = Vec<(String, Option<OsString>)>;

/// A `*` at the end stands for any rest of a name.
const TOOLCHAIN: &str = "
    PATH LD_LIBRARY_PATH DYLD_LIBRARY_PATH LIBRARY_PATH CPATH PKG_CONFIG_PATH CMAKE_PREFIX_PATH CC CXX
    CUDA_HOME CUDA_PATH DEVELOPER_DIR SDKROOT LOADEDMODULES _LMFILES_ LANG LANGUAGE LC_ALL LC_CTYPE
    VIRTUAL_ENV VIRTUAL_ENV_PROMPT PYTHONPATH PYTHONHOME PYTHONDONTWRITEBYTECODE PYENV_ROOT
    PYENV_VERSION PYENV_VIRTUAL_ENV POETRY_ACTIVE PIPENV_ACTIVE UV_PROJECT_ENVIRONMENT UV_PYTHON
    CONDA_PREFIX* CONDA_DEFAULT_ENV CONDA_SHLVL CONDA_PROMPT_MODIFIER CONDA_EXE CONDA_PYTHON_EXE
    NODE_PATH NVM_DIR NVM_BIN NVM_INC FNM_MULTISHELL_PATH VOLTA_HOME PNPM_HOME
    RUSTUP_HOME RUSTUP_TOOLCHAIN CARGO_HOME CARGO_TARGET_DIR GOROOT GOPATH GOBIN GOTOOLCHAIN
    JAVA_HOME CLASSPATH GEM_HOME GEM_PATH RBENV_VERSION BUNDLE_GEMFILE PERL5LIB R_HOME R_LIBS
    JULIA_PROJECT DOTNET_ROOT";

/// These differ from one login, terminal, editor or agent session to the next.
const SESSION: &str = "
    _ SHLVL PWD OLDPWD LINES COLUMNS PS1 PS2 PROMPT* HIST* LS_COLORS LSCOLORS LESS* MANPATH INFOPATH
    FPATH MAIL MOTD_SHOWN TMPDIR SHELL SHELL_SESSION_* LC_* EDITOR VISUAL BROWSER SUDO_* _OLD_VIRTUAL_*
    TERM* COLORTERM COLORFGBG NO_COLOR FORCE_COLOR CLICOLOR* TTY GPG_TTY GPG_AGENT_INFO SSH_* KRB5CCNAME
    MOSH_* TMUX* STY WINDOW* ZELLIJ* XDG_SESSION_* XDG_RUNTIME_DIR XDG_SEAT* XDG_VTNR XDG_MENU_PREFIX
    XDG_CURRENT_DESKTOP XDG_ACTIVATION_TOKEN XDG_DATA_DIRS XDG_CONFIG_DIRS DISPLAY WAYLAND_DISPLAY
    XAUTHORITY ICEAUTHORITY XMODIFIERS XCURSOR_* XTERM_* DBUS_* DESKTOP_* GDM* GNOME_* GTK* GDK_* GIO_*
    GJS_* QT_* KDE_* SESSION_MANAGER SWAYSOCK I3SOCK HYPRLAND_* NIRI_SOCKET PAM_* INVOCATION_ID
    JOURNAL_STREAM SYSTEMD_EXEC_PID MANAGERPID* MEMORY_PRESSURE_* SECURITYSESSIONID XPC_* __CF*
    COMMAND_MODE LaunchInstanceID WSL* WT_* VTE_VERSION KONSOLE_* KITTY_* ITERM_* WEZTERM_* ALACRITTY_*
    GHOSTTY_* TILIX_* WARP_* VSCODE_* GIT_ASKPASS CHROME_DESKTOP ORIGINAL_XDG_* CURSOR_* ZED_* NVIM*
    VIM* MYVIMRC INSIDE_EMACS STARSHIP_* ATUIN_* MCFLY_* POSH_* P9K_* _P9K_* DIRENV_* __MISE_*
    PAGER GIT_PAGER GH_PAGER MANPAGER SYSTEMD_PAGER AWS_PAGER GIT_EDITOR GIT_SEQUENCE_EDITOR
    npm_* INIT_CWD NODE COLOR PI_* AI_AGENT AGENT CLAUDECODE CLAUDE_CODE_* CLAUDE_PROJECT_DIR CODEX_*
    GEMINI_CLI* COPILOT_* OPENCODE*";

#[derive(Serialize, Deserialize)]
pub struct Environment {
    toolchain: BTreeMap<String, String>,
    salt: String,
    hashes: BTreeMap<String, String>,
}

impl Environment {
    pub fn of(variables: impl Iterator<Item = (OsString, OsString)>) -> Self {
        let salt = uuid::Uuid::now_v7().simple().to_string();
        let mut this = Self { toolchain: BTreeMap::new(), salt, hashes: BTreeMap::new() };
        let [toolchain, session] = [TOOLCHAIN, SESSION].map(words);
        for (name, value) in variables {
            let name = name.to_string_lossy().into_owned();
            if is_among(&name, &toolchain)
                && let Some(value) = value.to_str()
            {
                this.toolchain.insert(name, value.into());
            } else if !is_among(&name, &session) {
                this.hashes.insert(name, this.hash(&value));
            }
        }
        this
    }

    /// Names the variables that are missing or changed now. An added one is no difference.
    pub fn difference(&self, now: impl Iterator<Item = (OsString, OsString)>) -> Option<String> {
        let now: BTreeMap<_, _> =
            now.map(|(name, it)| (name.to_string_lossy().into_owned(), it)).collect();
        let differences: Vec<_> = (self.hashes.iter())
            .filter_map(|(name, hash)| match now.get(name) {
                None => Some(format!("{name} is not set now")),
                Some(value) if self.hash(value) != *hash => Some(format!("{name} has changed")),
                Some(_) => None,
            })
            .collect();
        (!differences.is_empty()).then(|| listed(&differences))
    }

    /// The changes that turn this process's toolchain into the stored one. The folders of `PATH`
    /// below `guard` stay as this process has them, since they depend on who is calling.
    pub fn toolchain(&self, guard: &Path) -> Changes {
        let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let toolchain = words(TOOLCHAIN);
        let added =
            names.filter(|name| is_among(name, &toolchain) && !self.hashes.contains_key(name));
        let mut changes: Changes = added.map(|name| (name, None)).collect();
        for (name, value) in &self.toolchain {
            let mut value = OsString::from(value);
            if name == "PATH" {
                let now = std::env::var_os(name).unwrap_or_default();
                let guards = std::env::split_paths(&now).filter(|dir| dir.starts_with(guard));
                let others = std::env::split_paths(&value).filter(|dir| !dir.starts_with(guard));
                value = std::env::join_paths(guards.chain(others)).unwrap_or(value);
            }
            changes.push((name.clone(), Some(value)));
        }
        changes
    }

    /// Short, so that it says little even about a value that could be guessed.
    fn hash(&self, value: &OsStr) -> String {
        let digest =
            Sha256::new().chain_update(&self.salt).chain_update(value.as_bytes()).finalize();
        digest[..4].iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

fn words(text: &str) -> Vec<&str> {
    text.split_ascii_whitespace().collect()
}

fn is_among(name: &str, names: &[&str]) -> bool {
    names.iter().any(|known| match known.strip_suffix('*') {
        Some(start) => name.starts_with(start),
        None => name == *known,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn variables(text: &str) -> impl Iterator<Item = (OsString, OsString)> {
        let pairs = text.split(' ').filter_map(|pair| pair.split_once('='));
        pairs.map(|(name, value)| (name.into(), value.into()))
    }

    #[test]
    fn only_a_missing_or_changed_variable_is_a_difference() {
        let then = Environment::of(variables("DB=staging TOKEN=secret PATH=/a SSH_TTY=/1 SHLVL=1"));
        let difference = |now| then.difference(variables(now));
        assert_eq!(difference("DB=staging TOKEN=secret PATH=/b SHLVL=2 NEW=1"), None);
        assert_eq!(difference("TOKEN=other").unwrap(), "DB is not set now, TOKEN has changed");
    }

    #[test]
    fn no_value_is_stored_but_the_toolchains_and_equal_values_look_different_in_each_job() {
        let [one, other] = [(); 2].map(|()| Environment::of(variables("TOKEN=secret PATH=/a")));
        let stored = serde_json::to_string(&one).unwrap();
        assert!(stored.contains("/a") && !stored.contains("secret"));
        assert_ne!(one.hashes, other.hashes);
    }
}
