//! What to draw, whatever draws it.

#[derive(Clone, Debug)]
pub struct Chart {
    pub x: Axis,
    pub y: Axis,
    pub mark: Mark,
    pub series: Vec<Series>,
    /// What a reader must know about the data. It is printed above the axes.
    pub caveat: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Axis {
    /// The quantity, with its unit.
    pub label: String,
    pub scale: Scale,
}

impl Axis {
    pub fn new(label: impl Into<String>, scale: Scale) -> Self {
        let label = label.into();
        Self { label, scale }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scale {
    /// From zero.
    Linear,
    /// Whole numbers, with room for a bar at each.
    Count,
    Log,
    /// From 0 to 100.
    Percent,
    /// Percentages, with 90, 99, 99.9 and so on evenly spaced.
    Nines,
}

#[derive(Clone, Debug)]
pub enum Mark {
    Points,
    Lines,
    /// Areas, each on top of the one before, from red to violet. The series share their x values.
    Stacked,
    /// The series are bars, and `lines` are drawn over them against an axis of their own.
    BarsAndLines {
        right: Axis,
        lines: Vec<Series>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Series {
    pub label: String,
    pub points: Vec<(f64, f64)>,
}
