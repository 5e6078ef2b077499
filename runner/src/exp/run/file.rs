//! Experiment files.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, ensure};
use formats::job::is_plain_name;
use formats::monitor::{Monitor, Source};
use formats::node::Node;
use formats::program::{Prepare, Service, Words};
use formats::sampling::FOLDED;
use serde::{Deserialize, Serialize};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::CommandArgs;
use super::variable::Variable;
use crate::parse;
use crate::spec::inputs::{self, Copied};
use crate::spec::monitors::{self, DEFAULT_INTERVAL};
use crate::spec::{GuestArgs, KernelChoice};

const MOST_BYTES: u64 = 1 << 20;
const DEFAULT_PATIENCE: Duration = Duration::from_secs(120);
/// The extensions of a run's own files.
const TAKEN: [&str; 11] = [
    "draft",
    "err",
    FOLDED,
    "json",
    "log",
    "out",
    "params",
    "sim",
    "tar",
    "time",
    "zswapstats",
];

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Recorded")]
pub struct ExperimentFile {
    path: PathBuf,
    text: String,
    #[serde(skip)]
    pub args: CommandArgs,
}

/// An experiment file as `.params` has it.
#[derive(Deserialize)]
struct Recorded {
    path: PathBuf,
    text: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Top {
    vm_size: Option<Spanned<Text>>,
    cores: Option<Spanned<Text>>,
    kernel: Option<Spanned<String>>,
    kernel_config: Option<PathBuf>,
    append: Option<String>,
    perf: bool,
    dimms: Vec<Spanned<Text>>,
    packages: Vec<Spanned<String>>,
    copy: Vec<Spanned<CopyEntry>>,
    prepare: Vec<Spanned<Line>>,
    warmup: Vec<Spanned<Line>>,
    command: Option<Spanned<Line>>,
    collect: Vec<String>,
    env: BTreeMap<String, Text>,
    node: Vec<NodeTable>,
    service: Vec<ServiceTable>,
    monitor: Vec<MonitorTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NodeTable {
    size: Spanned<Text>,
    cores: Spanned<Text>,
    #[serde(default)]
    distances: Vec<u8>,
    latency: Option<Spanned<Text>>,
    bandwidth: Option<Spanned<Text>>,
    host_node: Option<u8>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ServiceTable {
    name: Spanned<String>,
    command: Spanned<Line>,
    ready: Option<Spanned<Line>>,
    patience: Option<Spanned<Text>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct MonitorTable {
    name: Spanned<String>,
    command: Option<Spanned<Line>>,
    interval: Option<Spanned<Text>>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a number, or text in quotes")]
enum Text {
    Quoted(String),
    Number(serde_json::Number),
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "expected a line for the shell, or a list of words, in quotes"
)]
enum Line {
    Shell(String),
    Words(Words),
}

#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields)]
#[serde(expecting = r#"expected a path, or { from = "PATH", to = "PATH" }"#)]
enum CopyEntry {
    Path(PathBuf),
    Pair { from: PathBuf, to: String },
}

/// What is wrong, and where in the text.
struct Mistake(Range<usize>, String);

impl ExperimentFile {
    /// For `value_parser`.
    pub fn read(path: &str) -> Result<Self> {
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|f| f.take(MOST_BYTES + 1).read_to_end(&mut bytes));
        let length = read.map_err(|error| anyhow!("cannot read it: {error}"))?;
        ensure!(length as u64 <= MOST_BYTES, "it is over the limit of 1 MiB");
        let text = String::from_utf8(bytes)
            .ok()
            .filter(|text| !text.contains('\0'));
        let text = text.context("it is not UTF-8 text; save it as UTF-8")?;
        // A carriage return would reach the shell.
        let text = (text.trim_start_matches('\u{feff}').replace("\r\n", "\n")).replace('\r', "\n");
        Self::new(path.into(), text)
    }

    pub fn new(path: PathBuf, text: String) -> Result<Self> {
        Recorded { path, text }.try_into()
    }

    /// The file's name, without its folder or extension.
    pub fn name(&self) -> String {
        self.path
            .file_stem()
            .unwrap_or_default()
            .display()
            .to_string()
    }

    /// The comment with which it begins.
    pub fn description(&self) -> String {
        let lines = self.text.lines().map_while(|line| line.strip_prefix('#'));
        lines.map(str::trim).collect::<Vec<_>>().join(" ")
    }
}

impl TryFrom<Recorded> for ExperimentFile {
    type Error = anyhow::Error;

    fn try_from(Recorded { path, text }: Recorded) -> Result<Self> {
        match parse(&text, path.parent().unwrap_or(&path)) {
            Ok(args) => Ok(Self { path, text, args }),
            Err(mistake) => Err(anyhow!(mistake.explain(&text))),
        }
    }
}

fn parse(text: &str, dir: &Path) -> Result<CommandArgs, Mistake> {
    let mut table = DeTable::parse(text)?;
    respell_keys(table.get_mut())?;
    let top = Top::deserialize(toml::de::Deserializer::from(table))?;

    let kernel = |name: String| KernelChoice::parse_in(&Path::new(".").join(dir), &name);
    let copied = |entry| match entry {
        CopyEntry::Path(from) => Copied::new(&dir.join(from), None),
        CopyEntry::Pair { from, to } => Copied::new(&dir.join(from), Some(&to)),
    };
    Ok(CommandArgs {
        shape: GuestArgs {
            vm_size: maybe(top.vm_size, |size| parse::vm_size(&size.text()))?,
            cores: maybe(top.cores, |cores| parse::cores(&cores.text()))?,
        },
        nodes: (top.node.into_iter().map(NodeTable::check)).collect::<Result<_, _>>()?,
        dimms: each(top.dimms, |dimm| dimm.text().parse().map_err(Error::msg))?,
        perf: top.perf,
        kernel: maybe(top.kernel, kernel)?,
        kernel_config: top.kernel_config.map(|path| dir.join(path)),
        append: Vec::from_iter(top.append),
        packages: each(top.packages, |name| inputs::package(&name))?,
        copy: each(top.copy, copied)?,
        env: top
            .env
            .into_iter()
            .map(|(name, value)| Variable::given(name, value.text()))
            .collect::<Vec<_>>(),
        prepare: Prepare {
            steps: each(top.prepare, Line::words)?,
            services: (top.service.into_iter().map(ServiceTable::check))
                .collect::<Result<_, _>>()?,
            warmup: each(top.warmup, Line::words)?,
            ..Prepare::default()
        },
        command: maybe(top.command, Line::words)?.unwrap_or_default(),
        collect: top.collect,
        monitors: (top.monitor.into_iter().map(MonitorTable::check)).collect::<Result<_, _>>()?,
        ..CommandArgs::default()
    })
}

/// Lets keys be in any case, with `_` or `-`. The names of variables stay as typed.
fn respell_keys(table: &mut DeTable) -> Result<(), Mistake> {
    for (mut key, mut value) in std::mem::take(table) {
        *key.get_mut() = key.get_ref().to_lowercase().replace('-', "_").into();
        if let DeValue::Array(items) = value.get_mut() {
            for item in items.iter_mut() {
                if let DeValue::Table(inner) = item.get_mut() {
                    respell_keys(inner)?;
                }
            }
        }
        let twice = Mistake(key.span(), format!("`{key}` is given twice"));
        table.insert(key, value).map_or(Ok(()), |_| Err(twice))?;
    }
    Ok(())
}

fn one<T, U>(value: Spanned<T>, check: impl Fn(T) -> Result<U>) -> Result<U, Mistake> {
    let span = value.span();
    check(value.into_inner()).map_err(|error| Mistake(span, format!("{error:#}")))
}

fn maybe<T, U>(
    value: Option<Spanned<T>>,
    check: impl Fn(T) -> Result<U>,
) -> Result<Option<U>, Mistake> {
    value.map(|value| one(value, check)).transpose()
}

fn each<T, U>(values: Vec<Spanned<T>>, check: impl Fn(T) -> Result<U>) -> Result<Vec<U>, Mistake> {
    values.into_iter().map(|value| one(value, &check)).collect()
}

impl Text {
    fn text(self) -> String {
        match self {
            Self::Quoted(text) => text,
            Self::Number(number) => number.to_string(),
        }
    }

    fn time(self) -> Result<Duration> {
        parse::time(&self.text())
    }
}

impl Line {
    fn words(self) -> Result<Words> {
        match self {
            Self::Shell(line) => Ok(vec!["bash".into(), "-ec".into(), line]),
            Self::Words(words) if words.is_empty() => Err(anyhow!("the list needs a program")),
            Self::Words(words) => Ok(words),
        }
    }
}

impl NodeTable {
    fn check(self) -> Result<Node, Mistake> {
        Ok(Node {
            size: one(self.size, |size| {
                Node::parse_size(&size.text()).map_err(Error::msg)
            })?,
            cores: one(self.cores, |cores| {
                cores.text().parse().context("write a number from 0 to 255")
            })?,
            distances: self.distances,
            host_node: self.host_node,
            latency_ns: maybe(self.latency, |it| {
                Node::parse_latency(&it.text()).map_err(Error::msg)
            })?,
            bandwidth_gib: maybe(self.bandwidth, |it| {
                Node::parse_bandwidth(&it.text()).map_err(Error::msg)
            })?,
        })
    }
}

impl ServiceTable {
    fn check(self) -> Result<Service, Mistake> {
        let plain = |name: String| {
            ensure!(is_plain_name(&name), "write letters, digits, - and _ only");
            Ok(name)
        };
        Ok(Service {
            name: one(self.name, plain)?,
            command: one(self.command, Line::words)?,
            ready: maybe(self.ready, Line::words)?,
            patience: maybe(self.patience, Text::time)?.unwrap_or(DEFAULT_PATIENCE),
        })
    }
}

impl MonitorTable {
    fn check(self) -> Result<Monitor, Mistake> {
        let interval = maybe(self.interval, Text::time)?.unwrap_or(DEFAULT_INTERVAL);
        let command = maybe(self.command, Line::words)?;
        one(self.name, |name| {
            let name = name.to_lowercase().replace('-', "_");
            ensure!(is_plain_name(&name), "write letters, digits and _ only");
            ensure!(
                !TAKEN.contains(&name.as_str()) && !name.ends_with("_times"),
                "a run has a .{name} file of its own; choose another name"
            );
            let own = command.clone().map(Source::Command);
            let source = own.map_or_else(|| monitors::source(&name), Ok)?;
            Ok(Monitor::every(interval, source, &name))
        })
    }
}

impl From<toml::de::Error> for Mistake {
    fn from(error: toml::de::Error) -> Self {
        Self(error.span().unwrap_or_default(), error.message().into())
    }
}

impl Mistake {
    fn explain(&self, text: &str) -> String {
        let Self(span, message) = self;
        let index = text[..span.start].matches('\n').count();
        let line = text.lines().nth(index).unwrap_or_default();
        let hint = if text[span.start..].starts_with(['\u{a0}', '“', '”', '‘', '’']) {
            ". Retype its no-break space or curly quote as a plain one".into()
        } else {
            suggestion(message).unwrap_or_default()
        };
        format!("line {}: {message}{hint}\n    {line:.200}", index + 1)
    }
}

/// Messages quote the word that was typed, then the words that would do.
fn suggestion(message: &str) -> Option<String> {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let typed = quoted
        .next()
        .filter(|_| message.starts_with("unknown") || message.starts_with("no "))?;
    let likeness = |word: &&str| strsim::jaro_winkler(typed, word);
    let best = quoted.max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    match best.filter(|word| likeness(word) > 0.75) {
        Some(word) => Some(format!(". Did you mean `{word}`?")),
        None if Top::deserialize(toml::Table::from_iter([(typed.into(), true.into())]))
            .is_err_and(|e| !e.message().starts_with("unknown")) =>
        {
            Some(format!(". Move `{typed}` above the first [table]"))
        }
        None => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<CommandArgs> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        Ok(ExperimentFile::read(file.path().to_str().unwrap())?.args)
    }

    #[test]
    fn a_file_means_the_same_however_it_was_saved() {
        let clean =
            "vm_size = 1.5\ncommand = '''\na\nb'''\n[env]\nPath = 1\n[[monitor]]\nname = 'smaps'\n";
        let expected = format!("{:?}", read(clean).unwrap());
        assert!(expected.contains(r#"["bash", "-ec", "a\nb"]"#) && expected.contains("Path"));
        for variant in [
            format!("\u{feff}{}", clean.replace('\n', "\r\n")),
            clean.replace("vm_size = 1.5", "\n\nVM-Size = '1536 mb'"),
            clean.replace("[[monitor]]\nname = 'smaps'", "[[Monitor]]\nNAME = 'SMaps'"),
        ] {
            assert_eq!(format!("{:?}", read(&variant).unwrap()), expected);
        }
    }

    #[test]
    fn a_mistake_is_given_its_line_and_a_remedy() {
        for (text, line, remedy) in [
            ("cores = 1\npackage = []", 2, "Did you mean `packages`?"),
            ("\n\nvm_size = '1,5T'", 3, "write decimals with a point"),
            ("[[monitor]]\nname = 'vmstats'", 2, "Did you mean `vmstat`?"),
            (
                "[[monitor]]\nname = 'out'\ncommand = 'ls'",
                2,
                "another name",
            ),
            (
                "[[node]]\nsize = 1\ncores = 1\nwarmup = []",
                4,
                "Move `warmup` above",
            ),
            ("copy = [\n'absent']", 2, "cannot read"),
            ("cores = 1\nCores = 2", 1, "given twice"),
            ("\ncommand = ls", 2, "quoted"),
            ("command = “ls”", 1, "curly quote"),
            ("cores =\u{a0}1", 1, "no-break space"),
            ("command = []", 1, "needs a program"),
        ] {
            let message = read(text).unwrap_err().to_string();
            let place = format!("line {line}: ");
            assert!(
                message.starts_with(&place) && message.contains(remedy),
                "{message}"
            );
        }
    }

    #[test]
    fn the_examples_are_sound() {
        let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples");
        let paths = examples
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().path());
        let files: Vec<_> = paths
            .filter(|path| path.extension() == Some("toml".as_ref()))
            .collect();
        assert!(!files.is_empty());
        for path in files {
            let file = ExperimentFile::read(path.to_str().unwrap()).unwrap();
            assert!(!file.args.command.is_empty());
        }
    }
}
