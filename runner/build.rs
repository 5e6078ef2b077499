//! Builds the static programs that travel inside the runner.

use std::env;
use std::path::PathBuf;
use std::process::Command;

/// Hosts and guests are x86-64 Linux, whatever the workstation is.
const TARGET: &str = "x86_64-unknown-linux-gnu";
const PROFILE: &str = "static";

fn main() {
    for input in ["experiments", "kernel-patches", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed=../{input}");
    }

    name_commit();

    // OUT_DIR is target/PROFILE/build/PACKAGE/out. One folder beside the profiles serves them
    // all, and has a lock of its own.
    let out_dir = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let target_dir = out_dir
        .ancestors()
        .nth(4)
        .expect("OUT_DIR is deep")
        .join("programs");

    let status = Command::new(env::var_os("CARGO").expect("cargo sets CARGO"))
        .args(["build", "--package", "agent", "--package", "supervisor"])
        .args(["--profile", PROFILE, "--target", TARGET, "--target-dir"])
        .arg(&target_dir)
        .env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+crt-static")
        // Under clippy, these would make cargo build everything again.
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env_remove("CLIPPY_ARGS")
        .status()
        .expect("cannot run cargo");
    assert!(
        status.success(),
        "cannot build the agent and the supervisor"
    );

    let programs = target_dir.join(TARGET).join(PROFILE);
    println!("cargo::rustc-env=PROGRAMS_DIR={}", programs.display());
}

/// Gives the runner its commit, for `.params`. A source archive has none.
fn name_commit() {
    let git = |args: &[&str]| {
        let output = Command::new("git").args(args).output().ok()?;
        let answer = String::from_utf8(output.stdout).ok()?;
        output.status.success().then(|| answer.trim().to_owned())
    };
    // An archive may have been unpacked inside another project's repository.
    if git(&["ls-files", "--error-unmatch", "build.rs"]).is_none() {
        return;
    }
    let log = git(&["rev-parse", "--git-path", "logs/HEAD"]);
    for input in log.iter().map(String::as_str).chain(["src"]) {
        println!("cargo::rerun-if-changed={input}");
    }
    if let Some(commit) = git(&["describe", "--always", "--dirty", "--abbrev=12"]) {
        println!("cargo::rustc-env=COMMIT={commit}");
    }
}
