//! From result files to what people look at.

mod cbmm_figures;
mod cbmm_tools;
mod commands;
mod figures;
mod findings;
mod marks;
mod tables;

use std::fs;

use tempfile::TempDir;

fn folder_of(files: &[(&str, &str)]) -> TempDir {
    let dir = TempDir::new().unwrap();
    for (name, text) in files {
        fs::write(dir.path().join(name), text).unwrap();
    }
    dir
}
