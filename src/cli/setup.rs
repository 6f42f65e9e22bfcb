//! The verbs that set pi-bg up.

use std::process::ExitCode;

use clap::ValueEnum;

use super::print::{self, GREEN, RED, YELLOW};
use crate::control::Caller;
use crate::error::{Error, Result};
use crate::extension::doctor::{self, Finding};
use crate::extension::install;
use crate::mcp;
use crate::mcp::host::Host;
use crate::mcp::install::Installed;
use crate::text::clean;
use crate::{ops, sys};

pub async fn install(caller: &Caller) -> Result<()> {
    let dir = install::install(caller).await?;
    print::line(&format!("Installed the extension in {}.", dir.display()))?;
    print::hint("start pi, or type /reload in a running one");
    Ok(())
}

pub fn uninstall(caller: &Caller) -> Result<()> {
    print::line(&match install::uninstall(caller)? {
        Some(dir) => format!("Removed the extension from {}.", dir.display()),
        None => match install::package(caller) {
            Some(source) => {
                clean(&format!("pi has installed it. Run `pi remove {source}`.")).to_string()
            }
            None => "The extension is not installed.".to_owned(),
        },
    })
}

pub async fn doctor(caller: &Caller) -> Result<ExitCode> {
    let mut code = ExitCode::SUCCESS;
    let own = doctor::examine(caller).await.into_iter().map(|(name, it)| (name.to_owned(), it));
    let hosts = Host::value_variants().iter().filter_map(|&it| Some((it.name(), examine(it)?)));
    for (subject, finding) in own.chain(hosts) {
        let (style, label, text, hint) = match finding {
            Finding::Good(text) => (GREEN, "ok", text, None),
            Finding::Caution(error) => (YELLOW, "warn", error.to_string(), error.hint),
            Finding::Bad(error) => {
                code = ExitCode::FAILURE;
                (RED, "FAIL", error.to_string(), error.hint)
            }
        };
        print::line(&format!("{style}{label:4}{style:#}  {subject:10}  {}", clean(&text)))?;
        if let Some(hint) = hint {
            print::line(&format!("{:18}hint: {}", "", clean(&hint)))?;
        }
    }
    Ok(code)
}

/// Returns `None` for a host that pi-bg has not been added to.
fn examine(host: Host) -> Option<Finding> {
    let binaries = mcp::install::binaries(host);
    let own = sys::own_binary().ok()?;
    let problem = match binaries.iter().flatten().find(|binary| *binary != own) {
        Some(other) => format!("installed for another binary, {other}"),
        None if binaries.iter().all(Option::is_none) => return None,
        None if binaries.contains(&None) => "installed only in part".into(),
        None => return Some(Finding::Good("has the tools".into())),
    };
    let hint = format!("run `pi-bg install --for {}`", host.name());
    Some(Finding::Caution(Error::failed(problem).hint(hint)))
}

pub async fn machines(caller: &Caller, json: bool) -> Result<ExitCode> {
    let machines = ops::machines::run(caller).await?;
    let line = |machine: &ops::machines::Entry| match &machine.error {
        None => format!("{GREEN}ok{GREEN:#}    {}", clean(&machine.name)),
        Some(error) => format!(
            "{RED}FAIL{RED:#}  {}",
            clean(&format!(
                "{}: {error}\n      hint: {}",
                machine.name,
                machine.hint.as_deref().unwrap_or_default()
            ))
        ),
    };
    match &machines[..] {
        _ if json => print::json(&machines),
        [] => print::line("There are no machines. The setting `machines` names them."),
        _ => print::line(&machines.iter().map(line).collect::<Vec<_>>().join("\n")),
    }?;
    Ok(ExitCode::from(u8::from(machines.iter().any(|machine| machine.error.is_some()))))
}

pub fn change_host(host: Host, adds: bool) -> Result<()> {
    let Installed { files, keys } = mcp::install::change(host, adds)?;
    if files.is_empty() {
        return print::line(&format!("pi-bg is not installed for {}.", host.name()));
    }
    let verb = if adds { "Added pi-bg to" } else { "Removed pi-bg from" };
    files.iter().try_for_each(|file| print::line(&format!("{verb} {}.", file.display())))?;
    if adds && !keys.is_empty() {
        print::line(&format!(
            "So that agents can log in, its jobs get these variables of yours: {}.",
            keys.join(", ")
        ))?;
    }
    print::hint(&format!("restart {} for this to take effect", host.name()));
    Ok(())
}
