//! Which of the host's kernel images a guest boots.

use std::fs;
use std::path::Path;

use anyhow::Result;
use formats::job::Job;
use formats::paths::{self, GUEST_KERNEL, GUEST_KERNEL_CHOICE};
use formats::summary::Blame;

/// Names the image if the job does not, and checks that it will serve.
pub fn choose(mut job: Job) -> Result<Job> {
    let boots = job
        .guest
        .as_ref()
        .is_some_and(|guest| guest.vm.restore.is_none());
    let Some(kernel) = job.guest.as_mut().map(|guest| &mut guest.kernel) else {
        return Ok(job);
    };
    let image = kernel.image.get_or_insert_with(|| {
        let name = fs::read_to_string(GUEST_KERNEL_CHOICE);
        paths::guest_kernel(name.as_deref().unwrap_or(paths::DEFAULT_KERNEL).trim())
    });
    if boots && let Some(name) = paths::guest_kernel_name(image) {
        job.params["guest_kernel"] = name.into();
    }
    if !Path::new(image).is_file() {
        let message = format!(
            "the host has no guest kernel {}, and there is no such file; it has {}",
            paths::guest_kernel_name(image).unwrap_or(image),
            installed()?.join(", ")
        );
        return Err(Blame::Request.because(message).into());
    }
    if !formats::kernel::is_image(Path::new(image)) {
        let message =
            format!("{image} is not a kernel; name a bzImage, such as arch/x86/boot/bzImage");
        return Err(Blame::Request.because(message).into());
    }
    // A kernel whose configuration is not known is taken on trust.
    if let Some(needed) = kernel.needs.filter(|_| boots)
        && let Ok(config) = fs::read_to_string(paths::config_of(image))
        && !config.lines().any(|line| line == needed.option())
    {
        let message = format!(
            "this experiment needs {}, which the kernel that you chose lacks; choose none, and the \
             runner builds `{}`",
            needed.option(),
            needed.name()
        );
        return Err(Blame::Request.because(message).into());
    }
    Ok(job)
}

fn installed() -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(Path::new(GUEST_KERNEL).with_file_name(""))? {
        let path = entry?.path();
        if formats::kernel::is_image(&path) {
            names.extend(
                path.to_str()
                    .and_then(paths::guest_kernel_name)
                    .map(String::from),
            );
        }
    }
    names.sort();
    Ok(names)
}
