//! Taking a project to another machine, and its changes back.
//!
//! `outgoing.rs` reads the project here, `remote_trees.rs` lays it out there and finds what a job has
//! changed, and `returning.rs` makes that work to land. All that travels is a `Shipment` of files.

mod fetched;
mod lfs;
mod outgoing;
mod paths;
pub mod remote_trees;
mod repository;
mod returning;
mod secrets;
mod shipment;

pub use fetched::{Copied, copy_fetched, pass_on_fetched};
pub use outgoing::{Origin, Outgoing, forget};
pub use paths::{all_files, matching, move_in, place_for};
pub use repository::{Project, Setup, Stock};
pub use returning::{Arrival, bring_back, write_back};
pub use secrets::hold_back;
pub use shipment::{FILES, Shipment};
