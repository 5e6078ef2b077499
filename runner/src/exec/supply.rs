//! Getting a host ready for one run: checking its requirements, and sending its inputs.

use std::fs;
use std::io::BufWriter;
use std::path::Path;

use anyhow::{Result, ensure};
use formats::job::{Job, OwnKernel};
use formats::paths;
use tempfile::NamedTempFile;

use crate::error::{Problem, usage};
use crate::kernel::Recipe;
use crate::remote::{Cmd, Host, Shell};
use crate::spec::inputs::{Copied, Upload};
use crate::spec::{KERNEL_IS_IMPLIED, RunSpec};
use crate::target::Target;
use crate::{setup, ui};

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
            Upload::Module { from, to } => Copied::new(
                &Recipe::own(OwnKernel::Plain, None)?.build_module(from)?,
                Some(to),
            )?,
            Upload::Fetched { fetch, to } => Copied::new(&fetch()?, Some(to))?,
        });
    }
    if let Some(guest) = job
        .guest
        .as_mut()
        .filter(|guest| guest.vm.restore.is_none())
    {
        job.params[KERNEL_IS_IMPLIED] =
            super::guest::supply(&spec.inputs, guest, &job.stem, host)?.into();
        // They go first, so that the user's override them, and into `.params` for `rerun`.
        let arguments = super::guest::hosts_arguments(&spec.inputs, host)?;
        if let Some(recorded) = job.params["append"].as_array_mut() {
            recorded.splice(..0, arguments.iter().map(|it| it.as_str().into()));
        }
        guest.kernel.args.splice(..0, arguments);
    }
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
