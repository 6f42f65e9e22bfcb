//! What every kind of machine does.

use futures_util::future::LocalBoxFuture;

use crate::error::Result;
use crate::job::Outcome;
use crate::job::machine::RemotePlan;
use crate::store::Store;
use crate::sys::children::Children;
use crate::worker::Run;

/// Boxed, so that a job holds only the memory of the step that it is at.
pub type DriverFuture<'a, T> = LocalBoxFuture<'a, T>;

/// Runs jobs on one kind of machine. It has no state of its own: a wrapper may die at any time, and
/// the next one must be able to go on from the job's record.
///
/// What a plan may ask of the machine is in `job::machine::Abilities`, since planning comes first.
pub trait Driver {
    /// Checks that the machine could run a job, for `pi-bg machines`.
    fn probe<'a>(
        &self,
        store: &'a Store,
        children: &'a Children,
        on: RemotePlan,
    ) -> DriverFuture<'a, Result<()>>;

    /// Checks that the machine can run this job, while its launcher is still there to be told. It
    /// starts nothing. After an error there is no job.
    fn prepare<'a>(&self, run: &'a Run) -> DriverFuture<'a, Result<()>>;

    /// Starts the job, or finds it again, and keeps its log and record up to date until it ends.
    ///
    /// - It calls `contact::note_sent` before it sends anything, and no work runs twice, even if an
    ///   answer is lost.
    /// - Silence is never an end. It calls `contact::note_silence`, and tries again.
    /// - A kill or a timeout does not drop this future. It is stored as `stop`, and ticks
    ///   `Run::stop_requests`. The driver passes it on, and returns once the job is gone.
    /// - It stores the outcome in the record before it lets the machine forget the job.
    fn work<'a>(&self, run: &'a Run) -> DriverFuture<'a, Result<Outcome>>;

    /// Releases what `prepare` and `work` hold on this machine, however they ended.
    fn tidy<'a>(&self, _run: &'a Run) -> DriverFuture<'a, ()> {
        Box::pin(async {})
    }
}
