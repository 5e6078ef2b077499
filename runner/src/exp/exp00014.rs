//! Data-TLB misses, and what large pages or a direct segment would save.

use anyhow::bail;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use formats::size::PAGE;
use formats::translation::{FACT, Method, PageSize, Tlb, Translation};

use super::app::AppArgs;
use super::prelude::*;

#[derive(clap::Args, Serialize, Deserialize)]
#[command(rename_all = "snake_case")]
pub struct BadgerTrap {
    /// The pages that the segment is set against. All three sizes are measured.
    #[arg(long, value_name = "4K|2M|1G", default_value = "4K")]
    #[arg(value_parser = page_size)]
    page_size: PageSize,

    /// The primary region: `auto`, or START-END in hexadecimal.
    #[arg(long, default_value = "auto", value_parser = segment)]
    segment: Segment,

    /// Contiguous memory to set aside for /dev/direct-segment. GUPS puts its table there.
    #[arg(long, value_name = "SIZE")]
    #[serde(with = "gib")]
    segment_size: Option<Size>,

    /// How to count misses with 4 KiB pages [default: poison, if it passes a self-check].
    #[arg(long, ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(["model", "poison"]).try_map(|name| name.parse::<Method>()))]
    method: Option<Method>,

    /// The model's TLB for 4 KiB pages.
    #[arg(long, value_name = "ENTRIES[:WAYS]", default_value = "512:4")]
    tlb_4k: Tlb,

    /// The same for 2 MiB pages.
    #[arg(long, value_name = "ENTRIES[:WAYS]", default_value = "32:4")]
    tlb_2m: Tlb,

    /// The same for 1 GiB pages.
    #[arg(long, value_name = "ENTRIES[:WAYS]", default_value = "4")]
    tlb_1g: Tlb,

    /// What a miss costs, if the processor has no counter of walk cycles.
    #[arg(long, value_name = "N", default_value_t = 100)]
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

impl Experiment for BadgerTrap {
    const ID: Id = Id::Number(14);
    const EXAMPLES: &[&str] = &[
        "exp00014 lab sim --gups -s 1,16,256",
        "exp00014 lab sim --page_size 2M --copy bench -- ./bench",
    ];

    fn describe(&self, options: &Options) -> Result<RunSpec> {
        let mut sizes = self.size.clone();
        if sizes.is_empty() {
            sizes.push(self.app.usual_size());
        }
        let largest = sizes.iter().chain(&self.segment_size).max();
        let data_bytes = largest.map_or(0, |size| size.bytes());
        let mut spec = self.app.describe(FACT, data_bytes, options, |app| {
            Workload::Translation(Translation {
                app: app.with_size(sizes[0]),
                sizes,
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
            .needs(OwnKernel::Plain)
            .counters(self.page_size != PageSize::Giant)
            .kernel_args(self.segment_size.map(reserve)))
    }
}
