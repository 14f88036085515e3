//! Graphs in Graphviz's language.

use super::{Graph, Kind};
use crate::output;

/// One `digraph`, with a cluster for each graph.
pub fn dot(title: &str, graphs: &[Graph]) -> String {
    let mut text = format!("digraph \"{}\" {{\n  node [fontname=\"sans-serif\", fontsize=11];\n", escape(title));
    for (own, graph) in graphs.iter().enumerate() {
        text += &format!("  subgraph cluster_{own} {{\n    label=\"{}\";\n    fontname=\"sans-serif\";\n", graph.title);
        for (number, node) in graph.nodes.iter().enumerate() {
            let (label, (fill, outline)) = ([&node.label, &node.detail].map(|line| escape(line)), node.kind.colours());
            let style = if node.kind == Kind::Grid { "filled" } else { "filled,rounded" };
            text += &format!(
                "    n{own}_{number} [label=\"{}\", shape=box, style=\"{style}\", \
                 fillcolor=\"{fill}\", color=\"{outline}\"];\n",
                label.join("\\n")
            );
        }
        text.extend(graph.edges.iter().map(|(from, to)| format!("    n{own}_{from} -> n{own}_{to};\n")));
        text += "  }\n";
    }
    text + "}\n"
}

/// Graphviz reads both escapes and entities in a quoted label.
fn escape(text: &str) -> String {
    output::printable(text).replace('\\', "\\\\").replace('"', "\\\"").replace('\n', " ").replace('&', "&amp;")
}
