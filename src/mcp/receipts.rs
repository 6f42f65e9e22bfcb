//! Learning whether a response has been written, so that a result is acknowledged only then.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};

use rmcp::RoleServer;
use rmcp::model::{JsonRpcMessage, RequestId};
use rmcp::service::{RequestContext, RxJsonRpcMessage, TxJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use tokio::io::{Stdin, Stdout};
use tokio::sync::oneshot;

/// The responses that someone is waiting to hear about.
#[derive(Clone, Default)]
pub struct Receipts(Arc<Mutex<HashMap<RequestId, oneshot::Sender<()>>>>);

impl Receipts {
    /// Resolves to whether the response to this request was written, to a client that was there.
    pub fn written(
        &self,
        request: &RequestContext<RoleServer>,
    ) -> impl Future<Output = bool> + use<> {
        let (sender, receipt) = oneshot::channel();
        self.0.lock().unwrap().insert(request.id.clone(), sender);
        let receipts = self.clone();
        let id = request.id.clone();
        let settled = request.ct.clone();
        async move {
            // rmcp cancels a request when it hands the response to the transport, and the transport
            // then takes the sender. If the sender is still here, the client has cancelled, and no
            // response is sent.
            settled.cancelled().await;
            receipts.take(&id);
            receipt.await.is_ok()
        }
    }

    fn take(&self, id: &RequestId) -> Option<oneshot::Sender<()>> {
        self.0.lock().unwrap().remove(id)
    }

    pub fn stdio(&self) -> Stdio {
        let pipes = AsyncRwTransport::new_server(tokio::io::stdin(), tokio::io::stdout());
        Stdio { pipes, receipts: self.clone(), has_client: true }
    }
}

pub struct Stdio {
    pipes: AsyncRwTransport<RoleServer, Stdin, Stdout>,
    receipts: Receipts,
    /// A write can succeed after the client's death, if a child of it still has the pipe.
    has_client: bool,
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(
        &mut self,
        message: TxJsonRpcMessage<RoleServer>,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let receipt = match &message {
            JsonRpcMessage::Response(reply) if self.has_client => self.receipts.take(&reply.id),
            _ => None,
        };
        let sent = self.pipes.send(message);
        async move {
            sent.await?;
            if let Some(receipt) = receipt {
                _ = receipt.send(());
            }
            Ok(())
        }
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleServer>> {
        let message = self.pipes.receive().await;
        self.has_client = message.is_some();
        message
    }

    async fn close(&mut self) -> io::Result<()> {
        self.pipes.close().await
    }
}
