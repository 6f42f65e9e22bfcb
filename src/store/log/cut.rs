//! The line at the top of a log that has been cut.

pub const MARK_START: &str = "[pi-bg: the log reached its cap; cut the first ";
const MARK_END: &str = " bytes]\n";

/// How a log file begins.
#[derive(Default, Clone, Copy)]
pub struct Cut {
    /// Bytes of output that are gone.
    pub dropped: u64,
    /// Bytes that the mark takes in the file.
    pub mark_len: u64,
}

impl Cut {
    pub fn mark(dropped: u64) -> String {
        format!("{MARK_START}{dropped}{MARK_END}")
    }

    pub fn parse(head: &[u8]) -> Option<Self> {
        let head = String::from_utf8_lossy(head);
        let dropped = head.strip_prefix(MARK_START)?.split_once(MARK_END)?.0.parse().ok()?;
        Some(Self { dropped, mark_len: Self::mark(dropped).len() as u64 })
    }

    /// How much output comes before this position in the file.
    pub fn output_before(self, position: u64) -> u64 {
        self.dropped.saturating_add(position.saturating_sub(self.mark_len))
    }
}
