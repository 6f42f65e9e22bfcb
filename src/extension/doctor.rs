//! Checking everything that the extension and its jobs depend on.

use super::install;
use crate::control::Caller;
use crate::error::{Error, Result};
use crate::job::Name;
use crate::settings::Settings;
use crate::sys::socket::Listener;
use crate::sys::{self, files, pi, systemd, tmux};

const OLDEST_TMUX: [u32; 2] = [3, 2];
const OLDEST_GIT: [u32; 2] = [2, 38];
const OLDEST_NODE: [u32; 2] = [22, 19];
const OLDEST_PI: [u32; 2] = [1, 10];
const GET_PI: &str = "npm install -g @earendil-works/pi-coding-agent";

pub enum Finding {
    Good(String),
    /// Jobs work, but not everything does.
    Caution(Error),
    Bad(Error),
}

impl From<Result<String>> for Finding {
    fn from(result: Result<String>) -> Self {
        result.map_or_else(Self::Bad, Self::Good)
    }
}

pub async fn examine(caller: &Caller) -> Vec<(&'static str, Finding)> {
    let settings = caller.settings(&caller.dir);
    let tmux = tmux::version().await.and_then(|found| at_least(found, OLDEST_TMUX, "upgrade tmux"));
    let mut findings = vec![
        ("tmux", tmux.into()),
        (
            "git",
            program("git", OLDEST_GIT, "worktrees and loops need git 2.38 or later")
                .await
                .map_or_else(Finding::Caution, Finding::Good),
        ),
        ("state", state(caller).map_or_else(Finding::Bad, local_state)),
        ("settings", check(&settings)),
    ];

    if systemd::has_user_manager() {
        let problem =
            Error::failed("systemd stops your jobs when you log out of your last session");
        findings.push((
            "logout",
            match systemd::lingers().await {
                true => Finding::Good("jobs outlive it".into()),
                false => Finding::Caution(problem.hint("run `loginctl enable-linger`")),
            },
        ));
    }
    let settings = settings.unwrap_or_default();
    let pi = program(settings.pi(), OLDEST_PI, &format!("run `{GET_PI}`, or set pi_bin")).await;
    let node = program("node", OLDEST_NODE, "pi needs Node 22.19 or later: see nodejs.org").await;
    let pi_works = pi.is_ok();
    // At a shell, pi-bg needs neither of them; and a standalone pi brings its own runtime.
    let installed = install::installed_binary(caller);
    let problem = if installed.is_some() && !pi_works { Finding::Bad } else { Finding::Caution };
    findings.push(("node", node.map_or_else(problem, Finding::Good)));
    findings.push(("pi", pi.map_or_else(problem, Finding::Good)));
    findings.push(("extension", extension(caller, installed)));
    if pi_works {
        findings.push((
            "tool names",
            match install::find_clash(caller, &[]).await {
                Ok(None) => Finding::Good("no clash with another extension".into()),
                Ok(Some(clash)) => Finding::Bad(clash),
                Err(error) => Finding::Caution(error),
            },
        ));
    }
    findings
}

fn state(caller: &Caller) -> Result<String> {
    let store = &caller.store;
    let probe = store.handover_path(&Name::new("doctor", std::process::id().into(), 1));
    files::draft(&store.root().join("probe")).map_err(store.cannot("create a file"))?;
    Listener::bind(&probe).map_err(store.cannot("create a socket"))?;
    Ok(store.root().display().to_string())
}

fn local_state(dir: String) -> Finding {
    if !files::is_on_network(dir.as_ref()) {
        return Finding::Good(dir);
    }
    Finding::Caution(
        Error::failed(format!(
            "{dir} is on a network file system, where a job of another machine would look lost"
        ))
        .hint("set state_dir to a folder on a local disk"),
    )
}

fn check(settings: &Result<Settings>) -> Finding {
    match settings {
        Ok(settings) if settings.warnings.is_empty() => Finding::Good("valid".into()),
        Ok(settings) => Finding::Caution(
            Error::refused(settings.warnings.join("; ")).hint("correct or remove those lines"),
        ),
        Err(error) => Finding::Bad(error.clone()),
    }
}

fn extension(caller: &Caller, installed_binary: Option<String>) -> Finding {
    let problem = match installed_binary {
        Some(binary) if sys::own_binary().is_ok_and(|own| own == binary) => {
            return Finding::Good(install::dir(caller).display().to_string());
        }
        Some(binary) => format!("installed for another binary, {binary}"),
        None => match install::package(caller) {
            Some(source) => return Finding::Good(format!("the package {source}")),
            None => "not installed, so pi has no background tools".to_owned(),
        },
    };
    Finding::Caution(Error::failed(problem).hint("run `pi-bg install`"))
}

async fn program(name: &str, oldest: [u32; 2], hint: &str) -> Result<String> {
    match pi::version_of(name).await {
        Ok(found) => at_least(found, oldest, hint),
        Err(cause) => Err(Error::failed(format!("cannot run {name}")).because(cause).hint(hint)),
    }
}

/// A version with no numbers, such as "tmux master", passes.
fn at_least(found: String, oldest: [u32; 2], hint: &str) -> Result<String> {
    let numbers = found.split(|c: char| !c.is_ascii_digit()).filter_map(|n| n.parse().ok());
    match numbers.take(2).collect::<Vec<u32>>() {
        version if !version.is_empty() && version[..] < oldest[..] => {
            let [major, minor] = oldest;
            Err(Error::failed(format!("{found} is older than {major}.{minor}")).hint(hint))
        }
        _ => Ok(found),
    }
}
