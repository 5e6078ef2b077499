//! Drawing a chart. The only file that knows the plotting library.

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Error, Result, bail};
use kuva::prelude::{
    Layout, LegendPosition, LinePlot, LineStyle, MarkerShape, Plot, ScatterPlot, TickFormat,
};

use crate::chart::{Chart, Mark, Scale, Series};
use crate::png;

const WIDTH: f64 = 500.0;
const HEIGHT: f64 = 350.0;
const LEFT_MARGIN: f64 = 80.0;
const RIGHT_MARGIN: f64 = 30.0;
/// The top of a [`Scale::Nines`] axis is 99.999%.
const NINES: f64 = 5.0;

/// Okabe and Ito's colours, which the colour-blind can tell apart. Dashes and shapes differ too,
/// for print in grey. There are five of each against six colours, so thirty series are distinct.
const COLOURS: [&str; 6] = [
    "#0072b2", "#e69f00", "#000000", "#009e73", "#d55e00", "#cc79a7",
];
const DASHES: [&str; 5] = ["none", "4 2", "1.5 1.5", "6 1.5 1.5 1.5", "9 3"];
const SHAPES: [MarkerShape; 5] = [
    MarkerShape::Circle,
    MarkerShape::Triangle,
    MarkerShape::Cross,
    MarkerShape::Square,
    MarkerShape::Plus,
];

/// A file to draw into, of a format that we can write.
#[derive(Clone, Debug)]
pub struct Output {
    path: PathBuf,
    format: Format,
}

#[derive(Clone, Copy, Debug)]
enum Format {
    Svg,
    Png,
    Pdf,
}

impl Output {
    pub fn new(path: impl Into<PathBuf>) -> Result<Self> {
        let path = path.into();
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let format = match extension.to_str() {
            Some("svg") => Format::Svg,
            Some("png") => Format::Png,
            Some("pdf") => Format::Pdf,
            _ => bail!("the name {} must end in .svg, .png or .pdf", path.display()),
        };
        Ok(Self { path, format })
    }
}

impl Chart {
    pub fn save(&self, Output { path, format }: &Output) -> Result<()> {
        let points = || self.series.iter().flat_map(|series| &series.points);
        let x = Span::new(self.x.scale, points().map(|point| point.0));
        let y = Span::new(self.y.scale, points().map(|point| point.1));
        let plots = (self.series.iter().enumerate())
            .map(|(index, series)| self.plot(index, series, &x, &y))
            .collect::<Vec<_>>();
        let layout = self.layout(&plots, &x, &y);

        let bytes = match format {
            Format::Svg => kuva::render_to_svg(plots, layout).into_bytes(),
            Format::Png => png::from_svg(&kuva::render_to_svg(plots, layout))?,
            Format::Pdf => kuva::render_to_pdf(plots, layout).map_err(Error::msg)?,
        };
        (path.parent().map_or(Ok(()), fs::create_dir_all))
            .and_then(|()| fs::write(path, bytes))
            .with_context(|| format!("cannot write {}", path.display()))
    }

    fn plot(&self, index: usize, series: &Series, x: &Span, y: &Span) -> Plot {
        // Of the points that would fall on one spot, one is enough. Outliers all survive.
        let mut spots = HashSet::new();
        let points = (series.points.iter())
            .map(|point| (x.place(point.0), y.place(point.1)))
            .filter(|point| spots.insert((x.spot(point.0), y.spot(point.1))));
        let (colour, label) = (COLOURS[index % COLOURS.len()], literal(&series.label));
        match self.mark {
            Mark::Points => Plot::Scatter(
                ScatterPlot::new()
                    .with_data(points)
                    .with_color(colour)
                    .with_marker(SHAPES[index % SHAPES.len()])
                    .with_size(2.0)
                    .with_legend(label),
            ),
            Mark::Lines => Plot::Line(
                LinePlot::new()
                    .with_data(points)
                    .with_color(colour)
                    .with_line_style(match DASHES[index % DASHES.len()] {
                        "none" => LineStyle::Solid,
                        dashes => LineStyle::Custom(dashes.into()),
                    })
                    .with_stroke_width(1.8)
                    .with_legend(label),
            ),
        }
    }

