//! Data-TLB misses, and what large pages or a direct segment would save.

use anyhow::{Context, Result, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use formats::Size;
use formats::size::PAGE;
use formats::translation::{FACT, Method, PageSize, Tlb, Translation};
use formats::workload::Workload;
use serde::{Deserialize, Serialize};

use super::app::AppArgs;
use super::{Experiment, Id};
use crate::spec::units::gib;
use crate::spec::{Options, RunSpec};

#[derive(clap::Args, Serialize, Deserialize)]
pub struct BadgerTrap {
    /// The pages that the segment is set against. All three sizes are measured.
    #[arg(long = "page_size", value_name = "4K|2M|1G", default_value = "4K")]
    #[arg(value_parser = page_size)]
    page_size: PageSize,

    /// The primary region: `auto`, or START-END in hexadecimal.
    #[arg(long, default_value = "auto", value_parser = segment)]
    segment: Segment,

    /// Contiguous memory to set aside for /dev/direct-segment. GUPS puts its table there.
    #[arg(long = "segment_size", value_name = "SIZE")]
    #[serde(with = "gib")]
    segment_size: Option<Size>,

    /// How to count misses with 4 KiB pages [default: poison, if it passes a self-check].
    #[arg(long, ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(["model", "poison"]).map(method))]
    method: Option<Method>,

    /// The model's TLB for 4 KiB pages.
    #[arg(
        long = "tlb_4k",
        value_name = "ENTRIES[:WAYS]",
        default_value = "512:4"
    )]
    tlb_4k: Tlb,

    /// The same for 2 MiB pages.
    #[arg(long = "tlb_2m", value_name = "ENTRIES[:WAYS]", default_value = "32:4")]
    tlb_2m: Tlb,

    /// The same for 1 GiB pages.
    #[arg(long = "tlb_1g", value_name = "ENTRIES[:WAYS]", default_value = "4")]
    tlb_1g: Tlb,

    /// What a miss costs, if the processor has no counter of walk cycles.
    #[arg(long = "miss_cycles", value_name = "N", default_value_t = 100)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    miss_cycles: u32,

    /// A built-in workload's data; a list is a sweep [default: 1G for memcached, redis and gups; 4M for canneal and xz; otherwise 64M].
    #[arg(short, long, value_name = "SIZE,...", value_delimiter = ',')]
    #[serde(rename = "size_bytes")]
    size: Vec<Size>,

    #[command(flatten)]
    #[serde(flatten)]
    app: AppArgs,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Segment(Option<(u64, u64)>);

fn segment(text: &str) -> Result<Segment> {
    if text.eq_ignore_ascii_case("auto") {
        return Ok(Segment(None));
    }
    let address = |text: &str| {
        let address = u64::from_str_radix(text.trim().to_lowercase().trim_start_matches("0x"), 16);
        address.ok().filter(|address| address.is_multiple_of(PAGE))
    };
    let range = (text.split_once('-')).and_then(|(start, end)| address(start).zip(address(end)));
    let range = (range.filter(|(start, end)| start < end)).context(
        "write `auto`, or two page boundaries in order, as in 7f0000000000-7f0040000000",
    )?;
    Ok(Segment(Some(range)))
}

fn page_size(text: &str) -> Result<PageSize> {
    match text.to_uppercase().trim_end_matches(['I', 'B']) {
        "4K" => Ok(PageSize::Small),
        "2M" => Ok(PageSize::Large),
        "1G" => Ok(PageSize::Giant),
        _ => bail!("the page sizes are 4K, 2M and 1G"),
    }
}

fn method(name: String) -> Method {
    if name.eq_ignore_ascii_case("poison") {
        Method::Poison
    } else {
        Method::Model
    }
}

impl BadgerTrap {
    fn sizes(&self) -> Vec<Size> {
        if self.size.is_empty() {
            vec![self.app.usual_size()]
        } else {
            self.size.clone()
        }
    }

    fn data_bytes(&self) -> u64 {
        let largest = self.sizes().into_iter().chain(self.segment_size).max();
        largest.map_or(0, Size::bytes)
    }
}

impl Experiment for BadgerTrap {
    const ID: Id = Id::Number(14);
    const EXAMPLES: &[&str] = &[
        "exp00014 lab sim --gups -s 1,16,256",
        "exp00014 lab sim --page_size 2M --copy bench -- ./bench",
    ];

    fn describe(&self, options: &Options) -> Result<RunSpec> {
        let mut spec = self.app.describe(FACT, self.data_bytes(), options, |app| {
            Workload::Translation(Translation {
                app: app.with_size(self.sizes()[0]),
                sizes: self.sizes(),
                page_size: self.page_size,
                segment: self.segment.0,
                tlbs: [self.tlb_4k, self.tlb_2m, self.tlb_1g],
                method: self.method,
                miss_cycles: self.miss_cycles.into(),
            })
        })?;
        spec.job.huge_pages &= self.page_size != PageSize::Small;
        let reserve = |size: Size| format!("reserve_mem={}:2M:direct_segment", size.bytes());
        // No program here has 1 GiB pages for the counters to measure.
        Ok(spec
            .counters(self.page_size != PageSize::Giant)
            .kernel_args(self.segment_size.map(reserve)))
    }
}
