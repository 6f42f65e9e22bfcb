//! How jobs read, in the list, the panel and the dashboard.

pub mod board;
pub mod overview;
pub mod panel;
pub mod summary;
