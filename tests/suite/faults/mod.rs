//! What the machine can do to jobs.

mod chaos;
mod crashes;
mod landings;
mod mishaps;

/// The end of a script that runs pi where it may be killed at any moment. A killed pi can leave its
/// settings or credentials locked for half a minute, so each gets a copy of its own.
const EXEC_PI: &str = r#"
own=$(mktemp -d) && cp "$PI_CODING_AGENT_DIR"/{models,settings}.json "$own"
PI_CODING_AGENT_DIR=$own exec pi "$@"
"#;
