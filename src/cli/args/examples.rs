//! The examples in each verb's help. An example belongs to the verb that it calls.

use clap::Command;

pub const HEADING: &str = "Examples:";

/// Each is a comment and a command.
fn all() -> impl Iterator<Item = &'static str> {
    include_str!("examples.txt").trim_end().split("\n\n")
}

pub fn add_to(mut cli: Command) -> Command {
    cli.build();
    cli.mut_subcommands(|verb| add_below("pi-bg", verb))
}

fn add_below(above: &str, verb: Command) -> Command {
    let name = format!("{above} {}", verb.get_name());
    let calls = [format!("\n{name}"), format!("\n{}", name.replace("pi-bg ", "bg_"))];
    let own = all().filter(|example| calls.iter().any(|call| example.contains(call)));
    let text = textwrap::indent(&Vec::from_iter(own).join("\n\n"), "  ");
    verb.after_help(format!("{HEADING}\n{text}")).mut_subcommands(|verb| add_below(&name, verb))
}

#[cfg(test)]
mod tests {
    use clap::{CommandFactory, Parser};

    use super::*;
    use crate::cli::args::Cli;
    use crate::cli::parse::expand_alias;

    #[test]
    fn every_verb_has_an_example_and_every_example_is_accepted() {
        let mut verbs = Vec::from_iter(add_to(Cli::command()).get_subcommands().cloned());
        while let Some(verb) = verbs.pop() {
            assert!(verb.get_after_help().unwrap().to_string().contains('#'), "{verb}");
            verbs.extend(verb.get_subcommands().cloned());
        }
        for example in all() {
            let words = shlex::split(example).unwrap().into_iter().map(Into::into);
            let refusal = Cli::try_parse_from(expand_alias(words.collect())).err();
            assert!(refusal.is_none(), "{example}\n{}", refusal.unwrap());
        }
    }
}
