//! A job's output as clean lines, in portions small enough for a host to take between two keys.

use serde::Serialize;
use serde_with::skip_serializing_none;

use super::row::Row;
use crate::error::Result;
use crate::job::{Name, Record, Role};
use crate::store::Store;
use crate::store::log::LogReader;
use crate::text::{Excerpt, Limit, Lines};

/// The most in one frame. Of more than that, the older part is left out.
const PORTION: Limit = Limit { lines: 4000, bytes: 256 << 10 };

/// A longer line comes in pieces, since a host wraps a line as a whole.
const MAX_LINE_BYTES: usize = 4096;

const WORK: Limit = Limit { lines: 20, bytes: MAX_LINE_BYTES };

pub struct Transcript {
    pub job: Name,
    view: u64,
    log: LogReader,
    stream: Lines,
    /// Until the first frame has taken it.
    opening: Option<Opening>,
    row: Option<Row>,
}

#[skip_serializing_none]
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct Growth {
    view: u64,
    row: Row,
    opening: Option<Opening>,
    /// Whole lines, which follow those of earlier frames.
    lines: Vec<String>,
    /// The line that is still being written. It replaces that of the frame before.
    unfinished: Vec<String>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct Opening {
    /// The command or the prompt, which the log does not have.
    work: Vec<String>,
    /// The line that stands for output that is left out.
    gap: String,
    /// Whether lines begin with the marks of an agent's transcript.
    marked: bool,
    /// Whether it is an answer, to be read from its first line.
    answer: bool,
}

impl Transcript {
    pub fn open(store: &Store, job: &Record, view: u64) -> Result<Self> {
        let Excerpt { text, cut } = Excerpt::head(job.plan.work(), WORK);
        let sign = job.plan.kind.work().label("$", "»");
        let work = format!("{sign} {text}{}", if cut { "…" } else { "" });
        let opening = Opening {
            work: work.lines().flat_map(pieces).collect(),
            gap: gap(&job.name),
            marked: !job.plan.kind.tasks().is_empty(),
            answer: job.plan.role == Role::SideQuestion && !job.is_live(),
        };
        let log = store.log(&job.name)?;
        let stream = Lines::default();
        Ok(Self { job: job.name.clone(), view, log, stream, opening: Some(opening), row: None })
    }

    /// What is new since the last call, if anything is.
    pub fn grow(&mut self, store: &Store, row: Row) -> Result<Option<Growth>> {
        let skipped = self.log.keep_within(PORTION.bytes as u64);
        if skipped {
            self.stream = Lines::default();
        }
        let mut lines = Vec::new();
        let mut bytes = 0;
        while bytes < PORTION.bytes
            && let chunk @ [_, ..] = self.log.read().map_err(store.cannot("read a log"))?
        {
            bytes += chunk.len();
            lines.extend(self.stream.push(chunk));
        }
        if bytes == 0 && self.row.as_ref() == Some(&row) {
            return Ok(None);
        }
        // After a skip, the first line may begin inside an escape.
        let cut = lines.len().saturating_sub(PORTION.lines).max(skipped.into());
        let gap = (cut > 0).then(|| gap(&self.job));
        self.row = Some(row.clone());
        Ok(Some(Growth {
            view: self.view,
            row,
            opening: self.opening.take(),
            lines: gap.into_iter().chain(lines.iter().skip(cut).flat_map(|l| pieces(l))).collect(),
            unfinished: self.stream.unfinished().as_deref().map(pieces).unwrap_or_default(),
        }))
    }
}

fn gap(job: &Name) -> String {
    format!("[pi-bg] Output is left out here. See: pi-bg logs {job}")
}

fn pieces(line: &str) -> Vec<String> {
    let line = line.replace('\t', "    ");
    let mut rest = line.as_str();
    let mut pieces = Vec::new();
    while rest.len() > MAX_LINE_BYTES {
        let most = rest.floor_char_boundary(MAX_LINE_BYTES);
        let (piece, after) = rest.split_at(rest[..most].rfind(' ').map_or(most, |at| at + 1));
        pieces.push(piece.to_owned());
        rest = after;
    }
    pieces.push(rest.to_owned());
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::Plan;
    use crate::sys::files;

    #[test]
    fn a_frame_has_what_is_new_and_no_more_than_a_portion_of_it() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::new(dir.path());
        let job = Record::new(Name::new("flood", 1, 1), Plan::default(), 0);
        let mut transcript = Transcript::open(&store, &job, 1).unwrap();
        let mut after = |output: &str| {
            files::append(&store.log_path(&job.name), output.as_bytes()).unwrap();
            let growth = transcript.grow(&store, Row::new(&job, String::new(), 0)).unwrap();
            growth.map(|growth| (growth.lines, growth.unfinished.concat()))
        };
        assert_eq!(after("\x1b[31mone\x1b[0m\n10%"), Some((vec!["one".into()], "10%".into())));
        assert_eq!(after("\r20%"), Some((vec![], "20%".into())));
        assert_eq!(after(""), None);

        let (lines, _) = after(&format!("{}last\n", "y\n".repeat(1 << 20))).unwrap();
        assert_eq!((lines.len(), &lines[0]), (PORTION.lines + 1, &gap(&job.name)));
        assert_eq!(lines[PORTION.lines], "last");

        let long = "字".repeat(5000);
        let (lines, _) = after(&format!("{long}\n")).unwrap();
        assert!(lines.concat() == long && lines.iter().all(|line| line.len() <= MAX_LINE_BYTES));
    }
}
