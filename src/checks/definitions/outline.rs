//! A source file as a tree of units: tests, groups of them, definitions and imports. It is the same
//! for Python, JavaScript, TypeScript, Rust and Go, so that one set of rules can compare two versions.

use std::ops::Range;
use std::path::Path;

use tree_sitter::{Node, Parser};

use super::paths;
use super::syntax::{self, Language, Tokens, children};

/// Larger files are generated, and take seconds to parse.
const MAX_BYTES: usize = 2 << 20;

const ASSERTIONS: [&str; 4] = ["assert", "assert_eq", "assert_ne", "panic"];

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Kind {
    Test,
    /// A class, a `describe`, a module or an `impl`.
    Group,
    /// A function, a type or a constant, which does nothing until its name is used.
    Definition,
    /// Each name that it binds, and where that comes from. `*` stands for names that can't be seen.
    Import(Vec<(String, String)>),
    #[default]
    Other,
}

#[derive(Debug, Clone, Default)]
pub struct Unit {
    pub kind: Kind,
    pub name: String,
    /// With its attributes or decorators.
    pub span: Range<usize>,
    /// For a group, this leaves out the tokens of its members.
    pub tokens: Tokens,
    pub members: Vec<Unit>,
    /// Where another member would go.
    pub members_end: usize,
    /// In a file of the program, whether it is there only for tests.
    pub is_for_tests: bool,
    /// Its doc comments or docstring, and where those would go.
    pub docs: Vec<Range<usize>>,
    pub docs_at: usize,
}

impl Unit {
    /// This unit and all that are in it.
    pub fn all(&self) -> Vec<&Unit> {
        [self].into_iter().chain(self.members.iter().flat_map(Unit::all)).collect()
    }
}

/// The whole file as a group. Nothing for a file in another language.
pub fn outline(path: &Path, text: &str) -> Option<Unit> {
    if text.len() > MAX_BYTES {
        return None;
    }
    let language = Language::of(paths::extension(path))?;
    let mut parser = Parser::new();
    parser.set_language(&language.grammar()).ok()?;
    let tree = parser.parse(text, None)?;
    let source = SourceFile { language, text };
    let root = tree.root_node();
    let docs = match language {
        Language::Python => source.docstring(root),
        _ => source.comments(&children(root), "//!"),
    };
    let members = source.members(root);
    Some(Unit { kind: Kind::Group, members, members_end: text.len(), docs, ..Unit::default() })
}

struct SourceFile<'a> {
    language: Language,
    text: &'a str,
}

/// A unit's kind and name, and the body of a group.
type Shape<'t> = (Kind, String, Option<Node<'t>>);

