//! Getting a host ready for one run: checking its requirements, and sending its inputs.

use std::fs;
use std::io::BufWriter;
use std::path::Path;

use anyhow::{Result, ensure};
use formats::job::Job;
use formats::paths;
use formats::workload::Workload;
use tempfile::NamedTempFile;

use crate::error::{Problem, usage};
use crate::kernel::{Kernel, Recipe, Source};
use crate::remote::{Cmd, Host, Shell};
use crate::setup::guest::Disk;
use crate::spec::RunSpec;
use crate::spec::inputs::{Copied, Inputs, Upload};
use crate::target::Target;
use crate::{setup, ui};

const MODULES: &str = "/run/modules.tar";
const INSTALL_MODULES: &str = "mkdir -p /lib/modules; tar -xf $1 -C /lib/modules; rm $1; depmod";

/// Returns `job` with the places on the host of all that was sent.
pub fn supply(spec: &RunSpec, mut job: Job, host: &Host, target: &Target) -> Result<Job> {
    setup::programs::install(host)?;
    for requirement in &spec.requirements {
        let problem = || Problem::new(requirement.cause, (requirement.remedy)(target));
        ensure!(host.test(&requirement.test)?, problem());
    }
    for setting in &spec.optional_settings {
        if host.test(&Cmd::new("test").args(["-e", &setting.0]))? {
            job.settings.push(setting.clone());
        }
    }

    let scratch = tempfile::tempdir()?;
    let mut files = Vec::new();
    for upload in &spec.inputs.files {
        files.push(match upload {
            Upload::Copy(copied) => copied.clone(),
            Upload::Converted { from, convert, to } => {
                let converted = scratch.path().join(files.len().to_string());
                fs::write(&converted, convert(from)?)?;
                Copied::new(&converted, Some(to))?
            }
            Upload::Fetched { fetch, to } => Copied::new(&fetch()?, Some(to))?,
        });
    }
    files.extend(send_disk_and_kernel(&spec.inputs, host, &mut job)?);
    if !files.is_empty() {
        let on_host = format!("{}/{}", paths::uploads(&job.stem), paths::UPLOADED_FILES);
        ui::step("Sending files", |_| {
            host.upload_as_root(archive(&files)?.path(), &on_host)
        })?;
        if let Some(guest) = &mut job.guest {
            guest.vm.inputs = Some(on_host);
        }
    }
    Ok(job)
}

/// Returns the kernel's modules, if it was built here, for sending with the other files.
fn send_disk_and_kernel(inputs: &Inputs, host: &Host, job: &mut Job) -> Result<Option<Copied>> {
    let Some(guest) = job
        .guest
        .as_mut()
        .filter(|guest| guest.vm.restore.is_none())
    else {
        return Ok(None);
    };
    if !inputs.packages.is_empty() {
        guest.vm.disk = Some(Disk::with_packages(&inputs.packages)?.install(host)?);
    }
    let Some(mut image) = inputs.kernel.clone() else {
        return Ok(None);
    };
    let mut modules = None;
    if image.is_dir() {
        let kernel = build(&image, inputs.kernel_config.as_deref())?;
        image = kernel.image();
        modules = Some(Copied::new(&kernel.modules(), Some(MODULES))?);
        if let Some(Workload::Prepare(prepare)) = &mut job.warmup {
            let step = ["sh", "-ec", INSTALL_MODULES, "sh", MODULES];
            prepare.steps.insert(0, step.map(String::from).into());
        }
    }
    let on_host = format!("{}/bzImage", paths::uploads(&job.stem));
    host.upload_as_root(&image, &on_host)?;
    guest.kernel.image = Some(on_host);
    Ok(modules)
}

fn build(tree: &Path, fragment: Option<&Path>) -> Result<Kernel> {
    let read = |path: &Path| {
        fs::read_to_string(path)
            .map_err(|e| usage(format_args!("cannot read {}: {e}", path.display())))
    };
    let options = fragment.map(read).transpose()?.unwrap_or_default();
    Recipe::custom(Source::named(tree)?, false, &options)?.build()
}

fn archive(copy: &[Copied]) -> Result<NamedTempFile> {
    let archive = NamedTempFile::new()?;
    let mut files = tar::Builder::new(BufWriter::new(archive.as_file()));
    files.follow_symlinks(false);
    for Copied { from, to } in copy {
        let name = Path::new(".").join(to.strip_prefix("/")?);
        let added = if from.is_dir() {
            files.append_dir_all(name, from)
        } else {
            files.append_path_with_name(from, name)
        };
        added.map_err(|error| usage(format_args!("cannot copy {}: {error}", from.display())))?;
    }
    files
        .into_inner()?
        .into_inner()
        .map_err(|e| e.into_error())?;
    Ok(archive)
}
