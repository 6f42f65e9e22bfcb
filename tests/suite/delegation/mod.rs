//! Agent files, batches, messages, other vendors' agents, and MCP.

mod acp;
mod agent_files;
mod batches;
mod codex;
mod mcp;
mod messages;
