//! Which git and gh commands a worker may run. What is not known to be harmless is refused.

/// Verbs that change no ref, index, setting or tracked file of the repository that they run in.
const HARMLESS: &str = "annotate archive blame bundle cat-file check-attr check-ignore \
    check-mailmap check-ref-format cherry clone column count-objects describe diff diff-files \
    diff-index diff-tree fast-export for-each-ref format-patch fsck grep hash-object help \
    interpret-trailers log ls-files ls-remote ls-tree merge-base merge-file merge-tree name-rev \
    patch-id range-diff rev-list rev-parse shortlog show show-branch show-ref status stripspace var \
    verify-commit verify-pack verify-tag version whatchanged";

/// git's own options that take the next word as their value.
const GLOBALS_WITH_VALUE: &str =
    "-C -c --git-dir --work-tree --namespace --config-env --attr-source";

fn among(words: &str, word: &str) -> bool {
    words.split_whitespace().any(|known| known == word)
}

/// Where the verb is among git's arguments.
pub fn verb_at(args: &[String]) -> Option<usize> {
    let mut at = 0;
    while args.get(at)?.starts_with('-') {
        at += 1 + usize::from(among(GLOBALS_WITH_VALUE, &args[at]));
    }
    Some(at)
}

/// The words after a verb.
struct Words<'a> {
    flags: Vec<&'a str>,
    plain: Vec<&'a str>,
}

impl<'a> Words<'a> {
    fn new(args: &'a [String], with_value: &str) -> Self {
        let (mut flags, mut plain) = (Vec::new(), Vec::new());
        let mut args = args.iter().map(String::as_str);
        while let Some(arg) = args.next() {
            match arg {
                "--" => plain.extend(&mut args),
                _ if arg.starts_with('-') => {
                    flags.extend(arg.split('=').next());
                    among(with_value, arg).then(|| args.next());
                }
                _ => plain.push(arg),
            }
        }
        Self { flags, plain }
    }

    fn has(&self, flags: &str) -> bool {
        self.flags.iter().any(|flag| among(flags, flag))
    }

    fn first_is(&self, words: &str) -> bool {
        self.plain.first().is_some_and(|word| among(words, word))
    }
}

pub fn git_is_harmless(verb: &str, args: &[String]) -> bool {
    const FILTERS: &str = "-l --list --contains --no-contains --merged --no-merged --points-at";
    const LOOKS: &str = "--all --remotes --verbose --show-current --sort --format --color \
        --no-color --column --no-column --abbrev --no-abbrev";
    let words = Words::new(args, "--sort --format --type --default --depth");
    let Words { plain, .. } = &words;
    match verb {
        _ if among(HARMLESS, verb) || args == ["--help"] || args == ["-h"] => true,
        "branch" | "tag" => {
            let only_looks = |flag: &&str| {
                among(FILTERS, flag)
                    || among(LOOKS, flag)
                    || flag[1..].chars().all(|c| "arvin".contains(c) || c.is_ascii_digit())
            };
            words.flags.iter().all(only_looks) && (plain.is_empty() || words.has(FILTERS))
        }
        "config" => {
            let changes = words
                .has("--unset --unset-all --remove-section --rename-section -e --edit")
                || words.first_is("edit");
            let is_elsewhere =
                words.has("--global -f --file") && !args.iter().any(|arg| arg.contains(".git/"));
            is_elsewhere
                || words.has("--get --get-all --get-regexp --get-urlmatch -l --list")
                || words.first_is("get list")
                || (plain.len() <= 1 && !changes)
        }
        "fetch" => {
            let targets =
                plain.iter().skip(1).filter_map(|refspec| Some(refspec.split_once(':')?.1));
            !words.has("--refmap -P -pP -Pp --prune-tags")
                && targets.into_iter().all(|to| to.is_empty() || to.starts_with("refs/remotes/"))
        }
        "apply" => {
            !words.has("--index --cached -3 --3way -N --intent-to-add") || words.has("--check")
        }
        "clean" => {
            words.has("--dry-run")
                || words.flags.iter().any(|flag| !flag.starts_with("--") && flag.contains('n'))
        }
        "init" => !words.has("--separate-git-dir"),
        "bisect" => words.first_is("log"),
        "symbolic-ref" => plain.len() <= 1 && !words.has("-d --delete"),
        "reflog" => !words.first_is("expire delete drop write"),
        "remote" => plain.is_empty() || words.first_is("show get-url update"),
        "notes" | "submodule" => plain.is_empty() || words.first_is("list show status summary"),
        "stash" | "worktree" | "sparse-checkout" => words.first_is("list show"),
        "lfs" => words.first_is("ls-files status env version fetch"),
        _ => false,
    }
}

