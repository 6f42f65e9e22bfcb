//! What a group needs beside its plan: its members' states, and the rules that fill in and repeat
//! its members.

pub mod again;
pub mod chain;
pub mod list;
mod state;

pub use self::state::{MemberState, MergeState, Totals};
