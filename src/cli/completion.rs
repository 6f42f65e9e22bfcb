//! Completion scripts, which ask this program for the jobs' names.

use std::collections::BTreeSet;

use clap::CommandFactory;
use clap_complete::Shell;

use super::args::Cli;
use super::print;
use crate::control::Caller;
use crate::error::Result;

pub const VERB: &str = "__names";

const TAKE_JOBS: &str = "wait status logs kill attach steer restart items grep worktree";
const ALIASES: &str = "bg_wait bg_status bg_kill";

/// The slugs and names of the live and the newest jobs.
pub fn job_names() -> Result<()> {
    let store = Caller::from_env()?.store;
    let mut names = [store.recent(None, Some(100))?, store.live_names()?].concat();
    names.retain(|name| store.record_path(name).exists());
    let words: BTreeSet<_> = names.iter().flat_map(|name| [name.slug(), name.as_str()]).collect();
    print::line(&Vec::from_iter(words).join("\n"))
}

pub fn script(shell: Shell) -> Result<()> {
    let cli = Cli::command();
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut cli.clone(), "pi-bg", &mut script);
    // A zsh completion file serves one command, and PowerShell's must begin with its imports.
    if matches!(shell, Shell::Bash | Shell::Fish) {
        for verb in cli.get_subcommands() {
            let alias = format!("bg_{}", verb.get_name());
            if verb.get_about().is_some_and(|about| about.to_string().contains(&alias)) {
                let mut verb = verb.clone().name(&*alias.clone().leak());
                clap_complete::generate(shell, &mut verb, alias, &mut script);
            }
        }
    }
    print::raw(with_jobs(shell, &String::from_utf8_lossy(&script)).as_bytes())
}

fn with_jobs(shell: Shell, script: &str) -> String {
    match shell {
        Shell::Bash => format!(
            r#"{script}
_pi_bg_with_jobs() {{
    local own=_$1 verb=${{1#bg_}}
    [[ $1 == bg_* ]] || {{ own={main} verb=${{COMP_WORDS[1]}}; }}
    "$own" "$@"
    if [[ " {TAKE_JOBS} " == *" $verb "* && $2 != -* && $3 != pi-bg ]]; then
        [[ $3 == worktree ]] || COMPREPLY=($(compgen -W "$(pi-bg {VERB})" -- "$2"))
    fi
}}
complete -F _pi_bg_with_jobs -o bashdefault -o default pi-bg {ALIASES}
"#,
            main = script.split('(').next().unwrap_or_default(),
        ),
        Shell::Fish => {
            let conditions = [format!("pi-bg -n '__fish_seen_subcommand_from {TAKE_JOBS}'")];
            let commands = conditions.into_iter().chain(ALIASES.split(' ').map(String::from));
            commands.fold(script.into(), |all, command| {
                format!("{all}complete -c {command} -f -a '(pi-bg {VERB})'\n")
            })
        }
        Shell::Zsh => {
            let is_job = |line: &str| {
                line.trim_start_matches(['\'', '*', ':']).starts_with("job")
                    && line.starts_with('\'')
            };
            let line = |line: &str| {
                if is_job(line) {
                    line.replace(":_default'", &format!(":{{compadd -- $(pi-bg {VERB})}}'"))
                } else {
                    line.into()
                }
            };
            script.split_inclusive('\n').map(line).collect()
        }
        _ => script.into(),
    }
}
