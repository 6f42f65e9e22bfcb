//! `ack`: consume notices. Nothing else does.

use crate::control::Caller;
use crate::error::{Error, Result};
use crate::job::{Alerts, Notice, NoticeId, NoticeKind, Record, Role};
use crate::store::Store;

pub fn run(caller: &Caller, notices: &[String]) -> Result<()> {
    let parent = caller.require_parent()?;
    let parse = |text: &String| {
        NoticeId::parse(text).ok_or_else(|| {
            Error::refused(format!("{text:?} is not a notice id"))
                .hint("give the `id` of a line that `pi-bg watch` printed")
        })
    };
    let ids = notices.iter().map(parse).collect::<Result<Vec<_>>>()?;
    ids.iter().try_for_each(|id| caller.store.ack(parent, id))
}

/// The pending notices that a host may acknowledge once it has saved a reply that shows these
/// records and this matching line.
pub fn covered_by(store: &Store, jobs: &[Record], line: Option<&str>) -> Vec<NoticeId> {
    let mut ids = Vec::new();
    // A side question's notice is for the person, whatever else has shown its job.
    for job in jobs.iter().filter(|job| job.plan.role != Role::SideQuestion) {
        // Once the job has ended, its notices about a matching line or a silence are out of date.
        let is_alert = |id: &NoticeId| {
            [NoticeKind::Matched, NoticeKind::Quiet].iter().any(|&kind| id.is_of(&job.name, kind))
        };
        if let Some(parent) = &job.parent
            && job.plan.kind.alerts().is_some_and(Alerts::has_any)
        {
            let alerts = store.pending_ids(parent).unwrap_or_default().into_iter().filter(is_alert);
            let is_told = |n: &Notice| {
                let shows_line = line.is_some() && n.line.as_deref() == line && n.count <= Some(1);
                let shows_port =
                    n.id == NoticeId::listening(&job.name) && !job.progress.ports.is_empty();
                !job.is_live() || shows_line || shows_port
            };
            ids.extend(store.notices(parent, alerts).into_iter().filter(is_told).map(|n| n.id));
        }
        if !job.is_live() {
            ids.extend(store.notice_about(job, NoticeKind::Finished).map(|notice| notice.id));
        }
    }
    ids
}
