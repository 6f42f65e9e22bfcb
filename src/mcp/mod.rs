//! Serves the tools to any MCP client. Results that are ready are attached to the next reply, and a
//! host that has been set up for it is also woken with them.

mod gate;
pub mod host;
pub mod install;
mod person;
mod receipts;
pub mod wake;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities,
    ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};

use serde_json::{Value, json};
use tokio::sync::{Mutex, RwLock};
use tokio::task::{JoinHandle, spawn_local};

use self::gate::HostGate;
use self::host::Host;
use self::person::Person;
use self::receipts::Receipts;
use crate::control::claim::Claim;
use crate::control::gate::behind;
use crate::control::{Caller, repair};
use crate::error::{Context, OrLog, Result};
use crate::job::NoticeId;
use crate::text::Limit;
use crate::tools::{self, Invocation, Reply};
use crate::{ops, sys};

/// Some clients give up on a call that is silent for long.
const HEARTBEAT: Duration = Duration::from_secs(10);

/// Claude Code loads only the definitions that the model asks for, so `bg_bash` may not have said this.
const HELP: &str = r#"Any bg_ tool lists its other arguments for `options: {"help":true}`."#;

struct Server {
    /// For the calls that name no conversation.
    caller: &'static Caller,
    claim: RefCell<Claim<'static>>,
    host: Option<Host>,
    calls: Arc<RwLock<()>>,
    /// Held from choosing a reply's notices until they are acknowledged, so that no other reply
    /// includes them.
    delivery: Arc<Mutex<()>>,
    receipts: Receipts,
    /// By conversation, where this server does the waking itself.
    wakers: RefCell<HashMap<String, JoinHandle<()>>>,
}

