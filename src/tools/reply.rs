//! What a tool answers.

use serde::Serialize;
use serde_with::skip_serializing_none;

use crate::control::{Caller, notify, syntax};
use crate::error::Error;
use crate::job::notice::Spent;
use crate::job::{Name, Notice, NoticeId, NoticeKind, Record, Status, report};
use crate::text::{Limit, clean, defuse};
use crate::{ops, sys};

#[skip_serializing_none]
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct Reply {
    pub text: String,
    pub details: Details,
    pub is_error: bool,
    /// In an update on progress: the reply that stands in if the call is cancelled.
    pub if_cancelled: Option<String>,
    /// The notice that cut a wait short. The host's watcher may see it only after the reply has
    /// gone to the model, which would then hear that there is news but not what.
    pub news: Option<Notice>,
}

/// For the host, which saves it with the reply. The model does not see it.
#[skip_serializing_none]
#[derive(Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct Details {
    pub name: Option<Name>,
    pub status: Option<Status>,
    pub result: Option<ops::wait::Reason>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(test, ts(as = "Option<Vec<Name>>", optional))]
    pub jobs: Vec<Name>,
    /// The notices that this reply delivers.
    pub notices: Vec<NoticeId>,
    pub spent: Option<Spent>,
    /// That of the further jobs in the reply.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(test, ts(as = "Option<Vec<Spent>>", optional))]
    pub also_spent: Vec<Spent>,
}

impl Reply {
    pub(super) fn about(record: &Record, text: String) -> Self {
        let name = Some(record.name.clone());
        let status = Some(record.status);
        Self { text, details: Details { name, status, ..Details::default() }, ..Self::default() }
    }

    /// The job's state and the end of its output. For an ended job, that delivers its result.
    pub(super) fn report(caller: &Caller, record: &Record, limit: Limit) -> Self {
        let store = &caller.store;
        let mut reply = Self::about(record, notify::full_report(store, record, limit));
        reply.details.notices = ops::ack::covered_by(store, std::slice::from_ref(record), None);
        reply.details.spent = if record.parent == caller.parent { Spent::by(record) } else { None };
        reply
    }

    /// Like `report`, but it does not repeat a result that this parent has been given.
    pub(super) fn report_once(caller: &Caller, record: &Record, limit: Limit) -> Self {
        let was_told = !record.is_live()
            && !record.quiet
            && record.parent.is_some()
            && record.parent == caller.parent
            && caller.store.notice_about(record, NoticeKind::Finished).is_none();
        if !was_told {
            return Self::report(caller, record, limit);
        }
        Self::about(record, defuse(&report::headline(record, sys::now())))
            .and("Its output was delivered earlier; bg_status shows it again.")
    }

    pub fn and(self, line: &str) -> Self {
        Self { text: format!("{}\n{line}", self.text), ..self }
    }

    pub(super) fn warned(self, warnings: &[String]) -> Self {
        let warnings = warnings.iter().map(|warning| syntax::for_model(warning));
        warnings.fold(self, |reply, warning| reply.and(&format!("Warning: {warning}")))
    }
}

impl From<Error> for Reply {
    fn from(error: Error) -> Self {
        let hint = error.hint.as_ref().map(|hint| format!("\nhint: {hint}")).unwrap_or_default();
        let mut text = clean(&format!("{error}{hint}"));
        text.truncate(text.floor_char_boundary(Limit::MAX.bytes));
        Self { text, is_error: true, ..Self::default() }
    }
}
