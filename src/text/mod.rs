//! Cleaning, cutting, matching and reading text.

pub mod checklist;
pub mod duration;
mod excerpt;
pub mod first_errors;
pub mod keys;
mod lines;
pub mod pattern;
pub mod screen;
pub mod script;
pub mod signs;
mod table;
pub mod value;
mod words;

pub use excerpt::{Excerpt, Limit};
pub use lines::{Lines, clean, clean_line, is_control};
pub use pattern::Pattern;
pub use table::table;
pub use words::{count, defuse, listed, one_line, quote};
