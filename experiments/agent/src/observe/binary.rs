//! The functions of a program or a library.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Result, ensure};
use cpp_demangle::DemangleOptions;
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSegment, ObjectSymbol, ReadCache, SymbolKind};

pub struct Binary {
    file: File,
    /// By their offsets in the file, in order.
    functions: Vec<(Range<u64>, String)>,
}

impl Binary {
    pub fn open(path: &Path) -> Result<Self> {
        ensure!(path.is_absolute() && path.is_file(), "it is not a file");
        let file = File::open(path)?;
        let functions = functions(&file).unwrap_or_default();
        Ok(Self { file, functions })
    }

    pub fn holds(&self, offset: u64, code: &[u8]) -> bool {
        let mut found = vec![0; code.len()];
        self.file.read_exact_at(&mut found, offset).is_ok() && found == code
    }

    pub fn function(&self, offset: u64) -> Option<String> {
        let after = (self.functions).partition_point(|(range, _)| range.start <= offset);
        let (range, name) = self.functions[..after].last()?;
        range.contains(&offset).then(|| demangle(name))
    }
}

fn functions(file: &File) -> Result<Vec<(Range<u64>, String)>> {
    let cache = ReadCache::new(file);
    let elf = ElfFile64::<Endianness, _>::parse(&cache)?;
    let offset_of = |address: u64| {
        elf.segments().find_map(|segment| {
            let (start, bytes) = segment.file_range();
            let within = address.checked_sub(segment.address())?;
            (within < bytes).then_some(start + within)
        })
    };
    let symbols = elf.symbols().chain(elf.dynamic_symbols());
    let mut functions: Vec<_> = symbols
        .filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.size() > 0)
        .filter_map(|symbol| {
            let start = offset_of(symbol.address())?;
            let name = String::from_utf8_lossy(symbol.name_bytes().ok()?);
            Some((start..start.saturating_add(symbol.size()), name.into()))
        })
        .collect();
    functions.sort_by_key(|(range, _): &(Range<u64>, String)| range.start);
    Ok(functions)
}

fn demangle(name: &str) -> String {
    if let Ok(rust) = rustc_demangle::try_demangle(name) {
        return format!("{rust:#}");
    }
    // The demangler would take a C function called `f` for the type `float`.
    let cpp = cpp_demangle::Symbol::new(name)
        .ok()
        .filter(|_| name.starts_with("_Z"));
    let options = DemangleOptions::new().no_params().no_return_type();
    let demangled = cpp.and_then(|symbol| symbol.demangle_with_options(&options).ok());
    demangled.unwrap_or_else(|| name.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_mangled_names_change() {
        assert_eq!(["_ZN4heap4growEm", "f"].map(demangle), ["heap::grow", "f"]);
    }
}
