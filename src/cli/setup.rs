//! The verbs that set pi-bg up.

use std::process::ExitCode;

use super::print::{self, GREEN, RED, YELLOW};
use crate::control::Caller;
use crate::error::Result;
use crate::extension::doctor::{self, Finding};
use crate::extension::install;
use crate::text::clean;

pub async fn install(caller: &Caller) -> Result<()> {
    let dir = install::install(caller).await?;
    print::line(&format!("Installed the extension in {}.", dir.display()))?;
    print::hint("start pi, or type /reload in a running one");
    Ok(())
}

pub fn uninstall(caller: &Caller) -> Result<()> {
    print::line(&match install::uninstall(caller)? {
        Some(dir) => format!("Removed the extension from {}.", dir.display()),
        None => "The extension is not installed.".to_owned(),
    })
}

pub async fn doctor(caller: &Caller) -> Result<ExitCode> {
    let mut code = ExitCode::SUCCESS;
    for (subject, finding) in doctor::examine(caller).await {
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