pub async fn serve(caller: Caller, host: Option<Host>) -> Result<()> {
    let parent = caller.parent.clone().unwrap_or_else(|| format!("mcp:{}", caller.dir.display()));
    let id = format!("mcp-{}-{}", std::process::id(), sys::now());
    // The server owns its handler for as long as the process lives.
    let caller = Box::leak(Box::new(Caller {
        parent: Some(parent),
        host: Some(id),
        is_model: true,
        ..caller
    }));
    let claim = Claim::new(
        &caller.store,
        caller.require_parent()?,
        caller.host.as_deref().unwrap_or_default(),
    );
    let delivery = Arc::new(Mutex::new(()));
    let receipts = Receipts::default();
    let server = Server {
        caller,
        claim: RefCell::new(claim.await?),
        host,
        calls: Arc::default(),
        delivery: Arc::clone(&delivery),
        receipts: receipts.clone(),
        wakers: RefCell::default(),
    };
    let session = server.serve(receipts.stdio()).await.cannot("begin the MCP session");
    let session = session.map_err(|error| error.hint("`pi-bg mcp` is for an MCP client to run"))?;
    let ended = session.waiting().await;
    drop(delivery.lock().await);
    ended.map(drop).cannot("serve MCP")
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let guidance = ops::agents::guidance(self.caller, None);
        let mut config = ServerConfig::new(ServerCapabilities::builder().enable_tools().build()).with_instructions(format!(
            "Jobs outlive this session. A launch's reply says how its result reaches you; results that are ready also come with the next reply. {HELP}\n{guidance}\n\n{}", tools::RECIPES
        ));
        config.server_info = Implementation::new("pi-bg", env!("CARGO_PKG_VERSION"));
        config
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tool = |tool: tools::Definition| {
            // A job may run any command.
            let annotations = ToolAnnotations::new()
                .read_only(tool.only_reads)
                .destructive(!tool.only_reads)
                .open_world(!tool.only_reads);
            let parameters = tool.parameters.as_object().cloned().unwrap_or_default();
            Tool::new(tool.name, tool.description, parameters).with_annotations(annotations)
        };
        Ok(ListToolsResult::with_all_items(
            tools::definitions(self.host.is_some_and(Host::can_be_woken))
                .into_iter()
                .map(tool)
                .collect(),
        ))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let running = Arc::clone(&self.calls).read_owned().await;
        // Wait for any delivery in progress, since the call reads the outbox to learn what the
        // model has been told.
        drop(self.delivery.lock().await);
        let person = Rc::new(Person::of(&request, &context));
        let mut args = Value::from(request.arguments.unwrap_or_default());
        let conversation = self.host.and_then(|host| {
            let id = host.conversation(&self.caller.store, &json!(context.meta), &mut args);
            Some((host, id.or(person.conversation())?))
        });
        // A worker has only one turn, so there is nothing to wake.
        let conversation = if conversation.is_some() && self.caller.lineage().depth == 0 {
            conversation
        } else {
            None
        };
        let noted =
            self.host.and_then(|host| host.directory(&self.caller.store, &json!(context.meta)));
        let dir = noted.or(person.directory()).unwrap_or_else(|| self.caller.dir.clone());
        let caller = &Caller { dir, ..self.caller.clone() }
            .with_parent(conversation.as_ref().map(|(host, id)| host.parent(id)));
        let updates = Cell::new(0.0);
        let progress = |update: Reply| {
            if let Some(token) = context.meta.get_progress_token() {
                updates.set(updates.get() + 1.0);
                let peer = context.peer.clone();
                let update =
                    ProgressNotificationParam::new(token, updates.get()).with_message(update.text);
                spawn_local(async move { peer.notify_progress(update).await });
            }
        };
        let call = Invocation {
            caller,
            is_pushed: conversation.is_some(),
            is_impatient: true,
            is_persons: false,
            freed: Default::default(),
            progress: &progress,
        };
        let free = async {
            // A launch is never cut short, so the call goes on to its end even if the client has gone.
            _ = tokio::time::timeout(
                caller.settings(&caller.dir).unwrap_or_default().mcp_wait,
                context.ct.cancelled(),
            )
            .await;
            call.freed.send_replace(true);
        };
        let beat = async {
            loop {
                tokio::time::sleep(HEARTBEAT).await;
                progress(Reply { text: "Still at work.".into(), ..Reply::default() });
            }
        };
        // The host's rules are those of the project that it was started in, wherever it is now.
        let gate =
            self.host.map(|host| HostGate::new(host, self.caller, Rc::clone(&person), &mut args));
        let work = async {
            let work = tools::call(&request.name, args, &call);
            match gate {
                Some(gate) => behind(Rc::new(gate), work).await,
                None => work.await,
            }
        };
        let reply = tokio::select! {
            reply = work => reply,
            (_, never) = async { tokio::join!(free, beat) } => never,
        };
        if let Some(question) =
            person.question(conversation.as_ref().map(|(_, id)| id.clone()), &caller.dir)
        {
            return Ok(CallToolResponse::InputRequired(question));
        }
        if let Some((Host::Codex, id)) = conversation {
            self.wake_codex(id);
        }
        if context.ct.is_cancelled() {
            return Err(ErrorData::internal_error("cancelled", None));
        }
        let turn = Arc::clone(&self.delivery).lock_owned().await;
        // If the outbox cannot be read, its notices are still there for the next reply.
        let news = self.news(caller, &reply).await.or_log("read the outbox").flatten();
        let (news, more) = news.unzip();
        let told = [reply.details.notices, more.unwrap_or_default()].concat();
        let written = self.receipts.written(&context);
        let caller = caller.clone();
        spawn_local(async move {
            if written.await {
                acknowledge(&caller, &told).or_log("acknowledge a notice");
            }
            drop((turn, running));
        });
        let content = [reply.text].into_iter().chain(news).map(ContentBlock::text).collect();
        Ok(if reply.is_error {
            CallToolResult::error(content)
        } else {
            CallToolResult::success(content)
        }
        .into())
    }
}

impl Server {
    /// As many other notices as fit beside the reply.
    async fn news(
        &self,
        caller: &Caller,
        reply: &Reply,
    ) -> Result<Option<(String, Vec<NoticeId>)>> {
        let store = &caller.store;
        let parent = caller.require_parent()?;
        let told = &reply.details.notices;
        // A job whose wrapper has died posts its notice only when someone looks.
        repair::all(store).await;
        let mut others = store.notices(parent, store.pending_ids(parent)?);
        others.retain(|notice| {
            !told.contains(&notice.id)
                && (caller.parent != self.caller.parent
                    || self.claim.borrow_mut().covers(notice).unwrap_or(false))
        });
        Ok(wake::message(others, Limit::MAX.bytes.saturating_sub(reply.text.len())))
    }

    fn wake_codex(&self, conversation: String) {
        let store = &self.caller.store;
        let calls = Arc::clone(&self.calls);
        let mut wakers = self.wakers.borrow_mut();
        wakers.retain(|_, waker| !waker.is_finished());
        wakers.entry(conversation.clone()).or_insert_with(|| {
            spawn_local(async move {
                _ = wake::queue_for_codex(store, &conversation, &calls).await.or_log("wake codex")
            })
        });
    }
}

fn acknowledge(caller: &Caller, notices: &[NoticeId]) -> Result<()> {
    let parent = caller.require_parent()?;
    notices.iter().try_for_each(|id| caller.store.ack(parent, id))
}
