//! Plain data and pure rules. Nothing here does I/O.

pub mod duration;
pub mod name;
pub mod notice;
pub mod pattern;
pub mod plan;
pub mod record;
pub mod report;
pub mod text;

pub use name::Name;
pub use notice::{Notice, NoticeId, NoticeKind};
pub use pattern::Pattern;
pub use plan::{Io, Kind, Plan};
pub use record::{Outcome, Record, Status};
