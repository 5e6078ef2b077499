//! PNG by way of SVG. The plotting library's own rasterizer loses the dashes of a curve.

use anyhow::{Context, Result};
use resvg::tiny_skia::{Pixmap, Transform};
use resvg::usvg::Tree;

/// Enough for print, at the width of a column.
const SCALE: f32 = 3.0;

pub fn from_svg(tree: &Tree) -> Result<Vec<u8>> {
    let size = tree.size().to_int_size().scale_by(SCALE);
    let mut pixels = (size.and_then(|size| Pixmap::new(size.width(), size.height())))
        .context("the figure is too large for a PNG")?;
    resvg::render(
        tree,
        Transform::from_scale(SCALE, SCALE),
        &mut pixels.as_mut(),
    );
    Ok(pixels.encode_png()?)
}
