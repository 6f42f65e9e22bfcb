//! Planning a graph from its file. A node is a command, an agent, a loop or a graph, with any of the
//! options that such a launch has.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::check_loop::locate;
use super::request::{self, Command, Items, List, Loop, Options, Task};
use super::{Draft, agents, command, loops, member};
use crate::control::Caller;
use crate::error::{Error, Result};
use crate::job::check_loop::manifest::Manifest;
use crate::job::{Combine, Group, Kind, Member, Members, Profile, name};
use crate::sys::files;
use crate::sys::git::Git;
use crate::text::keys;
use crate::text::value::whole;

const MAX_NODES: usize = 64;

const SHAPE: &str = r#"a graph is {"nodes": [{"name": "a", "manifest": "a.json"}, {"name": "b", "cmd": "make", "after": ["a"]}]}"#;

type Fields = Map<String, Value>;

/// What a graph's nodes are planned with.
struct Graph<'a> {
    caller: &'a Caller,
    file: &'a Path,
    /// Its directory, and the top of the checkout that this is in.
    dir: PathBuf,
    top: PathBuf,
    /// The graph's own options, which are the defaults of its nodes.
    request: Loop,
}

pub async fn plan(caller: &Caller, request: Loop, file: &Path) -> Result<Draft> {
    let fields: Fields = files::read_json(file).map_err(|error| error.hint(SHAPE))?;
    let in_file = |error: Error| error.at(file.display());
    let nodes =
        keys::only(fields, &["nodes"]).map_err(in_file)?.remove("nodes").unwrap_or_default();
    of_nodes(caller, request, file, nodes, false).await
}

async fn of_nodes(
    caller: &Caller,
    request: Loop,
    file: &Path,
    nodes: Value,
    is_node: bool,
) -> Result<Draft> {
    request.budget().check()?;
    let dir = request.launch.directory(caller)?;
    let graph = Graph { caller, file, top: Git::around(&dir)?.top, dir, request };
    let mut warnings = Vec::new();
    let members = graph.members(nodes, &mut warnings).await;
    // A node is named in its errors, and only the outermost graph needs the file's name.
    let members =
        members.map_err(|error| if is_node { error } else { error.at(file.display()) })?;
    let names: Vec<_> = members.iter().map(|member| member.name.as_str()).collect();
    let own_files = members.iter().flat_map(|member| member.plan.kind.own_files());
    let group = Group {
        title: format!("Graph: {}", names.join(", ")),
        combine: Combine::Merge,
        budget: graph.request.budget(),
        own_files: own_files.chain([file.to_owned()]).chain(graph.request.events.clone()).collect(),
        members: Members::Named(members),
    };
    let plan = graph.request.launch.complete(caller, Kind::Group(group.into())).await?;
    Ok(Draft { warnings, ..plan.into() })
}

fn refuse(message: impl Into<String>) -> Error {
    Error::refused(message).hint(SHAPE)
}

