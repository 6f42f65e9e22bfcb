//! A job as its wrapper holds it: the record, the output, and a way to start processes.

use std::cell::{Ref, RefCell};
use std::ffi::OsStr;
use std::io;
use std::process::Command;
use std::rc::Rc;

use tokio::sync::{oneshot, watch};

use super::output::Output;
use crate::control::caller;
use crate::control::launch::Spec;
use crate::error::{Context, Result};
use crate::job::{Name, Plan, Record};
use crate::settings::Settings;
use crate::store::Store;
use crate::store::live::{Entry, Liveness};
use crate::sys;
use crate::sys::children::{Child, Children};
use crate::sys::inheritance::Inheritance;
use crate::sys::pane::Pane;
use crate::sys::process_tree::{self, ProcessTree, Root};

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

/// A message for the worker, which says whether it was delivered.
pub struct Steer {
    pub text: String,
    pub delivered: oneshot::Sender<Result<()>>,
}

pub struct Run {
    pub name: Name,
    pub plan: Plan,
    pub store: Store,
    pub settings: Settings,
    pub pane: Rc<Pane>,
    pub processes: ProcessTree,
    pub children: Rc<Children>,
    /// Ticks when the log or the record changes.
    pub changes: watch::Sender<()>,
    pub(super) inheritance: Inheritance,
    pub(super) output: RefCell<Output>,
    record: RefCell<Record>,
    liveness: RefCell<Option<Liveness>>,
}

impl Run {
    /// Makes the job live, and then visible.
    pub fn publish(spec: Spec) -> Result<Rc<Self>> {
        let Spec { store, record, settings, inheritance } = spec;
        let pane = Pane::open().cannot("use the tmux pane")?;
        let children = Children::adopt().cannot("watch child processes")?;
        let output = Output::open(&store, &record, &settings)?;
        // Names repeat across state directories, so they cannot mark processes.
        let mark = format!("{}-{}", std::process::id(), record.started_at);
        let entry = Entry {
            parent: record.parent.clone(),
            ancestors: record.ancestors.clone(),
            mark: mark.clone(),
            kill_grace: settings.kill_grace,
            worker: None,
        };
        let liveness = store.enter(&record.name, &entry)?;
        store.set_newest(&record);
        store.write(&record).inspect_err(|_| store.leave(&record.name))?;
        Ok(Rc::new(Self {
            name: record.name.clone(),
            plan: record.plan.clone(),
            store,
            settings,
            pane,
            processes: ProcessTree { mark, root: Some(Root::ThisProcess) },
            children,
            changes: watch::Sender::new(()),
            inheritance,
            output: RefCell::new(output),
            record: RefCell::new(record),
            liveness: RefCell::new(Some(liveness)),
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

    /// Changes the record and stores it. If storing fails, the next update carries the change.
    pub fn update(&self, change: impl FnOnce(&mut Record)) -> Result<()> {
        let mut record = self.record.borrow_mut();
        change(&mut record);
        self.output.borrow().describe(&mut record);
        self.store.write(&record)?;
        self.changes.send_replace(());
        Ok(())
    }

    /// A command that runs as if the job's caller had started it, in the job's directory.
    pub(super) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        self.inheritance.apply(&mut command);
        command.current_dir(&self.plan.cwd).env("PWD", &self.plan.cwd).envs(UNATTENDED);
        command.env(caller::JOB, self.name.as_str()).env(process_tree::MARK, &self.processes.mark);
        command
    }

    pub(super) fn spawn(&self, command: Command) -> io::Result<Child> {
        let child = self.children.spawn(command)?;
        if let Some(liveness) = &*self.liveness.borrow() {
            // Only a second way to find the process, for one that clears its environment.
            liveness.note_worker(child.pid, sys::now()).ok();
        }
        Ok(child)
    }

    pub fn has_processes(&self) -> bool {
        !self.children.certainly_none() && !self.processes.members().is_empty()
    }

    /// Waits until the last of the job's processes has exited.
    pub async fn processes_gone(&self) {
        while self.has_processes() {
            self.children.changed().await;
        }
    }
}
