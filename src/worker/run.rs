//! A job as its wrapper holds it: the record, the output, and a way to start processes.

use std::cell::{Cell, Ref, RefCell};
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io;
use std::path::PathBuf;
use std::process::Command;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use super::bounds::Bounds;
use super::inbox::Inbox;
use super::output::Output;
use super::pause::Pause;
use crate::checks;
use crate::control::call::Call;
use crate::control::caller;
use crate::control::pools::queue::Variables;
use crate::control::spec::Spec;
use crate::error::{Context, Error, OrLog, Result};
use crate::job::machine::RemoteState;
use crate::job::{
    Account, Condition, Kind, MemberState, Name, Plan, Progress, Record, Role, Steering, ToolCall,
    Usage, Worktree,
};
use crate::settings::Settings;
use crate::store::live::{Entry, Lineage, Liveness};
use crate::store::{Step, Store};
use crate::sys::children::{Child, Children};
use crate::sys::environment::Environment;
use crate::sys::inheritance::Inheritance;
use crate::sys::pane::Pane;
use crate::sys::process_tree::{ProcessTree, Root, Stopped};
use crate::sys::{self, diagnostics, platform};
use crate::text::clean;
use crate::worker::machine::link::Link;
use crate::worker::machine::messages::Ready;
use crate::worktree::transfer::Outgoing;
use crate::worktree::{self, Backup};

/// Nobody is there to quit a pager or to close an editor.
const UNATTENDED: [(&str, &str); 8] = [
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GH_PAGER", "cat"),
    ("MANPAGER", "cat"),
    ("SYSTEMD_PAGER", "cat"),
    ("AWS_PAGER", ""),
    ("GIT_EDITOR", "true"),
    ("GIT_SEQUENCE_EDITOR", "true"),
];

/// Each item of a long list may leave some.
const MAX_LEFTOVERS: usize = 100;

pub struct Run {
    pub name: Name,
    pub plan: Arc<Plan>,
    pub cwd: PathBuf,
    pub store: Store,
    pub settings: Settings,
    pub lineage: Lineage,
    pub call: Option<Call>,
    /// A group's members, and those of them that a recovery has just queued again.
    pub(super) members: RefCell<Vec<MemberState>>,
    pub(super) requeued: RefCell<Vec<usize>>,
    /// For a job on another machine: ticks when it is to be stopped, and when its machine is not reached.
    pub stop_requests: watch::Sender<()>,
    pub silences: watch::Sender<()>,
    /// For a job on another machine: the files that it takes there, the link that is ready for its
    /// launch, and the link that reported its end.
    pub(super) outgoing: RefCell<Option<Arc<Outgoing>>>,
    pub(super) ready: RefCell<Option<Ready>>,
    pub(super) link: RefCell<Option<Link>>,
    /// How long it has been paused, or has waited for a usage limit to reset.
    pub time_suspended: Cell<Duration>,
    pub(super) pool_variables: RefCell<Variables>,
    pub inbox: Inbox,
    pub pause: Pause,
    pub pane: Rc<Pane>,
    pub processes: ProcessTree,
    pub children: Rc<Children>,
    /// Ticks when the log or the record changes.
    pub changes: watch::Sender<()>,
    /// The caller's environment, and the same adapted to the job's own directory.
    pub(super) callers: Inheritance,
    pub(super) inheritance: RefCell<Inheritance>,
    pub output: Rc<Output>,
    /// The jobs that it runs as parts of itself, as they were last seen.
    pub(super) parts: RefCell<BTreeMap<Name, PartState>>,
    /// Where its agent may write, and a backup of the checkout if the agent can reach that.
    pub(super) bounds: RefCell<Bounds>,
    pub(super) backup: RefCell<Option<Backup>>,
    record: RefCell<Record>,
    liveness: RefCell<Option<Liveness>>,
    entry: Entry,
}

#[derive(PartialEq)]
pub(super) struct PartState {
    pub takes_steers: bool,
    pub usage: Option<Usage>,
    pub delegated: Option<Usage>,
    pub condition: Option<Condition>,
    pub tool_call: Option<ToolCall>,
}

