//! Reduces code to its tokens, so that it can be compared whatever its layout.

use std::collections::BTreeSet;

use tree_sitter::Node;

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    Python,
    Rust,
    Go,
    TypeScript,
    /// Its grammar also reads JavaScript and JSX.
    Tsx,
}

impl Language {
    pub fn of(extension: &str) -> Option<Self> {
        match extension {
            "py" => Some(Self::Python),
            "rs" => Some(Self::Rust),
            "go" => Some(Self::Go),
            "ts" | "mts" | "cts" => Some(Self::TypeScript),
            "js" | "mjs" | "cjs" | "jsx" | "tsx" => Some(Self::Tsx),
            _ => None,
        }
    }

    pub fn grammar(self) -> tree_sitter::Language {
        match self {
            Self::Python => tree_sitter_python::LANGUAGE,
            Self::Rust => tree_sitter_rust::LANGUAGE,
            Self::Go => tree_sitter_go::LANGUAGE,
            Self::TypeScript => tree_sitter_typescript::LANGUAGE_TYPESCRIPT,
            Self::Tsx => tree_sitter_typescript::LANGUAGE_TSX,
        }
        .into()
    }
}

#[derive(Debug, Clone, Default)]
pub struct Tokens {
    /// The same for two pieces that differ only as a formatter would change them.
    pub canonical: String,
    pub identifiers: BTreeSet<String>,
    /// Whether the code may affect other tests: it ends the process, excludes other tests, or
    /// assigns to something that it has not declared.
    pub meddles: bool,
}

pub fn children(node: Node) -> Vec<Node> {
    node.named_children(&mut node.walk()).collect()
}

/// The node and the named ones below it, in order.
pub fn descendants(node: Node) -> Vec<Node> {
    let mut all = Vec::new();
    let mut stack = vec![node];
    while let Some(node) = stack.pop() {
        all.push(node);
        stack.extend(children(node).into_iter().rev());
    }
    all
}

/// Whether a tool reads this comment, as with `//go:build` and `@jest-environment`.
pub fn is_directive(comment: &str) -> bool {
    ["go:build", "+build", "go:embed", "@ts-", "-environment"].iter().any(|it| comment.contains(it))
}

/// The tokens of these nodes, without those of `except`.
pub fn tokens(language: Language, text: &str, nodes: &[Node], except: Option<Node>) -> Tokens {
    let mut tokens = Tokens::default();
    let mut declared = BTreeSet::from(["self", "this", "_"]);
    let mut assigned = BTreeSet::new();
    // `None` ends a node. Code can nest too deeply for recursion.
    let mut stack: Vec<_> = nodes.iter().rev().copied().map(Some).collect();
    while let Some(next) = stack.pop() {
        let Some(node) = next else {
            tokens.canonical += "\u{2}";
            continue;
        };
        let kind = node.kind();
        let own = &text[node.byte_range()];
        if Some(node) == except {
            continue;
        } else if kind.contains("comment") {
            // A Go example has its expected output in a comment.
            if language == Language::Go || is_directive(own) {
                tokens.canonical += own.trim();
            }
        } else if kind == "parenthesized_expression" {
            stack.extend(children(node).into_iter().rev().map(Some));
        } else if kind == "string" && own.len() >= 2 && own.starts_with(['"', '\'']) {
            tokens.canonical += &format!("\"{}\"\0", own.get(1..own.len() - 1).unwrap_or(own));
        } else if node.child_count() == 0 || kind.contains("string") || node.is_error() {
            let after = text[node.end_byte()..].trim_start();
            let is_optional = own.trim().is_empty()
                || own == "," && after.starts_with([')', ']', '}'])
                || own == ";" && language != Language::Rust;
            if !is_optional {
                tokens.canonical += &format!("{own}\0");
            }
            if kind.contains("identifier") {
                tokens.identifiers.insert(own.to_owned());
            }
        } else {
            tokens.canonical += "\u{1}";
            stack.push(None);
            let inner: Vec<_> = node.children(&mut node.walk()).collect();
            stack.extend(inner.into_iter().rev().map(Some));
            let field =
                |name| node.child_by_field_name(name).map_or("", |it| &text[it.byte_range()]);
            match kind {
                "call" | "call_expression" => tokens.meddles |= is_meddling(field("function")),
                "short_var_declaration" | "range_clause" | "for_statement" | "for_in_statement" => {
                    declared.extend(words(field("left")));
                }
                "var_spec" | "variable_declarator" => declared.extend(words(field("name"))),
                "parameters" | "formal_parameters" | "parameter_list" | "as_pattern_target" => {
                    declared.extend(words(own));
                }
                "assignment" if !field("left").contains(['.', '[']) => {
                    declared.extend(words(field("left")));
                }
                "assignment" | "assignment_statement" | "assignment_expression"
                    if language != Language::Rust =>
                {
                    assigned.extend(words(field("left")).next());
                }
                "global_statement" => tokens.meddles = true,
                _ => {}
            }
        }
    }
    tokens.meddles |= !assigned.is_subset(&declared);
    tokens
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

fn is_meddling(function: &str) -> bool {
    let last = function.rsplit(['.', ':']).next().unwrap_or_default();
    matches!(function, "setattr" | "delattr" | "exec" | "eval" | "fit" | "fdescribe")
        || matches!(last, "exit" | "_exit" | "Exit" | "only" | "Setenv" | "defineProperty")
            && function != "t.Setenv"
        || ["sys.modules", "atexit.", "expect.extend", "flag.Set", "Object.assign"]
            .iter()
            .any(|start| function.starts_with(start))
        || function.contains(".only.")
        || function.contains("patch") && last == "start"
}
