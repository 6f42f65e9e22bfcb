//! Messages over a stream of bytes, each a JSON value with any bytes behind it.

use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::task::spawn_local;

const MAX_BYTES: u32 = 128 << 20;

type Frame = [Vec<u8>; 2];

/// Tasks do the reading and the writing, so a call of either end can be cancelled at any point.
pub fn open(
    mut input: impl AsyncRead + Unpin + 'static,
    mut output: impl AsyncWrite + Unpin + 'static,
) -> (Sender, Receiver) {
    let ((sender, mut outgoing), (incoming, receiver)) =
        (mpsc::channel::<Frame>(4), mpsc::channel(4));
    spawn_local(async move {
        while let Some(frame) = outgoing.recv().await {
            let sized = frame.map(|part| [&(part.len() as u32).to_be_bytes()[..], &part].concat());
            output.write_all(&sized.concat()).await?;
            output.flush().await?;
        }
        output.shutdown().await
    });
    spawn_local(async move {
        let mut part = async || {
            let mut bytes =
                vec![0; input.read_u32().await.ok().filter(|&len| len <= MAX_BYTES)? as usize];
            input.read_exact(&mut bytes).await.ok().map(|_| bytes)
        };
        while incoming.send([part().await?, part().await?]).await.is_ok() {}
        Some(())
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