impl Graph<'_> {
    /// `nodes` is a list of nodes, or an object of them by name.
    async fn members(&self, nodes: Value, warnings: &mut Vec<String>) -> Result<Vec<Member>> {
        let nodes: Vec<_> = match nodes {
            Value::Array(nodes) => nodes.into_iter().map(|node| (None, node)).collect(),
            Value::Object(nodes) => {
                let named = nodes.into_iter().filter(|(name, _)| !keys::is_comment(name));
                named.map(|(name, node)| (Some(name), node)).collect()
            }
            _ => Vec::new(),
        };
        if !(1..=MAX_NODES).contains(&nodes.len()) {
            return Err(refuse(format!("a graph needs 1 to {MAX_NODES} nodes")));
        }
        let mut members = Vec::new();
        for (key, node) in nodes {
            let Value::Object(fields) = node else {
                return Err(refuse("a node must be an object"));
            };
            let mut fields = keys::respell(
                fields,
                &[
                    "id",
                    "name",
                    "cmd",
                    "prompt",
                    "manifest",
                    "check",
                    "tasks",
                    "nodes",
                    "timeout_ms",
                ],
            )?;
            let given = [fields.remove("name"), fields.remove("id")].into_iter().flatten().next();
            let name =
                key.or(given.and_then(|name| name.as_str().map(String::from))).unwrap_or_default();
            let planned = self.node(name.clone(), fields).await;
            let (member, draft) = planned.map_err(|error| error.at(format!("node {name:?}")))?;
            members.push(member::fill(member, draft, warnings));
        }
        member::in_order("node", members)
    }

    async fn node(&self, name: String, mut fields: Fields) -> Result<(Member, Draft)> {
        if name::slug(&name).is_empty() {
            return Err(refuse("it needs a name"));
        }
        member::check_trust(self.caller, self.file, &self.dir, &fields)?;
        let has = |keys: &[&str]| keys.iter().any(|&key| fields.contains_key(key));
        let kinds = [
            has(&["cmd"]),
            has(&["prompt", "tasks"]),
            has(&["manifest", "check"]),
            has(&["nodes"]),
        ];
        if let Some(ms) = fields
            .remove("timeout_ms")
            .map(|ms| whole::<u64>(&ms))
            .transpose()
            .map_err(|error| error.at("timeoutMs"))?
            && ms > 0
        {
            fields.insert("timeout".into(), Duration::from_millis(ms).as_secs_f64().into());
        }
        match kinds {
            [true, false, false, false] => self.command(name, fields).await,
            [false, true, false, false] => self.agent(name, fields).await,
            [false, false, true, false] => self.check_loop(name, fields).await,
            [false, false, false, true] => self.graph(name, fields).await,
            _ => Err(refuse("it needs one of `cmd`, `prompt`, `manifest` and `nodes`")),
        }
    }

    async fn command(&self, name: String, mut fields: Fields) -> Result<(Member, Draft)> {
        let script = fields.remove("cmd").unwrap_or_default();
        fields.insert("command".into(), script);
        let mut request: Command = request::of_member(fields)?;
        let member = self.take_member(&mut request.launch, name)?;
        self.locate_items(&mut request.list)?;
        Ok((member, command::plan(self.caller, request).await?))
    }

    async fn agent(&self, name: String, fields: Fields) -> Result<(Member, Draft)> {
        let mut request: Task = request::of_member(fields)?;
        if request.resume.is_some() || request.fork_turns.is_some() {
            return Err(refuse("a node cannot resume or fork a conversation"));
        }
        let member = self.take_member(&mut request.launch, name)?;
        self.locate_items(&mut request.list)?;
        let Loop { models, backend, .. } = &self.request;
        let defaults = Profile {
            model: models.first().cloned(),
            backend: backend.first().cloned(),
            max_cost: self.request.member.max_cost_each,
            allow_git: self.request.allow_git.then_some(true),
            ..Profile::default()
        };
        let draft = agents::plan(self.caller, request, defaults).await?;
        if draft.plan.with_members().iter().any(|plan| plan.isolation.is_some()) {
            return Err(has_worktree_already());
        }
        Ok((member, draft))
    }

    async fn check_loop(&self, name: String, mut fields: Fields) -> Result<(Member, Draft)> {
        let (manifest, source) = match fields.remove("manifest") {
            None => (Manifest::default(), None),
            Some(Value::String(path)) => {
                let source = self.locate(path.as_ref())?;
                (files::read_json(&source)?, Some(source))
            }
            Some(inline) => {
                (Manifest::deserialize(inline).map_err(|cause| refuse(cause.to_string()))?, None)
            }
        };
        let (member, request) = self.loop_options(name, fields)?;
        Ok((member, loops::plan(self.caller, request, manifest, source).await?.into()))
    }

    async fn graph(&self, name: String, mut fields: Fields) -> Result<(Member, Draft)> {
        let nodes = fields.remove("nodes").unwrap_or_default();
        let (member, request) = self.loop_options(name, fields)?;
        if request.task.is_some() || request.attempts.is_some() {
            return Err(refuse("`task` and `attempts` are for a loop"));
        }
        Ok((member, Box::pin(of_nodes(self.caller, request, self.file, nodes, true)).await?))
    }

    /// The options of a loop or a graph, over those of the graph around it.
    fn loop_options(&self, name: String, fields: Fields) -> Result<(Member, Loop)> {
        let mut own: Loop = request::of_member(fields)?;
        if own.land || own.onto.is_some() {
            return Err(refuse("a node's work goes into the graph's, and cannot land by itself"));
        }
        if own.graph.is_some() {
            return Err(refuse("a graph within a graph is written as `nodes`"));
        }
        if own.resume.is_some() || own.list.each.is_some() {
            return Err(refuse("a node cannot resume a loop, or be a backlog"));
        }
        if own.in_place {
            return Err(has_worktree_already());
        }
        let member = self.take_member(&mut own.launch, name)?;
        let outer = &self.request;
        if own.models.is_empty() && own.backend.is_empty() {
            own.models = outer.models.clone();
            own.backend = outer.backend.clone();
        }
        own.max_iterations = own.max_iterations.or(outer.max_iterations);
        own.allow_test_changes |= outer.allow_test_changes;
        own.if_red |= outer.if_red;
        own.max_cost = own.max_cost.or(outer.member.max_cost_each);
        // A manifest that is written in the graph's file has the trust of that file.
        own.graph = Some(self.file.to_owned());
        own.events = outer.events.clone();
        own.allow_git = outer.allow_git;
        Ok((member, own))
    }

    /// A node's worktree is made when its turn comes, from the work of the nodes before it.
    fn take_member(&self, options: &mut Options, name: String) -> Result<Member> {
        if options.worktree == Some(false) || options.include_wip || options.base.is_some() {
            return Err(has_worktree_already());
        }
        options.take_start();
        if options.machine.on.is_none() && self.request.launch.machine.on.is_some() {
            options.machine = self.request.launch.machine.clone();
        }
        options.cwd = Some(self.dir.join(options.cwd.take().unwrap_or_default()));
        if !options.directory(self.caller)?.starts_with(&self.top) {
            return Err(Error::refused("its `cwd` is outside the graph's checkout")
                .hint("give a folder relative to the graph's directory"));
        }
        let member = member::take(options, name);
        options.name = Some(member.name.clone());
        Ok(member)
    }

    fn locate_items(&self, list: &mut List) -> Result<()> {
        if let Some(Items::File(file)) = &mut list.each {
            *file = self.locate(file)?;
        }
        Ok(())
    }

    fn locate(&self, file: &Path) -> Result<PathBuf> {
        locate(file, &[self.file.parent().unwrap_or(&self.dir), &self.dir])
    }
}

fn has_worktree_already() -> Error {
    Error::refused("a node has one worktree, made from the work of the nodes before it")
        .hint("leave out `worktree`, `include_wip`, `base` and `in_place`")
}
