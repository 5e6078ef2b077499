//! The remote layer against a real sshd on loopback.

use std::fs;
use std::net::TcpListener;
use std::ops::ControlFlow;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::Duration;

use runner::remote::{Clock, Cmd, Endpoint, Host, Proxy, Shell, Unreachable};
use runner::{error, wait};
use tempfile::TempDir;

/// Serves one connection with `sshd -i`, which ends when the client leaves.
struct Server {
    dir: TempDir,
    endpoint: Endpoint,
}

impl Server {
    fn start() -> Self {
        let dir = TempDir::new().unwrap();
        let path = |name| dir.path().join(name);
        for (name, algorithm) in [
            ("client", "ed25519"),
            ("stranger", "ed25519"),
            ("host", "ed25519"),
            ("other_host", "ecdsa"),
        ] {
            let mut keygen = Command::new("ssh-keygen");
            keygen.args(["-q", "-N", "", "-t", algorithm, "-f"]);
            assert!(keygen.arg(path(name)).status().unwrap().success());
        }
        let settings = format!(
            "HostKey {0}/host\nHostKey {0}/other_host\nAuthorizedKeysFile {0}/client.pub\n\
             StrictModes no\nSetEnv HOME={0}\n",
            dir.path().display()
        );
        fs::write(path("sshd_config"), settings).unwrap();
        if rustix::process::geteuid().is_root() {
            fs::create_dir_all("/run/sshd").unwrap();
        }

        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let user = Command::new("id").arg("-un").output().unwrap().stdout;
        let endpoint = Endpoint {
            user: String::from_utf8(user).unwrap().trim().into(),
            key_files: vec![path("stranger"), path("client")],
            known_hosts_files: vec![path("known_hosts")],
            ..endpoint_of(&listener)
        };
        let settings = path("sshd_config");
        thread::spawn(move || serve(&listener, &settings));
        let server = Self { dir, endpoint };
        server.trust(&[("", "host.pub")]);
        server
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn trust(&self, keys: &[(&str, &str)]) {
        let mut lines = String::from("an odd line\n");
        for (marker, file) in keys {
            let key = fs::read_to_string(self.path(file)).unwrap();
            lines += &format!("{marker}test {key}");
        }
        fs::write(self.path("known_hosts"), lines).unwrap();
    }

    fn connect(&self) -> Host {
        Host::connect(self.endpoint.clone()).unwrap()
    }

    /// Runs shell in the server's folder.
    fn shell(&self, script: &str) {
        let mut shell = Command::new("sh");
        let shell = shell.args(["-euc", script]).current_dir(&self.dir);
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }

    /// Logs in by these lines of `ssh_config`, to an sshd with these more. `@/` is the folder.
    fn log_in(&self, client: &str, server: &str) -> Result<Host, String> {
        let (here, user) = (
            format!("{}/", self.dir.path().display()),
            &self.endpoint.user,
        );
        let usual = fs::read_to_string(self.path("sshd_config")).unwrap();
        let server = format!("{server}\n{usual}");
        let client = format!(
            "{client}\nUser {user}\nUserKnownHostsFile @/known_hosts\nIdentityAgent none\n\
             ProxyCommand /usr/sbin/sshd -i -f @/server_config\n"
        );
        for (name, text) in [("server_config", server), ("client_config", client)] {
            fs::write(self.path(name), text.replace("@/", &here)).unwrap();
        }
        let mut ssh = Command::new("ssh");
        ssh.arg("-GF").arg(self.path("client_config")).arg("test");
        let settings = String::from_utf8(ssh.output().unwrap().stdout).unwrap();
        let endpoint = Endpoint::from_settings("test", user, &settings).unwrap();
        Host::connect(endpoint).map_err(|error| {
            assert!(!error.is::<Unreachable>(), "{error:#}");
            format!("{error:#}")
        })
    }

    fn refusal(&self) -> String {
        let error = Host::connect(self.endpoint.clone()).err().unwrap();
        assert!(!error.is::<Unreachable>(), "{error:#}");
        error.to_string()
    }
}

struct Agent(Child);

impl Agent {
    fn start(socket: &Path) -> Self {
        let mut agent = Command::new("ssh-agent");
        let agent = Self(
            agent
                .arg("-Da")
                .arg(socket)
                .stdout(Stdio::null())
                .spawn()
                .unwrap(),
        );
        let look = || Ok(socket.metadata().map_err(anyhow::Error::from).into());
        wait::until("the agent", Duration::from_secs(30), look).unwrap();
        agent
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

fn serve(listener: &TcpListener, settings: &Path) {
    let socket = OwnedFd::from(listener.accept().unwrap().0);
    Command::new("/usr/sbin/sshd")
        .args(["-i", "-e", "-f"])
        .arg(settings)
        .stdin(socket.try_clone().unwrap())
        .stdout(socket)
        .stderr(Stdio::null())
        .status()
        .expect("these tests need the openssh-server package");
}

fn endpoint_of(listener: &TcpListener) -> Endpoint {
    Endpoint {
        name: "test".into(),
        address: "127.0.0.1".into(),
        port: listener.local_addr().unwrap().port(),
        user: "nobody".into(),
        proxy: None,
        use_agent: false,
        key_files: Vec::new(),
        known_hosts_files: Vec::new(),
        host_key_alias: Some("test".into()),
        clock: Clock::Hardware,
        options: Default::default(),
    }
}

#[test]
fn a_proxy_carries_the_connection() {
    let server = Server::start();
    let settings = server.path("sshd_config");
    let line = format!(
        "/usr/sbin/sshd -i -f {} -oSetEnv=VIA=%h:%p%%",
        settings.display()
    );
    let endpoint = Endpoint {
        proxy: Some(Proxy::Command(line)),
        ..server.endpoint.clone()
    };
    let host = Host::connect(endpoint).unwrap();
    let via = host.run(&Cmd::new("printenv").arg("VIA")).unwrap();
    assert_eq!(via, format!("127.0.0.1:{}%\n", server.endpoint.port));
}

#[test]
fn a_banner_and_a_chatty_c_shell_change_nothing() {
    let server = Server::start();
    let settings = fs::read_to_string(server.path("sshd_config")).unwrap();
    let chatter = format!(
        "Banner {}\nForceCommand echo hello; echo there >&2; tcsh -fc \"$SSH_ORIGINAL_COMMAND\"\n",
        server.path("host.pub").display()
    );
    let chatty = server.path("chatty_config");
    fs::write(&chatty, settings + &chatter).unwrap();
    let endpoint = Endpoint {
        proxy: Some(Proxy::Command(format!(
            "/usr/sbin/sshd -i -f {}",
            chatty.display()
        ))),
        ..server.endpoint.clone()
    };
    let host = Host::connect(endpoint).unwrap();
    let echo = Cmd::script(r#"cat; printf %s "$1""#).arg("a!b\n\\'");
    assert_eq!(host.run(&echo.stdin("\x1e")).unwrap(), "\x1ea!b\n\\'");
}

#[test]
fn odd_arguments_arrive_unchanged() {
    let server = Server::start();
    let args = [
        "",
        "a b",
        "it's",
        "\"$HOME\"",
        "`id`;*",
        "\\n\n",
        "{a,b}",
        "~",
        "-é!",
    ];
    let echoed = server
        .connect()
        .run(&Cmd::new("printf").arg("%s|").args(args));
    assert_eq!(echoed.unwrap(), args.join("|") + "|");
}

#[test]
fn a_killed_command_is_no_success() {
    let server = Server::start();
    let host = server.connect();
    assert_eq!(host.output(&Cmd::script("kill -9 $$")).unwrap().status, 137);
    let error = host.output(&Cmd::script("kill -9 $PPID")).map(|o| o.status);
    assert!(!matches!(error, Ok(0)), "{error:?}");
    let error = host.run(&Cmd::script("kill -9 0")).unwrap_err();
    assert!(error.to_string().contains("cut short"), "{error:#}");
}

#[test]
fn floods_on_every_stream_do_not_deadlock() {
    let server = Server::start();
    let input = "0123456789".repeat(800_000);
    let flood = Cmd::script("head -c 8M /dev/zero >&2; tee /dev/stderr").stdin(input.clone());
    assert!(server.connect().run(&flood).unwrap() == input);
}

#[test]
fn unread_input_does_not_hide_the_cause() {
    let server = Server::start();
    let cmd = Cmd::script("echo disk full >&2; exit 7").stdin(vec![0; 8 << 20]);
    let output = server.connect().output(&cmd).unwrap();
    assert_eq!((output.status, output.stderr.trim()), (7, "disk full"));
}

#[test]
fn a_command_past_its_deadline_fails_and_the_connection_survives() {
    let server = Server::start();
    let host = server.connect();
    let slow = Cmd::new("sleep").arg("10").deadline(Duration::from_secs(2));
    let error = host.run(&slow).unwrap_err();
    assert!(error.to_string().contains("did not finish"), "{error:#}");
    assert!(!host.test(&Cmd::new("false")).unwrap());
}

#[test]
fn lines_stream_until_the_reader_has_enough() {
    let server = Server::start();
    let host = server.connect();
    let mut lines = Vec::new();
    let endless = Cmd::script("echo a; printf b; sleep 0.1; while echo c; do sleep 0.1; done");
    host.stream(&endless, |line| {
        lines.push(line.to_owned());
        Ok(match lines.len() {
            3 => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        })
    })
    .unwrap();
    assert_eq!(lines, ["a", "bc", "c"]);
    assert!(host.test(&Cmd::new("true")).unwrap());
}

#[test]
fn files_make_the_round_trip_and_a_failed_download_keeps_the_old_one() {
    let server = Server::start();
    let host = server.connect();
    let contents: Vec<_> = (0..1_000_000u32).flat_map(u32::to_le_bytes).collect();
    let (remote, local) = (server.path("new dir/a file"), server.path("copy"));
    host.write(remote.to_str().unwrap(), &contents, 0o600)
        .unwrap();
    host.download(remote.to_str().unwrap(), &local).unwrap();
    assert!(host.download("no such file", &local).is_err());
    assert!(fs::read(local).unwrap() == contents);
}

#[test]
fn a_prefix_is_no_pattern_and_finds_no_folder() {
    let server = Server::start();
    let prefix = server.path("r *.").display().to_string();
    fs::create_dir(format!("{prefix}folder")).unwrap();
    for name in ["r *.out", "r x.out", "r *.folder/deep"] {
        fs::write(server.path(name), "").unwrap();
    }
    let found = server.connect().files_starting(&prefix).unwrap();
    assert_eq!(found, [prefix + "out"]);
}

#[test]
fn a_host_known_by_any_of_its_keys_is_accepted() {
    let server = Server::start();
    server.trust(&[("", "other_host.pub")]);
    server.connect();
}

#[test]
fn doubtful_host_keys_are_refused_with_a_remedy() {
    for (keys, remedy) in [
        (&[][..], "check the fingerprint"),
        (&[("", "stranger.pub")], "ssh-keygen -f"),
        (&[("", "host.pub"), ("@revoked ", "host.pub")], "revoked"),
    ] {
        let server = Server::start();
        server.trust(keys);
        let refusal = server.refusal();
        assert!(refusal.contains(remedy), "{refusal}");
    }
}

#[test]
fn a_refused_key_names_the_remedy() {
    let mut server = Server::start();
    server.endpoint.key_files.truncate(1);
    assert!(server.refusal().contains("ssh-copy-id"));
}

#[test]
fn a_silent_peer_is_unreachable() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let error = Host::connect(endpoint_of(&listener)).err().unwrap();
    assert!(error.is::<Unreachable>(), "{error:#}");
}

const KEY: &str = "IdentityFile @/client";

#[test]
fn the_named_agent_offers_the_named_key_first_or_alone() {
    let server = Server::start();
    let _agent = Agent::start(&server.path("agent"));
    server.shell(
        "export SSH_AUTH_SOCK=agent
         for n in 1 2 3 4 5 6 7; do ssh-keygen -q -N '' -t ed25519 -f spare$n; done
         ssh-add spare? client; rm client",
    );
    for key in ["client", "client.pub"] {
        let settings = format!("IdentityAgent @/agent\nIdentityFile @/{key}");
        server.log_in(&settings, "").unwrap();
    }
    let only = "IdentityAgent @/agent\nIdentityFile @/stranger\nIdentitiesOnly yes";
    let refusal = server.log_in(only, "").err().unwrap();
    assert!(
        refusal.contains("refused") && !refusal.contains("(agent)"),
        "{refusal}"
    );
}

#[test]
fn a_key_is_found_through_tokens() {
    let server = Server::start();
    server.shell("mv client test-22%");
    server.log_in("IdentityFile @/%h-%p%%", "").unwrap();
}

#[test]
fn a_certificate_is_offered_with_its_key() {
    for algorithm in ["ed25519", "ecdsa", "rsa"] {
        let server = Server::start();
        let (key, authority) = ("IdentityFile @/key", "TrustedUserCAKeys @/stranger.pub");
        server.shell(&format!("ssh-keygen -q -N '' -t {algorithm} -f key"));
        assert!(server.log_in(key, authority).is_err());
        server.shell(r#"ssh-keygen -s stranger -I me -n "$(id -un)" key.pub"#);
        server.log_in(key, authority).expect(algorithm);
        server.shell("mv key-cert.pub signed");
        let named = format!("{key}\nCertificateFile @/signed");
        server.log_in(&named, authority).expect(algorithm);
    }
}

#[test]
fn a_command_may_know_the_host() {
    let server = Server::start();
    server.shell("mv known_hosts test.keys");
    let settings = format!("{KEY}\nKnownHostsCommand /bin/cat @/%H.keys");
    server.log_in(&settings, "").unwrap();
    server.shell(r#"echo "test $(cat stranger.pub)" > test.keys"#);
    let refusal = server.log_in(&settings, "").err().unwrap();
    assert!(refusal.contains("has changed"), "{refusal}");
}

#[test]
fn a_host_goes_unchecked_only_if_ssh_neither_checks_nor_stores_it() {
    let server = Server::start();
    server.trust(&[]);
    let (forget, trust) = ("UserKnownHostsFile /dev/null", "StrictHostKeyChecking no");
    server
        .log_in(&format!("{KEY}\n{forget}\n{trust}"), "")
        .unwrap();
    for (setting, words) in [(forget, "UserKnownHostsFile"), (trust, "not known")] {
        let refusal = server
            .log_in(&format!("{KEY}\n{setting}"), "")
            .err()
            .unwrap();
        assert!(refusal.contains(words), "{refusal}");
    }
}

#[test]
fn the_advice_about_a_host_certificate_works() {
    let server = Server::start();
    server.shell("ssh-keygen -h -s stranger -I host -n test host.pub");
    server.trust(&[("@cert-authority ", "stranger.pub")]);
    let log_in = || server.log_in(KEY, "HostCertificate @/host-cert.pub");
    let refusal = log_in().err().unwrap();
    assert!(refusal.contains("@cert-authority"), "{refusal}");
    let advice = refusal
        .split('`')
        .nth(1)
        .unwrap()
        .strip_prefix("ssh")
        .unwrap();
    server.shell(&format!(
        "ssh -F client_config -o StrictHostKeyChecking=accept-new {advice} true"
    ));
    log_in().unwrap();
}

#[test]
fn a_way_in_that_the_runner_lacks_is_named() {
    let server = Server::start();
    let shared = "IdentityFile @/stranger\nControlPath @/master";
    for (client, sshd, words) in [
        (
            KEY,
            "AuthenticationMethods publickey,password",
            "second factor: password",
        ),
        (
            KEY,
            "PubkeyAuthentication no",
            "accepts no key, only password",
        ),
        (shared, "", "does not support ControlMaster"),
    ] {
        let refusal = server.log_in(client, sshd).err().unwrap();
        assert!(refusal.contains(words), "{refusal}");
    }
}

/// A signal runs no destructor, so whatever has a name during a download would stay.
#[test]
fn a_download_has_no_name_until_it_is_whole() {
    let server = Server::start();
    server.shell("mkfifo slow; mkdir results");
    let (slow, results) = (server.path("slow"), server.path("results"));
    let names = || results.read_dir().unwrap().count();
    let host = server.connect();
    thread::scope(|scope| {
        let midway = scope.spawn(|| fs::File::create(&slow).map(|_open| names()));
        let download = host.download(slow.to_str().unwrap(), &results.join("out"));
        assert_eq!(midway.join().unwrap().unwrap(), 0);
        download.unwrap();
    });
    assert_eq!(names(), 1);
}

#[test]
fn a_download_blames_the_side_that_failed() {
    let server = Server::start();
    let host = server.connect();
    let status =
        |remote, local| error::exit_code(&host.download(remote, &server.path(local)).unwrap_err());
    assert_eq!(status("/etc/passwd", "no folder/copy"), 2);
    assert_eq!(status("no such file", "copy"), 3);
}
