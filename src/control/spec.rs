//! What a launcher hands to a wrapper.

use serde::{Deserialize, Serialize};

use super::call::Call;
use crate::job::{MemberState, Record};
use crate::settings::Settings;
use crate::store::Store;
use crate::store::live::Lineage;
use crate::sys::inheritance::Inheritance;

/// Everything that a wrapper needs. It answers with a `Result<Record>`.
#[derive(Serialize, Deserialize)]
pub struct Spec {
    pub store: Store,
    pub record: Record,
    pub settings: Settings,
    pub inheritance: Inheritance,
    pub lineage: Lineage,
    /// Whether the job is killed when its launcher hangs up.
    pub tethered: bool,
    /// The launch whose worktree the job takes over.
    pub launch: Option<String>,
    pub call: Option<Call>,
    /// A group's.
    pub members: Vec<MemberState>,
}
