//! Getting the guest's kernel and packages to a host, fetching or building them first if need be.

use std::fs;
use std::path::Path;

use anyhow::Result;
use formats::job::{Guest, OwnKernel};
use formats::paths::{self, DEFAULT_KERNEL, GUEST_KERNEL_CHOICE};

use crate::error::{Failure, usage};
use crate::kernel::{GuestKernel, Recipe, Source, debian, perf};
use crate::remote::{Cmd, Host, Shell};
use crate::setup::guest;
use crate::spec::{HOSTS_KERNEL, Inputs, KernelChoice};
use crate::ui;

/// Gives `guest` the places on the host of its kernel and its layers. Returns whether the
/// experiment's need, and no choice of the user's, decided the kernel.
pub fn supply(inputs: &Inputs, guest: &mut Guest, stem: &str, host: &Host) -> Result<bool> {
    if !inputs.packages.is_empty() {
        let disk = guest::disk()?;
        let layer = guest::layer(&disk, &inputs.packages)?;
        guest::install_disk(host, &disk)?;
        guest.vm.layers.push(guest::install_layer(host, &layer)?);
    }

    if inputs.needs_new_kernel {
        let kernel = GuestKernel::of_build(&Recipe::own(OwnKernel::Plain, None)?.build()?)?;
        guest.kernel.image = Some(send(host, &kernel, stem)?);
        return Ok(true);
    }
    let named = match &inputs.kernel {
        Some(choice) => Some(provide_choice(host, choice, inputs, stem)?),
        None => guest.kernel.image.clone(),
    };
    // `default` names the kernels of setup00000, of which `0sim` is one.
    let is_open = named
        .as_deref()
        .is_none_or(|image| image == paths::GUEST_KERNEL);
    let needs_release = inputs.perf || inputs.symbols;
    let mut image = match named {
        Some(image) => image,
        None if needs_release || guest.kernel.needs.is_some() => chosen(host)?,
        // The supervisor looks up the host's choice.
        None => return Ok(false),
    };

    let mut is_implied = false;
    if let Some(own) = guest.kernel.needs.filter(|_| is_open)
        && !host.test(&Cmd::new("grep").args(["-qsx", own.option(), &paths::config_of(&image)]))?
    {
        ui::note(format_args!(
            "This run boots the kernel `{}`, since `{}` lacks {}",
            own.name(),
            paths::guest_kernel_name(&image).unwrap_or(&image),
            own.option()
        ));
        (image, is_implied) = (provide(host, own)?, true);
    }

    if needs_release {
        let release = release(host, &image)?;
        if inputs.perf {
            let layer = guest::install_layer(host, &perf::layer(&release)?)?;
            guest.vm.layers.insert(0, layer);
        }
        if inputs.symbols {
            let vmlinux = debian::symbols(&release)?;
            ui::note(format_args!(
                "The kernel's symbols are in {}",
                vmlinux.display()
            ));
        }
    }
    guest.kernel.image = Some(image);
    Ok(is_implied)
}

/// Returns the image's place on the host.
fn provide_choice(
    host: &Host,
    choice: &KernelChoice,
    inputs: &Inputs,
    stem: &str,
) -> Result<String> {
    match choice {
        KernelChoice::Debian(name) => provide_debian(host, name),
        KernelChoice::Deb(deb) => send(host, &GuestKernel::of_deb(deb)?, stem),
        KernelChoice::Tree(tree) => {
            send(host, &build(tree, inputs.kernel_config.as_deref())?, stem)
        }
        KernelChoice::Image(image) => {
            let path = private_path(stem);
            host.upload_as_root(image, &path).map(|()| path)
        }
        KernelChoice::Installed(name) => match OwnKernel::named(name) {
            Some(own) => provide(host, own),
            None if name == HOSTS_KERNEL => provide_hosts(host),
            None => Ok(paths::guest_kernel(name)),
        },
    }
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

/// The host may have an exact release that Debian and the workstation no longer do.
fn provide_debian(host: &Host, name: &str) -> Result<String> {
    let path = |release: &str| paths::guest_kernel(&format!("{}{release}", debian::PREFIX));
    if exists(host, &paths::recipe_of(&path(name)))? {
        return Ok(path(name));
    }
    let kernel = debian::fetch(name)?;
    let image = path(kernel.release());
    guest::install_kernel(host, &kernel, &image).map(|()| image)
}

/// The kernel that the host runs. Without one for guests, comparisons with no guest are marked.
fn provide_hosts(host: &Host) -> Result<String> {
    let running = host.run(&Cmd::new("uname").arg("-r"))?;
    let running = running.trim();
    // A kernel that the user installed under this name comes first.
    let named = paths::guest_kernel(HOSTS_KERNEL);
    if exists(host, &named)? {
        return Ok(named);
    }
    let own = paths::guest_kernel(OwnKernel::Plain.name());
    if exists(host, &own)? && release(host, &own)? == running {
        return Ok(own);
    }
    if debian::is_release(running) {
        match provide_debian(host, running) {
            // Debian has dropped it from its archive.
            Err(error) if error.is::<Failure>() => {}
            result => return result,
        }
    }
    ui::warn(format_args!(
        "the host's kernel {running} is not to be had for guests, so this one boots the default"
    ));
    Ok(paths::GUEST_KERNEL.into())
}

/// What a guest on the host's kernel needs on its command line to do the same work as the host.
pub fn hosts_arguments(inputs: &Inputs, host: &Host) -> Result<Vec<String>> {
    const LIST: &str = r#"
        default=$(grep -sx CONFIG_INIT_ON_ALLOC_DEFAULT_ON=y "/boot/config-$(uname -r)" || true)
        for name in init_on_alloc mitigations; do
            echo "${default:+init_on_alloc=1} $(cat /proc/cmdline)" | grep -oE "\<$name=\S+" | tail -1
        done
    "#;

    if inputs.kernel != Some(KernelChoice::Installed(HOSTS_KERNEL.into())) {
        return Ok(Vec::new());
    }
    let list = host.run(&Cmd::script(LIST))?;
    Ok(list.lines().map(String::from).collect())
}

fn exists(host: &Host, path: &str) -> Result<bool> {
    host.test(&Cmd::new("test").args(["-e", path]))
}

/// Builds one of our own kernels, unless the host has it. Setup may have given it options.
fn provide(host: &Host, own: OwnKernel) -> Result<String> {
    let image = paths::guest_kernel(own.name());
    if !exists(host, &image)? {
        let kernel = GuestKernel::of_build(&Recipe::own(own, None)?.build()?)?;
        guest::install_kernel(host, &kernel, &image)?;
    }
    Ok(image)
}

/// The user's own kernel goes among the run's uploads, which other accounts cannot read.
fn private_path(stem: &str) -> String {
    format!("{}/kernel", paths::uploads(stem))
}

fn send(host: &Host, kernel: &GuestKernel, stem: &str) -> Result<String> {
    let path = private_path(stem);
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
