//! What the machine can do to jobs.

mod chaos;
mod crashes;
mod mishaps;
