//! Plain data and pure rules. Nothing here does I/O.

pub mod capability;
pub mod duration;
pub mod fault;
pub mod group;
pub mod guard;
pub mod judge;
pub mod manifest;
pub mod name;
pub mod notice;
pub mod order;
pub mod overview;
pub mod pattern;
pub mod plan;
pub mod progress;
pub mod record;
pub mod report;
pub mod schema;
pub mod scope;
pub mod slots;
pub mod task;
pub mod text;
pub mod usage;
pub mod verdict;
pub mod worktree;

pub use capability::Capability;
pub use name::Name;
pub use notice::{Notice, NoticeId, NoticeKind};
pub use pattern::Pattern;
pub use plan::{Io, Kind, Plan};
pub use progress::{Condition, Progress};
pub use record::{Outcome, Process, Record, Status};
pub use task::{Profile, Task};
pub use usage::Usage;
pub use worktree::Worktree;
