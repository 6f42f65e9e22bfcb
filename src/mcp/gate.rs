//! The gate for an MCP host: the person's rules for its shell, and the person where those say to ask.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;

use futures_util::future::LocalBoxFuture;
use rmcp::model::{ClientResult, ElicitationAction, ServerRequest};
use rmcp::{Peer, RoleServer};
use serde_json::{Value, json};

use super::host::Host;
use crate::control::Caller;
use crate::control::gate::{Allowed, Gate, Question};
use crate::error::{Context, Error, Result};
use crate::job::Item;
use crate::permissions::Verdict;
use crate::permissions::host::{Flags, Objection, Source};
use crate::sys::blocking;

/// The gate for one call. It asks about each command once.
pub struct HostGate {
    source: Source,
    agent_dir: PathBuf,
    peer: Peer<RoleServer>,
    allowed: RefCell<HashMap<String, Allowed>>,
}

impl HostGate {
    pub fn new(host: Host, caller: &Caller, peer: Peer<RoleServer>, args: &mut Value) -> Self {
        let source = Source {
            host: host.name(),
            dir: caller.dir.clone(),
            flags: Flags::of_parent(),
            sent: args.as_object_mut().and_then(|args| args.remove("_rules")),
            is_for_worker: caller.lineage().depth > 0,
        };
        Self { source, agent_dir: caller.agent_dir.clone(), peer, allowed: RefCell::default() }
    }

    async fn judge(&self, command: &str, scripts: Vec<String>) -> Result<Allowed> {
        let (source, agent_dir) = (self.source.clone(), self.agent_dir.clone());
        let given = command.to_owned();
        let (changed, objection) =
            blocking::run(move || source.read(&agent_dir)?.judge(&given, &scripts)).await?;
        if let Some(objection) = objection
            && (objection.verdict == Verdict::Deny || !self.confirm(command, &objection).await?)
        {
            return Err(objection.refusal());
        }
        Ok(Allowed { command: changed, ..Allowed::default() })
    }

    /// Asks the person through the host. False if the host cannot show a server's question.
    async fn confirm(&self, command: &str, rule: &Objection) -> Result<bool> {
        if self.peer.peer_info().is_none_or(|host| host.capabilities.elicitation.is_none()) {
            return Ok(false);
        }
        let message =
            format!("Run this in the background?\n\n{command}\n\nYour rule {} asks.", rule.source);
        let form =
            json!({"message": message, "requestedSchema": {"type": "object", "properties": {}}});
        let request =
            serde_json::from_value(json!({"method": "elicitation/create", "params": form}));
        let request = ServerRequest::ElicitRequest(request.cannot("word a question")?);
        match self.peer.send_request(request).await {
            Ok(ClientResult::ElicitResult(it)) if it.action == ElicitationAction::Accept => {
                Ok(true)
            }
            Ok(_) => Err(Error::refused("the person has not allowed this command")),
            Err(_) => Ok(false),
        }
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

/// What a list's script is for each of its items.
fn with_items(Question { script, items, .. }: Question) -> Vec<String> {
    let script = script.replace("${1}", "$1").replace("$@", "$1").replace("$*", "$1");
    if items.is_empty() || !script.contains("$1") {
        return vec![script];
    }
    let with = |item: &Item| {
        let pieces = script.split(r#""$1""#).map(|piece| piece.replace("$1", &item.text));
        pieces.collect::<Vec<_>>().join(&shlex::try_quote(&item.text).unwrap_or_default())
    };
    items.iter().map(with).collect()
}
