//! A run with no guest is a reference only for guests that booted the same kernel.

use std::collections::BTreeSet;

use formats::summary::Summary;
use itertools::{Itertools, chain};

use crate::Run;

/// The releases of Linux that some runs' workloads ran on.
#[derive(Debug, Default)]
pub(crate) struct Kernels {
    on_hosts: BTreeSet<String>,
    in_guests: BTreeSet<String>,
}

/// The reasons to distrust a comparison of these runs: their own marks, and any that they earn together.
pub fn marks<'a>(runs: impl IntoIterator<Item = &'a Run> + Clone) -> BTreeSet<String> {
    let own = runs.clone().into_iter().flat_map(Run::marks).cloned();
    chain(own, Kernels::of(runs).mark()).collect()
}

impl Kernels {
    pub fn of<'a>(runs: impl IntoIterator<Item = &'a Run>) -> Self {
        let mut kernels = Self::default();
        let summaries = runs.into_iter().filter_map(|run| run.summary.as_ref());
        summaries.for_each(|summary| kernels.note(summary));
        kernels
    }

    pub fn note(&mut self, summary: &Summary) {
        let (releases, release) = match summary.guest_bytes {
            0 => (&mut self.on_hosts, &summary.machine.host_kernel),
            _ => (&mut self.in_guests, &summary.machine.guest_kernel),
        };
        // A guest that never booted has none.
        if !release.is_empty() {
            releases.insert(release.clone());
        }
    }

    pub fn mark(&self) -> Option<String> {
        let (hosts, guests) = (&self.on_hosts, &self.in_guests);
        (!hosts.is_empty() && !guests.is_empty() && hosts != guests).then(|| {
            let [hosts, guests] = [hosts, guests].map(|it| it.iter().join(" and "));
            format!("kernels differ: {guests} in the guest, {hosts} with no guest")
        })
    }
}
