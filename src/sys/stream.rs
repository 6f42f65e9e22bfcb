//! A terminal or pipe descriptor that never blocks the wrapper's one thread.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

pub struct Stream(AsyncFd<OwnedFd>);

impl Stream {
    pub fn new(fd: OwnedFd) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&fd, true)?;
        // SAFETY: an `OwnedFd` stays open and the same for as long as its owner lives.
        Ok(Self(unsafe { AsyncFd::register(fd) }?))
    }

    /// Waits for bytes and reads as many as there are. Once the stream has ended, it never returns.
    pub async fn read(&self, buffer: &mut [u8]) -> usize {
        while let Ok(mut ready) = self.0.readable().await {
            let closed = ready.ready().is_read_closed();
            let count = self.read_now(buffer);
            if count < buffer.len() {
                ready.clear_ready();
            }
            if count > 0 {
                return count;
            }
            if closed {
                break;
            }
        }
        std::future::pending().await
    }

    pub fn read_now(&self, buffer: &mut [u8]) -> usize {
        let mut filled = 0;
        while filled < buffer.len()
            && let Ok(count @ 1..) = rustix::io::read(&self.0, &mut buffer[filled..])
        {
            filled += count;
        }
        filled
    }

    pub async fn write_all(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let write = |fd: &OwnedFd| Ok(rustix::io::write(fd, bytes)?);
            bytes = &bytes[self.0.async_io(Interest::WRITABLE, write).await?..];
        }
        Ok(())
    }
}

impl AsFd for Stream {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
