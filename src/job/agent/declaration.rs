//! The declaration of one of an agent's options: its names, its shape and its help.

pub struct Declaration {
    /// Its name in the record.
    pub(super) field: &'static str,
    /// Its name in a tool's arguments, a batch and an agent file.
    pub key: &'static str,
    /// What other tools' agent files call it.
    pub(super) alias: Option<&'static str>,
    flag: Option<&'static str>,
    pub help: &'static str,
    pub shape: Shape,
    /// What another backend "cannot honour", if only pi supports it.
    pub(super) pi_only: Option<&'static str>,
    pub(super) is_on_by_default: bool,
    /// Whether the option is a restriction, so that ignoring it would let an agent do more than its
    /// file intends.
    pub is_limit: bool,
}

/// How a value is written. The text is its name in `--help`.
#[derive(Clone, Copy)]
pub enum Shape {
    Switch,
    Text(&'static str),
    Prose,
    List(&'static str),
    Count,
    Number(&'static str),
    Capability,
    /// An object. Its flag names a file.
    Json,
}

impl Declaration {
    pub(super) const fn new(field: &'static str, help: &'static str, shape: Shape) -> Self {
        Self {
            field,
            key: field,
            alias: None,
            flag: None,
            help,
            shape,
            pi_only: None,
            is_on_by_default: false,
            is_limit: false,
        }
    }

    pub fn long_flag(&self) -> String {
        self.flag.unwrap_or(self.key).replace('_', "-")
    }

    pub(super) const fn key(self, key: &'static str) -> Self {
        Self { key, ..self }
    }

    pub(super) const fn alias(self, alias: &'static str) -> Self {
        Self { alias: Some(alias), ..self }
    }

    pub(super) const fn flag(self, flag: &'static str) -> Self {
        Self { flag: Some(flag), ..self }
    }

    pub(super) const fn pi_only(self, what: &'static str) -> Self {
        Self { pi_only: Some(what), ..self }
    }

    pub(super) const fn on_by_default(self) -> Self {
        Self { is_on_by_default: true, ..self }
    }

    pub(super) const fn limit(self) -> Self {
        Self { is_limit: true, ..self }
    }
}
