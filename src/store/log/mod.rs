//! A job's log: its exact output or, past the cap, its start, a mark and the newest output.
//!
//! A cut replaces the file. The mark says how many bytes are gone, which lets a reader keep its
//! place in the output across cuts.

mod backlog;
mod cut;
mod reader;
mod writer;

use std::rc::Rc;

use self::backlog::Backlog;
use super::Store;
use crate::error::Result;
use crate::job::Name;
use crate::text::{Excerpt, Limit};
pub use reader::LogReader;
pub use writer::LogWriter;

impl Store {
    pub fn log(&self, name: &Name) -> Result<LogReader> {
        LogReader::open(self.log_path(name)).map_err(self.cannot("read a log"))
    }

    /// For reading on until the job ends, with nothing missed.
    pub fn follow_log(&self, name: &Name) -> Result<LogReader> {
        LogReader::follow(self.log_path(name), self.backlog(name))
            .map_err(self.cannot("read a log"))
    }

    pub fn write_log(&self, name: &Name, cap: u64) -> Result<Rc<LogWriter>> {
        LogWriter::open(self.log_path(name), cap, Some(self.backlog(name)))
            .map_err(self.cannot("open the log"))
    }

    fn backlog(&self, name: &Name) -> Backlog {
        Backlog(self.job_dir(name).join("backlog"))
    }

    /// The end of a job's output. An unreadable log must not keep its job from being reported.
    pub fn tail(&self, name: &Name, limit: Limit) -> Excerpt {
        self.log(name).map(|log| log.tail(limit)).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::cut::MARK_START;
    use super::*;

    fn read_all(reader: &mut LogReader) -> String {
        let mut text = String::new();
        while let chunk @ [_, ..] = reader.read().unwrap() {
            text.push_str(std::str::from_utf8(chunk).unwrap());
        }
        text
    }

    #[tokio::test(flavor = "local")]
    async fn readers_keep_their_place_across_cuts() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("a.log");
        let backlog = Backlog(dir.path().join("backlog"));
        let writer = LogWriter::open(path.clone(), 1000, Some(backlog.clone())).unwrap();
        let mut follower = LogReader::follow(path.clone(), backlog.clone()).unwrap();
        let [mut eager, mut late] = [(); 2].map(|()| LogReader::open(path.clone()).unwrap());
        let mut written = String::new();
        let mut followed = String::new();
        for line in (0..2000).map(|n| format!("line {n}\n")) {
            assert!(writer.write(line.as_bytes()));
            writer.settled().await;
            written += &line;
            followed += &read_all(&mut eager);
        }
        assert_eq!(followed, written);

        assert_eq!((read_all(&mut follower), follower.has_gap), (written.clone(), false));
        drop(follower);
        assert!(backlog.entries().unwrap().is_empty());

        let with_gap = read_all(&mut late);
        assert!(with_gap.starts_with("line 0\n") && with_gap.ends_with("line 1999\n"));
        assert_eq!(with_gap.matches(MARK_START).count(), 1);

        let kept = std::fs::read_to_string(&path).unwrap();
        assert!(kept.len() <= 1000 && kept.starts_with("line 0\nline 1\n"));
        let is_whole =
            |line: &str| line.starts_with("line ") && written.contains(&format!("{line}\n"));
        let others: Vec<_> =
            kept.lines().filter(|line| !line.is_empty() && !is_whole(line)).collect();
        assert!(matches!(others[..], [mark] if mark.starts_with(MARK_START)), "{kept}");
        assert_eq!(LogReader::open(path).unwrap().output_bytes(), written.len() as u64);
    }

    #[tokio::test(flavor = "local")]
    async fn a_later_writer_goes_on_with_any_cut_log_but_is_not_misled_by_a_printed_mark() {
        let dir = tempfile::tempdir().unwrap();
        let released = format!("{MARK_START}the first 500 bytes]\nend\n");
        let printed = format!("one\n{}", cut::Cut::mark(128, 500));
        for (start, mut output) in [(&released, 504), (&printed, printed.len() as u64)] {
            for cap in [1000, 4096, 100_000] {
                let path = dir.path().join("a.log");
                std::fs::write(&path, start).unwrap();
                let before = output;
                for _ in 0..3 {
                    let writer = LogWriter::open(path.clone(), cap, None).unwrap();
                    writer.write(&vec![b'x'; cap as usize]);
                    writer.settled().await;
                    output += cap;
                    assert_eq!(LogReader::open(path.clone()).unwrap().output_bytes(), output);
                }
                output = before;
            }
        }
    }

    #[test]
    fn the_tail_is_found_behind_a_long_progress_bar() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("a.log");
        std::fs::write(&path, format!("one\ntwo\n{}100%", "5%\r".repeat(100_000))).unwrap();
        let mut reader = LogReader::open(path).unwrap();
        assert_eq!(reader.tail(Limit::lines(2)).text, "two\n100%");
        reader.skip_to_last(2).unwrap();
        assert!(read_all(&mut reader).starts_with("two\n5%"));
    }
}
