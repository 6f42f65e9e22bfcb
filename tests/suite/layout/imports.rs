//! Which source files use which. A use counts for the file that defines the item, and not for one
//! that only passes it on with `pub use`.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use fancy_regex::Regex;
use quote::ToTokens;
use syn::{Item, UseTree, Visibility};

use crate::support::Sandbox;

pub type Imports = BTreeMap<PathBuf, BTreeSet<PathBuf>>;

type ItemPath = Vec<String>;

#[derive(Default)]
struct Module {
    file: PathBuf,
    /// What each `use` brings into scope.
    names: HashMap<String, ItemPath>,
    used: Vec<ItemPath>,
}

pub fn under(src: &Path) -> Imports {
    let (mut modules, mut imports) = (HashMap::new(), Imports::new());
    for path in Sandbox::files_under(src) {
        let (file, text) =
            (path.strip_prefix(src).unwrap().to_owned(), fs::read_to_string(&path).unwrap());
        if file.extension().unwrap() == "ts" {
            let relative =
                text.split('"').filter(|word| word.starts_with('.') && word.ends_with(".ts"));
            let used = relative.map(|used| path.with_file_name(used).canonicalize().unwrap());
            let src = src.canonicalize().unwrap();
            imports
                .insert(file, used.map(|used| used.strip_prefix(&src).unwrap().into()).collect());
        } else if file.extension().unwrap() == "rs"
            && !["bin", "lib.rs", "main.rs"].iter().any(|top| file.starts_with(top))
        {
            let mut name: ItemPath =
                file.with_extension("").iter().map(|part| part.display().to_string()).collect();
            name.pop_if(|last| last == "mod");
            modules.insert(name, parse(file, &text));
        }
    }
    for (name, module) in &modules {
        let used = module.used.iter().filter_map(|path| defining_file(&modules, name, path));
        imports.insert(module.file.clone(), used.filter(|file| *file != module.file).collect());
    }
    imports
}

fn parse(file: PathBuf, text: &str) -> Module {
    let mut module = Module { file, ..Module::default() };
    // In the tokens, so that paths inside macros count and those in comments do not.
    static STRINGS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r##"(?s)r#".*?"#|'\\?"'|"(?:[^"\\]|\\.)*""##).unwrap());
    static PATHS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"[A-Za-z0-9_]+(?: ?:: ?[A-Za-z0-9_]+)+").unwrap());
    for item in syn::parse_file(text).unwrap().items {
        match item {
            Item::Use(item) => {
                for path in leaves(&item.tree) {
                    module.names.insert(path.last().unwrap().clone(), path.clone());
                    module.used.extend(matches!(item.vis, Visibility::Inherited).then_some(path));
                }
            }
            // Declarations, and unit tests.
            Item::Mod(_) => {}
            item => {
                let code = item.to_token_stream().to_string();
                for path in PATHS.find_iter(&*STRINGS.replace_all(&code, "")) {
                    module.used.push(
                        path.unwrap().as_str().split("::").map(|part| part.trim().into()).collect(),
                    );
                }
            }
        }
    }
    module
}

fn leaves(tree: &UseTree) -> Vec<ItemPath> {
    match tree {
        UseTree::Path(path) => leaves(&path.tree)
            .into_iter()
            .map(|rest| [vec![path.ident.to_string()], rest].concat())
            .collect(),
        UseTree::Name(name) if name.ident == "self" => vec![vec![]],
        UseTree::Name(name) => vec![vec![name.ident.to_string()]],
        UseTree::Rename(rename) => vec![vec![rename.ident.to_string()]],
        UseTree::Glob(_) => vec![vec!["*".into()]],
        UseTree::Group(group) => group.items.iter().flat_map(leaves).collect(),
    }
}

/// Nothing for a module itself. Another crate's item counts as that of the file which names it.
fn defining_file(
    modules: &HashMap<ItemPath, Module>,
    from: &ItemPath,
    path: &[String],
) -> Option<PathBuf> {
    let (first, rest) = path.split_first()?;
    let child = [from.clone(), vec![first.clone()]].concat();
    match first.as_str() {
        "crate" => defining_file(modules, &Vec::new(), rest),
        "super" => defining_file(modules, &from[..from.len() - 1].to_vec(), rest),
        "self" => defining_file(modules, from, rest),
        _ if modules.contains_key(&child) => defining_file(modules, &child, rest),
        _ => match modules.get(from)?.names.get(first) {
            Some(target) if target[0] != *first => {
                defining_file(modules, from, &[target, rest].concat())
            }
            _ => Some(modules[from].file.clone()),
        },
    }
}
