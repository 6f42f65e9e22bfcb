//! Pools: who holds them, and who waits.

mod admission;
pub mod deadlock;
pub mod queue;
pub mod share;
pub mod table;
pub mod ticket;
