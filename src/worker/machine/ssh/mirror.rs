//! Copies the remote job's output, state and notices into this job's log, record and outbox.

use std::ops::Add;

use super::messages::Reply;
use super::results::Results;
use crate::error::{Error, OrLog};
use crate::job::machine::RemoteState;
use crate::job::{
    Condition, MemberState, Millis, Notice, NoticeId, Outcome, Progress, Record, Status, Usage,
};
use crate::sys;
use crate::text::duration;
use crate::worker::Run;
use crate::worker::agent::limits::{self, Exhausted};
use crate::worker::machine::contact;

pub struct Mirror<'a> {
    run: &'a Run,
    /// Why the remote launch has failed.
    refusal: Option<Error>,
    ended: Option<Outcome>,
    results: Results<'a>,
}

impl<'a> Mirror<'a> {
    pub fn new(run: &'a Run) -> Self {
        Self { run, refusal: None, ended: None, results: Results::new(run) }
    }

    /// How much of the remote job's output is here. The log has nothing else in it.
    pub fn place(&self) -> u64 {
        self.run
            .output
            .log
            .output_bytes()
            .saturating_add_signed(self.run.remote(|remote| remote.skew))
    }

    /// Returns the outcome once there is no more to come.
    pub async fn take(&mut self, reply: Reply, bytes: Vec<u8>) -> Option<Outcome> {
        let run = self.run;
        match reply {
            Reply::Output { end } => {
                run.output.pour(&bytes).await;
                if self.place() != end {
                    run.remote(|remote| {
                        remote.skew = end as i64 - run.output.log.output_bytes() as i64
                    });
                    run.save();
                }
            }
            Reply::Record(record) => self.copy_record(*record),
            Reply::Items(items) => self.copy_items(items),
            Reply::Notice(notice) => self.pass_on(*notice),
            Reply::Refused(error) => self.refusal = Some(error),
            Reply::Unknown => return Some(self.never_ran()),
            Reply::File(piece) => self.results.take(piece, &bytes),
            Reply::Done { tree, failure } => {
                return Some(self.results.finish(self.ended.take()?, tree, failure).await);
            }
            _ => {}
        }
        None
    }

    fn never_ran(&mut self) -> Outcome {
        let (stop, was_there) =
            self.run.remote(|remote| (remote.stop.clone(), remote.job.is_some()));
        match (self.refusal.take(), stop) {
            (Some(error), _) => Outcome::without_code(Status::Failed, error.to_string()),
            _ if was_there => {
                Outcome::without_code(Status::Lost, "its machine no longer knows of it")
            }
            (None, Some(stop)) => stop,
            (None, None) => {
                self.run.note(|progress| progress.interrupted = true);
                Outcome::killed("its wrapper died before it had reached its machine")
            }
        }
    }

