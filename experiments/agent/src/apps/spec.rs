//! A benchmark of SPEC CPU 2017, from a run folder that the user's own copy has set up.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process;

use anyhow::{Result, ensure};
use formats::app::{SPEC_DIR, Spec};
use formats::program::{Program, WORK_DIR};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use super::alias;
use super::command::Command;

const CORES: usize = 4;

pub fn command(spec: &Spec, profiled: &[String]) -> Result<Command> {
    let dir = Path::new(WORK_DIR).join(SPEC_DIR);
    let mut words = first_command(&fs::read_to_string(dir.join("speccmds.cmd"))?)?;
    if spec.input.is_some() || spec.mib.is_some() {
        amend_xz(&mut words, spec, &dir)?;
    }
    let file = Path::new(&words[0]).file_name().unwrap_or_default();
    words[0] = alias(dir.join(file), &spec.benchmark)?;

    let (allowed, mut pinned) = (sched_getaffinity(None)?, CpuSet::new());
    let cores = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core));
    cores.take(CORES).for_each(|core| pinned.set(core));

    let mut benchmark = Command::new(Program::new(words), profiled);
    benchmark.adjust = Box::new(move |command| {
        (command.current_dir(&dir))
            .env("LD_LIBRARY_PATH", &dir)
            .env("OMP_NUM_THREADS", CORES.to_string());
        // SAFETY: the child only makes a system call.
        unsafe { command.pre_exec(move || Ok(sched_setaffinity(None, &pinned)?)) };
    });
    Ok(benchmark)
}

/// From a line of `specinvoke`'s: its own options and their values, the command, and redirections.
fn first_command(commands: &str) -> Result<Vec<String>> {
    let line = (commands.lines()).find(|line| line.starts_with("-o ") || line.starts_with("-i "));
    let words: Vec<_> = line.unwrap_or_default().split_whitespace().collect();
    let options = words.chunks(2).take_while(|pair| pair[0].starts_with('-'));
    let command = words.iter().skip(2 * options.count());
    let command = command.take_while(|word| ![">", "<", "2>>"].contains(word));
    let command: Vec<_> = command.map(|&word| word.into()).collect();
    ensure!(
        !command.is_empty(),
        "speccmds.cmd has no command; make the folder with `runcpu --action setup`"
    );
    Ok(command)
}

/// xz's arguments are an archive, MiB, the contents' SHA-512, bounds on the result, and levels.
fn amend_xz(words: &mut [String], spec: &Spec, dir: &Path) -> Result<()> {
    let [_, input, mib, checksum, least, most, ..] = words else {
        anyhow::bail!("speccmds.cmd's command is not xz's; leave out --spec_size and --input");
    };
    (*least, *most) = ("-1".into(), "-1".into());
    spec.mib.inspect(|size| *mib = size.to_string());
    if let Some(other) = &spec.input {
        let mut sum = process::Command::new("bash");
        sum.args(["-o", "pipefail", "-c", r#"xz -dc "$0" | sha512sum"#, other]);
        let sum = sum.current_dir(dir).output()?;
        ensure!(sum.status.success(), "cannot unpack {other}");
        *checksum = String::from_utf8(sum.stdout[..128].into())?;
        input.clone_from(other);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_lies_between_options_and_redirections() {
        let text = "-E LANG C\n-r\n-o a.out -e a.err ../run/bench in -x > a.out 2>> a.err\n";
        assert_eq!(first_command(text).unwrap(), ["../run/bench", "in", "-x"]);
        assert!(first_command("-r\n-o a.out\n").is_err());
    }
}
