//! What the machine can do to jobs.

mod chaos;
mod mishaps;
