//! Groups of bars, built from shapes: the library's own cannot be hatched, cut off or left out.

use kuva::render::render::{Primitive, Scene, TextAnchor};

use super::{COLOURS, Style, literal, text_width};
use crate::chart::{Bars, Chart, Fill};

const FONT_SIZE: u32 = 12;
const LINE_HEIGHT: f64 = 18.0;
const LEFT: f64 = 64.0;
const MARGIN: f64 = 14.0;
const AXES_HEIGHT: f64 = 230.0;
const LEAST_AXES_WIDTH: f64 = 420.0;
/// The narrowest bar, with its share of the gap between groups.
const LEAST_BAR_WIDTH: f64 = 12.0;
const HATCH_SPACING: f64 = 5.0;
const TICKS: u8 = 4;

#[derive(Clone, Copy)]
struct Area {
    left: f64,
    top: f64,
    width: f64,
    height: f64,
}

struct Canvas {
    shapes: Vec<Primitive>,
    colours: usize,
}

pub fn draw(chart: &Chart, bars: &Bars, style: &Style) -> Scene {
    let title = match style {
        Style::Slide { title } => Some(title),
        _ => None,
    };
    let headings: Vec<_> = title.into_iter().chain(&chart.caveat).collect();
    let entry_width = widest(chart.series.iter().map(|series| &series.label)) + 2.0 * LINE_HEIGHT;
    let group_width = (widest(bars.groups.iter()) + MARGIN)
        .max(LEAST_BAR_WIDTH * (chart.series.len() + 1) as f64);
    let axes = Area {
        left: LEFT,
        top: LINE_HEIGHT * (headings.len() as f64 + 2.5),
        width: (group_width * bars.groups.len() as f64).max(LEAST_AXES_WIDTH.max(entry_width)),
        height: AXES_HEIGHT,
    };
    let mut canvas = Canvas {
        shapes: Vec::new(),
        colours: (bars.fills.iter().map(|fill| fill.colour + 1).max()).unwrap_or(0),
    };
    for (line, heading) in (1..).zip(headings) {
        canvas.centred((axes.x(0.5), f64::from(line) * LINE_HEIGHT), heading);
    }
    canvas.y_axis(axes, &chart.y.label, bars.ceiling);
    canvas.bars(axes, chart, bars);
    canvas.panels(axes, bars);
    let bottom = canvas.legend(axes, entry_width, chart, bars);

    let (.., scale) = style.dimensions();
    let mut scene = Scene::new((axes.x(1.0) + MARGIN) * scale, (bottom + MARGIN) * scale);
    scene.font_family = Some("DejaVu Sans, sans-serif".into());
    scene.add(Primitive::GroupStart {
        transform: Some(format!("scale({scale})")),
        title: None,
        extra_attrs: None,
    });
    scene.elements.extend(canvas.shapes);
    scene.add(Primitive::GroupEnd);
    scene
}

fn widest<'a>(texts: impl Iterator<Item = &'a String>) -> f64 {
    (texts.map(|text| text_width(text, FONT_SIZE))).fold(0.0, f64::max)
}

impl Area {
    fn x(self, fraction: f64) -> f64 {
        self.left + self.width * fraction
    }

    /// The y that is `fraction` of the way up from the area's bottom.
    fn y(self, fraction: f64) -> f64 {
        self.top + self.height * (1.0 - fraction)
    }

    /// One of `count` equal strips, side by side.
    fn strip(self, index: f64, count: usize) -> Self {
        Self {
            left: self.x(index / count as f64),
            width: self.width / count as f64,
            ..self
        }
    }
}

impl Canvas {
    fn y_axis(&mut self, axes: Area, label: &str, ceiling: f64) {
        for fraction in (0..=TICKS).map(|tick| f64::from(tick) / f64::from(TICKS)) {
            let (y, number) = (axes.y(fraction), (fraction * ceiling).to_string());
            self.line((axes.left, y), (axes.x(1.0), y), "#dddddd");
            self.text((axes.left - 6.0, y + 4.0), &number, TextAnchor::End, None);
        }
        let middle = (LINE_HEIGHT, axes.y(0.5));
        self.text(middle, label, TextAnchor::Middle, Some(-90.0));
    }

