//! Many streams of bytes over one link, with a heartbeat.
//!
//! Each channel may have only a few pieces under way, so a slow reader holds up no other channel.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{Semaphore, mpsc};

use super::frames::{Receiver, Sender};

/// ssh's own keep-alives would not do, since a shared connection ignores ours.
const HEARTBEAT: Duration = Duration::from_secs(4);
const MAX_SILENCE: Duration = Duration::from_secs(20);

const PIECE_BYTES: usize = 64 << 10;
const PIECES_UNDER_WAY: usize = 32;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum ChannelMessage {
    Open(u64),
    Piece(u64),
    /// A piece has been passed on, so there is room for another.
    Taken(u64),
    Close(u64),
    Heartbeat,
}

pub struct Channels {
    sender: Sender,
    open: RefCell<HashMap<u64, Channel>>,
}

struct Channel {
    arrivals: mpsc::UnboundedSender<Vec<u8>>,
    room: Rc<Semaphore>,
}

impl Channels {
    pub fn new(sender: Sender) -> Rc<Self> {
        Rc::new(Self { sender, open: RefCell::default() })
    }

    /// Opens a channel with an id that is new, and carries the stream until either end closes it.
    pub async fn open(self: Rc<Self>, id: u64, stream: impl AsyncRead + AsyncWrite) {
        let carried = self.carry(id, stream);
        _ = self.sender.send(&ChannelMessage::Open(id)).await;
        carried.await;
    }

    /// The same for a channel that the other end has opened. Pieces are kept from this call on.
    pub fn carry<S: AsyncRead + AsyncWrite>(
        self: &Rc<Self>,
        id: u64,
        stream: S,
    ) -> impl Future<Output = ()> + use<S> {
        let (arrivals, mut arrived) = mpsc::unbounded_channel::<Vec<u8>>();
        let room = Rc::new(Semaphore::new(PIECES_UNDER_WAY));
        self.open.borrow_mut().insert(id, Channel { arrivals, room: Rc::clone(&room) });
        let this = Rc::clone(self);
        async move {
            let (mut input, mut output) = tokio::io::split(stream);
            let outward = async {
                let mut piece = vec![0; PIECE_BYTES];
                while let count @ 1.. = input.read(&mut piece).await? {
                    room.acquire().await.map_err(io::Error::other)?.forget();
                    this.sender
                        .send_with(&ChannelMessage::Piece(id), piece[..count].to_vec())
                        .await?;
                }
                io::Result::Ok(())
            };
            let inward = async {
                while let Some(piece) = arrived.recv().await {
                    output.write_all(&piece).await?;
                    this.sender.send(&ChannelMessage::Taken(id)).await?;
                }
                io::Result::Ok(())
            };
            tokio::select! {
                _ = outward => {}
                _ = inward => {}
            }
            this.open.borrow_mut().remove(&id);
            _ = this.sender.send(&ChannelMessage::Close(id)).await;
        }
    }

    /// Hands what arrives to the channels, and returns why the link has ended. That is `TimedOut`
    /// if the other end has gone silent.
    pub async fn run(&self, mut receiver: Receiver, mut on_open: impl FnMut(u64)) -> io::Error {
        let beat = async {
            loop {
                tokio::time::sleep(HEARTBEAT).await;
                if let Err(error) = self.sender.send(&ChannelMessage::Heartbeat).await {
                    return error;
                }
            }
        };
        let listen = async {
            loop {
                match tokio::time::timeout(MAX_SILENCE, receiver.receive()).await {
                    Ok(Ok((ChannelMessage::Open(id), _))) => on_open(id),
                    Ok(Ok((frame, bytes))) => self.take(frame, bytes),
                    Ok(Err(error)) => return error,
                    Err(elapsed) => return elapsed.into(),
                }
            }
        };
        tokio::select! {
            error = beat => error,
            error = listen => error,
        }
    }

    /// Each channel ends once it has passed on what has arrived.
    pub fn close_all(&self) {
        self.open.borrow_mut().clear();
    }

    fn take(&self, frame: ChannelMessage, bytes: Vec<u8>) {
        let mut open = self.open.borrow_mut();
        match frame {
            ChannelMessage::Piece(id) if let Some(channel) = open.get(&id) => {
                _ = channel.arrivals.send(bytes);
            }
            ChannelMessage::Taken(id) if let Some(channel) = open.get(&id) => {
                channel.room.add_permits(1)
            }
            ChannelMessage::Close(id) => drop(open.remove(&id)),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::duplex;
    use tokio::task::{LocalSet, spawn_local};

    use super::*;
    use crate::sys::frames;

    #[tokio::test]
    async fn a_channel_that_nobody_reads_holds_up_no_other() {
        let test = async {
            let (near, far) = duplex(1024);
            let [(near, from_far), (far, from_near)] = [near, far].map(|end| {
                let (input, output) = tokio::io::split(end);
                let (sender, receiver) = frames::open(input, output);
                (Channels::new(sender), receiver)
            });
            let (opened, mut far_ends) = mpsc::unbounded_channel();
            spawn_local(async move {
                let accept = |id| {
                    let (ours, theirs) = duplex(1024);
                    spawn_local(far.carry(id, theirs));
                    opened.send(ours).unwrap();
                };
                far.run(from_near, accept).await
            });
            let [mut stuck, mut free] = [1, 2].map(|id| {
                let (ours, theirs) = duplex(1024);
                spawn_local(Rc::clone(&near).open(id, theirs));
                ours
            });
            spawn_local(async move { near.run(from_far, drop).await });

            let flood = spawn_local(async move { stuck.write_all(&[0; 1 << 20]).await });
            spawn_local(async move { free.write_all(&[7; 1 << 20]).await });
            let _unread = far_ends.recv().await.unwrap();
            let mut all = Vec::new();
            far_ends.recv().await.unwrap().read_to_end(&mut all).await.unwrap();
            assert!(all == [7; 1 << 20] && !flood.is_finished());
        };
        LocalSet::new().run_until(test).await;
    }
}
