//! The user's own copy of SPEC CPU 2017, which setup is given once and later runs find.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::cache;
use super::tool::{Tool, script};
use crate::error::usage;
use crate::ui;

/// Our name for each benchmark, and SPEC's.
pub const BENCHMARKS: [(&str, &str); 3] = [
    ("mcf", "605.mcf_s"),
    ("xz", "657.xz_s"),
    ("xalancbmk", "623.xalancbmk_s"),
];

/// The programs are static and for no particular processor, since they run on another machine.
const CONFIG: &str = "\
label = 0sim
default:
    CC = gcc -std=c99
    CXX = g++ -std=c++03
    CC_VERSION_OPTION = --version
    CXX_VERSION_OPTION = --version
    OPTIMIZE = -O3 -fno-strict-aliasing
    EXTRA_PORTABILITY = -DSPEC_LP64
    EXTRA_LDFLAGS = -static
623.xalancbmk_s:
    PORTABILITY = -DSPEC_LINUX
657.xz_s:
    EXTRA_OPTIMIZE = -fopenmp -DSPEC_OPENMP
";

const INSTALL: &str = r#"
    mkdir iso
    bsdtar --extract --file "$1" --directory iso
    chmod -R u+rwx iso
    (cd iso && ./install.sh -f -d "$OLDPWD/spec")
    rm -r iso
    cd spec
    printf %s "$2" > config/0sim.cfg
    shift 2
    bash -c '. ./shrc && runcpu --config 0sim --action setup --size ref --tune base "$@"' bash "$@"
"#;

/// Makes the ISO or installed folder at `path` the copy that runs use.
pub fn adopt(path: &Path) -> Result<()> {
    let path = (path.canonicalize())
        .map_err(|error| usage(format_args!("cannot read {}: {error}", path.display())))?;
    let tree = if path.is_dir() { path } else { install(&path)? };
    let [mcf, xz, xalancbmk] = BENCHMARKS.map(|(_, name)| newest_run_folder(&tree, name));
    xalancbmk.or(xz).or(mcf).map_err(usage)?;

    let link = link()?;
    let new = link.with_extension("new");
    fs::create_dir_all(link.parent().expect("it is in a folder"))?;
    let _ = fs::remove_file(&new);
    symlink(&tree, &new)?;
    fs::rename(new, link)?;
    ui::note(format_args!("Runs will find SPEC in {}", tree.display()));
    Ok(())
}

/// The run folder of one of the [`BENCHMARKS`], by our name.
pub fn run_folder(benchmark: &str) -> Result<PathBuf> {
    let (_, name) = (BENCHMARKS.iter().find(|it| it.0 == benchmark))
        .with_context(|| format!("SPEC has no {benchmark}"))?;
    let tree = link()?.canonicalize().ok().context(
        "SPEC is not set up; run `runner setup00000 HOST USER --spec_2017 PATH`, or add --spec_dir",
    )?;
    newest_run_folder(&tree, name)
}

fn link() -> Result<PathBuf> {
    Ok(super::state_dir()?.join("spec2017"))
}

fn install(iso: &Path) -> Result<PathBuf> {
    let metadata = iso.metadata()?;
    let identity = format!("{} {} {}", iso.display(), metadata.len(), metadata.mtime());
    let key = cache::fingerprint([&identity, CONFIG, INSTALL]);
    let dir = cache::entry("programs", &key, |dir| {
        ui::step("Installing and building SPEC", |step| {
            (script(INSTALL).arg(iso).arg(CONFIG))
                .args(BENCHMARKS.map(|(_, name)| name))
                .current_dir(dir)
                .run_logged(&cache::shelf("logs")?.join("spec.log"), step)
                .context("cannot build SPEC from that file; it needs bsdtar, gcc and g++ here")
        })
    });
    Ok(dir?.join("spec"))
}

fn newest_run_folder(tree: &Path, name: &str) -> Result<PathBuf> {
    let runs = fs::read_dir(tree.join("benchspec/CPU").join(name).join("run"));
    let is_reference = |run: &fs::DirEntry| run.file_name().to_string_lossy().contains("_refspeed");
    let dated = |run: fs::DirEntry| {
        let commands = run.path().join("speccmds.cmd").metadata().ok()?;
        Some((commands.mtime(), run.path()))
    };
    let runs = runs.into_iter().flatten().flatten().filter(is_reference);
    let (_, newest) = runs.filter_map(dated).max().with_context(|| {
        let tree = tree.display();
        format!("{tree} has no run folder for {name}; run `runcpu --action setup {name}` there")
    })?;
    Ok(newest)
}
