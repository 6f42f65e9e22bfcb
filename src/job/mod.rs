//! A job as plain data: its plan, its record, its name and its notices. Nothing here does I/O.

pub mod agent;
mod bash;
pub mod chain;
pub mod each;
mod failure;
mod kind;
pub mod name;
pub mod notice;
pub mod order;
mod plan;
pub mod pool;
mod progress;
mod record;
pub mod report;
pub mod sensor_loop;
mod status;
mod stored;
pub mod usage;
mod workspace;
pub mod worktree;

pub use agent::capability::Capability;
pub use agent::{Profile, Task};
pub use bash::{Alerts, Bash, Io};
pub use each::Item;
pub use failure::{Failure, FailureClass};
pub use kind::{Steering, Work};
pub use name::Name;
pub use notice::{Notice, NoticeId, NoticeKind};
pub use plan::{Batch, Each, Graph, Kind, Member, Pick, Plan, Race, Role};
pub use progress::{Condition, MemberState, Progress};
pub use record::{Delivery, Process, Record};
pub use status::{Millis, Outcome, Status};
pub use stored::StoredPlan;
pub use usage::Usage;
pub use workspace::{Session, Workspace};
pub use worktree::Worktree;
