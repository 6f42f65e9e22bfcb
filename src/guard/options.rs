//! Reading options as git does: clusters such as `-fd`, and values as `-eX`, `-e X`, `--e=X` or
//! `--e X`. Only the listed options are known, in their full spelling.

/// The words after a verb.
pub struct Words<'a> {
    options: Vec<&'static str>,
    pub plain: Vec<&'a str>,
}

impl<'a> Words<'a> {
    /// `known` lists the options, separated by spaces. One that ends in `=` needs a value, and one
    /// that ends in `?` may have a value joined to it. Returns `None` if there is any other option.
    pub fn parse(args: &'a [String], known: &'static str) -> Option<Self> {
        Self::read(args, known, false)
    }

    /// Like `parse`, for a command whose options end at its first other argument.
    pub fn parse_leading(args: &'a [String], known: &'static str) -> Option<Self> {
        Self::read(args, known, true)
    }

    fn read(args: &'a [String], known: &'static str, stops: bool) -> Option<Self> {
        let find = |name: &str| {
            known.split_whitespace().find(|spec| spec.trim_end_matches(['=', '?']) == name)
        };
        let mut specs = Vec::new();
        let mut plain = Vec::new();
        let mut args = args.iter().map(String::as_str);
        while let Some(arg) = args.next() {
            let mut needs_next = false;
            if arg == "--" || arg == "--end-of-options" {
                plain.extend(&mut args);
            } else if arg.starts_with("--") {
                let (name, value) =
                    arg.split_once('=').map_or((arg, None), |(name, value)| (name, Some(value)));
                let spec = find(name).filter(|spec| value.is_none() || *spec != name)?;
                needs_next = spec.ends_with('=') && value.is_none();
                specs.push(spec);
            } else if let Some(mut letters) =
                arg.strip_prefix('-').filter(|rest| !rest.is_empty()).map(str::chars)
            {
                while let Some(letter) = letters.next() {
                    let spec = find(&format!("-{letter}"))?;
                    specs.push(spec);
                    if spec.ends_with(['=', '?']) {
                        needs_next = spec.ends_with('=') && letters.as_str().is_empty();
                        break;
                    }
                }
            } else {
                plain.push(arg);
                plain.extend(args.by_ref().take(if stops { usize::MAX } else { 0 }));
            }
            if needs_next {
                args.next()?;
            }
        }
        Some(Self {
            options: specs.iter().map(|spec| spec.trim_end_matches(['=', '?'])).collect(),
            plain,
        })
    }

    pub fn has(&self, options: &str) -> bool {
        self.options.iter().any(|option| among(options, option))
    }

    pub fn first_is(&self, words: &str) -> bool {
        self.plain.first().is_some_and(|word| among(words, word))
    }
}

pub fn among(words: &str, word: &str) -> bool {
    words.split_whitespace().any(|known| known == word)
}
