//! A backlog beside a serial shell script that does the same with the real pi: one turn that writes
//! a file, a check that takes no time, and a commit.

use std::cell::Cell;
use std::time::Instant;

use crate::support::Run;
use crate::support::pi::with_model;
use crate::{NO_TARGET, compare_in};

const ITEMS: u32 = 10;

const OURS: &str = "bg_loop --each TODO.md --check 'echo >> ~/runs' --land -j 1 --wait --json";
const SCRIPT: &str = r#"while read -r item; do
    pi -p "Do this: $item" < /dev/null && echo >> ~/runs && git add -A && git commit -qm "$item"
done < TODO.md"#;

pub fn measure() {
    let runs = Cell::new(0);
    let for_each_item = |script: &str| {
        let (sandbox, model) = with_model();
        let todo: String = (0..ITEMS).map(|number| format!("- [ ] Add file {number}\n")).collect();
        sandbox.repo(&[("TODO.md", &todo)]);
        let began = Instant::now();
        let mut night = sandbox.command("bash").args(["-ec", script]).start();
        for number in 0..ITEMS {
            model.next().bash(&format!("touch {number}"));
            model.next().say("Done.");
        }
        assert_eq!(night.exit_code(), Some(0));
        let took = began.elapsed();
        assert_eq!(sandbox.sh("git rev-list --count HEAD"), (ITEMS + 1).to_string());
        if script == OURS {
            runs.set(sandbox.read("../runs").len());
        }
        took / ITEMS
    };
    let script = ("a script", || for_each_item(SCRIPT));
    compare_in(3, "an item of a backlog", NO_TARGET, || for_each_item(OURS), script);
    let (title, target) = ("runs of the checks for 10 items", 2 * ITEMS + 1);
    println!("{title:36} {} (target: {target})", runs.get());
}
