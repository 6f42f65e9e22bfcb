//! Reading a graph of loops and commands into a group.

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

#[derive(Deserialize)]
struct Graph {
    /// A list of nodes, or an object of them by name.
    nodes: Value,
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
    let members = members(caller, request, dir, file).map_err(|error| error.at(file.display()))?;
    let own_files = members.iter().flat_map(|member| member.plan.own_files());
    let own_files = own_files.chain([file.to_owned()]).chain(request.events.clone()).collect();
    let names: Vec<_> = members.iter().map(|member| member.name.as_str()).collect();
    let prompt = Some(format!("Graph: {}", names.join(", ")));
    let group = Some(Group { members, combines: true, own_files });
    Ok(Plan { kind: Kind::Group, prompt, group, ..Plan::default() })
}

fn members(caller: &Caller, request: &Request, dir: &Path, file: &Path) -> Result<Vec<Member>> {
    let shape = r#"a graph is {"nodes": [{"name": "a", "manifest": "a.json"}, {"name": "b", "cmd": "make", "after": ["a"]}]}"#;
    let refuse = |message: String| Error::refused(message).hint(shape);
    let listed: Vec<_> = match files::read_json::<Graph>(file)?.nodes {
        Value::Array(nodes) => nodes.into_iter().map(|node| (None, node)).collect(),
        Value::Object(nodes) => nodes.into_iter().map(|(name, node)| (Some(name), node)).collect(),
        _ => Vec::new(),
    };
    if !(1..=MOST_NODES).contains(&listed.len()) {
        return Err(refuse(format!("a graph needs 1 to {MOST_NODES} nodes")));
    }
    let mut nodes = Vec::new();
    for (at, (key, node)) in listed.into_iter().enumerate() {
        let node: Node = serde_json::from_value(node)
            .map_err(|cause| refuse(format!("node {}: {cause}", at + 1)))?;
        nodes.push(Node { name: key.unwrap_or(node.name), ..node });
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
