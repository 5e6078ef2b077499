//! What to draw, whatever draws it.

use derive_new::new;

#[derive(Clone, Debug, new)]
pub struct Chart {
    pub x: Axis,
    pub y: Axis,
    pub mark: Mark,
    pub series: Vec<Series>,
    /// What a reader must know about the data. It is printed above the axes.
    #[new(default)]
    pub caveat: Option<String>,
}

#[derive(Clone, Debug, new)]
pub struct Axis {
    /// The quantity, with its unit.
    #[new(into)]
    pub label: String,
    pub scale: Scale,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scale {
    /// An even scale that includes zero.
    Linear,
    /// Whole numbers, with room for a bar at each.
    Count,
    Log,
    /// Bytes, spaced logarithmically. An x axis has a tick at each size in the data.
    Sizes,
    /// Whole numbers, spaced and ticked as sizes are.
    Doublings,
    /// An even scale from 0 to 100.
    Percent,
    /// Percentages, with 90, 99, 99.9 and so on evenly spaced.
    Nines,
}

#[derive(Clone, Debug)]
pub enum Mark {
    Points,
    Lines,
    /// Lines with a marker at each point.
    LinesAndPoints,
    /// Areas, each on top of the one before, from red to violet. The series share their x values.
    Stacked,
    /// The series are bars, and `lines` are drawn over them against an axis of their own.
    BarsAndLines {
        right: Axis,
        lines: Vec<Series>,
    },
    /// Each x is the index of a group, in which every series has a place for a bar.
    Bars(Bars),
}

#[derive(Clone, Debug)]
pub struct Bars {
    pub groups: Vec<String>,
    /// The panels' titles. The groups are shared equally among the panels.
    pub panels: Vec<String>,
    /// One for each series.
    pub fills: Vec<Fill>,
    /// Bars taller than this are cut off, and show their value.
    pub ceiling: f64,
    /// Where a line runs across.
    pub baseline: Option<f64>,
}

#[derive(Clone, Copy, Debug)]
pub struct Fill {
    /// An index into the palette.
    pub colour: usize,
    pub is_hatched: bool,
}

#[derive(Clone, Debug, PartialEq, new)]
pub struct Series {
    #[new(into)]
    pub label: String,
    #[new(into_iter = "(f64, f64)")]
    pub points: Vec<(f64, f64)>,
}
