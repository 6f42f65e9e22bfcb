//! An agent's process for the length of one attempt, seen as orders and events.

use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::Fuse;
use rustix::process::Signal;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout};

use super::event::{AgentOrder, AgentPipes, Event, Protocol};
use super::faults;
use crate::error::{Context, OrLog, Result};
use crate::guard;
use crate::job::Failure;
use crate::sys::children::Child;
use crate::sys::process_tree::{ProcessTree, Root};
use crate::sys::terminal::Pipes;
use crate::sys::{blocking, process};
use crate::text::{Lines, one_line};
use crate::worker::Run;

/// How long to keep reading output after the exit. A descendant may hold the pipes open.
const LAST_WORDS: Duration = Duration::from_millis(100);
const STDERR_KEPT: usize = 30;

pub struct Process<'a> {
    child: Child,
    orders: Option<mpsc::UnboundedSender<AgentOrder>>,
    events: mpsc::Receiver<Event>,
    talk: Fuse<Pin<Box<dyn Future<Output = ()> + 'a>>>,
    /// How it exited, and when to stop reading.
    exit: Option<(String, Instant)>,
    stderr: VecDeque<String>,
}

/// An exit that nobody asked for.
pub struct Death {
    how: String,
    last_words: Option<String>,
}

impl Death {
    /// Classifies an exit at start-up. Only then can the agent's last output mean that it was
    /// called wrongly.
    pub fn at_start_up(self) -> Failure {
        let reported = faults::reported(self.last_words.as_deref().unwrap_or_default());
        Failure { message: self.to_string(), ..reported }
    }
}

impl fmt::Display for Death {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the agent exited early ({})", self.how)?;
        if let Some(line) = &self.last_words {
            write!(f, ": {line}")?;
        }
        Ok(())
    }
}

impl<'a> Process<'a> {
    pub async fn start(
        run: &Run,
        protocol: &'a impl Protocol,
        model: Option<&str>,
    ) -> Result<Self> {
        run.check_directory()?;
        let mut command = protocol.command(model)?;
        if run.plan.kind.agent().is_some_and(|agent| agent.task.profile.guards_git()) {
            let store = run.store.clone();
            let dir = run.cwd.clone();
            let path = command
                .get_envs()
                .find(|(name, _)| *name == "PATH")
                .and_then(|(_, path)| path)
                .unwrap_or_default()
                .to_owned();
            command.envs(blocking::run(move || guard::variables(&store, &dir, &path)).await?);
        }
        run.bounds.borrow().apply(&mut command)?;
        let Pipes { stdin, stdout, stderr } = Pipes::connect(&mut command).cannot("open pipes")?;
        let program = command.get_program().display().to_string();
        let child = run.spawn(command).cannot(format!("run {program}"))?;
        let (order_sender, orders) = mpsc::unbounded_channel();
        let (events, event_receiver) = mpsc::channel(64);
        let model = model.map(String::from);
        let talk = async move {
            let link = AgentPipes { stdin, stdout, orders, events: events.clone(), model };
            // A broken pipe is the process's death, which `next` reports better.
            tokio::join!(
                protocol.talk(link).map(|talked| talked.or_log("talk to the agent")),
                pass_on(stderr, events)
            );
        };
        Ok(Self {
            child,
            orders: Some(order_sender),
            events: event_receiver,
            talk: talk.boxed_local().fuse(),
            exit: None,
            stderr: VecDeque::new(),
        })
    }

    pub fn order(&self, order: AgentOrder) {
        if let Some(orders) = &self.orders {
            _ = orders.send(order);
        }
    }

    pub fn has_events(&self) -> bool {
        !self.events.is_empty()
    }

    /// The next event or, once the process has died, why it did.
    pub async fn next(&mut self) -> Result<Event, Death> {
        loop {
            let last_words = self.exit.as_ref().map(|(_, until)| *until);
            tokio::select! {
                biased;
                Some(event) = self.events.recv() => {
                    if let Event::Stderr { text } = &event {
                        self.stderr.push_back(one_line(text, 300));
                        self.stderr.drain(..self.stderr.len().saturating_sub(STDERR_KEPT));
                    }
                    return Ok(event);
                }
                () = &mut self.talk => {}
                outcome = self.child.exited(), if last_words.is_none() => {
                    let how = outcome.error.unwrap_or("exit code 0".into());
                    self.exit = Some((how, Instant::now() + LAST_WORDS));
                }
                () = sleep_until(last_words.unwrap_or_else(Instant::now)), if last_words.is_some() => {
                    return Err(self.cause_of_death());
                }
            }
        }
    }

    fn cause_of_death(&self) -> Death {
        let how = self.exit.as_ref().map_or("", |(how, _)| how);
        // A crash ends in a stack trace, and the line that explains it comes before that.
        let explains =
            |line: &&String| line.to_lowercase().contains("error") && !line.starts_with("at ");
        let last = || self.stderr.iter().rfind(|line| !line.starts_with("Warning"));
        Death {
            how: how.into(),
            last_words: self.stderr.iter().rfind(explains).or_else(last).cloned(),
        }
    }

    /// Stops the agent and its running calls. What earlier calls have left in the background has
    /// another parent by now, and lives on.
    pub async fn interrupt(&self, run: &Run) {
        if self.exit.is_none() {
            let mark = format!("{}/agent", run.processes.mark);
            let tree = ProcessTree { mark, token: None, root: Some(Root::Child(self.child.pid)) };
            tree.stop(run.settings.kill_grace).await;
        }
    }

    /// Closes its input, which tells it to shut down, and kills it if it has not after `grace`.
    pub async fn end(mut self, grace: Duration) {
        self.orders = None;
        let Self { child, events, talk, exit, .. } = &mut self;
        let exited = async {
            while exit.is_none() {
                tokio::select! {
                    _ = child.exited() => break,
                    () = &mut *talk => {}
                    Some(_) = events.recv() => {}
                }
            }
        };
        if timeout(grace, exited).await.is_err() {
            process::send(child.pid, Signal::KILL);
        }
    }
}

async fn pass_on(mut stderr: pipe::Receiver, events: mpsc::Sender<Event>) {
    let mut lines = Lines::default();
    let mut buffer = vec![0; 4096];
    while let Ok(count @ 1..) = stderr.read(&mut buffer).await {
        for text in lines.push(&buffer[..count]).into_iter().filter(|line| !line.trim().is_empty())
        {
            _ = events.send(Event::Stderr { text }).await;
        }
    }
    if let Some(text) = lines.unfinished() {
        _ = events.send(Event::Stderr { text }).await;
    }
}
