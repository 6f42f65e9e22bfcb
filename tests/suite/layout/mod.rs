//! Holds the source to the layers that `docs/architecture.md` lists.

mod imports;

use std::fs;
use std::path::{Path, PathBuf};

use imports::Imports;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

#[test]
fn a_layer_uses_only_itself_and_the_layers_below_it() {
    let page = fs::read_to_string(root().join("docs/architecture.md")).unwrap();
    let section = page.split("## Layout").nth(1).unwrap().split("\n## ").next().unwrap();
    let rows: Vec<_> =
        section.lines().filter_map(|line| line.strip_prefix("| `")?.split('|').next()).collect();
    let depth = |file: &Path| {
        let top = file.iter().next().unwrap().to_str().unwrap();
        let lists_it =
            |row: &&str| row.split_whitespace().any(|name| name.trim_matches(['`', '/']) == top);
        rows.iter().position(lists_it).unwrap_or_else(|| panic!("{top} is not in the table"))
    };
    for (file, used) in imports::under(&root().join("src")) {
        for used in used {
            assert!(depth(&used) >= depth(&file), "{file:?} uses {used:?}");
        }
    }
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    assert_eq!(circles(&imports::under(&root().join("src"))), Vec::<Vec<PathBuf>>::new());
}

#[test]
fn a_circle_is_found_through_re_exports_and_paths_and_in_typescript() {
    let dir = tempfile::tempdir().unwrap();
    fs::create_dir(dir.path().join("a")).unwrap();
    for (file, text) in [
        ("a/mod.rs", "mod x; mod y; pub use x::X;"),
        ("a/x.rs", "pub struct X(crate::b::B);"),
        ("a/y.rs", "use super::X;"),
        ("b.rs", "use crate::a; pub struct B; fn f() { format!(\"{}\", a::X); }"),
        ("c.ts", "import type { D } from \"./d.ts\";"),
        ("d.ts", "await import(\"./c.ts\");"),
    ] {
        fs::write(dir.path().join(file), text).unwrap();
    }
    let expected = [["a/x.rs", "b.rs"], ["c.ts", "d.ts"]].map(|circle| circle.map(PathBuf::from));
    assert_eq!(circles(&imports::under(dir.path())), expected);
}

/// At least one circle from each group of files that has any.
fn circles(imports: &Imports) -> Vec<Vec<PathBuf>> {
    fn visit(
        imports: &Imports,
        way: &mut Vec<PathBuf>,
        seen: &mut Vec<PathBuf>,
        found: &mut Vec<Vec<PathBuf>>,
    ) {
        for next in imports.get(way.last().unwrap()).into_iter().flatten() {
            if let Some(start) = way.iter().position(|file| file == next) {
                found.push(way[start..].to_vec());
            } else if !seen.contains(next) {
                seen.push(next.clone());
                way.push(next.clone());
                visit(imports, way, seen, found);
                way.pop();
            }
        }
    }
    let (mut seen, mut found) = (Vec::new(), Vec::new());
    for file in imports.keys() {
        if !seen.contains(file) {
            seen.push(file.clone());
            visit(imports, &mut vec![file.clone()], &mut seen, &mut found);
        }
    }
    found
}
