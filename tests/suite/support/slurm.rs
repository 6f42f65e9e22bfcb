//! A real Slurm cluster of one node, on loopback.

use std::net::TcpStream;

use rustix::process::Signal;

use super::sshd::free_port;
use super::{Run, Running, Sandbox, signal, until};

pub struct Cluster {
    pub controller: Option<Running>,
    _others: Vec<Running>,
}

impl Cluster {
    /// Slurm's commands in this sandbox then mean this cluster. Each call is noted in `~/calls`.
    pub fn start(sandbox: &Sandbox, more: &str) -> Self {
        let (home, config) = (sandbox.home.display(), configure(sandbox, "test", "slurm", more));
        for program in ["sbatch", "squeue", "scancel", "scontrol", "sacct", "sacctmgr", "sinfo"] {
            let script = format!(
                r#"echo {program} >> {home}/calls; SLURM_CONF={config} exec /usr/bin/{program} "$@""#
            );
            sandbox.script(&format!("../shims/{program}"), &script);
        }
        let node = daemon(sandbox, "slurm", "slurmd -N node1");
        let cluster =
            Self { controller: Some(Self::start_controller(sandbox)), _others: vec![node] };
        until("the node is idle", || {
            sandbox.command("sinfo").args(["-h", "-o", "%T"]).run().stdout == "idle\n"
        });
        cluster
    }

    /// With slurmdbd, and a database for it.
    pub fn with_accounting(sandbox: &Sandbox, more: &str) -> Self {
        let (home, user) = (sandbox.home.display(), sandbox.sh("id -un"));
        let [database_port, port] = [free_port(), free_port()];
        let config = format!(
            "AuthType=auth/none
            DbdHost=localhost
            DbdPort={port}
            SlurmUser={user}
            PidFile={home}/slurm/accounts.pid
            CommunicationParameters=NoInAddrAny
            StorageType=accounting_storage/mysql
            StorageHost=127.0.0.1
            StoragePort={database_port}\n"
        );
        sandbox.write("../slurm/slurmdbd.conf", config.replace("    ", ""));
        sandbox.sh("chmod 600 ~/slurm/slurmdbd.conf; mkdir ~/slurm/db");
        // Without this table of the database's own, an account's limits are all read as 0.
        sandbox.sh("printf 'CREATE DATABASE mysql;\\nUSE mysql;\\n' > ~/slurm/init.sql
            grep -h 'EXISTS proc (' /usr/share/m*/m*_system_tables.sql >> ~/slurm/init.sql");
        let database = format!(
            "exec /usr/sbin/mariadbd --no-defaults --user={user} --datadir={home}/slurm/db \
             --socket={home}/slurm/db.sock --bind-address=127.0.0.1 --port={database_port} \
             --init-file={home}/slurm/init.sql \
             --skip-grant-tables --innodb-log-file-size=8M 2>>~/slurm/log"
        );
        let listens = |what, port| until(what, || TcpStream::connect(("127.0.0.1", port)).is_ok());
        let database = sandbox.command("bash").args(["-c", &database]).start();
        listens("the database listens", database_port);
        let accounts = daemon(sandbox, "slurm", "slurmdbd");
        listens("slurmdbd listens", port);
        let more = format!(
            "AccountingStorageType=accounting_storage/slurmdbd
            AccountingStorageHost=127.0.0.1
            AccountingStoragePort={port}
            {more}"
        );
        let mut cluster = Self::start(sandbox, &more);
        cluster._others.extend([accounts, database]);
        cluster
    }

    /// Starts another cluster with the same accounting, for `--clusters`.
    pub fn add(&mut self, sandbox: &Sandbox, name: &str) {
        configure(
            sandbox,
            name,
            name,
            &sandbox.sh("grep -E '^AccountingStorage(Type|Host|Port)' ~/slurm/slurm.conf"),
        );
        self._others.extend(["slurmd -N node1", "slurmctld"].map(|it| daemon(sandbox, name, it)));
        until("its node is idle", || {
            sandbox
                .command("sinfo")
                .args(["-M", name, "-ho", "%T"])
                .run()
                .stdout
                .ends_with("idle\n")
        });
    }

    pub fn stop_controller(&mut self) {
        let mut controller = self.controller.take().unwrap();
        signal(controller.child.id(), Signal::TERM);
        controller.exit_code();
    }

    pub fn start_controller(sandbox: &Sandbox) -> Running {
        daemon(sandbox, "slurm", "slurmctld")
    }
}

/// Writes a cluster's `slurm.conf` into a folder of the home, and returns its path.
fn configure(sandbox: &Sandbox, name: &str, folder: &str, more: &str) -> String {
    let kill_wait = if more.contains("KillWait") { "" } else { "KillWait=2" };
    let (home, user, host) =
        (sandbox.home.display(), sandbox.sh("id -un"), sandbox.sh("hostname -s"));
    let config = format!(
        "ClusterName={name}
            SlurmctldHost={host}(127.0.0.1)
            SlurmctldPort={}
            SlurmdPort={}
            SlurmUser={user}
            SlurmdUser={user}
            AuthType=auth/none
            CredType=cred/none
            AuthInfo=cred_expire=5
            MpiDefault=none
            ProctrackType=proctrack/linuxproc
            TaskPlugin=task/none
            SelectType=select/cons_tres
            SelectTypeParameters=CR_CPU_Memory
            DefMemPerCPU=100
            CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
            SlurmdParameters=config_overrides
            SchedulerParameters=batch_sched_delay=0,sched_interval=1
            MessageTimeout=3
            {kill_wait}
            StateSaveLocation={home}/{folder}/state
            SlurmdSpoolDir={home}/{folder}/spool
            SlurmctldPidFile={home}/{folder}/controller.pid
            SlurmdPidFile={home}/{folder}/node.pid
            {more}
            NodeName=node1 NodeHostname={host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=1000
            PartitionName=main Nodes=node1 Default=YES State=UP\n",
        free_port(),
        free_port()
    );
    sandbox.sh(&format!("mkdir -p ~/{folder}/{{state,spool}}"));
    sandbox
        .write(format!("../{folder}/slurm.conf"), config.replace("    ", ""))
        .display()
        .to_string()
}

fn daemon(sandbox: &Sandbox, folder: &str, command: &str) -> Running {
    let script =
        format!("SLURM_CONF=~/{folder}/slurm.conf exec /usr/sbin/{command} -D 2>>~/{folder}/log");
    sandbox.command("bash").args(["-c", &script]).start()
}
