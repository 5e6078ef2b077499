//! How a guest's boot differs from a real server's. `docs/guest.md` gives the reason for each.

use formats::kernel::{parameter_name, parameters};

use super::hardware::Hardware;
use crate::host::probe::Facts;
use crate::plan::GuestPlan;

pub fn kernel_command_line(plan: &GuestPlan, host: &Facts) -> String {
    let huge_pages = if plan.huge_pages { "always" } else { "never" };
    let mut line = format!(
        "console=ttyS0 quiet panic=-1 tsc=reliable tsc_early_khz={} pmtmr=0 no_timer_check \
         nopvspin init_on_alloc=0 transparent_hugepage={huge_pages}",
        host.tsc_khz
    );
    let vm = &plan.vm;
    // Backends are nodes only because QEMU has no other way to join them.
    if plan.backends.len() - vm.dimms.len() > 1 && vm.nodes.is_empty() {
        line += " numa=off";
    }
    if !host.xsave {
        line += " noxsave";
    }
    if host.clock.is_emulated() {
        line += " pci=lastbus=0";
    }
    // A debugger's symbols must be where the image says.
    if vm.gdb_port.is_some() || vm.keep.is_some() {
        line += " nokaslr";
    }
    plan.kernel
        .args
        .iter()
        .fold(line, |line, arg| line + " " + arg)
}

/// The arguments on `command_line` that the user has neither added nor overridden, then all that
/// is switched off in the machine.
pub fn list(command_line: &str, appended: &str, hardware: &Hardware) -> Vec<String> {
    let appended = parameters(appended);
    let mut departures = parameters(command_line);
    departures.retain(|ours| {
        !appended
            .iter()
            .any(|it| parameter_name(it) == parameter_name(ours))
    });
    let options = hardware
        .options
        .iter()
        .filter(|(flag, _)| flag == "-machine" || flag == "-cpu");
    let features = options.flat_map(|(_, value)| value.split(','));
    let absent = features.filter(|feature| feature.starts_with('-') || feature.ends_with("=off"));
    departures.extend(absent.map(String::from));
    departures
}

#[cfg(test)]
mod tests {
    use formats::summary::Clock;

    use super::*;
    use crate::plan::tests::{guest_plan, job};

    #[test]
    fn the_manual_explains_every_departure() {
        let host = Facts {
            clock: Clock::Emulated,
            xsave: false,
            cmpxchg16b: false,
            phys_bits: 39,
            ..Facts::example(64)
        };
        let mut plan = guest_plan(&job("9T"), &host);
        plan.vm.gdb_port = Some(1234);
        plan.kernel.args = vec!["init_on_alloc=1".into()];
        let command_line = kernel_command_line(&plan, &host);
        let departures = list(
            &command_line,
            "init_on_alloc=1",
            &Hardware::new(&plan, &host),
        );
        assert!(departures.iter().all(|it| !it.starts_with("init_on_alloc")));
        assert!(departures.contains(&"noxsave".into()));

        let page = include_str!("../../../../docs/guest.md");
        for departure in departures {
            assert!(
                page.contains(&format!("`{}", parameter_name(&departure))),
                "{departure}"
            );
        }
    }
}
