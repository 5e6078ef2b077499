//! Getting the guest's kernel and packages to a host, fetching or building them first if need be.

use std::fs;
use std::path::Path;

use anyhow::Result;
use formats::job::{Guest, OwnKernel};
use formats::paths::{self, DEFAULT_KERNEL, GUEST_KERNEL_CHOICE};

use crate::error::usage;
use crate::kernel::{GuestKernel, Recipe, Source, debian, perf};
use crate::remote::{Cmd, Host, Shell};
use crate::setup::guest;
use crate::spec::{Inputs, KernelChoice};
use crate::ui;

/// Gives `guest` the places on the host of its kernel and its layers.
pub fn supply(inputs: &Inputs, guest: &mut Guest, stem: &str, host: &Host) -> Result<()> {
    let private = format!("{}/kernel", paths::uploads(stem));
    let image = match &inputs.kernel {
        Some(KernelChoice::Debian(name)) => {
            let kernel = debian::fetch(name)?;
            let image = paths::guest_kernel(&format!("{}{}", debian::PREFIX, kernel.release()));
            guest::install_kernel(host, &kernel, &image)?;
            image
        }
        Some(KernelChoice::Deb(deb)) => send(host, &GuestKernel::of_deb(deb)?, private)?,
        Some(KernelChoice::Tree(tree)) => send(
            host,
            &build(tree, inputs.kernel_config.as_deref())?,
            private,
        )?,
        Some(KernelChoice::Image(image)) => {
            host.upload_as_root(image, &private).map(|()| private)?
        }
        // `default` names the kernels of setup00000, of which `0sim` is one.
        Some(KernelChoice::Installed(name)) if name == DEFAULT_KERNEL => {
            or_needed(host, paths::GUEST_KERNEL.into(), guest.kernel.needs)?
        }
        Some(KernelChoice::Installed(name)) => {
            match OwnKernel::ALL.into_iter().find(|own| own.name() == name) {
                Some(own) => provide(host, own)?,
                None => paths::guest_kernel(name),
            }
        }
        None => match guest.kernel.image.take() {
            Some(image) => image,
            None => or_needed(host, chosen(host)?, guest.kernel.needs)?,
        },
    };

    if !inputs.packages.is_empty() {
        let disk = guest::disk()?;
        let layer = guest::layer(&disk, &inputs.packages)?;
        guest::install_disk(host, &disk)?;
        guest.vm.layers.push(guest::install_layer(host, &layer)?);
    }
    if inputs.perf {
        let layer = perf::layer(&release(host, &image)?)?;
        guest
            .vm
            .layers
            .insert(0, guest::install_layer(host, &layer)?);
    }
    if inputs.symbols {
        let vmlinux = debian::symbols(&release(host, &image)?)?;
        ui::note(format_args!(
            "The kernel's symbols are in {}",
            vmlinux.display()
        ));
    }
    guest.kernel.image = Some(image);
    Ok(())
}

/// The image that the host's guests boot unless they are told otherwise.
fn chosen(host: &Host) -> Result<String> {
    let name = host
        .output(&Cmd::new("cat").arg(GUEST_KERNEL_CHOICE))?
        .stdout;
    Ok(paths::guest_kernel(
        name.lines().next().unwrap_or(DEFAULT_KERNEL),
    ))
}

/// `image`, unless it lacks what the run needs.
fn or_needed(host: &Host, image: String, needed: Option<OwnKernel>) -> Result<String> {
    let has =
        |own: OwnKernel| Cmd::new("grep").args(["-qsx", own.option(), &paths::config_of(&image)]);
    match needed {
        Some(own) if !host.test(&has(own))? => provide(host, own),
        _ => Ok(image),
    }
}

/// Builds one of our own kernels, unless the host has it. Setup may have given it options.
fn provide(host: &Host, own: OwnKernel) -> Result<String> {
    let image = paths::guest_kernel(own.name());
    if !host.test(&Cmd::new("test").args(["-e", &image]))? {
        ui::note(format_args!(
            "This run needs the guest kernel `{}`",
            own.name()
        ));
        let kernel = GuestKernel::of_build(&Recipe::own(own, None)?.build()?)?;
        guest::install_kernel(host, &kernel, &image)?;
    }
    Ok(image)
}

/// The user's own kernel goes among the run's uploads, which other accounts cannot read.
fn send(host: &Host, kernel: &GuestKernel, path: String) -> Result<String> {
    host.make_private_folder_for(&path)?;
    guest::install_kernel(host, kernel, &path).map(|()| path)
}

fn build(tree: &Path, fragment: Option<&Path>) -> Result<GuestKernel> {
    let read = |path: &Path| {
        fs::read_to_string(path)
            .map_err(|e| usage(format_args!("cannot read {}: {e}", path.display())))
    };
    let options = fragment.map(read).transpose()?.unwrap_or_default();
    GuestKernel::of_build(&Recipe::custom(Source::named(tree)?, false, &options)?.build()?)
}

/// An image names its release in its header.
fn release(host: &Host, image: &str) -> Result<String> {
    const READ: &str = r#"tail -c +$(($(od -An -tu2 -j 526 -N 2 "$1") + 513)) "$1" | head -c 100"#;

    let version = host.run(&Cmd::script(READ).arg(image).sudo())?;
    Ok(version.split([' ', '\0']).next().unwrap_or_default().into())
}
