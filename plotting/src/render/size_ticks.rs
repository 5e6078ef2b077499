//! The ticks of a [`Scale::Sizes`](crate::Scale::Sizes) axis. The library can only space ticks
//! evenly, and these stand at the data.

use kuva::render::layout::ComputedLayout;
use kuva::render::render::{Primitive, TextAnchor};

use super::span::Span;
use super::text_width;

/// Returns a grid line, a tick and a label for each size whose label has room.
pub fn draw(sizes: impl Iterator<Item = f64>, span: Span, axes: &ComputedLayout) -> Vec<Primitive> {
    let mut positions: Vec<f64> = sizes.map(|bytes| span.place(bytes)).collect();
    positions.sort_by(f64::total_cmp);
    let bottom = axes.height - axes.margin_bottom;
    let tick_end = bottom + axes.tick_mark_major;
    let (mut shapes, mut free_until) = (Vec::new(), f64::INFINITY);
    // Labels are placed from the right, so that the largest size always has one.
    for &position in positions.iter().rev() {
        let (x, label) = (axes.map_x(position), span.tick_label(position));
        let half_width = text_width(&label, axes.tick_size) / 2.0 + 1.0;
        if x + half_width > free_until {
            continue;
        }
        free_until = x - half_width;
        let line = |y1, y2, colour: &str, stroke_width| Primitive::Line {
            x1: x,
            y1,
            x2: x,
            y2,
            stroke: colour.into(),
            stroke_width,
            stroke_dasharray: None,
        };
        let (theme, top) = (&axes.theme, axes.margin_top);
        shapes.extend([
            line(top, bottom, &theme.grid_color, axes.grid_stroke_width),
            line(bottom, tick_end, &theme.tick_color, axes.tick_stroke_width),
            Primitive::Text {
                x,
                y: tick_end + f64::from(axes.tick_size),
                content: label,
                size: axes.tick_size,
                anchor: TextAnchor::Middle,
                rotate: None,
                bold: false,
                color: None,
            },
        ]);
    }
    shapes
}
