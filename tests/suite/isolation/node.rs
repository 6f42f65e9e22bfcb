//! JavaScript projects, with the real npm, pnpm, vitest and jest.

use serde_json::json;

use super::{isolated, race_and_merge};
use crate::support::pi::with_model;
use crate::support::*;

fn project(sandbox: &Sandbox, code: &str) {
    let package = json!({"scripts": {"test": "vitest --globals"}}).to_string();
    let tests = "const calc = require('./calc')\ntest('add', () => expect(calc.add(2, 3)).toBe(5))\n\
                 test('double', () => expect(calc.double(2)).toBe(4))";
    sandbox.repo(&[
        ("package.json", &package),
        ("calc.js", code),
        ("calc.test.js", tests),
        (".gitignore", "node_modules\n"),
    ]);
    sandbox.write("../.npmrc", "offline=true\nupdate-notifier=false\n");
    sandbox.sh(&format!("cp -a {RUNNERS} ."));
}

#[test]
#[ignore = "needs vitest and jest: run scripts/test"]
fn the_checkouts_test_runners_do_not_collect_a_kept_worktree() {
    let sandbox = Sandbox::new();
    project(&sandbox, "exports.add = (a, b) => a + b; exports.double = a => a * 2");
    isolated(&sandbox, "w", &[], "npx jest && sed -i 's/a + b/a - b/' calc.js && ! npm test");
    sandbox.sh("npm test; npx jest");
    assert_eq!(isolated(&sandbox, "idle", &[], "npm test")["worktree"]["removed"], true);
}

#[test]
#[ignore = "needs the real pi and vitest: run scripts/test"]
fn a_race_fixes_a_vitest_project() {
    let (sandbox, model) = with_model();
    project(&sandbox, "exports.add = (a, b) => a - b; exports.double = a => a * 3");
    let fixes = ["sed -i 's/a - b/a + b/' calc.js", "sed -i 's/* 3/* 2/' calc.js"];
    race_and_merge(&sandbox, &model, fixes, "echo '(' >> calc.js", "npm test");
}

#[test]
#[ignore = "needs npm and pnpm: run scripts/test"]
fn a_workspace_runs_the_worktrees_packages_and_an_install_leaves_the_checkouts_alone() {
    for (tool, own, reinstall) in
        [("npm", "*", "npm ci"), ("pnpm", "workspace:*", "pnpm install --force")]
    {
        let sandbox = Sandbox::new();
        sandbox.write("../.npmrc", "offline=true\nupdate-notifier=false\naudit=false\n");
        sandbox.write("../.config/pnpm/config.yaml", "offline: true\nupdateNotifier: false\n");
        sandbox.sh(r#"cd ~; mkdir package; for v in 1 2; do echo "module.exports = $v" > package/index.js
                      echo "{\"name\": \"dep\", \"version\": \"$v.0.0\"}" > package/package.json; tar czf dep$v.tgz package; done"#);
        let dep = format!("file:{}/dep1.tgz", sandbox.home.display());
        let root =
            json!({"name": "app", "workspaces": ["lib"], "dependencies": {"dep": dep, "lib": own}});
        sandbox.write("package.json", root.to_string());
        sandbox.write(
            "lib/package.json",
            json!({"name": "lib", "version": "1.0.0", "bin": "cli.js"}).to_string(),
        );
        sandbox.write("pnpm-workspace.yaml", "packages: [lib]\n");
        sandbox.script("lib/cli.js", "echo checkout");
        sandbox.sh(&format!("{tool} install"));
        sandbox.repo(&[(".gitignore", "node_modules/\n")]);
        let before = (sandbox.checkout(), sandbox.sh("find node_modules -printf '%p %l\n' | sort"));

        let add = if tool == "npm" { "npm install" } else { "pnpm add -w" };
        let show = "node_modules/.bin/lib; node -p 'require(\"dep\")'";
        let script = format!(
            "set -e; sed -i s/checkout/worktree/ lib/cli.js; {show}; {{ {add} ~/dep2.tgz; {reinstall}; }} &> ~/log; {show}"
        );
        isolated(&sandbox, "w", &["--no-tty"], &script);
        assert_eq!(sandbox.log("w"), "worktree\n1\nworktree\n2\n", "{tool}");
        assert_eq!(
            (sandbox.checkout(), sandbox.sh("find node_modules -printf '%p %l\n' | sort")),
            before,
            "{tool}"
        );
    }
}
