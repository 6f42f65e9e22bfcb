//! A second machine: a sandbox behind a real sshd on loopback, and a link to it that can be cut or hang.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::json;

use super::{Run, Running, Sandbox, until};

pub struct Remote {
    _sshd: Mutex<Running>,
    link: Arc<Mutex<Link>>,
    pub machine: Sandbox,
}

#[derive(Default)]
struct Link {
    is_down: bool,
    /// Both ends of each connection that has been made, and whether it hangs.
    connections: Vec<([TcpStream; 2], Arc<AtomicBool>)>,
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

impl Remote {
    /// `local` reaches it as `box`, which is also a machine in its settings, and past the link as `direct`.
    pub fn start(local: &Sandbox) -> Self {
        Self::with_config(local, Sandbox::new(), "")
    }

    /// The first value of a setting wins, so `config` overrides.
    pub fn with_config(local: &Sandbox, machine: Sandbox, config: &str) -> Self {
        let (home, ours) = (machine.home.display().to_string(), local.home.display());
        machine.sh("cd; for key in host user; do ssh-keygen -qt ed25519 -N '' -f $key; done");
        let variables: Vec<_> = machine
            .command("")
            .get_envs()
            .map(|(name, value)| format!(r#""{}={}""#, name.display(), value.unwrap().display()))
            .collect();
        // The system's profile sets another.
        machine.sh(r#"echo "export PATH='$PATH'" > ~/.profile"#);
        let (mut sshd, mut port) = (None::<Running>, 0);
        // Another test may take the port first.
        until("sshd listens", || {
            if sshd.as_mut().is_none_or(|it| it.child.try_wait().unwrap().is_some()) {
                port = free_port();
                let settings = format!(
                    "{config}\nListenAddress 127.0.0.1:{port}\nHostKey {home}/host\nAuthorizedKeysFile {home}/user.pub\nPidFile {home}/sshd.pid
                    UsePAM no\nStrictModes no\nPermitRootLogin yes\nLogLevel ERROR\nSetEnv {}\n",
                    variables.join(" ")
                );
                sshd = Some(
                    machine
                        .command("/usr/sbin/sshd")
                        .arg("-Def")
                        .arg(machine.write("../sshd_config", settings))
                        .start(),
                );
            }
            machine.home.join("sshd.pid").exists()
        });

        let relay = TcpListener::bind("127.0.0.1:0").unwrap();
        let link = Arc::new(Mutex::new(Link::default()));
        let hosts = format!(
            "Host direct\nPort {port}\nHost closed\nPort 1\nHost *\nHostName 127.0.0.1\nPort {}\nIdentityFile {home}/user\nIdentitiesOnly yes
            HostKeyAlias far\nUserKnownHostsFile {ours}/known_hosts\n",
            relay.local_addr().unwrap().port()
        );
        local.write("../ssh_config", hosts);
        local.write("../known_hosts", format!("far {}", machine.read("../host.pub")));
        local.script(
            "../shims/ssh",
            &format!(
                r#"exec {} -F {ours}/ssh_config "$@""#,
                which::which("ssh").unwrap().display()
            ),
        );
        local.configure(json!({"machines": {"box": {"ssh": "box"}}}));
        let state = Arc::downgrade(&link);
        thread::spawn(move || {
            for (client, state) in
                relay.incoming().flatten().map_while(|client| Some((client, state.upgrade()?)))
            {
                let mut link = state.lock().unwrap();
                if !link.is_down
                    && let Ok(server) = TcpStream::connect(("127.0.0.1", port))
                {
                    let hangs = Arc::default();
                    pump(&client, &server, &hangs);
                    pump(&server, &client, &hangs);
                    link.connections.push(([client, server], hangs));
                }
            }
        });
        Self { _sshd: sshd.unwrap().into(), link, machine }
    }

    /// Closes the connections, and takes no more.
    pub fn cut(&self) {
        let mut link = self.link.lock().unwrap();
        link.is_down = true;
        for (ends, _) in link.connections.iter().filter(|(_, hangs)| !hangs.load(SeqCst)) {
            ends.iter().for_each(|end| _ = end.shutdown(Shutdown::Both));
        }
    }

    /// Like `cut`, but neither end is told: the connections drop all that is sent, for good.
    pub fn hang(&self) {
        let mut link = self.link.lock().unwrap();
        link.is_down = true;
        link.connections.iter().for_each(|(_, hangs)| hangs.store(true, SeqCst));
    }

    pub fn restore(&self) {
        self.link.lock().unwrap().is_down = false;
    }

    /// How many have reached sshd so far.
    pub fn connections(&self) -> usize {
        self.link.lock().unwrap().connections.len()
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        let mut link = self.link.lock().unwrap();
        link.is_down = true;
        let ends = link.connections.iter().flat_map(|(ends, _)| ends);
        ends.for_each(|end| _ = end.shutdown(Shutdown::Both));
    }
}

/// Has `local` share one connection to `box` for as long as the returned process runs.
pub fn share_connection(local: &Sandbox) -> Running {
    let socket = local.home.join("master");
    let config = format!("ControlPath {}\n{}", socket.display(), local.read("../ssh_config"));
    local.write("../ssh_config", config);
    let master = local.command("ssh").args(["-MN", "box"]).start();
    until("the connection is shared", || socket.exists());
    master
}

fn pump(from: &TcpStream, to: &TcpStream, hangs: &Arc<AtomicBool>) {
    let (mut source, mut sink) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    let hangs = Arc::clone(hangs);
    sink.set_nodelay(true).unwrap();
    thread::spawn(move || {
        let mut bytes = vec![0; 1 << 16];
        while let Ok(count @ 1..) = source.read(&mut bytes) {
            if !hangs.load(SeqCst) && sink.write_all(&bytes[..count]).is_err() {
                break;
            }
        }
        if !hangs.load(SeqCst) {
            _ = sink.shutdown(Shutdown::Both);
        }
    });
}
