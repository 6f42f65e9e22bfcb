//! Gives the build a digest of its source, and a fixed address.

use std::hash::{DefaultHasher, Hasher};
use std::path::Path;
use std::{fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=src");
    let mut digest = DefaultHasher::new();
    add_files(Path::new("src"), &mut digest)?;
    println!("cargo::rustc-env=PI_BG_SOURCE_DIGEST={:x}", digest.finish());

    // Every launch starts the binary twice. At a fixed address, it has no relocations to apply, and
    // all of its processes share the pages that those would have been written to.
    let is = |key: &str, value: &str| std::env::var(key).is_ok_and(|own| own == value);
    let is_static =
        std::env::var("CARGO_CFG_TARGET_FEATURE").is_ok_and(|all| all.contains("crt-static"));
    if is("CARGO_CFG_TARGET_OS", "linux") && is("CARGO_CFG_TARGET_ENV", "gnu") && !is_static {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
    Ok(())
}

fn add_files(path: &Path, digest: &mut DefaultHasher) -> io::Result<()> {
    if !path.is_dir() {
        return fs::read(path).map(|bytes| digest.write(&bytes));
    }
    let mut paths = Vec::from_iter(fs::read_dir(path)?.flatten().map(|entry| entry.path()));
    paths.sort();
    paths.iter().try_for_each(|path| add_files(path, digest))
}
