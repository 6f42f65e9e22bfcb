//! A second machine: a sandbox behind a real sshd on loopback, and a link to it that can be cut.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::{io, thread};

use serde_json::json;

use super::{Run, Running, Sandbox, until};

pub struct Remote {
    _sshd: Mutex<Running>,
    /// The open connections, or nothing while the link is down.
    link: Arc<Mutex<Option<Vec<TcpStream>>>>,
    pub machine: Sandbox,
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

impl Remote {
    /// `near` reaches it as `box`, which is also a machine in its settings, and past the link as `direct`.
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

        let (relay, link) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Mutex::new(Some(Vec::new()))));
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
                if let (Some(open), Ok(server)) =
                    (&mut *state.lock().unwrap(), TcpStream::connect(("127.0.0.1", port)))
                {
                    open.extend([pump(&client, &server), pump(&server, &client)]);
                }
            }
        });
        Self { _sshd: sshd.unwrap().into(), link, machine }
    }

    pub fn cut(&self) {
        self.link
            .lock()
            .unwrap()
            .take()
            .into_iter()
            .flatten()
            .for_each(|stream| _ = stream.shutdown(Shutdown::Both));
    }

    pub fn restore(&self) {
        self.link.lock().unwrap().get_or_insert_default();
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        self.cut();
    }
}

fn pump(from: &TcpStream, to: &TcpStream) -> TcpStream {
    let (mut source, mut sink) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    sink.set_nodelay(true).unwrap();
    thread::spawn(move || (io::copy(&mut source, &mut sink), sink.shutdown(Shutdown::Both)));
    from.try_clone().unwrap()
}
