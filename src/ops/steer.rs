//! `steer`: type a line into an interactive job's terminal.

use crate::control::Caller;
use crate::control::doorbell::{self, Answer, Ring};
use crate::control::resolve::resolve;
use crate::error::{Error, Result};
use crate::job::{Io, Record, Status};

const MAX_BYTES: usize = 1 << 20;

pub async fn run(caller: &Caller, job: &str, text: String) -> Result<Record> {
    let record = resolve(caller, job).await?;
    check(&record, &text)?;
    let ask = async {
        doorbell::ring(&caller.store, &record.name, &Ring::Steer { text }).await?.receive().await
    };
    match ask.await {
        Ok(Answer::Steered(delivered)) => delivered.map(|()| record),
        _ => Err(Error::failed(format!("not delivered: {} ended first", record.name))
            .hint(format!("`bg_status {}` shows how it ended", record.name))),
    }
}

fn check(record: &Record, text: &str) -> Result<()> {
    let name = &record.name;
    let refuse = |message: String, hint: &str| Err(Error::refused(message).hint(hint));
    if !record.is_live() {
        refuse(format!("{name} has ended ({})", record.status), "`pi-bg restart` runs it again")
    } else if record.plan.io != Io::Interactive {
        refuse(format!("{name} takes no input"), "only a job started as interactive does")
    } else if record.status == Status::Queued {
        refuse(format!("{name} has not started yet"), "wait for its prompt with a pattern first")
    } else if text.len() > MAX_BYTES {
        refuse("the text is over the limit of 1 MiB".into(), "put it in a file")
    } else if text.lines().flat_map(str::chars).any(|c| c.is_control() && c != '\t') {
        let hint = format!("only text is typed; to press keys, use `pi-bg attach {name}`");
        refuse("the text has a control character".into(), &hint)
    } else {
        Ok(())
    }
}
