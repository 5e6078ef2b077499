//! Setting a figure's text in DejaVu Sans, and in the system's fonts where DejaVu has no glyph.

use std::collections::BTreeSet;

use anyhow::Result;
use resvg::usvg::{Group, Node, Options, Tree};

pub fn typeset(svg: &str) -> Result<Tree> {
    let mut options = Options::default();
    let fonts = options.fontdb_mut();
    fonts.load_font_data(dejavu::sans::regular().to_vec());
    fonts.load_system_fonts();
    Ok(Tree::from_str(svg, &options)?)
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
    let mut missing = BTreeSet::new();
    for node in group.children() {
        match node {
            Node::Group(group) => missing.extend(missing_in(group)),
            Node::Text(text) => {
                let glyphs = text
                    .layouted()
                    .iter()
                    .flat_map(|span| &span.positioned_glyphs);
                // Glyph 0 is every font's empty box.
                let boxes = glyphs.filter(|glyph| glyph.id.0 == 0);
                missing.extend(boxes.flat_map(|glyph| glyph.text.chars()));
            }
            Node::Path(_) | Node::Image(_) => {}
        }
    }
    missing
}
