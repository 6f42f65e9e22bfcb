//! All that the dashboard knows and shows.

use std::collections::HashMap;

use tui_input::Input;

use super::action::{Action, Done, Verb};
use super::feed::News;
use super::list::List;
use super::pager::{Movement, Pager};
use crate::control::Caller;
use crate::error::{Error, Result};
use crate::job::{Millis, Name, Record};
use crate::text::{Excerpt, Limit, clean};
use crate::view::overview::Project;
use crate::{ops, sys};

/// How much of a log is read: for a row, for each new output, and once for scrolling back.
const LAST_LINE: Limit = Limit { lines: 1, bytes: 4 << 10 };
const SCREENFUL: Limit = Limit { lines: 300, bytes: 64 << 10 };
const SCROLLBACK: Limit = Limit { lines: 10_000, bytes: 1 << 20 };

/// What fills the screen, and takes the keys that move.
pub enum View {
    Jobs,
    Output,
    Diff { pager: Pager, since_steer: bool },
    Help(Pager),
}

/// What the last line asks for. It names its job, since the list can change meanwhile.
pub enum Prompt {
    Filter(Input),
    Steer { job: Name, input: Input, now: bool },
    Confirm(Action, String),
}

pub struct State {
    caller: Caller,
    pub list: List,
    pub has_loaded: bool,
    pub has_older: bool,
    pub unreadable: Vec<Error>,
    pub view: View,
    pub prompt: Option<Prompt>,
    /// How the last action went. It stays until the next key.
    pub message: Option<Result<String>>,
    pub under_way: Vec<Action>,
    output: Pager,
    /// Whose output that is, and whether there is newer.
    output_of: Option<Name>,
    output_is_stale: bool,
    last_lines: HashMap<Name, String>,
    /// A job to select as soon as it has a row.
    awaited: Option<Name>,
    opened_at: Millis,
    /// The requests for attention that jobs have made since the last draw.
    pub calls: Vec<String>,
}

impl State {
    pub fn new(caller: Caller) -> Self {
        Self {
            list: List::new(Project::around(&caller.dir)),
            caller,
            has_loaded: false,
            has_older: false,
            unreadable: Vec::new(),
            view: View::Jobs,
            prompt: None,
            message: None,
            under_way: Vec::new(),
            output: Pager::default(),
            output_of: None,
            output_is_stale: false,
            last_lines: HashMap::new(),
            awaited: None,
            opened_at: sys::now(),
            calls: Vec::new(),
        }
    }

    pub fn learn(&mut self, news: News) {
        self.has_older = news.has_older;
        let before = self.selected();
        for (name, record) in news.changed {
            self.last_lines.remove(&name);
            self.output_is_stale |= self.output_of.as_ref() == Some(&name);
            if let Some(record) = &record {
                self.note_call(record);
            }
            match record {
                Some(record) => self.list.jobs.insert(name, record),
                None => self.list.jobs.remove(&name),
            };
        }
        self.has_loaded = true;
        self.unreadable = news.unreadable;
        self.list.arrange();
        // Close the view if the selection has changed, so that it never shows a different job.
        if self.selected() != before && matches!(self.view, View::Output | View::Diff { .. }) {
            self.close_view();
        }
        self.awaited.take_if(|job| self.list.select(job));
    }

    fn note_call(&mut self, job: &Record) {
        let known = self.list.jobs.get(&job.name).and_then(|old| old.progress.attention.as_ref());
        if let Some(attention) = &job.progress.attention
            && attention.at >= self.opened_at
            && known != Some(attention)
        {
            self.calls.push(attention.line(job));
        }
    }

    pub fn begin(&mut self, action: &Action) {
        self.under_way.push(action.clone());
    }

    pub fn end(&mut self, action: &Action, done: Result<Done>) {
        self.under_way.retain(|other| other != action);
        let is_selected = self.selected().as_ref() == Some(&action.job);
        let only_looked = matches!(action.verb, Verb::Diff { .. });
        if is_selected && done.is_ok() && !only_looked && matches!(self.view, View::Diff { .. }) {
            self.close_view();
        }
        match done {
            Ok(Done::Diff(patch)) if is_selected => {
                let since_steer = action.verb == Verb::Diff { since_steer: true };
                self.view = View::Diff { pager: Pager::at_start(&patch), since_steer };
            }
            Ok(Done::Diff(_)) => {}
            Ok(Done::Started(job, words)) => {
                self.awaited = (is_selected && !self.list.select(&job)).then_some(job);
                self.message = Some(Ok(words));
            }
            Ok(Done::Said(words)) => self.message = Some(Ok(words)),
            Err(error) => self.message = Some(Err(error)),
        }
    }

    fn selected(&self) -> Option<Name> {
        self.list.selected().map(|job| job.name.clone())
    }

    pub fn close_view(&mut self) {
        self.view = View::Jobs;
        self.output.scroll(Movement::Last);
    }

    pub fn step(&mut self, step: Movement) {
        self.awaited = None;
        match &mut self.view {
            View::Jobs => self.list.step(step),
            View::Diff { pager, .. } | View::Help(pager) => pager.scroll(step),
            View::Output => {
                if self.output.follows() && step.goes_back() {
                    self.read_output(SCROLLBACK);
                }
                self.output.scroll(step);
            }
        }
    }

    /// The selected job's output. It stands still while a person is scrolled back in it.
    pub fn output(&mut self) -> &mut Pager {
        if self.output_of != self.selected() {
            self.output.scroll(Movement::Last);
            self.output_of = self.selected();
            self.output_is_stale = true;
        }
        if self.output.follows() && std::mem::take(&mut self.output_is_stale) {
            self.read_output(SCREENFUL);
        }
        &mut self.output
    }

    fn read_output(&mut self, limit: Limit) {
        let Some(job) = &self.output_of else { return };
        self.output.set(&match ops::logs::glance(&self.caller, job, limit) {
            Ok(Excerpt { text, cut: false }) => text,
            Ok(Excerpt { text, cut: true }) => {
                format!("[pi-bg] `pi-bg logs {job}` has the earlier output\n{text}")
            }
            Err(error) => format!("[pi-bg] {}", clean(&error.to_string())),
        });
    }

    /// Read only for the rows that show, and then only once for each change.
    pub fn last_line(&mut self, job: &Name) -> String {
        let read = || ops::logs::glance(&self.caller, job, LAST_LINE).unwrap_or_default().text;
        self.last_lines.entry(job.clone()).or_insert_with(read).clone()
    }
}