    fn bars(&mut self, axes: Area, chart: &Chart, bars: &Bars) {
        for (index, (series, &fill)) in chart.series.iter().zip(&bars.fills).enumerate() {
            for &(group, value) in &series.points {
                let group = axes.strip(group, bars.groups.len());
                let fraction = (value / bars.ceiling).min(1.0);
                let bar = Area {
                    top: axes.y(fraction),
                    height: axes.height * fraction,
                    ..group.strip(index as f64 + 0.5, chart.series.len() + 1)
                };
                self.fill(bar, fill);
                if value > bars.ceiling {
                    // The value is upright, so that neighbours do not run into one another.
                    let above = (bar.x(0.5) + 4.0, bar.top - 3.0);
                    self.text(
                        above,
                        &format!("{value:.2}"),
                        TextAnchor::Start,
                        Some(-90.0),
                    );
                }
            }
        }
        if let Some(y) = bars.baseline.map(|value| axes.y(value / bars.ceiling)) {
            self.line((axes.left, y), (axes.x(1.0), y), "black");
        }
    }

    fn panels(&mut self, axes: Area, bars: &Bars) {
        for (index, group) in bars.groups.iter().enumerate() {
            let strip = axes.strip(index as f64, bars.groups.len());
            self.centred((strip.x(0.5), strip.y(0.0) + LINE_HEIGHT), group);
        }
        for (index, title) in bars.panels.iter().enumerate() {
            let panel = axes.strip(index as f64, bars.panels.len());
            self.rectangle(panel, "none", "black");
            self.centred((panel.x(0.5), panel.top - 8.0), title);
        }
    }

    /// Draws the legend, and returns the y of its bottom.
    fn legend(&mut self, axes: Area, entry_width: f64, chart: &Chart, bars: &Bars) -> f64 {
        let mut key = Area {
            left: axes.left,
            top: axes.y(0.0) + 2.0 * LINE_HEIGHT,
            width: 14.0,
            height: 12.0,
        };
        for (series, &fill) in chart.series.iter().zip(&bars.fills) {
            if key.left + entry_width > axes.x(1.0) {
                (key.left, key.top) = (axes.left, key.top + LINE_HEIGHT);
            }
            self.fill(key, fill);
            let beside = (key.x(1.0) + 5.0, key.y(0.1));
            self.text(beside, &series.label, TextAnchor::Start, None);
            key.left += entry_width;
        }
        key.y(0.0)
    }

    fn fill(&mut self, area: Area, Fill { colour, is_hatched }: Fill) {
        let colour = match self.colours {
            count if count <= COLOURS.len() => COLOURS[colour].into(),
            count => format!("#{:x}", colorous::TURBO.eval_rational(colour, count)),
        };
        self.rectangle(area, if is_hatched { "white" } else { &colour }, &colour);
        // Each stroke rises at 45°, from this far below the top left corner.
        let depths = (1..).map(|stroke| f64::from(stroke) * HATCH_SPACING);
        for depth in depths.take_while(|&depth| is_hatched && depth < area.height + area.width) {
            let at = |across: f64| (area.left + across, area.top + depth - across);
            let (from, to) = ((depth - area.height).max(0.0), depth.min(area.width));
            self.line(at(from), at(to), &colour);
        }
    }

    fn rectangle(&mut self, area: Area, fill: &str, edge: &str) {
        self.shapes.push(Primitive::Rect {
            x: area.left,
            y: area.top,
            width: area.width,
            height: area.height,
            fill: fill.into(),
            stroke: Some(edge.into()),
            stroke_width: Some(1.0),
            opacity: None,
        });
    }

    fn line(&mut self, (x1, y1): (f64, f64), (x2, y2): (f64, f64), colour: &str) {
        self.shapes.push(Primitive::Line {
            x1,
            y1,
            x2,
            y2,
            stroke: colour.into(),
            stroke_width: 1.0,
            stroke_dasharray: None,
        });
    }

    fn centred(&mut self, at: (f64, f64), text: &str) {
        self.text(at, text, TextAnchor::Middle, None);
    }

    fn text(&mut self, (x, y): (f64, f64), text: &str, anchor: TextAnchor, rotate: Option<f64>) {
        self.shapes.push(Primitive::Text {
            x,
            y,
            content: literal(text),
            size: FONT_SIZE,
            anchor,
            rotate,
            bold: false,
            color: None,
        });
    }
}
