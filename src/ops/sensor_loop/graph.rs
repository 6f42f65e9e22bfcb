//! Reading a graph of loops and commands into a group.

use std::collections::HashMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::{Request, locate};
use crate::control::Caller;
use crate::error::{Error, Result};
use crate::job::group::{Group, Member};
use crate::job::manifest::list;
use crate::job::{Kind, Plan, name, order};
use crate::sys::files;

const MOST_NODES: usize = 64;

const SHAPE: &str = r#"a graph is {"nodes": [{"name": "a", "manifest": "a.json"}, {"name": "b", "cmd": "make", "after": ["a"]}]}"#;

#[derive(Deserialize)]
struct Graph<Nodes> {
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

pub fn plan(caller: &Caller, request: &Request, dir: &Path, file: &Path) -> Result<Plan> {
    let nodes = read(file)?;
    let members =
        members(caller, request, dir, file, &nodes).map_err(|error| error.at(file.display()))?;
    let own_files = members.iter().flat_map(|member| member.plan.own_files());
    let own_files = own_files.chain([file.to_owned()]).chain(request.events.clone()).collect();
    let names: Vec<_> = members.iter().map(|member| member.name.as_str()).collect();
    let prompt = Some(format!("Graph: {}", names.join(", ")));
    let group = Some(Group { members, combines: true, own_files });
    Ok(Plan { kind: Kind::Group, prompt, group, ..Plan::default() })
}

/// A list of nodes, or an object of them by name. Parsed again by its shape, a mistake has a line.
fn read(file: &Path) -> Result<Vec<Node>> {
    let text = files::read_text(file)?;
    match files::parse_json::<Graph<Value>>(file, &text)?.nodes {
        Value::Object(in_order) => {
            let mut nodes = files::parse_json::<Graph<HashMap<String, Node>>>(file, &text)?.nodes;
            let named = |name: &String| Some(Node { name: name.clone(), ..nodes.remove(name)? });
            Ok(in_order.keys().filter_map(named).collect())
        }
        _ => Ok(files::parse_json::<Graph<_>>(file, &text).map_err(|e| e.hint(SHAPE))?.nodes),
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
    if !(1..=MOST_NODES).contains(&nodes.len()) {
        return Err(refuse(format!("a graph needs 1 to {MOST_NODES} nodes")));
    }
    let edges: Vec<_> = nodes.iter().map(|node| (node.name.as_str(), &node.after[..])).collect();
    let member = |node: &Node| {
        let plan = match (&node.manifest, &node.cmd) {
            _ if name::slug(&node.name).is_empty() => return Err(refuse("it needs a name".into())),
            (Some(Value::String(path)), None) => {
                let source = locate(path.as_ref(), &[file.parent().unwrap_or(dir), dir])?;
                super::plan(caller, request, dir, files::read_json(&source)?, Some(source))?
            }
            (Some(manifest), None) => {
                let manifest = Deserialize::deserialize(manifest)
                    .map_err(|cause| refuse(cause.to_string()))?;
                super::plan(caller, request, dir, manifest, None)?
            }
            (None, Some(cmd)) if !cmd.trim().is_empty() => {
                Plan { command: Some(cmd.clone()), ..Plan::default() }
            }
            _ => return Err(refuse("it needs either a manifest or a cmd".into())),
        };
        let plan =
            Plan { cwd: dir.to_owned(), timeout_ms: node.timeout_ms.filter(|&ms| ms > 0), ..plan };
        Ok(Member { name: node.name.clone(), after: node.after.clone(), plan, gathers: false })
    };
    let in_order = order::sort("node", &edges)?.into_iter().map(|at| &nodes[at]);
    in_order
        .map(|node| member(node).map_err(|error| error.at(format!("node {:?}", node.name))))
        .collect()
}
