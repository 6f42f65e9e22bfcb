//! Agent files, batches, messages, other vendors' agents, and MCP.

mod acp;
mod agent_files;
mod batches;
mod foreign_files;
mod mcp;
mod messages;
mod trust;
