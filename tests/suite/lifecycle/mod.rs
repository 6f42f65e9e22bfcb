//! The lifecycle's promises when something around a job is slow, hostile to being stopped, or new.

mod bounds;
mod leftovers;
mod slow_git;
mod slow_patterns;
#[cfg(target_os = "linux")]
mod surroundings;
mod text;
mod upgrades;
