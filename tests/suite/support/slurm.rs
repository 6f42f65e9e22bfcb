//! A real Slurm cluster of one node, on loopback.

use std::net::TcpStream;

use super::sshd::free_port;
use super::{Run, Running, Sandbox, until};

pub struct Cluster {
    pub controller: Option<Running>,
    _others: Vec<Running>,
}

impl Cluster {
    /// Slurm's commands in this sandbox then mean this cluster. Each call is noted in `~/calls`.
    pub fn start(sandbox: &Sandbox, more: &str) -> Self {
        let (home, user, host) =
            (sandbox.home.display(), sandbox.sh("id -un"), sandbox.sh("hostname -s"));
        let config = format!(
            "ClusterName=test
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
            KillWait=2
            StateSaveLocation={home}/slurm/state
            SlurmdSpoolDir={home}/slurm/spool
            SlurmctldPidFile={home}/slurm/controller.pid
            SlurmdPidFile={home}/slurm/node.pid
            {more}
            NodeName=node1 NodeHostname={host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=1000
            PartitionName=main Nodes=node1 Default=YES State=UP\n",
            free_port(),
            free_port()
        );
        let config =
            sandbox.write("../slurm/slurm.conf", config.replace("    ", "")).display().to_string();
        for program in ["sbatch", "squeue", "scancel", "scontrol", "sacct", "sinfo"] {
            let script = format!(
                r#"echo {program} >> {home}/calls; SLURM_CONF={config} exec /usr/bin/{program} "$@""#
            );
            sandbox.script(&format!("../shims/{program}"), &script);
        }
        sandbox.sh("mkdir ~/slurm/{state,spool}");
        let node = daemon(sandbox, "slurmd -N node1");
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
        let database = format!(
            "exec /usr/sbin/mariadbd --no-defaults --user={user} --datadir={home}/slurm/db \
             --socket={home}/slurm/db.sock --bind-address=127.0.0.1 --port={database_port} \
             --skip-grant-tables --innodb-log-file-size=8M 2>>~/slurm/log"
        );
        let listens = |what, port| until(what, || TcpStream::connect(("127.0.0.1", port)).is_ok());
        let database = sandbox.command("bash").args(["-c", &database]).start();
        listens("the database listens", database_port);
        let accounts = daemon(sandbox, "slurmdbd");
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

    pub fn start_controller(sandbox: &Sandbox) -> Running {
        daemon(sandbox, "slurmctld")
    }
}

fn daemon(sandbox: &Sandbox, command: &str) -> Running {
    let script =
        format!("SLURM_CONF=~/slurm/slurm.conf exec /usr/sbin/{command} -D 2>>~/slurm/log");
    sandbox.command("bash").args(["-c", &script]).start()
}
