//! Which gh commands a worker may run. What is not known to be harmless is refused.

use super::options::among;

/// The arguments other than options and the value of `--repo`.
fn plain(args: &[String]) -> Vec<&str> {
    let is_value = |at: usize| at > 0 && among("-R --repo", &args[at - 1]);
    let plain = args.iter().enumerate().filter(|(at, arg)| !arg.starts_with('-') && !is_value(*at));
    plain.map(|(_, arg)| arg.as_str()).collect()
}

pub fn is_harmless(args: &[String]) -> bool {
    let plain = plain(args);
    match plain[..] {
        [] | ["help" | "version" | "status", ..] | ["search" | "completion", _, ..] => true,
        ["api", ..] => {
            let method = args.iter().enumerate().find_map(|(at, arg)| match arg.as_str() {
                "-X" | "--method" => args.get(at + 1).map(String::as_str),
                _ => arg.strip_prefix("--method=").or(arg.strip_prefix("-X")),
            });
            let starts =
                |starts: &[&str]| args.iter().any(|arg| starts.iter().any(|s| arg.starts_with(s)));
            if plain.contains(&"graphql") {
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
                || plain[..2] == ["repo", "clone"]
                || args.last().is_some_and(|arg| arg == "--help")
        }
        [_] => args.iter().any(|arg| among("-h --help", arg)),
    }
}

#[cfg(test)]
mod tests {
    use super::super::git::tests::check;
    use super::*;

    #[test]
    fn gh_may_read() {
        check(
            is_harmless,
            "--version; pr view 1; -R a/b issue list; search code x; api repos/a/b; pr create --help;
             api -X GET search/issues -f q=x; api graphql -f 'query={viewer{login}}'",
            "pr create; pr merge 1; pr checkout 1; api -XDELETE x; api x -f a=b; my-alias; label clone a/b;
             api graphql -f 'query=mutation{x}'; api --method=post x",
        );
    }
}
