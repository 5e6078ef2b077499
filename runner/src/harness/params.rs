//! A run's settings as they appear in `.params` and in the names of its files.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use chrono::NaiveDateTime;
use formats::Size;
use formats::size::GIB;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

use super::Options;

/// For `serialize_with`: the original records sizes in GiB.
pub fn in_gib<S: Serializer>(
    size: &(impl Into<Option<Size>> + Copy),
    to: S,
) -> Result<S::Ok, S::Error> {
    match (*size).into().map(Size::bytes) {
        None => to.serialize_none(),
        Some(bytes) if bytes.is_multiple_of(GIB) => to.serialize_u64(bytes / GIB),
        Some(bytes) => to.serialize_f64(bytes as f64 / GIB as f64),
    }
}

pub fn in_seconds<S: Serializer>(
    time: &(impl Into<Option<Duration>> + Copy),
    to: S,
) -> Result<S::Ok, S::Error> {
    (*time).into().map(|time| time.as_secs_f64()).serialize(to)
}

/// The settings that name a run, spelled as the original spells them.
#[derive(Clone, Debug, Default)]
pub struct Name {
    parts: Vec<String>,
    /// Those that no flag records.
    pub(super) labels: Map<String, Value>,
}

impl Name {
    pub fn workload(workload: &str) -> Self {
        Self::default().label("workload", workload)
    }

    pub fn label(mut self, key: &str, text: &str) -> Self {
        self.labels.insert(key.into(), text.into());
        self.part(key, Some(format!("_{text}_")))
    }

    /// Whole GiB go bare. Others keep their unit, since a point would start the extension.
    pub fn size(self, key: &str, size: Option<Size>) -> Self {
        let spell = |size: Size| match size.bytes() {
            bytes if bytes.is_multiple_of(GIB) => (bytes / GIB).to_string(),
            _ => size.to_string(),
        };
        self.part(key, size.map(spell))
    }

    pub fn part(mut self, key: &str, value: Option<impl ToString>) -> Self {
        self.parts
            .extend(value.map(|value| key.to_owned() + &value.to_string()));
        self
    }

    pub fn switch(self, key: &str, on: bool) -> Self {
        self.part(key, on.then_some(true))
    }

    pub(super) fn stem(self, options: &Options, start: NaiveDateTime) -> String {
        let name = self
            .switch("stock", options.memory.stock)
            .switch("roomy", options.memory.roomy)
            .switch("disable_zswap", options.memory.disable_zswap)
            .switch("multicore_offsetting", options.clock.multicore_offsetting)
            .part("zerosim_drift_threshold", options.clock.drift_thresh)
            .part("zerosim_delay", options.clock.delay);
        let run_id = RandomState::new().hash_one(start) >> 32;
        let start = start.format("%Y-%m-%d-%H-%M-%S");
        format!("{}-{start}-{run_id:08x}", name.parts.join("-"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stems_follow_the_original_and_never_repeat() {
        let name = (Name::workload("bmk").label("app", "Memcached"))
            .size("vm_size", Some(Size::gib(1024)))
            .part("cores", Some(8))
            .size("size", Some(Size::mib(1536)));
        let stem = || {
            name.clone()
                .stem(&Options::plain("results".into()), NaiveDateTime::default())
        };
        let expected =
            "workload_bmk_-app_Memcached_-vm_size1024-cores8-size1536M-1970-01-01-00-00-00";
        assert_eq!(stem().rsplit_once('-').unwrap().0, expected);
        assert_ne!(stem(), stem());
    }
}
