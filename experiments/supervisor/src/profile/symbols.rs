//! The guest kernel's symbols, as its `/proc/kallsyms` gives them.

/// How far the last function of a module, or of the kernel, is taken to reach. What lies beyond is
/// a module that has gone.
const LAST_FUNCTION_BYTES: u64 = 8192;
const UNKNOWN: &str = "[unknown]";

struct Symbol<'a> {
    address: u64,
    name: &'a str,
    /// In brackets, or empty for the kernel itself.
    module: &'a str,
}

/// In the order of their addresses.
pub struct Symbols<'a>(Vec<Symbol<'a>>);

impl<'a> Symbols<'a> {
    pub fn parse(kallsyms: &'a str) -> Self {
        let parse = |line: &'a str| {
            let mut fields = line.split_ascii_whitespace();
            Some(Symbol {
                address: u64::from_str_radix(fields.next()?, 16).ok()?,
                name: fields.nth(1)?,
                module: fields.next().unwrap_or_default(),
            })
        };
        let mut symbols: Vec<_> = kallsyms.lines().filter_map(parse).collect();
        // Of several names for one address the last is used, and it should not be a section's.
        let is_section = |name: &str| name.starts_with('_') && name.contains("text");
        symbols.sort_by_key(|symbol| (symbol.address, !is_section(symbol.name)));
        Self(symbols)
    }

    pub fn address(&self, name: &str) -> Option<u64> {
        Some(self.0.iter().find(|symbol| symbol.name == name)?.address)
    }

    /// The frames for `addresses`, which are innermost first, in the opposite order.
    pub fn frames(&self, addresses: &[u64]) -> Vec<String> {
        let name = |&address| self.function(address).unwrap_or_else(|| UNKNOWN.into());
        addresses.iter().rev().map(name).collect()
    }

    fn function(&self, address: u64) -> Option<String> {
        let (below, above) = (self.0).split_at(self.0.partition_point(|it| it.address <= address));
        let symbol = below.last()?;
        let is_last = above
            .first()
            .is_none_or(|next| next.module != symbol.module);
        if is_last && address - symbol.address >= LAST_FUNCTION_BYTES {
            return None;
        }
        // A compiler's suffix, as in `f.constprop.0`, differs from one build to the next.
        let name = symbol.name.split('.').next()?;
        Some(format!("{name} {}", symbol.module).trim_end().into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_named_by_function_and_module() {
        let symbols = Symbols::parse(
            "1000 T startup\n1000 T _text\n2000 t scan.isra.0\n90000 t read\t[ext4]\n",
        );
        assert_eq!(
            symbols.frames(&[0x90010, 0x80000, 0x2fff, 0x1000, 0xfff]),
            [UNKNOWN, "startup", "scan", UNKNOWN, "read [ext4]"]
        );
    }
}
