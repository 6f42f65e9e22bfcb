//! Work that may be slow, kept off the one thread that answers kills and timeouts.
//!
//! Dropping the future cancels the work: the program that it is running is told to terminate, and
//! it can start no other.

use std::cell::RefCell;
use std::io::{self, Read};
use std::process::{Command, Output, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::process::Signal;

use super::{process, reaper};

#[derive(Default)]
struct BlockingTask {
    is_cancelled: bool,
    child: Option<u32>,
    mark: Option<Box<Mark>>,
}

type Mark = dyn Fn(&mut Command) + Send;

thread_local! {
    static CURRENT: RefCell<Arc<Mutex<BlockingTask>>> = RefCell::default();
}

struct CancelOnDrop(Arc<Mutex<BlockingTask>>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        let mut work = lock(&self.0);
        work.is_cancelled = true;
        if let Some(pid) = work.child {
            process::send(pid, Signal::TERM);
        }
    }
}

pub async fn run<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let cancel = CancelOnDrop(Arc::default());
    let shared = Arc::clone(&cancel.0);
    let ended = tokio::task::spawn_blocking(move || {
        CURRENT.set(shared);
        let done = work();
        CURRENT.take();
        done
    });
    ended.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}

/// A value whose methods block.
pub struct Offloaded<T>(Arc<Mutex<T>>);

impl<T: Send + 'static> Offloaded<T> {
    pub fn new(value: T) -> Self {
        Self(Arc::new(Mutex::new(value)))
    }

    pub async fn with<R: Send + 'static>(
        &self,
        work: impl FnOnce(&mut T) -> R + Send + 'static,
    ) -> R {
        let value = Arc::clone(&self.0);
        run(move || work(&mut lock(&value))).await
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn current<T>(change: impl FnOnce(&mut BlockingTask) -> T) -> T {
    CURRENT.with_borrow(|work| change(&mut lock(work)))
}

/// Returns an error once the work is cancelled. A long loop calls this now and then.
pub fn check_cancelled() -> io::Result<()> {
    if current(|work| work.is_cancelled) { Err(io::Error::other("cancelled")) } else { Ok(()) }
}

/// Marks the programs that this work runs from now on, so that they can be found if we die.
pub fn mark_children(mark: impl Fn(&mut Command) + Send + 'static) {
    current(|work| work.mark = Some(Box::new(mark)));
}

/// Like `Command::output`. In a wrapper it panics unless it is called inside `run`.
pub fn output(command: &mut Command) -> io::Result<Output> {
    output_to(command, Stdio::piped())
}

pub fn output_to(command: &mut Command, stdout: Stdio) -> io::Result<Output> {
    check_cancelled()?;
    current(|work| {
        if let Some(mark) = &work.mark {
            mark(command);
        }
    });
    let (mut child, exit) = reaper::start(command.stdout(stdout).stderr(Stdio::piped()))?;
    current(|work| work.child = Some(child.id()));
    if check_cancelled().is_err() {
        process::send(child.id(), Signal::TERM);
    }
    let output = match exit {
        None => child.wait_with_output(),
        Some(exit) => std::thread::scope(|scope| {
            let stderr = scope.spawn(|| read_all(child.stderr.take()));
            let stdout = read_all(child.stdout.take())?;
            let status = exit.blocking_recv().map_err(io::Error::other)?;
            Ok(Output { status, stdout, stderr: stderr.join().expect("reading does not panic")? })
        }),
    };
    current(|work| work.child = None);
    output
}

/// Runs a program, and turns its failure into an error with the program's own message.
pub fn succeed(command: &mut Command) -> io::Result<()> {
    let Output { status, stderr, .. } = output(command.stdin(Stdio::null()))?;
    let said = || io::Error::other(String::from_utf8_lossy(&stderr).trim().to_owned());
    status.success().then_some(()).ok_or_else(said)
}

fn read_all(pipe: Option<impl Read>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    pipe.map_or(Ok(0), |mut pipe| pipe.read_to_end(&mut bytes)).map(|_| bytes)
}