    fn layout(&self, plots: &[Plot], x: &Span, y: &Span) -> Layout {
        let mut layout = Layout::auto_from_plots(plots)
            .with_width(WIDTH)
            .with_height(HEIGHT)
            .with_box_axes()
            // Left to itself, the library cuts off the last number of a log axis.
            .with_force_margins(LEFT_MARGIN, RIGHT_MARGIN)
            .with_x_label(literal(&self.x.label))
            .with_y_label(literal(&self.y.label))
            .with_x_axis_min(x.low)
            .with_x_axis_max(x.high)
            .with_y_axis_min(y.low)
            .with_y_axis_max(y.high)
            .with_x_tick_format(x.tick_format())
            .with_y_tick_format(y.tick_format())
            // Outside, where it can hide no data.
            .with_legend_position(LegendPosition::OutsideBottomColumns)
            .with_legend_box(false);
        (layout.log_x, layout.log_y) = (x.scale == Scale::Log, y.scale == Scale::Log);
        (layout.x_tick_step, layout.y_tick_step) = (x.tick_step(), y.tick_step());
        layout.subtitle = self.caveat.as_deref().map(literal);
        layout
    }
}

/// The stretch of values that an axis covers, in the coordinates given to the library.
struct Span {
    scale: Scale,
    low: f64,
    high: f64,
}

impl Span {
    fn new(scale: Scale, values: impl Iterator<Item = f64>) -> Self {
        let (least, most) = (values.filter(|&value| value > 0.0))
            .fold(None, |ends, v| {
                ends.map_or(Some((v, v)), |(a, b)| Some((v.min(a), v.max(b))))
            })
            .unwrap_or((1.0, 1.0));
        let (low, high) = match scale {
            Scale::Linear => (0.0, most * 1.02),
            Scale::Log => (
                round_numbers_around(least / 1.05).0,
                round_numbers_around(most * 1.05).1,
            ),
            Scale::Percent => (0.0, 102.0),
            Scale::Nines => (0.0, NINES),
        };
        Self { scale, low, high }
    }

    fn place(&self, value: f64) -> f64 {
        let position = match self.scale {
            Scale::Nines => -(1.0 - value / 100.0).max(0.0).log10(),
            _ => value,
        };
        position.clamp(self.low, self.high)
    }

    /// Which of a few hundred steps along the axis a position is nearest.
    fn spot(&self, position: f64) -> u64 {
        let fraction = match self.scale {
            Scale::Log => (position / self.low).ln() / (self.high / self.low).ln(),
            _ => (position - self.low) / (self.high - self.low),
        };
        (fraction * WIDTH).round().to_bits()
    }

    fn tick_step(&self) -> Option<f64> {
        match self.scale {
            Scale::Linear | Scale::Log => None,
            Scale::Percent => Some(20.0),
            Scale::Nines => Some(1.0),
        }
    }

    fn tick_format(&self) -> TickFormat {
        let scale = self.scale;
        TickFormat::Custom(Arc::new(move |position| {
            let value = match scale {
                Scale::Nines => 100.0 - 10f64.powf(2.0 - position),
                _ => position,
            };
            let digits = format!("{value:.9}");
            digits.trim_end_matches('0').trim_end_matches('.').into()
        }))
    }
}

/// The neighbours of `value` in the sequence 1, 2, 5, 10, 20 and so on.
fn round_numbers_around(value: f64) -> (f64, f64) {
    let decade = 10f64.powf(value.log10().floor());
    let (below, above) = match value / decade {
        ..2.0 => (1.0, 2.0),
        2.0..5.0 => (2.0, 5.0),
        _ => (5.0, 10.0),
    };
    (below * decade, above * decade)
}

/// Keeps the library from reading `$...$` as mathematics, and XML from meeting control codes.
fn literal(text: &str) -> String {
    text.replace('$', r"\$").replace(char::is_control, " ")
}
