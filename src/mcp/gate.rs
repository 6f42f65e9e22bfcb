//! The gate for an MCP host: the person's rules for its shell, and the person where those say to ask.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use serde_json::Value;

use super::host::Host;
use super::person::Person;
use crate::control::Caller;
use crate::control::gate::{Allowed, Gate, Question};
use crate::error::Result;
use crate::permissions::RuleVerdict;
use crate::permissions::host::{Flags, Source};
use crate::sys::blocking;

/// The gate for one call. It asks about each command once.
pub struct HostGate {
    source: Source,
    agent_dir: PathBuf,
    person: Rc<Person>,
    allowed: RefCell<HashMap<String, Allowed>>,
}

impl HostGate {
    pub fn new(host: Host, caller: &Caller, person: Rc<Person>, args: &mut Value) -> Self {
        let source = Source {
            host: host.name(),
            dir: caller.dir.clone(),
            flags: Flags::of_parent(),
            sent: args.as_object_mut().and_then(|args| args.remove("_rules")),
            is_for_worker: caller.lineage().depth > 0,
        };
        Self { source, agent_dir: caller.agent_dir.clone(), person, allowed: RefCell::default() }
    }

    async fn judge(&self, command: &str, scripts: Vec<String>) -> Result<Allowed> {
        let source = self.source.clone();
        let agent_dir = self.agent_dir.clone();
        let given = command.to_owned();
        let (changed, objection) =
            blocking::run(move || source.read(&agent_dir)?.judge(&given, &scripts)).await?;
        if let Some(objection) = objection {
            // Claude Code shows only the first lines, so the command comes early.
            let question = format!(
                "Run this in the background? Your rule {} asks.\n{command}",
                objection.source
            );
            if objection.verdict == RuleVerdict::Deny || !self.person.confirms(&question).await? {
                return Err(objection.refusal());
            }
        }
        Ok(Allowed { command: changed, ..Allowed::default() })
    }
}

impl Gate for HostGate {
    fn ask<'a>(&'a self, question: Question<'a>) -> LocalBoxFuture<'a, Result<Allowed>> {
        Box::pin(async move {
            let text = question.text();
            if let Some(allowed) = self.allowed.borrow().get(&text) {
                return Ok(allowed.clone());
            }
            let allowed = self.judge(&text, with_items(question)).await?;
            self.allowed.borrow_mut().insert(text, allowed.clone());
            Ok(allowed)
        })
    }

    fn rules(&self) -> Option<Source> {
        Some(self.source.clone())
    }
}

/// The commands that a list's script becomes, one for each of its items.
fn with_items(Question { script, items, .. }: Question) -> Vec<String> {
    let script = script.replace("${1}", "$1").replace("$@", "$1").replace("$*", "$1");
    if items.is_empty() || !script.contains("$1") {
        return vec![script];
    }
    let with = |item: &&str| {
        let pieces = script.split(r#""$1""#).map(|piece| piece.replace("$1", item));
        pieces.collect::<Vec<_>>().join(&shlex::try_quote(item).unwrap_or_default())
    };
    items.iter().map(with).collect()
}
