//! Graphs as one SVG picture, side by side.

use super::layout::{self, NODE_HEIGHT};
use super::{Graph, Kind};
use crate::output;

const MARGIN: f64 = 24.0;
const HEADING: f64 = 30.0;
/// The room that a graph's title needs.
const NARROWEST: f64 = 110.0;

pub fn svg(title: &str, graphs: &[Graph]) -> String {
    let (mut body, mut left, mut height) = (String::new(), MARGIN, 0f64);
    for graph in graphs {
        let layout = layout::of(graph);
        let room = layout.width.max(NARROWEST);
        body +=
            &format!("<g transform=\"translate({:.1} {})\">\n", left + (room - layout.width) / 2.0, MARGIN + HEADING);
        body += &format!("<text x=\"{:.1}\" y=\"-20\" fill=\"#59636e\">{}</text>\n", layout.width / 2.0, graph.title);
        for (&(from, to), bends) in graph.edges.iter().zip(&layout.bends) {
            let ((x, y, _), (end_x, end_y, width)) = (layout.nodes[from], layout.nodes[to]);
            let (mut x, mut y) = (x, y + NODE_HEIGHT / 2.0);
            // Edges arrive apart, each on the side that it comes from.
            let lean = ((bends.last().map_or(x, |bend| bend.0) - end_x) / 4.0).clamp(-width / 3.0, width / 3.0);
            let mut path = format!("M{x:.1} {y:.1}");
            let stops = bends.iter().map(|&(x, y)| (x, y, NODE_HEIGHT)).chain([(end_x + lean, end_y - 7.0, 0.0)]);
            for (next_x, centre, straight) in stops {
                let top = centre - NODE_HEIGHT / 2.0;
                let middle = (y + top) / 2.0;
                path += &format!("C{x:.1} {middle:.1} {next_x:.1} {middle:.1} {next_x:.1} {top:.1}v{straight}");
                (x, y) = (next_x, top + straight);
            }
            body += &format!("<path d=\"{path}\" fill=\"none\" stroke=\"#7c8592\"/>");
            body += &format!("<path d=\"M{x:.1} {y:.1}h-4l4 7l4 -7z\" fill=\"#7c8592\"/>\n");
        }
        for (node, &(x, y, width)) in graph.nodes.iter().zip(&layout.nodes) {
            let ((fill, outline), radius) = (node.kind.colours(), if node.kind == Kind::Grid { 3 } else { 14 });
            let (corner, top, label, detail) =
                (-width / 2.0, -NODE_HEIGHT / 2.0, escape(&node.label), escape(&node.detail));
            body += &format!(
                "<g transform=\"translate({x:.1} {y:.1})\"><rect x=\"{corner:.1}\" y=\"{top}\" width=\"{width:.1}\" \
                 height=\"{NODE_HEIGHT}\" rx=\"{radius}\" fill=\"{fill}\" stroke=\"{outline}\"/>\
                 <text y=\"-3\" fill=\"#1f2328\">{label}</text>\
                 <text y=\"13\" font-size=\"11\" fill=\"#59636e\">{detail}</text></g>\n"
            );
        }
        body += "</g>\n";
        (left, height) = (left + room + 2.0 * MARGIN, height.max(layout.height));
    }
    let (width, height, title) = ((left - MARGIN).ceil(), (height + HEADING + 2.0 * MARGIN).ceil(), escape(title));
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" \
         viewBox=\"0 0 {width} {height}\" \
         font-family=\"ui-monospace, monospace\" font-size=\"13\" text-anchor=\"middle\">\n<title>{title}</title>\n\
         <rect width=\"100%\" height=\"100%\" rx=\"6\" fill=\"#fff\"/>\n{body}</svg>\n"
    )
}

/// XML has no way to spell most controls, or the last two code points of a plane.
fn escape(text: &str) -> String {
    let text = output::printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
