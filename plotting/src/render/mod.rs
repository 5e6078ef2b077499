//! Drawing a chart. The only module that knows the plotting library.

mod export;
mod grouped_bars;
mod size_ticks;
mod span;

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use kuva::backend::svg::SvgBackend;
use kuva::prelude::{
    Layout, LegendPosition, LinePlot, LineStyle, MarkerShape, Plot, ScatterPlot, StackedAreaPlot,
    TickFormat,
};
use kuva::render::layout::ComputedLayout;
use kuva::render::render::{Primitive, Scene, TextAnchor, render_multiple, render_twin_y};
use unicode_width::UnicodeWidthChar;

use crate::chart::{Chart, Mark, Scale, Series};
use span::Span;

const CAVEAT_COLUMNS: usize = 56;
const LEFT_MARGIN: f64 = 80.0;
const RIGHT_MARGIN: f64 = 30.0;
/// Along an axis, the steps within which two corners of a line, or two markers, look the same.
const LINE_STEPS: f64 = 500.0;
const MARKER_STEPS: f64 = 160.0;
/// The part of the space between two whole numbers that their bars take.
const BARS_WIDTH: f64 = 0.7;

/// Okabe and Ito's colours, which the colour-blind can tell apart. Dashes and shapes differ too,
/// for print in grey. There are five of each against six colours, so thirty series are distinct.
const COLOURS: [&str; 6] = [
    "#0072b2", "#e69f00", "#000000", "#009e73", "#d55e00", "#cc79a7",
];
/// Pale forms of [`COLOURS`], for bars behind lines.
const PALE_COLOURS: [&str; 6] = [
    "#a6cee4", "#f6dda6", "#bfbfbf", "#a6ddce", "#f0c7a6", "#edd0e0",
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
    /// There is none for SVG.
    convert: Option<Convert>,
    style: Style,
}

type Convert = fn(&resvg::usvg::Tree) -> Result<Vec<u8>>;

/// What a figure is sized for.
#[derive(Clone, Debug, Default)]
pub enum Style {
    #[default]
    Column,
    Small,
    Slide {
        title: String,
    },
}

impl Style {
    /// The width, the height, and the scale of text and lines.
    fn dimensions(&self) -> (f64, f64, f64) {
        match self {
            Self::Column => (500.0, 350.0, 1.0),
            Self::Small => (300.0, 250.0, 0.75),
            Self::Slide { .. } => (800.0, 600.0, 1.5),
        }
    }
}

impl Output {
    pub fn new(path: impl Into<PathBuf>) -> Result<Self> {
        let (path, style) = (path.into(), Style::default());
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let convert: Option<Convert> = match extension.to_str() {
            Some("svg") => None,
            Some("png") => Some(export::png),
            Some("pdf") => Some(export::pdf),
            _ => bail!("the name {} must end in .svg, .png or .pdf", path.display()),
        };
        Ok(Self {
            path,
            convert,
            style,
        })
    }

    pub fn styled(self, style: Style) -> Self {
        Self { style, ..self }
    }
}

/// An SVG document, with its width and height.
type Svg = (String, f64, f64);

impl Chart {
    /// Returns a warning if some of the text could not be drawn.
    pub fn save(&self, output: &Output) -> Result<Option<String>> {
        let (path, (svg, ..)) = (&output.path, self.svg(&output.style));
        let (bytes, warning) = match output.convert {
            // An SVG's viewer chooses the fonts.
            None => (svg.into_bytes(), None),
            Some(convert) => {
                let figure = export::typeset(&svg)?;
                (convert(&figure)?, export::warning(&figure))
            }
        };
        (path.parent().map_or(Ok(()), fs::create_dir_all))
            .and_then(|()| fs::write(path, bytes))
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(warning)
    }

