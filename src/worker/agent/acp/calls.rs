//! Converts a tool call to the form that the person's rules are matched against.

use std::path::Path;

use serde_json::{Value, json};

use super::wire::ToolCall;
use crate::job::agent::vendors::Vendor;
use crate::permissions::Call;
use crate::sys::files;
use crate::worker::agent::event::gist_of_call;

pub fn for_rules<'a>(
    call: &'a ToolCall,
    command: Option<&'a str>,
    vendor: &Vendor,
    dir: &Path,
) -> Call<'a> {
    let input = call.raw_input.as_ref().unwrap_or(&Value::Null);
    // opencode asks separately about the folders outside the project that a call touches.
    let outside =
        input["directories"].as_array().into_iter().flatten().chain([&input["parentDir"]]);
    let outside: Vec<_> =
        outside.filter_map(Value::as_str).map(|it| Path::new(it).join("*")).collect();
    if !outside.is_empty() && call.kind.as_deref() == Some("other") {
        return Call { tool: "external_directory", paths: outside, ..Call::default() };
    }
    let paths: Vec<_> = call
        .locations
        .iter()
        .flatten()
        .map(|it| files::without_dots(&dir.join(&it.path)))
        .collect();
    // gemini does not send the arguments.
    let written = call.content.iter().flatten().find_map(|part| part.new_text.as_deref());
    let arguments = call.raw_input.clone().unwrap_or_else(|| match command {
        Some(command) if call.kind.as_deref() == Some("execute") => json!({"command": command}),
        _ => json!({"content": written, "file_path": paths.first(), "new_string": written, "prompt": call.title}),
    });
    let kind = call.kind.as_deref().unwrap_or_default();
    Call {
        tool: (vendor.tool_name)(
            kind,
            &call.tool_call_id,
            call.name.as_deref().unwrap_or_default(),
        ),
        command: if kind == "execute" { command } else { None },
        paths,
        target: input["url"].as_str().or(input["query"].as_str()),
        arguments: arguments.to_string(),
    }
}

/// For the parent, which must see all of a command to judge it.
pub fn describe(call: &ToolCall, command: Option<&str>) -> String {
    if call.kind.as_deref() == Some("execute")
        && let Some(command) = command
    {
        return format!("Run {command}");
    }
    let mut words = vec![call.title.clone().unwrap_or_default()];
    match &call.locations {
        Some(places) => words.extend(places.iter().map(|place| place.path.clone())),
        None => words.extend(call.raw_input.as_ref().map(gist_of_call)),
    }
    words.join(" ")
}
