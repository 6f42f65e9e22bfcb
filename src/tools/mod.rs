//! The tools that a model calls. Each is declared once, here: its arguments' comments are what
//! the model reads, and are paid for on every request.

mod bash;
mod jobs;
mod reply;
mod sensor_loop;
mod task;
mod tool;
mod wait;
mod worktree;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde::Serialize;
use serde_json::Value;

pub use self::reply::Reply;
pub use self::tool::Invocation;
use self::tool::Tool;
use crate::error::{Error, Result};

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "ToolSpec"))]
pub struct Definition {
    pub name: &'static str,
    pub description: String,
    #[cfg_attr(test, ts(type = "{ properties: Record<string, { type: string }> }"))]
    pub parameters: Value,
}

macro_rules! tools {
    ($($tool:ty),*) => {
        pub fn definitions(is_pushed: bool) -> Vec<Definition> {
            vec![$(define::<$tool>(is_pushed)),*]
        }

        pub async fn call(name: &str, args: Value, call: &Invocation<'_>) -> Reply {
            let result = match name {
                $(<$tool>::NAME => invoke::<$tool>(args, call).await,)*
                _ => Err(Error::refused(format!("there is no tool named {name:?}"))),
            };
            result.unwrap_or_else(Reply::from)
        }
    };
}

tools!(
    bash::Bash,
    task::Background,
    task::Blocking,
    sensor_loop::Loop,
    wait::Wait,
    jobs::Status,
    jobs::List,
    jobs::Kill,
    jobs::Steer,
    worktree::Worktree
);

async fn invoke<T: Tool>(mut args: Value, call: &Invocation<'_>) -> Result<Reply> {
    // Some models encode a list as text.
    if let Some(Ok(tasks @ Value::Array(_))) = args["tasks"].as_str().map(serde_json::from_str) {
        args["tasks"] = tasks;
    }
    let tool: T = serde_json::from_value(args)
        .map_err(|cause| Error::refused(format!("bad arguments for {}", T::NAME)).because(cause))?;
    tool.call(call).await
}

fn define<T: Tool>(is_pushed: bool) -> Definition {
    let settings = SchemaSettings::draft07()
        .with(|settings| (settings.meta_schema, settings.inline_subschemas) = (None, true))
        .with_transform(RecursiveTransform(trim));
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    let description = schema.remove("description").and_then(|text| Some(text.as_str()?.to_owned()));
    Definition {
        name: T::NAME,
        description: for_host(&description.unwrap_or_default(), is_pushed),
        parameters: schema.into(),
    }
}

/// `«a|b»` is `a` where notices are pushed, and `b` where they are not.
fn for_host(text: &str, is_pushed: bool) -> String {
    let choose = |(at, piece): (usize, &'_ str)| match piece.split_once('|').filter(|_| at % 2 == 1)
    {
        Some((pushed, pulled)) => if is_pushed { pushed } else { pulled }.to_owned(),
        None => piece.to_owned(),
    };
    text.split(['«', '»']).enumerate().map(choose).collect()
}

/// Drops what costs tokens and tells a model nothing, or what some providers reject.
fn trim(schema: &mut schemars::Schema) {
    for key in ["title", "format", "default", "minimum", "additionalProperties"] {
        schema.remove(key);
    }
    if let Some(Value::Array(types)) = schema.get("type").cloned() {
        schema.insert("type".into(), types[0].clone());
    }
    if let Some(Value::Array(values)) = schema.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if let Some(Value::String(text)) = schema.get_mut("description") {
        *text = text.replace('\n', " ");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_definitions_are_plain_and_fit_their_budget() {
        let json = serde_json::to_string(&definitions(true)).unwrap();
        assert!(json.len() < 10_000, "{} bytes", json.len());
        assert!(
            !json.contains("null") && !json.contains("$ref") && !json.contains("\\n"),
            "{json}"
        );
        assert!(!serde_json::to_string(&definitions(false)).unwrap().contains("sent to you"));
        assert!(definitions(true).iter().all(|tool| tool.description.len() > 20));
    }
}
