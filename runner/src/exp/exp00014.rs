//! Data-TLB misses, and what large pages or a direct segment would save.

use anyhow::{Context, Result, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use formats::Size;
use formats::job::Job;
use formats::size::PAGE;
use formats::translation::{FACT, Method, PageSize, Tlb, Translation};
use formats::workload::Workload;
use plotting::sweeps::translation;
use serde::Serialize;

use super::subject::{self, Choice};
use crate::error::usage;
use crate::harness::params::in_gib;
use crate::harness::{Completed, Design, Experiment};
use crate::remote::Host;

#[derive(clap::Args, Serialize)]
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
    #[serde(serialize_with = "in_gib")]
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

    /// A built-in workload's data; a list is a sweep [default: 1G; 64M for graph500 and cg].
    #[arg(short, long, value_name = "SIZE,...", value_delimiter = ',')]
    #[serde(rename = "size_bytes")]
    size: Vec<Size>,

    #[command(flatten)]
    #[serde(flatten)]
    choice: Choice,
}

#[derive(Clone, Copy, Serialize)]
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
    match name.eq_ignore_ascii_case("poison") {
        true => Method::Poison,
        false => Method::Model,
    }
}

impl BadgerTrap {
    fn sizes(&self) -> Vec<Size> {
        match self.size.is_empty() {
            true => vec![self.choice.usual_size()],
            false => self.size.clone(),
        }
    }

    fn data_bytes(&self) -> u64 {
        let largest = self.sizes().into_iter().chain(self.segment_size).max();
        largest.map_or(0, Size::bytes)
    }
}

impl Experiment for BadgerTrap {
    const NUMBER: Option<u32> = Some(14);

    fn design(&self) -> Design {
        let mut design = self.choice.design(FACT, self.data_bytes(), |subject| {
            Workload::Translation(Translation {
                subject,
                sizes: self.sizes(),
                page_size: self.page_size,
                segment: self.segment.0,
                tlbs: [self.tlb_4k, self.tlb_2m, self.tlb_1g],
                method: self.method,
                miss_cycles: self.miss_cycles.into(),
            })
        });
        let reserve = |size: Size| format!("reserve_mem={}:2M:direct_segment", size.bytes());
        design.kernel.args.extend(self.segment_size.map(reserve));
        design
    }

    fn refine(&self, job: &mut Job) -> Result<()> {
        job.huge_pages &= self.page_size != PageSize::Small;
        let outfit = &mut job.guest.as_mut().expect("the design has a guest").outfit;
        // No program here has 1 GiB pages to measure, and snapshots are of guests without counters.
        outfit.counters =
            self.page_size != PageSize::Giant && outfit.restore.is_none() && outfit.save.is_none();
        self.choice.refine(self.data_bytes(), job).map_err(usage)
    }

    fn supply(&self, host: &Host, job: &mut Job) -> Result<()> {
        self.choice.supply(host, job)
    }

    fn present(&self, run: &Completed) -> Result<()> {
        let runs = self.choice.points(run, FACT);
        subject::print(&self.choice, &translation::table(&runs))?;
        match self.size.len() {
            0 | 1 => Ok(()),
            _ => subject::save(translation::chart(&runs), run, "overhead"),
        }
    }
}
