//! Which of the host's kernel images a guest boots.

use std::fs;
use std::path::Path;

use anyhow::Result;
use formats::job::Job;
use formats::paths::{self, GUEST_KERNEL_CHOICE};
use formats::summary::Blame;

const INSTRUMENTED: &str = "CONFIG_MM_STUDY=y";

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
        return Err((Blame::Request.because(format!(
            "the host has no guest kernel {image}; `runner setup00001` and `setup00002` install them"
        )))
        .into());
    }
    if !formats::kernel::is_image(Path::new(image)) {
        let message =
            format!("{image} is not a kernel; name a bzImage, such as arch/x86/boot/bzImage");
        return Err(Blame::Request.because(message).into());
    }

    let config = fs::read_to_string(paths::config_of(image)).unwrap_or_default();
    if let Some(name) = &kernel.instrumentation
        && !config.lines().any(|line| line == INSTRUMENTED)
    {
        let param = |key| job.params[key].as_str().unwrap_or(key);
        let (host, user) = (param("host"), param("username"));
        return Err((Blame::Host.because(format!(
            "this experiment needs an instrumented guest kernel, which {image} is not; run \
             `runner setup00001 {host} {user} {name}`"
        )))
        .into());
    }
    Ok(job)
}
