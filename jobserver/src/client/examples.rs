//! The examples that end each `--help`.

pub const EXAMPLES: &str = r#"
    j machine setup -m lab:a -m lab:b -c small 'setup00000 {MACHINE} sim'
    j job matrix add small 'exp00000 {MACHINE} sim {SIZE} 1 -z' results SIZE=4,8 -x 2
    j job ls --running
    j job wait last --timeout 10h
    j job stat --id 2 --only_done --csv --vars --results_path out
    j completions ~/.local/share/bash-completion/completions --bash
    j job add small 'exp00000 {MACHINE} sim 64 1 -m' results --retry
    j job clone 7 -x 3
    j job cpresults figures 2
    j job fetch 7
    j job hold 7 8
    j job log last -f
    j job matrix ls 2
    j job restart 7
    j job rm 7
    j job settimeout 90 7
    j job tag ls 9
    j job tag new
    j job tag set 7 8 9
    j job tag unset 7
    j job unhold 7 8
    j machine add rack7:22 big
    j machine ls --json
    j machine mv big -c big-broken
    j machine rm -m rack7:22
    j ping
    j var ls
    j var set USER ann
    j watch
"#;

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn every_command_has_an_example_that_parses() {
        let command = crate::client::cli::Cli::command();
        assert_eq!(help::faults(&command, super::EXAMPLES), [""; 0]);
    }
}