/// The remote that a push names, if it names one.
pub fn push_remote(args: &[String]) -> Option<&str> {
    Words::new(args, "-o --push-option --receive-pack --exec").plain.first().copied()
}

pub fn gh_is_harmless(args: &[String]) -> bool {
    let words = Words::new(args, "-R --repo");
    match words.plain[..] {
        [] | ["help" | "version" | "search" | "status" | "completion", ..] | [_]
            if !words.first_is("api") =>
        {
            words.plain.len() != 1
                || words.has("-h --help")
                || words.first_is("help version status")
        }
        ["api", ..] => {
            let method = args.iter().enumerate().find_map(|(at, arg)| match arg.as_str() {
                "-X" | "--method" => args.get(at + 1).map(String::as_str),
                _ => arg.strip_prefix("--method=").or(arg.strip_prefix("-X")),
            });
            let starts =
                |starts: &[&str]| args.iter().any(|arg| starts.iter().any(|s| arg.starts_with(s)));
            if words.plain.contains(&"graphql") {
                // A query in a file cannot be looked at.
                !starts(&["--input"])
                    && !args.iter().any(|arg| arg.contains("mutation") || arg.contains("=@"))
            } else {
                let has_body = starts(&["-f", "-F", "--field", "--raw-field", "--input"]);
                method.map_or(!has_body, |method| method.eq_ignore_ascii_case("GET"))
            }
        }
        [_, verb, ..] => {
            among("view list ls diff status checks watch download get", verb)
                || words.plain[..2] == ["repo", "clone"]
                || args.last().is_some_and(|arg| arg == "--help")
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(is_harmless: impl Fn(&[String]) -> bool, harmless: &str, harmful: &str) {
        for (lines, expected) in [(harmless, true), (harmful, false)] {
            for line in lines.split(';') {
                assert_eq!(is_harmless(&shlex::split(line).unwrap()), expected, "{line}");
            }
        }
    }

    #[test]
    fn git_may_read_and_fetch() {
        let is_harmless = |args: &[String]| {
            verb_at(args).is_none_or(|at| git_is_harmless(&args[at], &args[at + 1..]))
        };
        check(
            is_harmless,
            "--version; -C commit status; branch -a; branch --contains x; tag -l 'v*'; stash list;
             config user.name; fetch --depth 1 git@host:repo main; apply x.patch; remote -v;
             branch --sort -committerdate; reflog; commit --help; clean -fdn; branch -vva;
             tag -n5; bisect log; init scratch",
            "-C status commit; -c a=b push; branch new; branch -D x; tag v1; tag -a v1; stash;
             config user.name x; config --unset a.b; fetch origin main:main; apply --index x; pull;
             remote add a b; checkout .; clean -fd; commit -m --help; branch -u origin/x; unheard-of;
             fetch -p --prune-tags; config -f .git/config a.b c; init --separate-git-dir=/x;
             branch -rd origin/x; bisect start",
        );
    }

    #[test]
    fn gh_may_read() {
        check(
            gh_is_harmless,
            "--version; pr view 1; -R a/b issue list; search code x; api repos/a/b; pr create --help;
             api -X GET search/issues -f q=x; api graphql -f 'query={viewer{login}}'",
            "pr create; pr merge 1; pr checkout 1; api -XDELETE x; api x -f a=b; my-alias; label clone a/b;
             api graphql -f 'query=mutation{x}'; api --method=post x",
        );
    }
}
