//! Messages over a stream of bytes, each a JSON value with any bytes behind it.

use std::io;

use futures_util::{SinkExt, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::task::spawn_local;
use tokio_util::bytes::Bytes;
use tokio_util::codec::LengthDelimitedCodec;

const MAX_BYTES: usize = 128 << 20;

type Frame = [Vec<u8>; 2];

/// Tasks do the reading and the writing, so a call of either end can be cancelled at any point.
pub fn open(
    input: impl AsyncRead + Unpin + 'static,
    output: impl AsyncWrite + Unpin + 'static,
) -> (Sender, Receiver) {
    let (sender, mut outgoing) = mpsc::channel::<Frame>(4);
    let (incoming, receiver) = mpsc::channel(4);
    // Only the reader enforces the limit.
    let mut output = LengthDelimitedCodec::builder().max_frame_length(usize::MAX).new_write(output);
    let mut input = LengthDelimitedCodec::builder().max_frame_length(MAX_BYTES).new_read(input);
    spawn_local(async move {
        while let Some([json, bytes]) = outgoing.recv().await {
            output.feed(Bytes::from(json)).await?;
            output.send(Bytes::from(bytes)).await?;
        }
        output.into_inner().shutdown().await
    });
    spawn_local(async move {
        while let Some(Ok(json)) = input.next().await
            && let Some(Ok(bytes)) = input.next().await
            && incoming.send([json.into(), bytes.into()]).await.is_ok()
        {}
    });
    (Sender(sender), Receiver(receiver))
}

pub struct Sender(mpsc::Sender<Frame>);

pub struct Receiver(mpsc::Receiver<Frame>);

impl Sender {
    pub async fn send(&self, message: &impl Serialize) -> io::Result<()> {
        self.send_with(message, Vec::new()).await
    }

    pub async fn send_with(&self, message: &impl Serialize, bytes: Vec<u8>) -> io::Result<()> {
        self.0
            .send([serde_json::to_vec(message)?, bytes])
            .await
            .map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

impl Receiver {
    pub async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<(T, Vec<u8>)> {
        let [json, bytes] = self.0.recv().await.ok_or(io::ErrorKind::BrokenPipe)?;
        Ok((serde_json::from_slice(&json)?, bytes))
    }
}
