//! JUnit reports. The format has no standard, and each runner has its own way to say "not run".

use roxmltree::{Document, Node};
use serde::{Deserialize, Serialize};

use super::outcomes::{Outcome, Outcomes};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Report(pub Outcomes);

impl Report {
    pub fn add(&mut self, junit: &str) -> Result<(), roxmltree::Error> {
        let document = Document::parse(junit)?;
        for case in document.descendants().filter(|node| node.has_tag_name("testcase")) {
            let [class, name] = ["classname", "name"].map(|key| case.attribute(key).unwrap_or(""));
            let outcome = outcome(case);
            // Runners report a placeholder case for tests that could not be loaded. These are the
            // forms of pytest, Go, and vitest or jest.
            let is_placeholder = case
                .children()
                .any(|child| child.attribute("message") == Some("collection failure"))
                || ["[build failed]", "[setup failed]", "Test suite failed to run"]
                    .iter()
                    .any(|words| name.contains(words))
                || class == name && name.contains('.') && !name.contains(' ');
            if outcome == Outcome::Failed && is_placeholder {
                self.0.is_broken = true;
            } else {
                self.0.add(format!("{class} {name}").trim().to_owned(), outcome);
            }
        }
        Ok(())
    }
}

fn outcome(case: Node) -> Outcome {
    let has = |tag| case.children().any(|child| child.has_tag_name(tag));
    let says = |words: &[&str]| {
        let mut values = ["status", "result"].into_iter().filter_map(|key| case.attribute(key));
        values.any(|value| words.contains(&&*value.to_lowercase()))
    };
    if has("failure") || has("error") || says(&["fail", "failed"]) {
        Outcome::Failed
    } else if has("skipped")
        || says(&["notrun", "disabled", "suppressed", "skipped", "ignored", "pending"])
    {
        Outcome::Skipped
    } else {
        Outcome::Passed
    }
}
