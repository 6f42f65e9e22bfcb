//! One file a verb: a typed request in, a typed reply out. Every front end calls these.

pub mod ack;
pub mod agents;
pub mod attach;
pub mod bash;
pub mod btw;
pub mod clean;
pub mod cost;
pub mod hold;
pub mod kill;
pub mod list;
pub mod logs;
pub mod loop_init;
pub mod loop_report;
pub mod loop_verify;
pub mod move_call;
pub mod restart;
pub mod sensor_loop;
pub mod status;
pub mod steer;
pub mod task;
pub mod trust;
pub mod undo;
pub mod wait;
pub mod watch;
pub mod worktree;
