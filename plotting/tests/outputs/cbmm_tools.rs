//! From the results of jobs to a profile.

use std::fs;
use std::path::Path;

use clap::Parser;
use plotting::cbmm::Tool;
use plotting::cbmm::mapper::JobRecord;
use serde_json::json;
use tempfile::TempDir;

#[derive(Parser)]
struct Cli {
    #[command(subcommand)]
    tool: Tool,
}

/// Runs `generate-profile2` on a table and an `.eagerprofile`.
fn generate(table: &[u8], eager: &str, flags: &[&str]) -> anyhow::Result<String> {
    let dir = TempDir::new()?;
    let paths = ["hp.csv", "eager", "out.csv"].map(|name| dir.path().join(name));
    fs::write(&paths[0], table)?;
    fs::write(&paths[1], eager)?;
    let words = paths.iter().flat_map(|path| path.to_str());
    let words = ["runner", "generate-profile2"].into_iter().chain(words);
    let cli = Cli::try_parse_from(words.chain(flags.iter().copied()))?;
    cli.tool.run(&mut Vec::new())?;
    Ok(fs::read_to_string(&paths[2])?)
}

fn job(folder: &Path, flags: &str, results: &str) -> JobRecord {
    let command = format!("exp00010 {{MACHINE}} sim {flags} thp_ubmk 1");
    let job = json!({"jid": "1", "cmd": command, "results": results, "cp_results": folder});
    JobRecord::read(job.to_string().as_bytes()).unwrap()
}

#[test]
fn mapped_jobs_make_a_profile() {
    let dir = TempDir::new().unwrap();
    let moved = dir.path().join("monday");
    fs::create_dir(&moved).unwrap();
    fs::write(moved.join("9000.params"), r#"{"disable_thp": true}"#).unwrap();
    let mut table = csv::Writer::from_writer(Vec::new());
    for (flags, loads) in [
        ("{THP}", 9000),
        ("--thp_huge_addr_ranges 0x0 0x800000 --end", 8000),
        ("--thp_huge_addr_ranges 0x800000 0xc00000 --end", 9100),
        ("", 10),
    ] {
        let counters = format!(
            "{loads} dtlb_load_misses.walk_active:u\n5 dtlb_store_misses.walk_active:u\n\
             <not counted> cs\n"
        );
        fs::write(moved.join(format!("{loads}.mmu")), counters).unwrap();
        let job = job(dir.path(), flags, &format!("vm_shared/results/{loads}."));
        let row = job.counters_and_range().unwrap();
        assert_eq!(row["cs"], "");
        table.write_record(row.keys()).unwrap();
        table.write_record(row.values()).unwrap();
    }
    let table = table.into_inner().unwrap();
    assert_eq!(
        generate(&table, "A000 - C000\n", &["--eager_benefit", "50000"]).unwrap(),
        "huge,heap,500,addr,>,0x0,addr,<,0x800000
huge,mmap,500,addr,>,0x0,addr,<,0x800000
eager,heap,50000,addr,>,0xa000,addr,<,0xc000
eager,mmap,50000,addr,>,0xa000,addr,<,0xc000
"
    );
    let error = generate(&table, "", &["--cycles", "cs"]).unwrap_err();
    assert!(format!("{error:#}").contains("no row has cs"));
}

#[test]
fn a_job_without_results_has_no_columns_but_lost_counters_are_an_error() {
    let dir = TempDir::new().unwrap();
    let row = |results| job(dir.path(), "", results).counters_and_range();
    assert!(row("").unwrap().is_empty());
    assert!(row("vm_shared/results/lost.").is_err());
}

#[test]
fn the_spreadsheets_own_benefits_are_taken_however_it_was_saved() {
    let table = "\u{feff}Slices\r\nStart;End;Averted user page walk cycles per huge page\r\n\
                 none;none;#DIV/0!\r\n0x0;0x200000;10,5\r\n0x200000;0x400000;21\r\nthp;thp;99";
    let utf16: Vec<_> = table.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for table in [table.as_bytes(), &utf16] {
        let merged = generate(table, "", &[]).unwrap();
        assert!(merged.starts_with("huge,heap,15,addr,>,0x0,addr,<,0x400000\n"));
        let apart = generate(table, "", &["--keep_slices"]).unwrap();
        assert_eq!(apart.lines().count(), 4);
    }
}