    /// An element for a page, which may scale it.
    pub(crate) fn inline_svg(&self) -> String {
        let (svg, width, height) = self.svg(&Style::Column);
        let scalable = format!(r#"<svg role="img" viewBox="0 0 {width} {height}" "#);
        svg.replacen("<svg ", &scalable, 1)
    }

    fn svg(&self, style: &Style) -> Svg {
        let x = Span::new(self.x.scale, points(&self.series).map(|point| point.0));
        let y = match self.mark {
            Mark::Stacked => Span::new(self.y.scale, stack_heights(&self.series)),
            _ => Span::new(self.y.scale, points(&self.series).map(|point| point.1)),
        };
        let each = self.series.iter().enumerate();
        let plots = match self.mark {
            Mark::Points => each
                .map(|(index, it)| markers(index, it, x, y).with_legend(literal(&it.label)))
                .map(Plot::from)
                .collect(),
            Mark::Lines => each.map(|(index, it)| line(index, it, x, y)).collect(),
            Mark::LinesAndPoints => lines_and_points(&self.series, x, y),
            Mark::Stacked => vec![stack(&self.series)],
            Mark::BarsAndLines { .. } => bars(&self.series),
            Mark::Bars(ref bars) => return grouped_bars::draw(self, bars, style),
        };
        let mut scene = self.scene(plots, x, y, style);
        // The library leaves too little room for a legend of several rows, or of long labels.
        for element in &scene.elements {
            if let Primitive::Text {
                x,
                y,
                size,
                content,
                anchor,
                ..
            } = element
            {
                scene.height = scene.height.max((y + f64::from(*size)).ceil());
                if matches!(anchor, TextAnchor::Start) {
                    scene.width = scene.width.max((x + text_width(content, *size)).ceil());
                }
            }
        }
        (SvgBackend.render_scene(&scene), scene.width, scene.height)
    }

    fn scene(&self, plots: Vec<Plot>, x: Span, y: Span, style: &Style) -> Scene {
        let Mark::BarsAndLines { right, lines } = &self.mark else {
            let mut layout = self.layout(Layout::auto_from_plots(&plots), x, y, style);
            let mut ticks = Vec::new();
            if matches!(x.scale, Scale::Sizes | Scale::Doublings) {
                // No multiple of this step is on the axis, so the library draws no ticks.
                layout.x_tick_step = Some(2.0 * x.high);
                let sizes = points(&self.series).map(|point| point.0);
                ticks = size_ticks::draw(sizes, x, &ComputedLayout::from_layout(&layout));
            }
            let mut scene = render_multiple(plots, layout);
            // The grid goes behind the data.
            scene.elements.splice(..0, ticks);
            return scene;
        };

        let y2 = Span::new(right.scale, points(lines).map(|point| point.1 * 1.05));
        let over = lines_and_points(lines, x, y2);
        let layout = (self.layout(Layout::auto_from_twin_y_plots(&plots, &over), x, y, style))
            .with_y2_label(literal(&right.label))
            .with_y2_axis_min(y2.low)
            .with_y2_axis_max(y2.high)
            .with_y2_tick_format(tick_format(y2));
        render_twin_y(plots, over, layout)
    }

    fn layout(&self, layout: Layout, x: Span, y: Span, style: &Style) -> Layout {
        let (width, height, scale) = style.dimensions();
        let right_margin = match self.mark {
            Mark::BarsAndLines { .. } => LEFT_MARGIN,
            _ => RIGHT_MARGIN,
        };
        let mut layout = layout
            .with_width(width)
            .with_height(height)
            .with_scale(scale)
            .with_box_axes()
            // Left to itself, the library cuts off the last number of a log axis.
            .with_force_margins(LEFT_MARGIN * scale, right_margin * scale)
            .with_x_label(literal(&self.x.label))
            .with_y_label(literal(&self.y.label))
            .with_x_axis_min(x.low)
            .with_x_axis_max(x.high)
            .with_y_axis_min(y.low)
            .with_y_axis_max(y.high)
            .with_x_tick_format(tick_format(x))
            .with_y_tick_format(tick_format(y))
            // The legend goes outside the axes, where it can hide no data.
            .with_legend_position(LegendPosition::OutsideBottomColumns)
            .with_legend_box(false);
        (layout.log_x, layout.log_y) = (x.scale == Scale::Log, y.scale == Scale::Log);
        (layout.x_tick_step, layout.y_tick_step) = (x.tick_step(), y.tick_step());
        layout.subtitle = self.caveat.as_deref().map(literal);
        layout.subtitle_wrap = Some(CAVEAT_COLUMNS);
        if let Style::Slide { title } = style {
            layout.title = Some(literal(title));
        }
        layout
    }
}

/// Estimates a text's width, erring on the wide side.
fn text_width(text: &str, size: u32) -> f64 {
    let ems = text.chars().map(|c| match c.width() {
        Some(2) => 1.05,
        _ if c.is_lowercase() => 0.6,
        _ => 0.66,
    });
    ems.sum::<f64>() * f64::from(size)
}

fn points(all: &[Series]) -> impl Iterator<Item = &(f64, f64)> {
    all.iter().flat_map(|series| &series.points)
}

fn stack_heights(all: &[Series]) -> impl Iterator<Item = f64> {
    let count = all.first().map_or(0, |series| series.points.len());
    (0..count).map(|at| all.iter().map(|series| series.points[at].1).sum())
}

/// Of the points that would fall on one spot, one is enough. Outliers all survive.
fn distinct(series: &Series, x: Span, y: Span, steps: f64) -> impl Iterator<Item = (f64, f64)> {
    (series.points.iter())
        .map(move |point| (x.place(point.0), y.place(point.1)))
        .unique_by(move |point| (x.spot(point.0, steps), y.spot(point.1, steps)))
}

fn markers(index: usize, series: &Series, x: Span, y: Span) -> ScatterPlot {
    ScatterPlot::new()
        .with_data(distinct(series, x, y, MARKER_STEPS))
        .with_color(COLOURS[index % COLOURS.len()])
        .with_marker(SHAPES[index % SHAPES.len()])
        .with_size(2.0)
}

fn line(index: usize, series: &Series, x: Span, y: Span) -> Plot {
    LinePlot::new()
        .with_data(distinct(series, x, y, LINE_STEPS))
        .with_color(COLOURS[index % COLOURS.len()])
        .with_line_style(match DASHES[index % DASHES.len()] {
            "none" => LineStyle::Solid,
            dashes => LineStyle::Custom(dashes.into()),
        })
        .with_stroke_width(1.8)
        .with_legend(literal(&series.label))
        .into()
}

fn lines_and_points(all: &[Series], x: Span, y: Span) -> Vec<Plot> {
    let plots = all.iter().enumerate().flat_map(|(index, series)| {
        let points = markers(index, series, x, y).with_size(3.5);
        [line(index, series, x, y), points.into()]
    });
    plots.collect()
}

fn area(xs: impl IntoIterator<Item = f64>) -> StackedAreaPlot {
    let plot = StackedAreaPlot::new().with_x(xs);
    plot.with_fill_opacity(1.0).with_strokes(false)
}

fn stack(all: &[Series]) -> Plot {
    let first = all.first().into_iter().flat_map(|series| &series.points);
    let mut areas = area(first.map(|point| point.0));
    for (index, series) in all.iter().enumerate() {
        let colour = colorous::SPECTRAL.eval_rational(index, all.len().max(2));
        areas = (areas.with_series(series.points.iter().map(|point| point.1)))
            .with_color(format!("#{colour:x}"))
            .with_legend(literal(&series.label));
    }
    areas.into()
}

/// Draws bars as areas, since the library's own bars stand at categories and not at numbers.
fn bars(all: &[Series]) -> Vec<Plot> {
    let width = BARS_WIDTH / all.len() as f64;
    let plots = all.iter().enumerate().map(|(index, series)| {
        let xs = series.points.iter().flat_map(|(x, _)| {
            let left = x - BARS_WIDTH / 2.0 + index as f64 * width;
            [left, left, left + width, left + width]
        });
        let ys = series.points.iter().flat_map(|&(_, y)| [0.0, y, y, 0.0]);
        let colour = PALE_COLOURS[index % PALE_COLOURS.len()];
        let plot = area(xs).with_series(ys).with_color(colour);
        plot.with_legend(literal(&series.label))
    });
    plots.map(Plot::from).collect()
}

fn tick_format(span: Span) -> TickFormat {
    TickFormat::Custom(Arc::new(move |position| span.tick_label(position)))
}

/// Keeps the library from reading `$...$` as mathematics, and XML from meeting control codes.
fn literal(text: &str) -> String {
    text.replace('$', r"\$").replace(char::is_control, " ")
}
