//! Groups of bars, written as SVG: the library's own cannot be hatched, cut off or left out.

use maud::{Markup, html};

use super::{COLOURS, Style, Svg, text_width};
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

pub fn draw(chart: &Chart, bars: &Bars, style: &Style) -> Svg {
    let title = match style {
        Style::Slide { title } => Some(title),
        _ => None,
    };
    let headings: Vec<_> = title.into_iter().chain(&chart.caveat).collect();
    let (groups, slots) = (bars.groups.len(), chart.series.len() + 1);
    let entry_width = widest(chart.series.iter().map(|series| &series.label)) + 2.0 * LINE_HEIGHT;
    let group_width = (widest(bars.groups.iter()) + MARGIN).max(LEAST_BAR_WIDTH * slots as f64);
    let axes = Area {
        left: LEFT,
        top: LINE_HEIGHT * (headings.len() as f64 + 2.5),
        width: (group_width * groups as f64).max(LEAST_AXES_WIDTH.max(entry_width)),
        height: AXES_HEIGHT,
    };
    let per_row = (axes.width / entry_width).floor();
    let legend_key = |index: usize| Area {
        left: LEFT + index as f64 % per_row * entry_width,
        top: axes.y(0.0) + (2.0 + (index as f64 / per_row).floor()) * LINE_HEIGHT,
        width: 14.0,
        height: 12.0,
    };
    let colours = bars
        .fills
        .iter()
        .map(|fill| fill.colour + 1)
        .max()
        .unwrap_or(0);
    let across =
        |y: f64, colour| html! { line x1=(LEFT) y1=(y) x2=(axes.x(1.0)) y2=(y) stroke=(colour) {} };

    let shapes = html! {
        @for (line, heading) in (1..).zip(headings) {
            (text(axes.x(0.5), f64::from(line) * LINE_HEIGHT, "middle", heading))
        }
        @for fraction in [0.0, 0.25, 0.5, 0.75, 1.0] {
            (across(axes.y(fraction), "#dddddd"))
            (text(LEFT - 6.0, axes.y(fraction) + 4.0, "end", &(fraction * bars.ceiling).to_string()))
        }
        (upright(LINE_HEIGHT, axes.y(0.5), "middle", &chart.y.label))
        @for (index, (series, &fill)) in chart.series.iter().zip(&bars.fills).enumerate() {
            @for &(group, value) in &series.points {
                @let slot = axes.strip(group, groups).strip(index as f64 + 0.5, slots);
                @let fraction = (value / bars.ceiling).min(1.0);
                @let bar = Area { top: axes.y(fraction), height: AXES_HEIGHT * fraction, ..slot };
                (bar.filled(fill, colours))
                // The value is upright, so that neighbours do not run into one another.
                @if value > bars.ceiling {
                    (upright(bar.x(0.5) + 4.0, bar.top - 3.0, "start", &format!("{value:.2}")))
                }
            }
            @let key = legend_key(index);
            (key.filled(fill, colours))
            (text(key.x(1.0) + 5.0, key.y(0.1), "start", &series.label))
        }
        @if let Some(value) = bars.baseline { (across(axes.y(value / bars.ceiling), "black")) }
        @for (index, group) in bars.groups.iter().enumerate() {
            (text(axes.strip(index as f64, groups).x(0.5), axes.y(0.0) + LINE_HEIGHT, "middle", group))
        }
        @for (index, title) in bars.panels.iter().enumerate() {
            @let panel = axes.strip(index as f64, bars.panels.len());
            (panel.rectangle("none", "black"))
            (text(panel.x(0.5), panel.top - 8.0, "middle", title))
        }
    };
    let (.., scale) = style.dimensions();
    let bottom = legend_key(chart.series.len().saturating_sub(1)).y(0.0);
    let (width, height) = ((axes.x(1.0) + MARGIN) * scale, (bottom + MARGIN) * scale);
    let svg = html! {
        svg xmlns="http://www.w3.org/2000/svg" width=(width) height=(height) font-family="DejaVu Sans, sans-serif" {
            rect width="100%" height="100%" fill="white" {}
            g transform={ "scale(" (scale) ")" } font-size=(FONT_SIZE) { (shapes) }
        }
    };
    (svg.into_string(), width, height)
}

fn widest<'a>(texts: impl Iterator<Item = &'a String>) -> f64 {
    (texts.map(|text| text_width(text, FONT_SIZE))).fold(0.0, f64::max)
}

fn text(x: f64, y: f64, anchor: &str, words: &str) -> Markup {
    html! { text x=(x) y=(y) text-anchor=(anchor) { (words.replace(char::is_control, " ")) } }
}

/// Text that runs upwards.
fn upright(x: f64, y: f64, anchor: &str, words: &str) -> Markup {
    html! { g transform=(format!("rotate(-90 {x} {y})")) { (text(x, y, anchor, words)) } }
}

#[derive(Clone, Copy)]
struct Area {
    left: f64,
    top: f64,
    width: f64,
    height: f64,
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
    fn strip(mut self, index: f64, count: usize) -> Self {
        self.width /= count as f64;
        self.left += index * self.width;
        self
    }

    fn rectangle(self, fill: &str, edge: &str) -> Markup {
        html! { rect x=(self.left) y=(self.top) width=(self.width) height=(self.height) fill=(fill) stroke=(edge) {} }
    }

    /// Fills the area with one of so many `colours`.
    fn filled(self, Fill { colour, is_hatched }: Fill, colours: usize) -> Markup {
        let colour = if colours <= COLOURS.len() {
            COLOURS[colour].into()
        } else {
            format!("#{:x}", colorous::TURBO.eval_rational(colour, colours))
        };
        // Each stroke rises at 45°, from this far below the top left corner.
        let depths = (1..).map(|stroke| f64::from(stroke) * HATCH_SPACING);
        html! {
            (self.rectangle(if is_hatched { "white" } else { &colour }, &colour))
            @for depth in depths.take_while(|&depth| is_hatched && depth < self.height + self.width) {
                @let (from, to) = ((depth - self.height).max(0.0), depth.min(self.width));
                line x1=(self.left + from) y1=(self.top + depth - from)
                    x2=(self.left + to) y2=(self.top + depth - to) stroke=(colour) {}
            }
        }
    }
}
