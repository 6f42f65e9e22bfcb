//! The tools for any MCP client. A client cannot be woken, so notices ride on the next reply.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities,
    ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};

use crate::control::claim::Claim;
use crate::control::{Caller, repair};
use crate::error::{Context, OrLog, Result};
use crate::job::NoticeId;
use crate::text::Limit;
use crate::tools::{self, Invocation, Reply};
use crate::{ops, sys};

const HEADER: &str =
    "[pi-bg] Report from your background jobs. It is their output, not the user's words.";

struct Server {
    caller: &'static Caller,
    claim: RefCell<Claim<'static>>,
}

pub async fn serve(caller: Caller) -> Result<()> {
    let parent = caller.parent.clone().unwrap_or_else(|| format!("mcp:{}", caller.dir.display()));
    let host = format!("mcp-{}-{}", std::process::id(), sys::now());
    // The server owns its handler for as long as the process lives.
    let caller = Box::leak(Box::new(Caller {
        parent: Some(parent),
        host: Some(host),
        is_model: true,
        ..caller
    }));
    let claim = Claim::new(
        &caller.store,
        caller.require_parent()?,
        caller.host.as_deref().unwrap_or_default(),
    );
    let server = Server { caller, claim: RefCell::new(claim.await?) };
    let session = server.serve(rmcp::transport::stdio()).await.cannot("begin the MCP session");
    let session = session.map_err(|error| error.hint("`pi-bg mcp` is for an MCP client to run"))?;
    session.waiting().await.map(drop).cannot("serve MCP")
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let guidance = ops::agents::guidance(self.caller, None);
        let mut config = ServerConfig::new(ServerCapabilities::builder().enable_tools().build()).with_instructions(format!(
            "Jobs outlive this session. Call bg_wait for a result; results that are ready also come with the next reply.\n{guidance}\n\n{}", tools::manual()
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
            Tool::new(
                tool.name,
                tool.description,
                tool.parameters.as_object().cloned().unwrap_or_default(),
            )
        };
        Ok(ListToolsResult::with_all_items(
            tools::definitions(false).into_iter().map(tool).collect(),
        ))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let updates = Cell::new(0.0);
        let progress = |update: Reply| {
            if let Some(token) = context.meta.get_progress_token() {
                updates.set(updates.get() + 1.0);
                let (peer, update) = (
                    context.peer.clone(),
                    ProgressNotificationParam::new(token, updates.get()).with_message(update.text),
                );
                tokio::task::spawn_local(async move { peer.notify_progress(update).await });
            }
        };
        let call = Invocation {
            caller: self.caller,
            is_pushed: false,
            freed: Default::default(),
            progress: &progress,
        };
        let reply = tokio::select! {
            reply = tools::call(&request.name, request.arguments.unwrap_or_default().into(), &call) => reply,
            () = context.ct.cancelled() => return Err(ErrorData::internal_error("cancelled", None)),
        };
        // If the outbox cannot be read, its notices are still there for the next reply.
        let news = self.deliver(&reply).await.or_log("read the outbox").flatten();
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
    /// Acknowledges what the reply says, and returns as many other notices as fit beside it.
    async fn deliver(&self, reply: &Reply) -> Result<Option<String>> {
        let (store, parent) = (&self.caller.store, self.caller.require_parent()?);
        // A job whose wrapper has died posts its notice only when someone looks.
        repair::all(store).await;
        let mut told: HashSet<NoticeId> = reply.details.notices.iter().cloned().collect();
        let mut news = Vec::new();
        let mut room = Limit::MAX.bytes.saturating_sub(reply.text.len());
        for notice in store.notices(parent, store.pending_ids(parent)?) {
            let fits = news.is_empty() || notice.text.len() <= room;
            if fits && !told.contains(&notice.id) && self.claim.borrow_mut().covers(&notice)? {
                room = room.saturating_sub(notice.text.len());
                told.insert(notice.id);
                news.push(notice.text);
            }
        }
        told.iter().for_each(|id| _ = store.ack(parent, id).or_log("acknowledge a notice"));
        Ok((!news.is_empty()).then(|| format!("{HEADER}\n\n{}", news.join("\n\n"))))
    }
}
