//! Logging in as people have to: through another host, with a passphrase and a password.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::Value;

use crate::lab::Lab;

const SECRET: &str = "it's $a secret";

#[test]
#[ignore = "slow"]
fn a_guarded_account_is_enough() {
    let lab = Lab::patched();
    let dir = lab.dir.path();
    let script = |name, text: &str| {
        fs::write(dir.join(name), format!("#!/bin/sh\n{text}\n")).unwrap();
        fs::set_permissions(dir.join(name), fs::Permissions::from_mode(0o755)).unwrap();
    };
    let quoted = shlex::try_quote(SECRET).unwrap();
    let home = dir.join("0sim/labs/default");
    let state: Value = serde_json::from_slice(&fs::read(home.join("lab.json")).unwrap()).unwrap();
    fs::copy(home.join("client_key"), dir.join("locked_key")).unwrap();
    let mut lock = Command::new("ssh-keygen");
    lock.args(["-p", "-N", SECRET, "-f"])
        .arg(dir.join("locked_key"));
    assert!(lock.status().unwrap().success());

    // The lab is its own jump host.
    let (home, here, port) = (home.display(), dir.display(), &state["ssh_port"]);
    let config = format!(
        "Host gate\nPort {port}\nIdentityFile {home}/client_key\n\
         Host inner\nProxyJump gate\nIdentityFile {here}/locked_key\n\
         Host *\nHostName 127.0.0.1\nUser sim\nHostKeyAlias lab\nUserKnownHostsFile {home}/known_hosts\n"
    );
    fs::write(dir.join("ssh_config"), config).unwrap();
    script(
        "ssh",
        &format!(r#"exec /usr/bin/ssh -F '{here}/ssh_config' "$@""#),
    );
    script("askpass", &format!("echo {quoted}"));
    lab.shell(&format!(
        "echo sim:{quoted} | sudo chpasswd && sudo sed -i s/NOPASSWD:/PASSWD:/ /etc/sudoers.d/sim"
    ));

    let ended = lab.succeed("run inner sim -v 512M -- echo hello");
    assert_eq!(ended.stdout, "hello\n");
    let told = lab.succeed("run inner sim -v 512M --copy ssh_config -- cat ssh_config");
    assert!(told.stdout.starts_with("Host gate"));
    script("askpass", "echo wrong");
    lab.start("doctor inner sim").end().expect(3, "ssh-add");
    let setup = || lab.start("setup00000 lab sim").end();
    setup().expect(3, "refused sim with that password");
}

#[test]
#[ignore = "slow"]
fn another_account_cannot_read_what_a_run_was_sent() {
    let lab = Lab::patched();
    fs::write(lab.dir.path().join("private"), SECRET).unwrap();
    let mut running = lab.start("run lab sim -v 512M --copy private -- sleep 600");
    running.await_line("Preparing the guest: done");
    let archive = lab.shell("ls /var/lib/0sim/uploads/*/files.tar");
    let readable = "sudo -u nobody find /var/lib/0sim/uploads -mindepth 1 -readable; true";
    assert_eq!(lab.shell(readable), "");
    assert_eq!(lab.shell(&format!("stat -c %a {archive}")), "600\n");
    lab.succeed("cancel lab sim");
    running.end().expect(1, "cancelled");
}
