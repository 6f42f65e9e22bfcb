//! An npm registry on loopback, which has only what `scripts/pack` makes of the binary under test.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{fs, thread};

use serde_json::{Value, json};

use super::{Run, Sandbox, pi_bg};

/// Each tarball, with its `package.json`.
pub static PACKED: LazyLock<Vec<(PathBuf, Value)>> = LazyLock::new(|| {
    let out = Path::new(env!("CARGO_TARGET_TMPDIR")).join("packed");
    fs::remove_dir_all(&out).ok();
    let pack = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/pack");
    assert!(Command::new(pack).arg(pi_bg()).arg(&out).output().unwrap().status.success());
    let manifest = |file: &Path| {
        Command::new("tar").arg("-xzOf").arg(file).arg("package/package.json").run().json()
    };
    Sandbox::files_under(&out).into_iter().map(|file| (file.clone(), manifest(&file))).collect()
});

pub static URL: LazyLock<String> = LazyLock::new(|| {
    LazyLock::force(&PACKED);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        listener.incoming().flatten().for_each(|client| drop(thread::spawn(|| answer(client))))
    });
    url
});

fn answer(mut client: TcpStream) -> Option<()> {
    let head = BufReader::new(&client).lines().map_while(Result::ok);
    let head: Vec<_> = head.take_while(|line| !line.is_empty()).collect();
    let path = head.first()?.split(' ').nth(1)?.trim_start_matches('/');
    let name = path.trim_end_matches(".tgz");
    let (status, body) = match PACKED.iter().find(|(_, manifest)| manifest["name"] == name) {
        None => (404, b"{}".into()),
        Some((file, _)) if name != path => (200, fs::read(file).unwrap()),
        Some((_, manifest)) => {
            let (version, mut entry) = (manifest["version"].as_str()?, manifest.clone());
            entry["dist"] = json!({"tarball": format!("{}/{name}.tgz", *URL)});
            let all = json!({"name": name, "dist-tags": {"latest": version}, "versions": {version: entry}});
            (200, all.to_string().into())
        }
    };
    let length = body.len();
    write!(client, "HTTP/1.1 {status} \r\nContent-Length: {length}\r\nConnection: close\r\n\r\n")
        .and_then(|()| client.write_all(&body))
        .ok()
}

impl Sandbox {
    /// Points npm at the registry, and its global folder into the home.
    pub fn use_registry(&self) {
        let prefix = self.home.join("global");
        let quiet = "audit=false\nfund=false\nupdate-notifier=false";
        self.write(
            "../.npmrc",
            format!("registry={}\nprefix={}\n{quiet}\n", *URL, prefix.display()),
        );
    }
}