impl SourceFile<'_> {
    fn of(&self, node: Node) -> &str {
        &self.text[node.byte_range()]
    }

    fn field(&self, node: Node, name: &str) -> &str {
        node.child_by_field_name(name).map_or("", |child| self.of(child))
    }

    fn comments(&self, nodes: &[Node], mark: &str) -> Vec<Range<usize>> {
        let marked = nodes.iter().filter(|node| self.of(**node).starts_with(mark));
        marked.map(Node::byte_range).collect()
    }

    fn is_braced(&self, body: Node) -> bool {
        self.language != Language::Python && self.of(body).ends_with('}')
    }

    fn docstring(&self, body: Node) -> Vec<Range<usize>> {
        let first = children(body).into_iter().find(|node| node.kind() != "comment");
        let is_string = |node: &Node| {
            node.kind() == "expression_statement"
                && node.named_child(0).is_some_and(|inner| inner.kind() == "string")
        };
        Vec::from_iter(first.filter(is_string).map(|node| node.byte_range()))
    }

    fn members(&self, body: Node) -> Vec<Unit> {
        let mut units = Vec::new();
        let mut leading = Vec::new();
        for node in children(body) {
            let text = self.of(node);
            let is_doc = self.language == Language::Rust && text.starts_with("///");
            if node.kind() == "attribute_item" || is_doc {
                leading.push(node);
            } else if !node.kind().contains("comment") || syntax::is_directive(text) {
                units.push(self.unit(node, &std::mem::take(&mut leading)));
            }
        }
        units
    }

    fn unit(&self, node: Node, leading: &[Node]) -> Unit {
        let attributes: Vec<_> = leading
            .iter()
            .filter(|node| node.kind() == "attribute_item")
            .map(|node| self.of(*node).replace(char::is_whitespace, ""))
            .collect();
        let inner = node.child_by_field_name("definition").unwrap_or(node);
        let (kind, name, body) = match self.language {
            Language::Python => self.python(inner),
            Language::Rust => self.rust(node, &attributes),
            Language::Go => self.go(node),
            Language::TypeScript | Language::Tsx => self.script(node),
        };
        let start = leading.first().unwrap_or(&node).start_byte();
        let (docs, docs_at) = match inner.child_by_field_name("body") {
            Some(body) if self.language == Language::Python => {
                (self.docstring(body), body.start_byte())
            }
            _ => (self.comments(leading, "///"), start),
        };
        let text = self.of(node);
        let is_for_tests = match self.language {
            // A macro with this name would shadow the standard assertion in the tests below it.
            Language::Rust if node.kind() == "macro_definition" && ASSERTIONS.contains(&&*name) => {
                true
            }
            Language::Rust => kind == Kind::Test || attributes.iter().any(|it| needs_test_cfg(it)),
            Language::Python if text.starts_with("if __name__") => {
                paths::has_word(text, &["assert", "unittest", "doctest", "pytest"])
            }
            Language::Python => kind == Kind::Test || self.is_test_class(inner),
            _ => name == "import.meta.vitest",
        };
        let nodes = [leading, &[node]].concat();
        Unit {
            kind,
            name,
            span: start..node.end_byte(),
            tokens: syntax::tokens(self.language, self.text, &nodes, body),
            members: body.map(|body| self.members(body)).unwrap_or_default(),
            members_end: body.map_or(0, |body| body.end_byte() - usize::from(self.is_braced(body))),
            is_for_tests,
            docs,
            docs_at,
        }
    }

    /// A variable is a definition only if making it runs no code.
    fn variable<'t>(&self, node: Node<'t>, name: &str) -> Shape<'t> {
        let is_call = |node: &Node| matches!(node.kind(), "call" | "call_expression");
        let is_plain = name.chars().all(|c| c.is_alphanumeric() || c == '_')
            && !syntax::descendants(node).iter().any(is_call);
        (if is_plain { Kind::Definition } else { Kind::Other }, name.into(), None)
    }

    fn is_test_class(&self, node: Node) -> bool {
        node.kind() == "class_definition"
            && (self.field(node, "name").starts_with("Test")
                || self.field(node, "superclasses").contains("TestCase"))
    }

    fn python<'t>(&self, node: Node<'t>) -> Shape<'t> {
        let name = self.field(node, "name");
        let kind = match (node.kind(), node.named_child(0)) {
            ("function_definition", _) if name.starts_with("test") => Kind::Test,
            ("function_definition", _) => Kind::Definition,
            ("class_definition", _) => {
                return (Kind::Group, name.into(), node.child_by_field_name("body"));
            }
            ("import_statement" | "import_from_statement", _) => {
                let module = node.child_by_field_name("module_name");
                let from = self.field(node, "module_name");
                let binding = |item: Node| {
                    let bound = item.child_by_field_name("alias").unwrap_or(item);
                    let bound = self.of(bound).split('.').next().unwrap_or_default();
                    (bound.to_owned(), format!("{from} {}", self.of(item)))
                };
                let items = children(node).into_iter().filter(|item| Some(*item) != module);
                let bindings = items.filter(|item| !item.is_extra()).map(binding).collect();
                return (Kind::Import(bindings), String::new(), None);
            }
            ("expression_statement", Some(inner)) if inner.kind() == "assignment" => {
                return self.variable(inner, self.field(inner, "left"));
            }
            _ => Kind::Other,
        };
        (kind, name.into(), None)
    }

    fn go<'t>(&self, node: Node<'t>) -> Shape<'t> {
        let name = self.field(node, "name");
        let is_test =
            ["Test", "Benchmark", "Example", "Fuzz"].iter().any(|it| name.starts_with(it));
        let kind = match node.kind() {
            "function_declaration" if is_test && name != "TestMain" => Kind::Test,
            "function_declaration" | "method_declaration" => Kind::Definition,
            "import_declaration" => {
                let binding = |spec: Node| {
                    let from = self.field(spec, "path").trim_matches('"');
                    let bound = match self.field(spec, "name") {
                        "" => from.rsplit('/').next().unwrap_or_default(),
                        "." | "_" => "*",
                        alias => alias,
                    };
                    (bound.to_owned(), from.to_owned())
                };
                let all = syntax::descendants(node).into_iter();
                Kind::Import(all.filter(|it| it.kind() == "import_spec").map(binding).collect())
            }
            "type_declaration" | "const_declaration" | "var_declaration" => {
                match children(node)[..] {
                    [spec] => return self.variable(spec, self.field(spec, "name")),
                    _ => Kind::Other,
                }
            }
            _ => Kind::Other,
        };
        (kind, name.into(), None)
    }

    fn rust<'t>(&self, node: Node<'t>, attributes: &[String]) -> Shape<'t> {
        let name = self.field(node, "name");
        let body = node.child_by_field_name("body");
        // `#[test]`, `#[tokio::test(…)]`, `#[rstest]` and `#[test_case(…)]`.
        let marks_test = |attribute: &String| {
            let path = attribute.split(['(', ']', '=']).next().unwrap_or_default();
            paths::has_word(path, &["test", "rstest", "bench", "quickcheck", "proptest"])
        };
        let kind = match node.kind() {
            "function_item" if attributes.iter().any(marks_test) => Kind::Test,
            "mod_item" | "trait_item" => return (Kind::Group, name.into(), body),
            "impl_item" => {
                let name =
                    format!("{} for {}", self.field(node, "trait"), self.field(node, "type"));
                return (Kind::Group, name, body);
            }
            "use_declaration" => {
                let tree = node.child_by_field_name("argument");
                Kind::Import(tree.map(|tree| self.rust_uses(tree, "")).unwrap_or_default())
            }
            _ if name.is_empty() => Kind::Other,
            _ => Kind::Definition,
        };
        (kind, name.into(), None)
    }

    fn rust_uses(&self, node: Node, prefix: &str) -> Vec<(String, String)> {
        match (node.kind(), node.child_by_field_name("list")) {
            (_, Some(list)) => {
                self.rust_uses(list, &format!("{prefix}{}::", self.field(node, "path")))
            }
            ("use_list", _) => {
                children(node).into_iter().flat_map(|item| self.rust_uses(item, prefix)).collect()
            }
            _ => {
                let path = format!("{prefix}{}", self.of(node));
                let path = path.trim_end_matches("::self");
                vec![(path.rsplit([':', ' ']).next().unwrap_or_default().into(), path.into())]
            }
        }
    }

    fn script<'t>(&self, node: Node<'t>) -> Shape<'t> {
        let name = self.field(node, "name");
        let kind = match (node.kind(), &children(node)[..]) {
            ("import_statement", [.., source]) if *source == children(node)[0] => {
                Kind::Import(vec![("*".into(), self.of(*source).replace('\'', "\""))])
            }
            ("import_statement", [clause, ..]) => {
                self.bindings(*clause, self.field(node, "source"))
            }
            ("lexical_declaration" | "variable_declaration", [one]) => {
                let value = self.field(*one, "value");
                match one.child_by_field_name("name") {
                    Some(names) if value.starts_with("require(") => self.bindings(names, value),
                    _ => return self.variable(*one, self.field(*one, "name")),
                }
            }
            ("export_statement", [declaration]) => return self.script(*declaration),
            ("if_statement", _) if self.field(node, "condition").contains("import.meta.vitest") => {
                let body = node.child_by_field_name("consequence");
                return (Kind::Group, "import.meta.vitest".into(), body);
            }
            ("expression_statement", [call]) if call.kind() == "call_expression" => {
                let callee = self.field(*call, "function");
                let arguments = call.child_by_field_name("arguments").map(children);
                let body = arguments.and_then(|all| all.last()?.child_by_field_name("body"));
                let mut parts = callee.split(['.', '(', '`']);
                match (parts.next(), parts.next()) {
                    (Some("describe" | "suite" | "context"), _) | (_, Some("describe")) => {
                        let body = body.filter(|body| body.kind() == "statement_block");
                        return (Kind::Group, String::new(), body);
                    }
                    (
                        Some("test" | "it"),
                        None | Some("each" | "for" | "concurrent" | "todo" | "skip"),
                    ) => Kind::Test,
                    _ => Kind::Other,
                }
            }
            _ if name.is_empty() => Kind::Other,
            _ => Kind::Definition,
        };
        (kind, name.into(), None)
    }

    /// The names in an import's clause, or in the pattern before a `require`.
    fn bindings(&self, names: Node, from: &str) -> Kind {
        let binding = |name: Node| {
            let renaming = name.parent().filter(|above| {
                matches!(above.kind(), "import_specifier" | "pair_pattern" | "namespace_import")
            });
            let item = renaming.map_or("", |above| self.of(above));
            (self.of(name).to_owned(), format!("{item} {}", from.replace('\'', "\"")))
        };
        let all = syntax::descendants(names).into_iter();
        Kind::Import(all.filter(|it| it.kind().contains("identifier")).map(binding).collect())
    }
}

fn needs_test_cfg(attribute: &str) -> bool {
    attribute == "#[cfg(test)]"
        || attribute.starts_with("#[cfg(all(")
            && ["all(test,", ",test)", ",test,"].iter().any(|form| attribute.contains(form))
}
