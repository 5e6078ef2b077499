//! The runner's modules have no cycles: each uses only those that `lib.rs` lists after it.

use std::fs;
use std::path::Path;

use regex::Regex;
use walkdir::WalkDir;

#[test]
fn each_module_uses_only_those_below_it() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let lib = fs::read_to_string(src.join("lib.rs")).unwrap();
    let declaration = Regex::new(r"mod (\w+);").unwrap();
    let modules: Vec<String> = declaration
        .captures_iter(&lib)
        .map(|it| it[1].into())
        .collect();
    let path = Regex::new(r"crate::(\w+|\{[^}]*)").unwrap();
    for (index, module) in modules.iter().enumerate() {
        let files = WalkDir::new(src.join(module))
            .into_iter()
            .chain(WalkDir::new(src.join(module).with_extension("rs")));
        for file in files.flatten().filter(|it| it.file_type().is_file()) {
            let text = fs::read_to_string(file.path()).unwrap();
            for found in path.captures_iter(&text) {
                let mut names = found[1].split(['{', ',']).map(str::trim);
                let above = names.find(|name| modules[..index].iter().any(|it| it == name));
                assert_eq!(above, None, "{}", file.path().display());
            }
        }
    }
}
