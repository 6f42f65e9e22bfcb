//! Pools: who holds them, and who waits.

pub mod queue;
pub mod share;
pub mod table;
pub mod ticket;
