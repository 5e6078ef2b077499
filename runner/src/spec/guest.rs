//! The guest's size and cores. Each experiment says only how they are typed.

use clap::Arg;
use formats::Size;
use serde::{Deserialize, Serialize};

use super::units::gib;
use crate::parse;

const DEFAULT_SIZE: Size = Size::gib(16);

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::Args, Serialize, Deserialize)]
#[serde(default)]
pub struct GuestArgs {
    /// The guest's memory: GiB, or as in 512M, 64G or 1.5T.
    #[arg(short, long = "vm_size", value_name = "SIZE", value_parser = parse::vm_size)]
    #[serde(with = "gib", skip_serializing_if = "Option::is_none")]
    pub vm_size: Option<Size>,

    /// The guest's cores.
    #[arg(short = 'C', long, value_name = "N", value_parser = parse::cores)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cores: Option<u32>,
}

impl GuestArgs {
    pub fn new(size: Size, cores: u32) -> Self {
        Self {
            vm_size: Some(size),
            cores: Some(cores),
        }
    }

    pub fn size(self) -> Size {
        self.vm_size.unwrap_or(DEFAULT_SIZE)
    }

    pub fn cores(self) -> u32 {
        self.cores.unwrap_or(1)
    }

    /// The cores as most stems have them, which leave out a single one.
    pub fn several_cores(self) -> Option<u32> {
        self.cores.filter(|&cores| cores > 1)
    }

    /// For `mut_args`: they are typed as `VMSIZE CORES`.
    pub fn positional(arg: Arg) -> Arg {
        match arg.get_id().as_str() {
            "vm_size" => positional(arg, "VMSIZE"),
            "cores" => positional(arg, "CORES"),
            _ => arg,
        }
    }

    /// For `mut_args`: they are typed as `VMSIZE [--cores N]`.
    pub fn positional_size(arg: Arg) -> Arg {
        match arg.get_id().as_str() {
            "vm_size" => positional(arg, "VMSIZE"),
            "cores" => arg.default_value("1"),
            _ => arg,
        }
    }

    /// For `mut_args`: both may be left out, for a guest of `size` with one core.
    pub fn defaulting_to(size: &'static str) -> impl Fn(Arg) -> Arg {
        move |arg| match arg.get_id().as_str() {
            "vm_size" => arg.required(false).default_value(size),
            "cores" => arg.default_value("1"),
            _ => arg,
        }
    }
}

fn positional(arg: Arg, name: &'static str) -> Arg {
    arg.short(None).long(None).value_name(name).required(true)
}
