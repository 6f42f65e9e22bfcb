//! Planning a graph of loops and commands from its file.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::check_loop::{self, Request, locate};
use crate::control::Caller;
use crate::error::{Error, Result};
use crate::job::{Bash, Graph, Kind, Member, Plan, name, order};
use crate::sys::files;
use crate::text::value::list;

const MAX_NODES: usize = 64;

const SHAPE: &str = r#"a graph is {"nodes": [{"name": "a", "manifest": "a.json"}, {"name": "b", "cmd": "make", "after": ["a"]}]}"#;

#[derive(Deserialize)]
struct GraphFile<Nodes> {
    nodes: Nodes,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Node {
    #[serde(default, alias = "id")]
    name: String,
    /// A path, or the manifest itself.
    manifest: Option<Value>,
    cmd: Option<String>,
    #[serde(default, deserialize_with = "list")]
    after: Vec<String>,
    timeout_ms: Option<u64>,
}

pub fn plan(caller: &Caller, request: &Request, dir: &Path, file: &Path) -> Result<Kind> {
    let nodes = read(file)?;
    let mut members =
        members(caller, request, dir, file, &nodes).map_err(|error| error.at(file.display()))?;
    // The limit is for the whole, and nodes that run side by side cannot see each other's cost.
    let loops = members.iter().filter(|member| matches!(member.plan.kind, Kind::Loop(_))).count();
    for member in &mut members {
        if let (Kind::Loop(node), Some(most)) = (&mut member.plan.kind, request.max_cost) {
            node.manifest.max_cost = Some(most / loops as f64);
        }
    }
    let own_files = members.iter().flat_map(|member| member.plan.kind.own_files());
    let own_files = own_files.chain([file.to_owned()]).chain(request.events.clone()).collect();
    let names: Vec<_> = members.iter().map(|member| member.name.as_str()).collect();
    Ok(Kind::Graph(Graph { title: format!("Graph: {}", names.join(", ")), members, own_files }))
}

/// A list of nodes, or an object of them by name. Parsed again by its shape, a mistake has a line.
fn read(file: &Path) -> Result<Vec<Node>> {
    let text = files::read_text(file)?;
    match files::parse_json::<GraphFile<Value>>(file, &text)?.nodes {
        Value::Object(in_order) => {
            let mut nodes =
                files::parse_json::<GraphFile<HashMap<String, Node>>>(file, &text)?.nodes;
            let named = |name: &String| Some(Node { name: name.clone(), ..nodes.remove(name)? });
            Ok(in_order.keys().filter_map(named).collect())
        }
        _ => Ok(files::parse_json::<GraphFile<_>>(file, &text).map_err(|e| e.hint(SHAPE))?.nodes),
    }
}

fn members(
    caller: &Caller,
    request: &Request,
    dir: &Path,
    file: &Path,
    nodes: &[Node],
) -> Result<Vec<Member>> {
    let refuse = |message: String| Error::refused(message).hint(SHAPE);
    if !(1..=MAX_NODES).contains(&nodes.len()) {
        return Err(refuse(format!("a graph needs 1 to {MAX_NODES} nodes")));
    }
    let edges: Vec<_> = nodes.iter().map(|node| (node.name.as_str(), &node.after[..])).collect();
    let member = |node: &Node| {
        let kind = match (&node.manifest, &node.cmd) {
            _ if name::slug(&node.name).is_empty() => return Err(refuse("it needs a name".into())),
            (Some(Value::String(path)), None) => {
                let source = locate(path.as_ref(), &[file.parent().unwrap_or(dir), dir])?;
                check_loop::plan(caller, request, dir, files::read_json(&source)?, Some(source))?
            }
            (Some(manifest), None) => {
                let manifest = Deserialize::deserialize(manifest)
                    .map_err(|cause| refuse(cause.to_string()))?;
                check_loop::plan(caller, request, dir, manifest, None)?
            }
            (None, Some(cmd)) if !cmd.trim().is_empty() => {
                Kind::Bash(Bash { command: cmd.clone(), ..Bash::default() })
            }
            _ => return Err(refuse("it needs either a manifest or a cmd".into())),
        };
        let timeout = node.timeout_ms.filter(|&ms| ms > 0).map(Duration::from_millis);
        let plan = Plan { timeout, ..Plan::new(kind, dir.to_owned()) };
        Ok(Member { name: node.name.clone(), after: node.after.clone(), plan, gathers: false })
    };
    let in_order = order::sort("node", &edges)?.into_iter().map(|at| &nodes[at]);
    in_order
        .map(|node| member(node).map_err(|error| error.at(format!("node {:?}", node.name))))
        .collect()
}
