//! The extension's TypeScript, embedded. `wire.ts` has only types, which pi never loads, and
//! `package.ts` and `checkout.ts` are the entries for `pi install`.

pub const SOURCES: &[(&str, &str)] = &[
    ("binary.ts", include_str!("binary.ts")),
    ("bash.ts", include_str!("bash.ts")),
    ("btw.ts", include_str!("btw.ts")),
    ("commands.ts", include_str!("commands.ts")),
    ("delivery.ts", include_str!("delivery.ts")),
    ("digest.ts", include_str!("digest.ts")),
    ("foreground.ts", include_str!("foreground.ts")),
    ("gate.ts", include_str!("gate.ts")),
    ("guidance.ts", include_str!("guidance.ts")),
    ("main.ts", include_str!("main.ts")),
    ("pager.ts", include_str!("pager.ts")),
    ("panel.ts", include_str!("panel.ts")),
    ("parent.ts", include_str!("parent.ts")),
    ("patch.ts", include_str!("patch.ts")),
    ("render.ts", include_str!("render.ts")),
    ("rows.ts", include_str!("rows.ts")),
    ("tools.ts", include_str!("tools.ts")),
    ("transcript.ts", include_str!("transcript.ts")),
    ("undo.ts", include_str!("undo.ts")),
    ("usage.ts", include_str!("usage.ts")),
    // Last, because it is what makes pi load the others.
    ("index.ts", include_str!("index.ts")),
];
