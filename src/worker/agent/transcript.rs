//! An agent's events as text for the log and the pane, and as JSON lines beside them.

use std::rc::Rc;

use anstyle::{AnsiColor, Style};
use serde::Serialize;

use super::event::{Event, Message, Stop};
use crate::error::Result;
use crate::job::{Failure, Millis};
use crate::store::log::LogWriter;
use crate::sys::{self, files};
use crate::text::{Excerpt, Limit, clean, is_control, one_line};
use crate::worker::Run;

const DIM: Style = Style::new().dimmed();
const TOOL: Style = AnsiColor::Cyan.on_default();
const STEER: Style = AnsiColor::Yellow.on_default();
const ERROR: Style = AnsiColor::Red.on_default();

const WIDTH: usize = 200;
const OUTPUT: Limit = Limit { lines: 3, bytes: 600 };
const PROMPT: Limit = Limit { lines: 10, bytes: 1000 };

pub struct Transcript<'a> {
    run: &'a Run,
    events: Rc<LogWriter>,
    /// Whether the present message's text has come as deltas.
    streamed: bool,
    mid_line: bool,
}

impl<'a> Transcript<'a> {
    pub fn open(run: &'a Run) -> Result<Self> {
        let path = run.store.job_dir(&run.name).join("events.jsonl");
        let events = files::with_dir(&path, || {
            LogWriter::open(path.clone(), run.settings.max_log_bytes, None)
        });
        let events = events.map_err(run.store.cannot("open the event log"))?;
        // Show the prompt only in the pane. In the log, it would at once satisfy a wait for a word
        // that the prompt asks for.
        let prompt = Excerpt::head(run.plan.work(), PROMPT);
        let more = if prompt.cut { "…" } else { "" };
        let advice = "[pi-bg] Type a line and press Enter to steer.";
        run.pane.show(
            format!("{STEER}{}{more}{STEER:#}\n{DIM}{advice}{DIM:#}\n\n", prompt.text).as_bytes(),
        );
        Ok(Self { run, events, streamed: false, mid_line: false })
    }

    pub fn add(&mut self, event: &Event) {
        match event {
            Event::Delta { text } => return self.stream(text),
            // It shows as the steer that it leads to.
            Event::Misplaced { .. } => return,
            Event::Alive { .. } | Event::Pause | Event::Context { .. } => return,
            Event::ToolOutput { .. } => return,
            Event::Call { args, .. } => {
                let said = args["message"].as_str().or(args["question"].as_str());
                self.lines(STEER, "« ", &Excerpt::head(said.unwrap_or_default(), Limit::MAX).text);
            }
            Event::Message(Message { text, stop, .. }) => {
                if !self.streamed {
                    self.stream(text);
                }
                self.break_off();
                match stop {
                    Stop::Error(Failure { message: why, .. }) | Stop::Cut(why) => {
                        self.lines(ERROR, "✗ ", &one_line(why, 2000))
                    }
                    Stop::End | Stop::Tools => {}
                }
            }
            Event::ToolStart { name, summary, .. } => {
                self.lines(TOOL, "● ", &one_line(&format!("{name} {summary}"), WIDTH));
            }
            Event::ToolEnd { failed, output, .. } => {
                let lines = output.lines().rev().filter(|line| !line.trim().is_empty());
                let lines: Vec<_> = lines.take(20).map(|line| one_line(line, WIDTH)).collect();
                let last = Excerpt::tail(&lines.into_iter().rev().collect::<Vec<_>>(), OUTPUT).text;
                match failed {
                    true => {
                        self.lines(ERROR, "  ✗ ", if last.is_empty() { "failed" } else { &last })
                    }
                    false => self.lines(DIM, "  │ ", &last),
                }
            }
            Event::Retrying { .. } => self.lines(DIM, "[pi-bg] ", "the agent tries again"),
            Event::Rejected { error, .. } | Event::Failed { error } => {
                self.lines(ERROR, "✗ ", &error.message)
            }
            Event::Note { text } => self.lines(DIM, "[pi-bg] ", text),
            Event::Stderr { text } => self.lines(DIM, "[stderr] ", text),
            _ => {}
        }
        self.keep(event);
    }

    pub fn note(&mut self, text: impl Into<String>) {
        self.add(&Event::Note { text: text.into() });
    }

    /// A message to the agent, other than its prompt.
    pub fn steer(&mut self, text: &str) {
        self.lines(STEER, "» ", text);
        self.keep(&serde_json::json!({"type": "steer", "text": text}));
    }

    /// Whatever streams next is another message.
    pub fn break_off(&mut self) {
        self.streamed = false;
        self.end_line();
    }

    fn stream(&mut self, delta: &str) {
        // A delta may end inside an escape, so control characters are dropped and not parsed.
        let text = delta.replace(|c: char| is_control(c) && c != '\n' && c != '\t', "");
        if !text.is_empty() {
            self.streamed = true;
            self.mid_line = !text.ends_with('\n');
            self.run.print(text.as_bytes());
        }
    }

    fn end_line(&mut self) {
        if std::mem::take(&mut self.mid_line) {
            self.run.print(b"\n");
        }
    }

    /// The pane gets the style, and the log only the text.
    fn lines(&mut self, style: Style, prefix: &str, text: &str) {
        for line in clean(text).lines() {
            self.end_line();
            self.run.pane.show(style.to_string().as_bytes());
            self.run.print(format!("{prefix}{line}\n").as_bytes());
            self.run.pane.show(format!("{style:#}\r").as_bytes());
        }
    }

    fn keep(&mut self, event: &impl Serialize) {
        #[derive(Serialize)]
        struct Timed<'a, T> {
            at: Millis,
            #[serde(flatten)]
            event: &'a T,
        }
        if let Ok(json) = serde_json::to_string(&Timed { at: sys::now(), event }) {
            self.events.write((json + "\n").as_bytes());
        }
    }
}