    fn copy_record(&mut self, theirs: Record) {
        // The two clocks may differ, and its end may be old news.
        let took = theirs.elapsed(0).as_millis() as Millis;
        let Record {
            name,
            workspace,
            status,
            exit_code,
            error,
            running_at,
            mut progress,
            leftovers,
            survivors,
            ..
        } = theirs;
        let run = self.run;
        let own = run.remote(|remote| remote.clone());
        let onward = progress.remote.take().unwrap_or_default();
        // Its parts are jobs there, and their names would mean nothing here.
        progress.members.iter_mut().for_each(|member| member.job = None);
        // Whether its end calls the person is decided here.
        progress.attention.take_if(|attention| !attention.reason.awaits_answer());
        progress.result =
            progress.result.map(|text| text.replace(name.as_str(), run.name.as_str()));
        let has_begun =
            progress.usage.is_some() || run.plan.on.iter().any(|on| on.resumes.is_some());
        progress.usage = sum([own.earlier_usage, progress.usage]);
        progress.delegated = sum([own.earlier_delegated, progress.delegated]);
        self.charge(&progress, status);
        let own = RemoteState { stop: run.remote(|remote| remote.stop.clone()), ..own };
        let remote = RemoteState {
            job: Some(name.to_string()),
            cwd: Some(workspace.cwd),
            session: if has_begun { workspace.session.map(|session| session.file) } else { None },
            slurm_id: onward.slurm_id,
            cluster: onward.cluster,
            node: onward.node,
            reason: onward.reason,
            ..own
        };
        let [was_asking, is_asking] = [run.record().progress.condition, progress.condition]
            .map(|it| it == Some(Condition::Asking));
        if was_asking
            && !is_asking
            && let Some(parent) = &run.record().parent
        {
            run.store.withdraw_questions(parent, &run.name).or_log("withdraw a question");
        }
        // A reboot there kills the job with a signal if there is time, and silently otherwise. Both
        // count as lost.
        let status =
            if progress.interrupted && status == Status::Killed { Status::Lost } else { status };
        // The remote job was given only what was left of the limit.
        let limit = if status == Status::Timeout && remote.slurm_id.is_none() {
            run.plan.timeout
        } else {
            None
        };
        let error = limit
            .map(|limit| format!("it reached its limit of {}", duration::show(limit)))
            .or(error);
        self.ended = (!status.is_live()).then(|| Outcome {
            status,
            exit_code: if status == Status::Lost { None } else { exit_code },
            error,
        });
        if status == Status::Killed
            && let Some(stop) = remote.stop.as_ref().filter(|stop| stop.status == Status::Partial)
        {
            self.ended = Some(stop.clone());
        }
        let copy = |record: &mut Record| {
            if running_at.is_some() && record.running_at.is_none() {
                record.start(sys::now());
            }
            record.running_at = record
                .running_at
                .map(|at| if status.is_live() { at } else { at.max(sys::now() - took) });
            record.status = if status.is_live() { status } else { record.status };
            record.leftovers = leftovers;
            record.survivors = survivors;
            record.progress = Progress {
                remote: Some(remote.into()),
                successor: None,
                changes: record.progress.changes.take(),
                // The job here does the waiting, the searching and the landing.
                passed: std::mem::take(&mut record.progress.passed),
                matched: record.progress.matched,
                unsearched_lines: record.progress.unsearched_lines,
                landings: std::mem::take(&mut record.progress.landings),
                ..progress
            };
        };
        run.update(copy).or_log("store the record");
    }

    /// Draws what is newly used on the budgets here, and stops the job if it works on after a shared one is used up.
    fn charge(&self, theirs: &Progress, status: Status) {
        let run = self.run;
        let total = |it: &Progress| sum([it.usage, it.delegated]).unwrap_or_default();
        let new = total(theirs) - total(&run.record().progress);
        limits::charge(run, new);
        if let Some(Exhausted { limit, is_own: false }) = limits::exhausted(run)
            && status.is_live()
            && new.tools > 0
        {
            contact::ask_to_stop(run, Outcome::partial(format!("it reached {limit}")));
        }
    }

    /// Each link brings all changes from the start.
    fn copy_items(&self, changes: Vec<MemberState>) {
        let mut items = self.run.members.borrow_mut();
        let newest: std::collections::BTreeMap<_, _> = changes
            .into_iter()
            .map(|item| (item.number, MemberState { job: None, ..item }))
            .collect();
        let mut news = Vec::new();
        for item in newest.into_values() {
            if let Some(own) = items
                .get_mut(item.number.wrapping_sub(1))
                .filter(|own| (own.status, own.attempts) != (item.status, item.attempts))
            {
                *own = item.clone();
                news.push(item);
            }
        }
        self.run.store.note_items(&self.run.name, &news).or_log("note the items");
    }

    /// A worker's message or question. Its id here follows from its id there, so it is posted once.
    fn pass_on(&self, theirs: Notice) {
        let record = self.run.record();
        let renamed = |text: &str| text.replace(theirs.job.as_str(), self.run.name.as_str());
        if let Some((parent, id)) =
            record.parent.as_ref().zip(NoticeId::parse(&renamed(theirs.id.as_str())))
        {
            let notice = Notice {
                id,
                ..Notice::new(&record, theirs.kind, renamed(&theirs.text), sys::now())
            };
            self.run.store.post(parent, &notice).or_log("pass a notice on");
        }
    }
}

fn sum(parts: [Option<Usage>; 2]) -> Option<Usage> {
    parts.into_iter().flatten().reduce(Add::add)
}
