//! A server on loopback that passes on each JSON request with its connection, unanswered. The
//! request's path is added to it as `path`.
//!
//! Tests hold many requests open at once, so each connection has a thread. A pool, such as
//! tiny_http's, can leave one of two that arrive together waiting until another closes.

use std::io::{self, BufRead, BufReader, Read};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;
use std::time::Duration;

use serde_json::Value;

pub struct Server {
    pub address: SocketAddr,
    requests: Receiver<(Value, TcpStream)>,
    closed: Arc<AtomicBool>,
}

impl Server {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (sender, requests) = channel();
        let server =
            Self { address: listener.local_addr().unwrap(), requests, closed: Arc::default() };
        let closed = server.closed.clone();
        thread::spawn(move || {
            let connections = listener.incoming().take_while(|_| !closed.load(Ordering::SeqCst));
            for connection in connections.flatten() {
                let sender = sender.clone();
                // A client that is killed may hang up at any point.
                thread::spawn(move || serve(&connection, &sender).ok());
            }
        });
        server
    }

    pub fn next_within(&self, limit: Duration) -> Option<(Value, TcpStream)> {
        self.requests.recv_timeout(limit).ok()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.closed.store(true, Ordering::SeqCst);
        // Wakes the listener.
        TcpStream::connect(self.address).ok();
    }
}

fn serve(connection: &TcpStream, requests: &Sender<(Value, TcpStream)>) -> io::Result<()> {
    let mut reader = BufReader::new(connection);
    let (mut length, mut path) = (0, None);
    for line in reader.by_ref().lines() {
        let line = line?.to_lowercase();
        path = path.or(line.split(' ').nth(1).map(String::from));
        if line.is_empty() {
            break;
        } else if let Some(value) = line.strip_prefix("content-length:") {
            length = value.trim().parse().map_err(io::Error::other)?;
        }
    }
    let mut body: Value = serde_json::from_reader(reader.by_ref().take(length))?;
    body["path"] = path.into();
    requests.send((body, connection.try_clone()?)).ok();
    // A request that the test drops stays open, like one that it holds.
    io::copy(&mut reader, &mut io::sink()).map(drop)
}
