//! Putting a series' hooks and new files together again, as patches for `git am` or a mailing list.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::series::{END_OF_MESSAGE, Series};
use crate::workstation::tool::{Tool, command};

/// Writes the patches of the series in `kernel-patches/<name>` into `dir`, and returns their paths.
pub fn export(name: &str, dir: &Path) -> Result<Vec<PathBuf>> {
    let Series { patches, mut files } = Series::embedded(name)?;
    fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))?;
    let mut paths = Vec::new();
    for patch in patches {
        let mut diff = patch.hooks;
        for file in &patch.files {
            let missing = || format!("{name}/series names {file}, which {name}/files lacks");
            diff += &creation(file, files.remove(file).with_context(missing)?);
        }
        let path = std::path::absolute(dir.join(patch.name))?;
        fs::write(&path, &diff)?;
        // Inside a repository, git would leave out the paths that lie above its working folder.
        let summary = command("git")
            .args(["-C", "/", "apply", "--stat", "--summary"])
            .arg(&path)
            .run()?;
        let message = patch.message;
        fs::write(&path, format!("{message}{END_OF_MESSAGE}{summary}\n{diff}"))?;
        paths.push(path);
    }
    ensure!(
        files.is_empty(),
        "list {:?} under a patch in {name}/series",
        files.keys()
    );
    Ok(paths)
}

fn creation(path: &str, text: &str) -> String {
    let mut diff = format!(
        "diff --git a/{path} b/{path}\nnew file mode 100644\n--- /dev/null\n+++ b/{path}\n@@ -0,0 +1,{} @@\n",
        text.lines().count()
    );
    diff.extend(text.lines().flat_map(|line| ["+", line, "\n"]));
    diff
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exported_patches_create_every_file_as_it_is() {
        for name in crate::kernel::series_names() {
            let dir = tempfile::tempdir().unwrap();
            let Series { files, .. } = Series::embedded(name).unwrap();
            let mut git = command("git");
            git.current_dir(&dir).arg("apply");
            git.args(files.keys().map(|file| format!("--include={file}")));
            git.args(export(name, dir.path()).unwrap()).run().unwrap();
            assert!(!files.is_empty());
            for (file, text) in files {
                assert_eq!(fs::read_to_string(dir.path().join(file)).unwrap(), text);
            }
        }
    }
}