impl Run {
    /// Makes the job live, and then visible.
    pub fn publish(spec: Spec) -> Result<Rc<Self>> {
        let Spec {
            store,
            mut record,
            settings,
            inheritance,
            mut lineage,
            launch,
            call,
            members,
            ..
        } = spec;
        let pane = Pane::open().cannot("use the tmux pane")?;
        // SAFETY: the runtime starts a thread only for a blocking task, and there has been none.
        unsafe { inheritance.adopt() };
        diagnostics::start(store.diagnostics_path());
        let children = Children::adopt().cannot("watch child processes")?;
        let log = store.write_log(&record.name, settings.max_log_bytes)?;
        let changes = watch::Sender::new(());
        let budget = record.plan.kind.budget();
        if budget.is_set() {
            let sharers = record.plan.kind.agents_at_once().max(1);
            lineage.accounts.push(Account { job: record.name.clone(), budget, sharers });
        }
        // Names repeat across state directories, so they cannot mark processes.
        let own_mark = || format!("{}-{}", std::process::id(), record.started_at);
        let mark = record.call.clone().unwrap_or_else(own_mark);
        let entry = Entry {
            parent: record.parent.clone(),
            ancestors: record.ancestors.clone(),
            mark,
            token: (!platform::ADOPTS_ORPHANS).then(|| store.job_dir(&record.name).join("token")),
            kill_grace: settings.kill_grace,
            lineage: lineage.clone(),
            cwd: record.workspace.cwd.clone(),
            on_finish: settings.on_finish.clone(),
            on_attention: settings.on_attention.clone(),
            session: record.workspace.session.as_ref().map(|session| session.file.clone()),
            worker: call.as_ref().map(|call| (call.keeper, call.began_at)),
        };
        let liveness = store.enter(&record.name, &entry)?;
        if let Some((keeper, began_at)) = entry.worker {
            liveness.note_worker(keeper, began_at).or_log("note the keeper");
        }
        if !record.is_on_machine() {
            store.set_newest(&record);
            store.note_step(Step::Launched, &record);
            note_beginnings(&store, &mut record, &members)
                .inspect_err(|_| store.leave(&record.name))?;
        }
        store
            .write(&record)
            .inspect_err(|_| _ = (!record.is_on_machine()).then(|| store.leave(&record.name)))?;
        // From here on the record owns the worktree.
        if let Some(id) = &launch {
            store.end_launch(id)?;
        }
        let inbox = store.inbox_path(&record.name);
        Ok(Rc::new(Self {
            inbox: Inbox::new((record.plan.kind.steering() == Steering::Message).then_some(inbox)),
            lineage,
            name: record.name.clone(),
            plan: Arc::clone(&record.plan),
            cwd: record.workspace.cwd.clone(),
            store,
            settings,
            output: Output::new(log, Rc::clone(&pane), changes.clone()),
            pane,
            processes: if call.is_some() {
                entry.processes()
            } else {
                ProcessTree { root: Some(Root::ThisProcess), ..entry.processes() }
            },
            call,
            members: RefCell::new(members),
            requeued: RefCell::default(),
            stop_requests: Default::default(),
            silences: Default::default(),
            outgoing: RefCell::default(),
            ready: RefCell::default(),
            link: RefCell::default(),
            time_suspended: Cell::default(),
            pause: Pause::default(),
            pool_variables: RefCell::default(),
            children,
            changes,
            inheritance: environment(&record, inheritance.clone()).into(),
            callers: inheritance,
            parts: RefCell::default(),
            bounds: RefCell::default(),
            backup: RefCell::default(),
            record: RefCell::new(record),
            liveness: RefCell::new(Some(liveness)),
            entry,
        }))
    }

    /// Takes the job out of the live index, and releases its lock.
    pub fn retire(&self) {
        self.store.leave(&self.name);
        self.liveness.take();
    }

