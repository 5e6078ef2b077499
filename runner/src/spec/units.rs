//! The units that `.params` records settings in. Each module is for serde's `with`, on a value or
//! on an option of one.

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize};

/// Reads a number or null, and gives what `convert` makes of it as a `T`.
fn convert<'de, D, T, V, E>(from: D, convert: impl Fn(f64) -> Result<V, E>) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: DeserializeOwned,
    V: Serialize,
    E: std::fmt::Display,
{
    let value = Option::<f64>::deserialize(from)?.map(convert).transpose();
    let value = value.map_err(Error::custom)?;
    serde_json::from_value(serde_json::json!(value)).map_err(Error::custom)
}

pub mod gib {
    use formats::Size;
    use formats::size::GIB;
    use serde::de::DeserializeOwned;
    use serde::{Deserializer, Serializer};

    pub fn serialize<S: Serializer>(
        size: &(impl Into<Option<Size>> + Copy),
        to: S,
    ) -> Result<S::Ok, S::Error> {
        match (*size).into().map(Size::bytes) {
            None => to.serialize_none(),
            Some(bytes) if bytes.is_multiple_of(GIB) => to.serialize_u64(bytes / GIB),
            Some(bytes) => to.serialize_f64(bytes as f64 / GIB as f64),
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>, T: DeserializeOwned>(
        from: D,
    ) -> Result<T, D::Error> {
        super::convert(from, |gib| gib.to_string().parse::<Size>())
    }
}

pub mod seconds {
    use std::time::Duration;

    use serde::de::DeserializeOwned;
    use serde::{Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(
        time: &(impl Into<Option<Duration>> + Copy),
        to: S,
    ) -> Result<S::Ok, S::Error> {
        (*time).into().map(|time| time.as_secs_f64()).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>, T: DeserializeOwned>(
        from: D,
    ) -> Result<T, D::Error> {
        super::convert(from, Duration::try_from_secs_f64)
    }
}
