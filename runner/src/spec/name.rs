//! The stem that a run's files share.

use std::fmt;
use std::hash::{BuildHasher, RandomState};

use chrono::NaiveDateTime;
use formats::Size;
use formats::size::GIB;
use serde_json::{Map, Value};

/// The settings that name a run, spelled as the original spells them.
#[derive(Clone, Debug, Default)]
pub struct Name {
    parts: Vec<String>,
    /// The parts that no flag records, for `.params`.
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

    /// Adds the starting time and a unique id.
    pub(super) fn stem(&self, start: NaiveDateTime) -> String {
        let run_id = RandomState::new().hash_one(start) >> 32;
        format!("{self}-{}-{run_id:08x}", start.format("%Y-%m-%d-%H-%M-%S"))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.parts.join("-"))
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
        let stem = || name.stem(NaiveDateTime::default());
        let expected =
            "workload_bmk_-app_Memcached_-vm_size1024-cores8-size1536M-1970-01-01-00-00-00";
        assert_eq!(stem().rsplit_once('-').unwrap().0, expected);
        assert_ne!(stem(), stem());
    }
}
