//! A real Slurm on loopback, without accounting.

use std::fs::{self, File, Permissions};
use std::net::{TcpListener, ToSocketAddrs};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command};
use std::{env, thread};

use tempfile::TempDir;

use crate::server::{Server, eventually};

const NEEDS: &str = "these tests need the packages munge, slurmctld, slurmd and slurm-client";

pub struct Cluster {
    dir: TempDir,
    daemons: Vec<Child>,
}

impl Cluster {
    /// The nodes are n1, n2 and so on. All are in partition `c`; `closed` starts no job.
    pub fn start(nodes: usize, settings: &str) -> Self {
        let host = rustix::system::uname()
            .nodename()
            .to_str()
            .unwrap()
            .to_owned();
        let mut addresses = (&*host, 0).to_socket_addrs().unwrap();
        assert!(
            addresses.all(|address| address.ip().is_loopback()),
            "Slurm listens at the address of {host}, which these tests need to be on loopback"
        );
        let host = host.split('.').next().unwrap();
        let user = Command::new("id").arg("-un").output().unwrap().stdout;
        let user = str::from_utf8(&user).unwrap().trim();

        let mut cluster = Self {
            dir: TempDir::new().unwrap(),
            daemons: Vec::new(),
        };
        let dir = cluster.dir.path().display().to_string();
        let ports: Vec<_> = (0..=nodes)
            .map(|_| TcpListener::bind((host, 0)).unwrap())
            .collect();
        let ports: Vec<_> = ports
            .into_iter()
            .map(|socket| socket.local_addr().unwrap().port())
            .collect();
        let node = |n| {
            format!(
                "NodeName=n{n} NodeHostname={host} Port={} CPUs=2\n",
                ports[n]
            )
        };
        let conf = format!(
            "ClusterName=test\nSlurmctldHost={host}\nSlurmctldPort={port}\n\
             CommunicationParameters=NoCtldInAddrAny,NoInAddrAny\n\
             SlurmUser={user}\nSlurmdUser={user}\nAuthInfo=socket={dir}/munge\n\
             StateSaveLocation={dir}\nSlurmdSpoolDir={dir}/%n\n\
             SlurmctldPidFile={dir}/slurmctld.pid\nSlurmdPidFile={dir}/%n.pid\n\
             ProctrackType=proctrack/linuxproc\nMailProg=/bin/true\nKillWait=5\n\
             SelectType=select/cons_tres\nSelectTypeParameters=CR_CPU\n\
             SlurmdParameters=config_overrides\nReturnToService=2\nMessageTimeout=30\n\
             SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1\n\
             {nodes}PartitionName=c Nodes=ALL Default=YES\n\
             PartitionName=closed Nodes=ALL State=DOWN\n{settings}\n",
            port = ports[0],
            nodes = (1..=nodes).map(node).collect::<String>(),
        );
        fs::write(format!("{dir}/slurm.conf"), conf).unwrap();

        // munged wants its socket within everyone's reach. Its key is no use elsewhere.
        fs::set_permissions(&dir, Permissions::from_mode(0o755)).unwrap();
        cluster.ask(&format!("/usr/sbin/mungekey --keyfile {dir}/key"));
        cluster.spawn(&format!(
            "munged --foreground --socket {dir}/munge --key-file {dir}/key \
             --pid-file {dir}/munged.pid --seed-file {dir}/seed"
        ));
        eventually("munged", || cluster.dir.path().join("munged.pid").exists());
        cluster.spawn("slurmctld -D");
        for node in 1..=nodes {
            cluster.spawn(&format!("slurmd -D -N n{node}"));
        }
        let idle = || {
            cluster
                .command("sinfo -h -p c -t idle -o %D%T")
                .output()
                .unwrap()
                .stdout
        };
        eventually("idle nodes", || {
            idle() == format!("{nodes}idle\n").as_bytes()
        });
        cluster
    }

    fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = Command::new(words.next().unwrap());
        command.args(words).current_dir(&self.dir);
        command.env("SLURM_CONF", self.dir.path().join("slurm.conf"));
        command
    }

    fn spawn(&mut self, line: &str) {
        let log = self.dir.path().join("daemons.log");
        let log = File::options().create(true).append(true).open(log).unwrap();
        let mut daemon = self.command(&format!("/usr/sbin/{line}"));
        daemon.stdout(log.try_clone().unwrap()).stderr(log);
        self.daemons.push(daemon.spawn().expect(NEEDS));
    }

    #[track_caller]
    pub fn ask(&self, line: &str) -> String {
        let output = self.command(line).output().expect(NEEDS);
        assert!(output.status.success(), "{line}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn refuses(&self, line: &str) -> bool {
        !self.command(line).output().expect(NEEDS).status.success()
    }

    /// Not yet started. Scripts in its folder take the place of Slurm's commands.
    pub fn server(&self, flags: &str) -> Server {
        let mut server = Server::new(&format!("--executor slurm --slurm_interval 0.3 {flags}"));
        let path = format!(
            "{}:{}",
            server.dir.path().display(),
            env::var("PATH").unwrap()
        );
        let conf = self.dir.path().join("slurm.conf");
        server.env = vec![("PATH", path.into()), ("SLURM_CONF", conf.into())];
        server
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // A job that ends after its slurmd keeps calling it for an hour.
        if self.daemons.len() > 2 {
            let _ = self.command("scancel --partition=c,closed").output();
            let jobs = || {
                self.command("squeue -h")
                    .output()
                    .map(|output| output.stdout)
            };
            let _ = (0..100).find(|_| {
                thread::sleep(std::time::Duration::from_millis(200));
                jobs().unwrap_or_default().is_empty()
            });
        }
        for daemon in self.daemons.iter_mut().rev() {
            let _ = daemon.kill();
            let _ = daemon.wait();
        }
        if thread::panicking() {
            let log = fs::read_to_string(self.dir.path().join("daemons.log"));
            eprintln!("{}", log.unwrap_or_default());
        }
    }
}
