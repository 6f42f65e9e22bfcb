//! What the extension and the binary say to each other. `wire.ts` is generated from these types.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::control::gate::Allowed;
use crate::job::Usage;
use crate::{ops, tools};

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Request {
    /// Sent by every loader ever installed, so it must not change.
    Load {
        dir: PathBuf,
    },
    /// The same reply, for the npm package, whose files are not to be touched.
    Describe {
        dir: PathBuf,
    },
    /// `ToolOrder`s follow it on stdin.
    Tool {
        stamp: String,
        name: String,
        #[cfg_attr(test, ts(type = "unknown"))]
        args: Value,
        /// Whether the call is the model's, and not the person's own from the panel.
        #[serde(default)]
        gated: bool,
    },
    /// From a worker that another vendor's agent has started: what do that agent's rules say?
    Judge {
        rules: String,
        command: String,
    },
    Move(ops::move_call::Request),
    Hold,
    /// How many jobs `recover` would look at.
    Interrupted,
    /// With lead mode as the session has set it, if it has.
    Guidance {
        #[cfg_attr(test, ts(optional))]
        leads: Option<bool>,
    },
    Undo(ops::undo::Request),
    Btw(ops::btw::Request),
    /// Its orders follow it on stdin.
    Panel,
    /// With what the session's own model has used.
    Cost {
        own: Usage,
    },
}

/// What pi says to a tool's call while that runs.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum ToolOrder {
    /// A call that is waiting is to return.
    Free,
    // The answers to an `{"ask"}` about a command.
    Allowed(Allowed),
    Refused(String),
}

/// The reply to `Load`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Manifest {
    pub stamp: String,
    pub tools: Vec<tools::Definition>,
    pub skill: PathBuf,
    /// Whether the setting `background_after` is given, and its time unless it is off.
    pub sets_move: bool,
    /// Whether a pool has a `match`, which holds also where no call moves.
    pub matches_pools: bool,
    pub move_after_ms: Option<u64>,
    pub undo: Option<ops::undo::Setup>,
    /// Why no job can be started.
    pub problem: Option<String>,
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use ts_rs::{Config, TS, TypeVisitor};

    use super::*;
    use crate::{view, worker};

    #[derive(Default)]
    struct Declarations(BTreeMap<String, String>);

    impl TypeVisitor for Declarations {
        fn visit<T: TS + 'static + ?Sized>(&mut self) {
            let config = Config::new().with_large_int("number");
            // Only types with a name of their own have a path.
            if T::output_path().is_some() && !self.0.contains_key(&T::ident(&config)) {
                let text =
                    format!("{}export {}\n", T::docs().unwrap_or_default(), T::decl(&config));
                self.0.insert(T::ident(&config), text.replace(" \n", "\n"));
                T::visit_dependencies(self);
            }
        }
    }

    #[test]
    fn the_typescript_types_match_these() {
        let mut types = Declarations::default();
        types.visit::<Request>();
        types.visit::<ToolOrder>();
        types.visit::<Manifest>();
        types.visit::<super::super::keeper::KeeperSetup>();
        types.visit::<tools::Reply>();
        types.visit::<ops::watch::News>();
        types.visit::<ops::hold::Reply>();
        types.visit::<ops::undo::Reply>();
        types.visit::<ops::btw::Reply>();
        types.visit::<view::panel::Order>();
        types.visit::<view::panel::Frame>();
        let all = |types: Declarations| {
            let header =
                "// Generated from Rust's types by `UPDATE_EXPECT=1 cargo test typescript`.\n";
            types.0.into_values().fold(header.to_owned(), |all, one| format!("{all}\n{one}"))
        };
        expect_test::expect_file!["wire.ts"].assert_eq(&all(types));

        let mut types = Declarations::default();
        types.visit::<worker::agent::pi::Briefing>();
        expect_test::expect_file!["../worker/agent/pi/briefing.ts"].assert_eq(&all(types));
    }
}
