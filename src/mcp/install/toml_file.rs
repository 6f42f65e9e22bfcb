//! Editing settings in TOML, so that their comments, their order and their layout stay as they are.

use toml_edit::{DocumentMut, Item, Table, TableLike};

const SERVERS: &str = "mcp_servers";

pub fn servers_binary(text: &str, name: &str) -> Result<Option<String>, String> {
    let document = parse(text)?;
    let server = document.get(SERVERS).and_then(|servers| servers.get(name));
    Ok(server.map(|it| it.get("command").and_then(Item::as_str).unwrap_or_default().into()))
}

fn parse(text: &str) -> Result<DocumentMut, String> {
    text.parse::<DocumentMut>().map_err(|cause| cause.to_string())
}

pub fn set_server(before: &str, name: &str, entry: Option<Table>) -> Result<String, String> {
    let mut document = parse(before)?;
    let mut implicit = Table::new();
    implicit.set_implicit(true);
    let servers = document
        .entry(SERVERS)
        .or_insert(implicit.into())
        .as_table_like_mut()
        .ok_or("mcp_servers is no table")?;
    match (servers.get_mut(name).and_then(Item::as_table_like_mut), entry) {
        (Some(old), Some(entry)) => merge(old, entry),
        (None, Some(entry)) => drop(servers.insert(name, Item::Table(entry))),
        (_, None) => {
            // Removing a table also removes the comments above it, but they may be about what comes
            // before.
            let removed = servers.remove(name).and_then(|old| old.into_table().ok());
            let above = removed.as_ref().and_then(|old| old.decor().prefix()?.as_str());
            if let Some(comments) = above.filter(|text| text.contains('#')) {
                let last = document.trailing().as_str().unwrap_or_default();
                document.set_trailing(format!("{}\n{last}", comments.trim_end()));
            }
        }
    }
    let text = document.to_string();
    let as_before = || text.replace("\r\n", "\n").replace('\n', "\r\n");
    Ok(if before.contains("\r\n") { as_before() } else { text })
}

/// What the person has added to an earlier entry stays, their own `env_vars` included.
fn merge(old: &mut dyn TableLike, entry: Table) {
    for (key, item) in entry {
        match (old.get_mut(&key).and_then(Item::as_array_mut), item.as_array()) {
            (Some(names), Some(ours)) if &*key == "env_vars" => {
                let is_new = |name: &&str| names.iter().all(|known| known.as_str() != Some(name));
                let new: Vec<_> =
                    ours.iter().filter_map(|name| name.as_str()).filter(is_new).collect();
                names.extend(new);
            }
            _ => drop(old.insert(&key, item)),
        }
    }
}