    pub fn record(&self) -> Ref<'_, Record> {
        self.record.borrow()
    }

    pub(super) fn worktree(&self) -> Option<Worktree> {
        self.record().workspace.worktree.clone()
    }

    /// For a worktree that has been made since the launch.
    pub(super) fn refresh_environment(&self) {
        self.inheritance.replace(environment(&self.record(), self.callers.clone()));
    }

    /// Changes the record and stores it. If storing fails, the next update carries the change.
    pub fn update(&self, change: impl FnOnce(&mut Record)) -> Result<()> {
        let mut record = self.record.borrow_mut();
        change(&mut record);
        // A record with no entry would be taken for that of a dead job.
        if self.liveness.borrow().is_some() && !self.store.has_entry(&self.name) {
            self.liveness.replace(Some(self.store.enter(&self.name, &self.entry)?));
            self.output.log.note_error("the state directory was deleted");
        }
        record.output_bytes = self.output.log.output_bytes();
        record.log_error = self.output.log.error();
        self.store.write(&record)?;
        self.changes.send_replace(());
        Ok(())
    }

    /// Changes the progress in memory. It is stored with the next update, or at the latest with the
    /// final record.
    pub fn note<T>(&self, change: impl FnOnce(&mut Progress) -> T) -> T {
        change(&mut self.record.borrow_mut().progress)
    }

    pub fn remote<T>(&self, change: impl FnOnce(&mut RemoteState) -> T) -> T {
        self.note(|progress| change(progress.remote.get_or_insert_default()))
    }

    /// Stores what has been noted. Work goes on even if that fails.
    pub fn save(&self) {
        self.update(|_| {}).or_log("store the record");
    }

    pub(super) fn print(&self, bytes: &[u8]) {
        self.output.print(bytes);
    }

    /// Prints a line of pi-bg's own into the job's output.
    pub(super) fn say(&self, text: &str) {
        self.print(format!("[pi-bg] {}\n", clean(text)).as_bytes());
    }

    /// Refuses further steers, and notes those that an agent never heard.
    pub fn close_inbox(&self) {
        let unheard = self.inbox.close();
        self.pane.show_typing("");
        if self.inbox.file.is_some() {
            self.note(|progress| progress.undelivered.extend(unheard));
        }
    }

    pub(super) fn check_directory(&self) -> Result<()> {
        let gone = || Error::failed(format!("the directory {} is gone", self.cwd.display()));
        self.cwd.is_dir().then_some(()).ok_or_else(gone)
    }

    /// A command that runs as if the job's caller had started it, in the job's directory.
    pub(super) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        self.command_in(&self.inheritance.borrow(), program)
    }

    pub(super) fn command_in(
        &self,
        environment: &Inheritance,
        program: impl AsRef<OsStr>,
    ) -> Command {
        let mut command = Command::new(program);
        environment.apply(&mut command);
        command.envs(
            self.pool_variables
                .borrow()
                .iter()
                .filter_map(|(name, value)| Some((name, value.as_ref()?))),
        );
        command.current_dir(&self.cwd).env("PWD", &self.cwd).envs(UNATTENDED);
        command.env(caller::JOB, self.name.as_str());
        self.processes.enrol(&mut command);
        command
    }

    pub(super) fn spawn(&self, command: Command) -> io::Result<Child> {
        let child = self.children.spawn(command)?;
        if let Some(liveness) = &*self.liveness.borrow() {
            // Only a second way to find the process, for one that clears its environment.
            liveness.note_worker(child.pid, sys::now()).or_log("note the worker");
        }
        Ok(child)
    }

    /// With `--keep-background`, waits for what the worker has left running.
    pub(super) async fn background_ended(&self) {
        if self.plan.keep_background {
            self.children.gone(&self.processes).await;
        }
    }

    /// Notes what one of its commands has left running.
    pub(super) fn note_stopped(&self, Stopped { stopped, survivors }: Stopped) {
        let mut record = self.record.borrow_mut();
        let room = MAX_LEFTOVERS.saturating_sub(record.leftovers.len());
        record.leftovers.extend(stopped.into_iter().take(room));
        record.survivors.extend(survivors);
    }
}

/// Stores what a recovery would need, before the job's first record is written.
fn note_beginnings(store: &Store, record: &mut Record, members: &[MemberState]) -> Result<()> {
    if record.plan.role == Role::Standalone {
        record.sequence = store.next_sequence();
        store.note_environment(&record.name, &Environment::of(std::env::vars_os()))?;
    }
    if let Some(old) = &record.workspace.recovers
        && record.plan.kind.budget().is_set()
    {
        store.charge(&record.name, store.spent(old))?;
    }
    if record.plan.kind.item().is_some() {
        return store.note_items(&record.name, members);
    }
    record.progress.members = members.to_vec();
    Ok(())
}

fn environment(record: &Record, callers: Inheritance) -> Inheritance {
    let in_worktree =
        |tree: &Worktree| worktree::environment(&tree.checkout, &tree.path, &tree.runtime);
    let own = callers.with(record.workspace.worktree.iter().flat_map(in_worktree));
    match record.plan.kind {
        Kind::Loop(_) => own.with(checks::command::environment()),
        _ => own,
    }
}
