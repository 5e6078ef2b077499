//! Whether the guest's kernel took what it was asked for, and whether all is well with it.

use std::collections::BTreeSet;

use anyhow::Result;
use formats::app::BALLAST;
use formats::kernel;
use formats::message::GuestState;
use formats::summary::Blame;

const MOST_KERNEL_WARNINGS: usize = 100;
/// How the kernel complains of a parameter that it knows, but whose value it will not take.
const REFUSALS: [&str; 5] = [
    "Malformed early option",
    "invalid for parameter",
    "too large for parameter",
    "Failed to set sysctl parameter",
    "cannot parse",
];
/// x86 reads these before the parser does, which then takes them for unknown.
const READ_EARLY: [&str; 14] = [
    "clearcpuid",
    "mem_encrypt",
    "no387",
    "no5lvl",
    "nofxsr",
    "nokaslr",
    "nospec_store_bypass_disable",
    "nospectre_v2",
    "noxsave",
    "noxsaveopt",
    "noxsaves",
    "spec_store_bypass_disable",
    "spectre_v2",
    "spectre_v2_user",
];
const SYSCTL_PREFIX: &str = "sysctl.";

/// Fails if a guest that has just booted does not have what its command line asked for.
/// `appended` is the part of that line that the user or the experiment added.
pub fn check_boot(state: &GuestState, command_line: &str, appended: &str) -> Result<()> {
    let refuse = |message: String| Err(Blame::Request.because(message).into());
    let is_refusal = |line: &&str| REFUSALS.iter().any(|words| line.contains(words));
    for parameter in kernel::parameters(appended) {
        let name = kernel::parameter_name(&parameter);
        let name = name.strip_prefix(SYSCTL_PREFIX).unwrap_or(name);
        let mut refusals = state.dmesg.lines().filter(is_refusal);
        if let Some(line) = refusals.find(|line| line.contains(name)) {
            return refuse(format!(
                "the guest's kernel refuses {parameter}; correct --append: {line}"
            ));
        }
    }
    let found = state.huge_pages.as_deref().unwrap_or("never");
    match kernel::huge_page_mode(command_line) {
        Some(asked) if asked != found => refuse(format!(
            "the guest's transparent huge pages are `{found}`, not `{asked}`; give its kernel \
             CONFIG_TRANSPARENT_HUGEPAGE=y, or add --disable_thp"
        )),
        _ => Ok(()),
    }
}

/// A warning for each appended parameter that the kernel has not taken.
///
/// A module's parameters show only once it is loaded, so they are judged only `at_end`.
pub fn unused_parameters(state: &GuestState, appended: &str, at_end: bool) -> Vec<String> {
    let appended = kernel::parameters(appended);
    let warning = |parameter: &String| match kernel::parameter_name(parameter) {
        name if !appended.contains(parameter) || READ_EARLY.contains(&name) => None,
        name if name.contains('.') => at_end.then_some(format!(
            "the guest's kernel may not know the parameter {parameter}: it is not under /sys/module"
        )),
        _ => Some(format!(
            "the guest's kernel does not know the parameter {parameter}, and has ignored it"
        )),
    };
    state.unused_parameters.iter().filter_map(warning).collect()
}

/// The first line of each report in `logs`, then the taint.
pub fn kernel_warnings(logs: &[&str], taint: u64) -> Vec<String> {
    let mut warnings = distinct_lines(logs, kernel::is_report, MOST_KERNEL_WARNINGS);
    if taint != 0 {
        warnings.push(format!("Tainted: {} ({taint})", kernel::taint_flags(taint)));
    }
    warnings
}

/// The first `most` lines that are wanted. One that several logs have counts once.
pub fn distinct_lines(logs: &[&str], is_wanted: fn(&str) -> bool, most: usize) -> Vec<String> {
    let mut seen = BTreeSet::new();
    let lines = logs.iter().flat_map(|log| log.lines());
    let distinct = lines.filter(|line| is_wanted(line) && seen.insert(*line));
    distinct.take(most).map(String::from).collect()
}

/// What the guest has run out of.
pub fn shortages(state: &GuestState) -> Vec<String> {
    // The ballast is there to be killed.
    let ballast = format!("({BALLAST})");
    let kill =
        (state.dmesg.lines()).find(|it| it.contains("Out of memory") && !it.contains(&ballast));
    let memory = kill
        .map(|kill| format!("the guest ran out of memory, so make it larger or use less: {kill}"));
    let room = (state.full_file_systems.iter()).map(|mount| format!("the guest's {mount} is full"));
    memory.into_iter().chain(room).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn booted(dmesg: &str, huge_pages: Option<&str>) -> GuestState {
        GuestState {
            dmesg: dmesg.into(),
            huge_pages: huge_pages.map(String::from),
            ..GuestState::default()
        }
    }

    #[test]
    fn a_setting_that_did_not_take_fails_the_boot() {
        let fails = |state: &GuestState, appended| {
            let line = format!("transparent_hugepage=always {appended}");
            check_boot(state, &line, appended).is_err()
        };
        assert!(!fails(&booted("", Some("always")), ""));
        assert!(fails(&booted("", Some("never")), ""));
        assert!(fails(&booted("", None), ""));
        assert!(!fails(&booted("", None), "transparent_hugepage=never"));

        let log = "[ 0.5] Failed to set sysctl parameter 'vm.swappiness=900': invalid value";
        assert!(fails(
            &booted(log, Some("always")),
            "sysctl.vm.swappiness=900"
        ));
        assert!(!fails(&booted(log, Some("always")), "nosmt"));
    }

    #[test]
    fn only_appended_parameters_are_warned_of() {
        let state = GuestState {
            unused_parameters: ["pmtmr=0", "nokaslr", "hugepages=512", "zswap.enabeld=1"]
                .map(String::from)
                .into(),
            ..GuestState::default()
        };
        let appended = "nokaslr hugepages=512 zswap.enabeld=1";
        let at_boot = unused_parameters(&state, appended, false);
        assert!(matches!(&at_boot[..], [one] if one.contains("hugepages=512")));
        assert!(unused_parameters(&state, appended, true)[1].contains("zswap.enabeld=1"));
    }
}
