//! Reading one sensor.

use std::collections::VecDeque;
use std::process::Command;
use std::time::Duration;

use super::judge::{self, Reading, SensorStatus};
use crate::error::{Context, Result};
use crate::job::sensor_loop::manifest::Sensor;
use crate::sys::children::Children;
use crate::text::{Lines, duration, one_line};

/// A compiler says what matters first, and a test runner last.
const HEAD_BYTES: usize = 3000;
const TAIL_BYTES: usize = 5000;

const MAX_COMPLAINTS: usize = 2000;

pub async fn read(
    children: &Children,
    command: Command,
    sensor: &Sensor,
    limit: Duration,
) -> Result<Reading> {
    let (mut lines, mut ends) = (Lines::default(), Ends::default());
    let mut complaints = Vec::new();
    let mut take = |line: &str| {
        let line = if line.len() > 1000 { one_line(line, 250) } else { line.to_owned() };
        if complaints.len() <= MAX_COMPLAINTS {
            complaints.extend(judge::complaint(&line));
        }
        ends.push(line + "\n");
    };
    let keep = async |bytes: &[u8]| lines.push(bytes).iter().for_each(|line| take(line));
    let ended = children
        .run(command, limit, keep)
        .await
        .cannot(format!("run the sensor {:?}", sensor.name))?;
    lines.unfinished().inspect(|line| take(line));
    if ended.is_none() || complaints.len() > MAX_COMPLAINTS {
        complaints.clear();
    }
    let failure = ended
        .map_or(Some(format!("timed out after {}", duration::show(limit))), |outcome| {
            outcome.error
        });
    let status = if failure.is_some() { SensorStatus::Red } else { SensorStatus::Green };
    let output = ends.join() + &failure.map(|how| format!("({how})")).unwrap_or_default();
    Ok(Reading { sensor: sensor.clone(), status, output, complaints })
}

#[derive(Default)]
struct Ends {
    head: String,
    tail: VecDeque<String>,
    tail_bytes: usize,
    cut: usize,
}

impl Ends {
    fn push(&mut self, line: String) {
        if self.head.len() < HEAD_BYTES {
            return self.head.push_str(&line);
        }
        self.tail_bytes += line.len();
        self.tail.push_back(line);
        while self.tail_bytes > TAIL_BYTES
            && let Some(oldest) = self.tail.pop_front()
        {
            (self.tail_bytes, self.cut) = (self.tail_bytes - oldest.len(), self.cut + 1);
        }
    }

    fn join(self) -> String {
        let gap = (self.cut > 0).then(|| format!("[… {} lines cut …]\n", self.cut));
        [self.head].into_iter().chain(gap).chain(self.tail).collect()
    }
}
