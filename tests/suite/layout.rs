//! Holds the source to the layers that `docs/architecture.md` lists.

use std::fs;
use std::path::Path;

use crate::support::Sandbox;

#[test]
fn a_layer_uses_only_itself_and_the_layers_below_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let page = fs::read_to_string(root.join("docs/architecture.md")).unwrap();
    let rows =
        page.split("## Layout").nth(1).unwrap().lines().filter(|line| line.starts_with("| `"));
    let modules = |row: &str| -> Vec<String> {
        let names = row.split('|').nth(1).unwrap().split_whitespace();
        names.map(|name| name.trim_matches(['`', '/']).replace(".rs", "")).collect()
    };
    let layers: Vec<_> = rows.map(modules).collect();
    let depth =
        |module: &str| layers.iter().position(|layer| layer.iter().any(|name| name == module));

    let uses = fancy_regex::Regex::new(r"crate::(?:\{([^}]*)\}|(\w+))").unwrap();
    let src = root.join("src");
    for file in Sandbox::files_under(&src) {
        let module = file
            .strip_prefix(&src)
            .unwrap()
            .iter()
            .next()
            .unwrap()
            .to_str()
            .unwrap()
            .replace(".rs", "");
        if ["bin", "lib", "main"].contains(&module.as_str()) {
            continue;
        }
        let own = depth(&module).unwrap_or_else(|| panic!("{module} is not in the table"));
        for found in uses.captures_iter(&fs::read_to_string(&file).unwrap()).map(Result::unwrap) {
            for used in found.get(1).or(found.get(2)).unwrap().as_str().split(',').map(str::trim) {
                assert!(depth(used) >= Some(own), "{} uses {used}", file.display());
            }
        }
    }
}
