//! Asking the person a question through the host, in the middle of a call.
//!
//! In older versions of MCP the server sends a request. In newer ones it replies with the question,
//! and the host makes the call again with the answer.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use rmcp::model::{
    CallToolRequestParams, ClientResult, ElicitationAction, InputRequiredResult, InputResponses,
    ProtocolVersion, ServerRequest,
};
use rmcp::service::RequestContext;
use rmcp::{Peer, RoleServer};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::error::{Context, Error, Result};
use crate::sys::files;

/// What the host hands back when it makes a call again. The model never sees it.
#[derive(Default, Serialize, Deserialize)]
struct State {
    conversation: Option<String>,
    directory: Option<PathBuf>,
    /// By the key of each question's text.
    answers: InputResponses,
}

pub struct Person {
    peer: Peer<RoleServer>,
    can_be_asked: bool,
    is_asked_in_reply: bool,
    state: State,
    /// The question that the reply is to ask, under its key.
    open: RefCell<Option<Value>>,
}

impl Person {
    pub fn of(request: &CallToolRequestParams, context: &RequestContext<RoleServer>) -> Self {
        let state = request.request_state.as_deref().unwrap_or_default();
        let mut state: State = serde_json::from_str(state).unwrap_or_default();
        state.answers.extend(request.input_responses.clone().unwrap_or_default());
        Self {
            peer: context.peer.clone(),
            can_be_asked: context.client_capabilities().is_some_and(|it| it.elicitation.is_some()),
            is_asked_in_reply: context
                .protocol_version()
                .is_some_and(|version| version >= ProtocolVersion::V_2026_07_28),
            state,
            open: RefCell::default(),
        }
    }

    /// The conversation of the call that this one repeats.
    pub fn conversation(&self) -> Option<String> {
        self.state.conversation.clone()
    }

    /// Where that conversation was.
    pub fn directory(&self) -> Option<PathBuf> {
        self.state.directory.clone()
    }

    /// False if there is no answer, or none yet. A "no" is an error.
    pub async fn confirms(&self, question: &str) -> Result<bool> {
        let key = files::key(question);
        let schema = json!({"type": "object", "properties": {}});
        let form = json!({"mode": "form", "message": question, "requestedSchema": schema});
        let request = json!({"method": "elicitation/create", "params": form});
        let agrees = if let Some(answer) = self.state.answers.get(&key) {
            answer["action"] == "accept"
        } else if !self.can_be_asked {
            return Ok(false);
        } else if self.is_asked_in_reply {
            self.open.replace(Some(json!({key: request})));
            return Ok(false);
        } else {
            let request = serde_json::from_value(request).cannot("word a question")?;
            match self.peer.send_request(ServerRequest::ElicitRequest(request)).await {
                Ok(ClientResult::ElicitResult(it)) => it.action == ElicitationAction::Accept,
                _ => return Ok(false),
            }
        };
        if agrees {
            Ok(true)
        } else {
            Err(Error::refused("the person has not allowed this command"))
        }
    }

    /// The reply that asks the open question, if there is one.
    pub fn question(
        &self,
        conversation: Option<String>,
        dir: &Path,
    ) -> Option<InputRequiredResult> {
        let requests = self.open.take()?;
        let state = json!(State {
            conversation,
            directory: dir.to_str().map(PathBuf::from),
            answers: self.state.answers.clone()
        })
        .to_string();
        let reply = json!({"resultType": "input_required", "inputRequests": requests, "requestState": state});
        serde_json::from_value(reply).ok()
    }
}
