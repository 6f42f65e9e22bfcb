//! The tools that a model calls. Each is declared once, here. Its description and its common
//! arguments are paid for on every request; the other arguments are in a manual,
//! and in the reply to a call for help.

mod bash;
mod check_loop;
mod jobs;
mod list;
mod reply;
mod schema;
mod task;
mod tool;
mod wait;
mod worktree;

use serde::Serialize;
use serde_json::Value;

pub use self::bash::moved;
pub use self::reply::Reply;
use self::schema::Schema;
pub use self::tool::Invocation;
use self::tool::Tool;
use crate::error::{Error, Result};

pub const RECIPES: &str = include_str!("manual.md");

pub const START_AGENTS: [&str; 3] =
    [task::Background::NAME, task::Blocking::NAME, check_loop::Loop::NAME];

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "ToolSpec"))]
pub struct Definition {
    pub name: &'static str,
    pub description: String,
    #[cfg_attr(test, ts(type = "{ properties: Record<string, { type: string }> }"))]
    pub parameters: Value,
    #[serde(skip)]
    pub only_reads: bool,
}

macro_rules! tools {
    ($($tool:ty),*) => {
        pub fn definitions(is_pushed: bool) -> Vec<Definition> {
            vec![$(define::<$tool>(is_pushed)),*]
        }

        /// What the definitions leave out.
        pub fn manual() -> String {
            [RECIPES.to_owned(), $(chapter::<$tool>()),*].concat()
        }

        #[cfg(test)]
        pub fn has_argument(name: &str, key: &str) -> bool {
            $(name == <$tool>::NAME && Schema::of::<$tool>().has(key))||*
        }

        pub async fn call(name: &str, args: Value, call: &Invocation<'_>) -> Reply {
            let result = match name {
                $(<$tool>::NAME => invoke::<$tool>(args, call).await,)*
                _ => Err(Error::refused(format!("there is no tool named {name:?}"))),
            };
            result.unwrap_or_else(|error| call.refusal(error))
        }
    };
}

tools!(
    bash::Bash,
    task::Background,
    task::Blocking,
    check_loop::Loop,
    jobs::Status,
    list::List,
    jobs::Kill,
    jobs::Steer,
    worktree::Worktree,
    wait::Wait
);

async fn invoke<T: Tool>(args: Value, call: &Invocation<'_>) -> Result<Reply> {
    if schema::asks_for_help(&args) {
        let lines = Schema::of::<T>().described_but(T::COMMON).join("\n");
        let text = format!("Nothing was run. {} also takes, in `options`:\n{lines}", T::NAME);
        return Ok(Reply { text, ..Reply::default() });
    }
    let bad = format!("bad arguments for {}", T::NAME);
    let args = Schema::of::<T>().checked(args).map_err(|error| error.at(&bad))?;
    serde_json::from_value::<T>(args)
        .map_err(|cause| Error::refused(bad).because(cause))?
        .call(call)
        .await
}

fn define<T: Tool>(is_pushed: bool) -> Definition {
    let schema = Schema::of::<T>();
    Definition {
        name: T::NAME,
        description: for_host(&schema.description, is_pushed),
        parameters: schema.advertised(T::COMMON),
        only_reads: T::ONLY_READS,
    }
}

fn chapter<T: Tool>() -> String {
    match Schema::of::<T>().described_but(T::COMMON) {
        _ if T::NAME == task::Blocking::NAME => {
            format!("\n## {}\n\nThose of bg_task.\n", T::NAME)
        }
        lines if lines.is_empty() => String::new(),
        lines => format!("\n## {}\n\n{}\n", T::NAME, lines.join("\n")),
    }
}

/// `«a|b»` is `a` where notices are pushed, and `b` where they are not.
fn for_host(text: &str, is_pushed: bool) -> String {
    let choose = |(at, piece): (usize, &'_ str)| match piece.split_once('|') {
        Some((pushed, pulled)) if at % 2 == 1 => if is_pushed { pushed } else { pulled }.to_owned(),
        _ => piece.to_owned(),
    };
    text.split(['«', '»']).enumerate().map(choose).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_recipe_needs_only_what_its_tools_definition_has() {
        let definitions = definitions(true);
        let calls = RECIPES.split('`').filter_map(|code| code.split_once(' '));
        let calls: Vec<_> = calls.filter(|(tool, _)| tool.starts_with("bg_")).collect();
        assert!(calls.len() >= 5);
        for (name, args) in calls {
            let tool = definitions.iter().find(|tool| tool.name == name).unwrap();
            let args: serde_json::Map<_, _> = serde_json::from_str(args).unwrap();
            for key in args.keys() {
                assert!(tool.parameters["properties"].get(key).is_some(), "{name} lacks {key}");
            }
        }
    }

    #[test]
    fn the_definitions_are_plain_and_fit_their_budget() {
        let json = serde_json::to_string(&definitions(true)).unwrap();
        assert!(json.len() <= 4500, "{} bytes", json.len());
        assert!(
            !json.contains("null") && !json.contains("$ref") && !json.contains("\\n"),
            "{json}"
        );
        assert!(!serde_json::to_string(&definitions(false)).unwrap().contains("sent to you"));
        assert!(definitions(true).iter().all(|tool| tool.description.len() > 20));
    }
}
