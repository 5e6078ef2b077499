//! From SVG to PNG and PDF. Text is set in DejaVu Sans, or in the system's fonts where DejaVu has
//! no glyph. The plotting library's own rasterizer loses the dashes of a curve, and its PDF backend
//! does not say what was missing.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow};
use krilla::page::PageSettings;
use krilla_svg::{SurfaceExt, SvgSettings};
use resvg::tiny_skia::{Pixmap, Transform};
use resvg::usvg::{Group, Node, Options, Tree};

/// Enough for print, at the width of a column.
const PNG_SCALE: f32 = 3.0;

pub fn typeset(svg: &str) -> Result<Tree> {
    let mut options = Options::default();
    let fonts = options.fontdb_mut();
    fonts.load_font_data(dejavu::sans::regular().to_vec());
    fonts.load_system_fonts();
    Ok(Tree::from_str(svg, &options)?)
}

pub fn png(figure: &Tree) -> Result<Vec<u8>> {
    let size = figure.size().to_int_size().scale_by(PNG_SCALE);
    let mut pixels = (size.and_then(|size| Pixmap::new(size.width(), size.height())))
        .context("the figure is too large for a PNG")?;
    let scale = Transform::from_scale(PNG_SCALE, PNG_SCALE);
    resvg::render(figure, scale, &mut pixels.as_mut());
    Ok(pixels.encode_png()?)
}

pub fn pdf(figure: &Tree) -> Result<Vec<u8>> {
    let size = krilla::geom::Size::from_wh(figure.size().width(), figure.size().height());
    let (size, mut document) = (
        size.context("the figure is empty")?,
        krilla::Document::new(),
    );
    let mut page = document.start_page_with(PageSettings::new(size));
    (page.surface()).draw_svg(figure, size, SvgSettings::default());
    page.finish();
    (document.finish()).map_err(|error| anyhow!("cannot make the PDF: {error:?}"))
}

/// Names the characters that are drawn as empty boxes, if there are any.
pub fn warning(figure: &Tree) -> Option<String> {
    let missing: String = missing_in(figure.root()).into_iter().collect();
    (!missing.is_empty()).then(|| {
        format!(
            "no installed font has `{missing}`, so the figure shows empty boxes; install one, \
             such as fonts-noto-cjk or fonts-noto-core, or draw an .svg"
        )
    })
}

fn missing_in(group: &Group) -> BTreeSet<char> {
    let missing = group.children().iter().flat_map(|node| match node {
        Node::Group(group) => missing_in(group),
        Node::Text(text) => {
            let glyphs = text.layouted().iter().flat_map(|it| &it.positioned_glyphs);
            // Glyph 0 is every font's empty box.
            let boxes = glyphs.filter(|glyph| glyph.id.0 == 0);
            boxes.flat_map(|glyph| glyph.text.chars()).collect()
        }
        Node::Path(_) | Node::Image(_) => BTreeSet::new(),
    });
    missing.collect()
}
