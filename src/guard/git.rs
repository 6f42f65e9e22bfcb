//! Which git commands a worker may run. A command is refused unless its verb only reads, or all of
//! its options are known here and it then only reads.

use super::options::{Words, among};

/// Verbs that change no ref, index, setting or tracked file of the repository that they run in.
const HARMLESS: &str = "annotate archive blame bundle cat-file check-attr check-ignore \
    check-mailmap check-ref-format cherry clone column count-objects describe diff diff-files \
    diff-index diff-tree fast-export for-each-ref format-patch fsck grep hash-object help \
    interpret-trailers log ls-files ls-remote ls-tree merge-base merge-file merge-tree name-rev \
    patch-id range-diff rev-list rev-parse shortlog show show-branch show-ref status stripspace var \
    verify-commit verify-pack verify-tag version whatchanged";

/// git's own options, before the verb.
const GLOBALS: &str = "-C= -c= --git-dir= --work-tree= --namespace= --config-env= --attr-source= \
    -p --paginate -P --no-pager --bare --no-replace-objects --no-lazy-fetch --no-optional-locks \
    --no-advice --literal-pathspecs --no-literal-pathspecs --glob-pathspecs --noglob-pathspecs \
    --icase-pathspecs --exec-path? --html-path --man-path --info-path --list-cmds? -v --version \
    -h --help";

const FILTERS: &str = "-l --list --contains --no-contains --merged --no-merged --points-at";
const LISTING: &str = "-l --list --contains? --no-contains? --merged? --no-merged? --points-at? \
    -a --all -r --remotes -v --verbose -i --ignore-case -n? --show-current --sort= --format= \
    --color? --no-color --column? --no-column --abbrev? --no-abbrev --omit-empty";
const CONFIG: &str = "--global --system --local --worktree -f= --file= --blob= --get --get-all \
    --get-regexp --get-urlmatch -l --list --all --regexp -t= --type= --bool --int --path \
    --default= -z --null --name-only --show-origin --show-scope --includes --no-includes \
    --fixed-value --add --replace-all --unset --unset-all --remove-section --rename-section";
const FETCH: &str = "--all -a --append --depth= --deepen= --shallow-since= --unshallow --dry-run \
    -f --force -k --keep -m --multiple -p --prune --no-prune -n --no-tags -t --tags -j= --jobs= \
    -q --quiet -v --verbose --progress --no-progress --filter= --recurse-submodules? \
    --no-recurse-submodules -4 -6";
const APPLY: &str = "--check --stat --numstat --summary -R --reverse --reject -z -p= -C= \
    --unidiff-zero --exclude= --include= --ignore-space-change --ignore-whitespace --whitespace= \
    --inaccurate-eof -v --verbose -q --quiet --recount --directory= --allow-empty --binary \
    --no-add --index --cached -3 --3way";
const CLEAN: &str = "-n --dry-run -f --force -d -x -X -q --quiet -e= --exclude=";
const INIT: &str = "-q --quiet --bare -b= --initial-branch= --template= --object-format= --shared?";
const PUSH: &str = "--all --mirror --tags --follow-tags --atomic -n --dry-run -f --force -d \
    --delete --prune --force-with-lease? --force-if-includes -u --set-upstream -q --quiet -v \
    --verbose --progress --porcelain --verify --no-verify -o= --push-option= --receive-pack= --exec=";

/// The index of the verb among git's arguments, or their length if there is no verb. `None` if that
/// cannot be determined.
pub fn verb_at(args: &[String]) -> Option<usize> {
    Some(args.len() - Words::parse_leading(args, GLOBALS)?.plain.len())
}

pub fn is_harmless(verb: &str, args: &[String]) -> bool {
    let with = |known, rule: &dyn Fn(Words) -> bool| Words::parse(args, known).is_some_and(rule);
    // The subcommand's own options follow it.
    let leading =
        |known, rule: &dyn Fn(Words) -> bool| Words::parse_leading(args, known).is_some_and(rule);
    let bare_or =
        |known, readers| leading(known, &|words| words.plain.is_empty() || words.first_is(readers));
    match verb {
        _ if among(HARMLESS, verb) || args == ["--help"] || args == ["-h"] => true,
        "branch" | "tag" => with(LISTING, &|words| words.plain.is_empty() || words.has(FILTERS)),
        "config" => leading(CONFIG, &|words| {
            let changes = words
                .has("--add --replace-all --unset --unset-all --remove-section --rename-section")
                || words.first_is("edit");
            let is_elsewhere =
                words.has("--global -f --file") && !args.iter().any(|arg| arg.contains(".git/"));
            let reads = words.has("--get --get-all --get-regexp --get-urlmatch -l --list")
                || words.first_is("get list")
                || words.plain.len() <= 1;
            is_elsewhere || reads && !changes
        }),
        "fetch" => with(FETCH, &|words| {
            let mut targets =
                words.plain.iter().skip(1).filter_map(|refspec| Some(refspec.split_once(':')?.1));
            targets.all(|to| to.is_empty() || to.starts_with("refs/remotes/"))
        }),
        "apply" => {
            with(APPLY, &|words| !words.has("--index --cached -3 --3way") || words.has("--check"))
        }
        "clean" => with(CLEAN, &|words| words.has("-n --dry-run")),
        "init" => with(INIT, &|_| true),
        "symbolic-ref" => with("-q --quiet --short --no-recurse", &|words| words.plain.len() <= 1),
        "reflog" => !args.iter().any(|arg| among("expire delete drop write", arg)),
        "remote" => bare_or("-v --verbose", "show get-url update"),
        "notes" => bare_or("--ref=", "list show"),
        "submodule" => bare_or("-q --quiet --cached", "status summary"),
        "bisect" => leading("", &|words| words.first_is("log")),
        "stash" | "worktree" | "sparse-checkout" => {
            leading("", &|words| words.first_is("list show"))
        }
        "lfs" => leading("", &|words| words.first_is("ls-files status env version fetch")),
        _ => false,
    }
}

/// The remote that a push goes to, or `None` if that cannot be determined.
pub fn push_remote(args: &[String]) -> Option<&str> {
    Some(Words::parse(args, PUSH)?.plain.first().unwrap_or(&"origin"))
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn check(is_harmless: impl Fn(&[String]) -> bool, harmless: &str, harmful: &str) {
        for (lines, expected) in [(harmless, true), (harmful, false)] {
            for line in lines.split(';') {
                assert_eq!(is_harmless(&shlex::split(line).unwrap()), expected, "{line}");
            }
        }
    }

    fn is_allowed(args: &[String]) -> bool {
        verb_at(args).is_some_and(|at| at == args.len() || is_harmless(&args[at], &args[at + 1..]))
    }

    #[test]
    fn git_may_read_and_fetch() {
        check(
            is_allowed,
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
    fn a_value_a_negation_or_an_abbreviation_is_never_taken_for_a_harmless_option() {
        check(
            is_allowed,
            "clean -nfd -e.env; clean -e x -n; apply -p1 --check --index x; fetch -pq --depth=1;
             --git-dir .git -P log; branch --merged main; config --type bool --get a.b",
            "clean -fd -e.env; clean -fd -e -n; clean -fde -n; clean -f --exclude --dry-run;
             clean -fn --no-dry-run; clean -f -- -n; apply -3v x; apply --ind x; apply -p --check --index x;
             branch --list --no-list x; branch --format --list x; branch --del x; config a.b --get;
             config --unse a.b; fetch -qP; fetch --prune-t; notes --ref list add; symbolic-ref -qd HEAD;
             init --sep=/x; stash -m list; --unknown status commit",
        );
    }
}
