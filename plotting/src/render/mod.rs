//! Drawing a chart. The only module that knows the plotting library.

mod grouped_bars;
mod size_ticks;

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Error, Result, bail};
use kuva::backend::pdf::PdfBackend;
use kuva::backend::svg::SvgBackend;
use kuva::prelude::{
    Layout, LegendPosition, LinePlot, LineStyle, MarkerShape, Plot, ScatterPlot, StackedAreaPlot,
    TickFormat,
};
use kuva::render::layout::ComputedLayout;
use kuva::render::render::{Primitive, Scene, TextAnchor, render_multiple, render_twin_y};
use unicode_width::UnicodeWidthChar;

use crate::chart::{Chart, Mark, Scale, Series};
use crate::span::Span;
use crate::{fonts, png};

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
    format: Format,
    style: Style,
}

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
        let style = Style::default();
        Ok(Self {
            path,
            format,
            style,
        })
    }

    pub fn styled(self, style: Style) -> Self {
        Self { style, ..self }
    }
}

impl Chart {
    /// Returns a warning if some of the text could not be drawn.
    pub fn save(
        &self,
        Output {
            path,
            format,
            style,
        }: &Output,
    ) -> Result<Option<String>> {
        let scene = self.scene(style);
        let svg = SvgBackend.render_scene(&scene);
        let (bytes, warning) = match format {
            // An SVG's viewer chooses the fonts.
            Format::Svg => (svg.into_bytes(), None),
            Format::Png => {
                let tree = fonts::typeset(&svg)?;
                (png::from_svg(&tree)?, fonts::warning(&tree))
            }
            // The library sets the text in the same way, but does not say what was missing.
            Format::Pdf => (
                PdfBackend::new().render_scene(&scene).map_err(Error::msg)?,
                fonts::warning(&fonts::typeset(&svg)?),
            ),
        };
        (path.parent().map_or(Ok(()), fs::create_dir_all))
            .and_then(|()| fs::write(path, bytes))
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(warning)
    }

    /// An element for a page, which may scale it.
    pub(crate) fn inline_svg(&self) -> Result<String> {
        let scene = self.scene(&Style::Column);
        let svg = SvgBackend.render_scene(&scene);
        let (_, rest) = svg.split_once("<svg ").context("the figure is not SVG")?;
        let (width, height) = (scene.width, scene.height);
        Ok(format!(
            r#"<svg role="img" viewBox="0 0 {width} {height}" {rest}"#
        ))
    }

    fn scene(&self, style: &Style) -> Scene {
        let mut scene = self.draw(style);
        // The library leaves too little room for a legend of several rows, or of long labels.
        for element in &scene.elements {
            if let Primitive::Text { y, size, .. } = element {
                scene.height = scene.height.max((y + f64::from(*size)).ceil());
            }
            if let Primitive::Text {
                x,
                size,
                content,
                anchor: TextAnchor::Start,
                ..
            } = element
            {
                scene.width = scene.width.max((x + text_width(content, *size)).ceil());
            }
        }
        scene
    }

    fn draw(&self, style: &Style) -> Scene {
        let x = Span::new(self.x.scale, points(&self.series).map(|point| point.0));
        let y = match self.mark {
            Mark::Stacked => Span::new(self.y.scale, stack_heights(&self.series)),
            _ => Span::new(self.y.scale, points(&self.series).map(|point| point.1)),
        };
        let each = self.series.iter().enumerate();
        let plots = match self.mark {
            Mark::Points => each
                .map(|(index, series)| {
                    markers(index, series, x, y)
                        .with_legend(literal(&series.label))
                        .into()
                })
                .collect::<Vec<_>>(),
            Mark::Lines => each
                .map(|(index, series)| line(index, series, x, y))
                .collect::<Vec<_>>(),
            Mark::LinesAndPoints => lines_and_points(&self.series, x, y),
            Mark::Stacked => vec![stack(&self.series)],
            Mark::BarsAndLines { .. } => bars(&self.series),
            Mark::Bars(ref bars) => return grouped_bars::draw(self, bars, style),
        };
        let Mark::BarsAndLines { right, lines } = &self.mark else {
            let mut layout = self.layout(Layout::auto_from_plots(&plots), x, y, style);
            let mut ticks = Vec::new();
            if x.scale == Scale::Sizes {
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
    let mut spots = HashSet::new();
    (series.points.iter())
        .map(move |point| (x.place(point.0), y.place(point.1)))
        .filter(move |point| spots.insert((x.spot(point.0, steps), y.spot(point.1, steps))))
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

fn stack(all: &[Series]) -> Plot {
    let xs = all
        .iter()
        .take(1)
        .flat_map(|series| &series.points)
        .map(|point| point.0);
    let empty = StackedAreaPlot::new()
        .with_x(xs)
        .with_fill_opacity(1.0)
        .with_strokes(false);
    let areas = all
        .iter()
        .enumerate()
        .fold(empty, |areas, (index, series)| {
            let colour = colorous::SPECTRAL.eval_rational(index, all.len().max(2));
            (areas.with_series(series.points.iter().map(|point| point.1)))
                .with_color(format!("#{colour:x}"))
                .with_legend(literal(&series.label))
        });
    areas.into()
}

/// Draws bars as areas, since the library's own bars stand at categories and not at numbers.
fn bars(all: &[Series]) -> Vec<Plot> {
    let width = BARS_WIDTH / all.len() as f64;
    let mut plots = Vec::new();
    for (index, series) in all.iter().enumerate() {
        let outline = series.points.iter().flat_map(|&(x, y)| {
            let left = x - BARS_WIDTH / 2.0 + index as f64 * width;
            [
                (left, 0.0),
                (left, y),
                (left + width, y),
                (left + width, 0.0),
            ]
        });
        let (xs, ys): (Vec<_>, Vec<_>) = outline.unzip();
        let area = (StackedAreaPlot::new().with_x(xs).with_series(ys))
            .with_color(PALE_COLOURS[index % PALE_COLOURS.len()])
            .with_fill_opacity(1.0)
            .with_strokes(false)
            .with_legend(literal(&series.label));
        plots.push(area.into());
    }
    plots
}

fn tick_format(span: Span) -> TickFormat {
    TickFormat::Custom(Arc::new(move |position| span.tick_label(position)))
}

/// Keeps the library from reading `$...$` as mathematics, and XML from meeting control codes.
fn literal(text: &str) -> String {
    text.replace('$', r"\$").replace(char::is_control, " ")
}
