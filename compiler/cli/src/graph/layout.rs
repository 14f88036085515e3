//! Places a graph in rows, from top to bottom. An edge that passes rows takes a narrow place in each.

use super::Graph;

pub const NODE_HEIGHT: f64 = 44.0;
const ROW_HEIGHT: f64 = 78.0;
const GAP: f64 = 18.0;
/// The width of a letter of a label, in the SVG's monospaced font.
const LETTER: f64 = 7.8;
/// An edge that passes more rows than this is drawn over them, which keeps the time linear.
const LONGEST_ROUTED: usize = 24;

pub struct Layout {
    /// Each node's centre and width.
    pub nodes: Vec<(f64, f64, f64)>,
    /// For each edge, the centre of its place in each row that it passes.
    pub bends: Vec<Vec<(f64, f64)>>,
    pub width: f64,
    pub height: f64,
}

/// A node, or a place for an edge.
struct Cell {
    row: usize,
    width: f64,
    above: Vec<usize>,
    below: Vec<usize>,
    x: f64,
}

pub fn of(graph: &Graph) -> Layout {
    let letters = |text: &str| text.chars().map(|letter| if letter.is_ascii() { 1.0 } else { 1.7 }).sum::<f64>();
    let widths = graph.nodes.iter().map(|node| letters(&node.label).max(0.87 * letters(&node.detail)) * LETTER + 24.0);
    let cell = |row, width| Cell { row, width, above: Vec::new(), below: Vec::new(), x: 0.0 };
    let mut cells: Vec<Cell> = rows(graph).into_iter().zip(widths).map(|(row, width)| cell(row, width)).collect();
    let mut routes = Vec::new();
    for &(from, to) in &graph.edges {
        let (passed, first) = (cells[from].row + 1..cells[to].row, cells.len());
        if passed.len() <= LONGEST_ROUTED {
            cells.extend(passed.map(|row| cell(row, 0.0)));
            let path: Vec<_> = [from].into_iter().chain(first..cells.len()).chain([to]).collect();
            for pair in path.windows(2) {
                cells[pair[0]].below.push(pair[1]);
                cells[pair[1]].above.push(pair[0]);
            }
        }
        routes.push(first..cells.len());
    }
    let mut rows = vec![Vec::new(); cells.iter().map(|cell| cell.row + 1).max().unwrap_or(0)];
    cells.iter().enumerate().for_each(|(number, cell)| rows[cell.row].push(number));
    for _ in 0..3 {
        rows.iter_mut().for_each(|row| arrange(&mut cells, row, |cell| &cell.above));
        rows.iter_mut().rev().for_each(|row| arrange(&mut cells, row, |cell| &cell.below));
    }
    let left = cells.iter().map(|cell| cell.x - cell.width / 2.0).reduce(f64::min).unwrap_or(0.0);
    let centre = |cell: &Cell| (cell.x - left, cell.row as f64 * ROW_HEIGHT + NODE_HEIGHT / 2.0);
    Layout {
        nodes: cells[..graph.nodes.len()].iter().map(|cell| (centre(cell).0, centre(cell).1, cell.width)).collect(),
        bends: routes.into_iter().map(|route| cells[route].iter().map(centre).collect()).collect(),
        width: cells.iter().map(|cell| cell.x - left + cell.width / 2.0).fold(0.0, f64::max),
        height: rows.len().saturating_sub(1) as f64 * ROW_HEIGHT + NODE_HEIGHT,
    }
}

/// Each node goes below all that lead to it, and an input goes just above its first reader.
fn rows(graph: &Graph) -> Vec<usize> {
    let (mut rows, mut readers) = (vec![0; graph.nodes.len()], vec![usize::MAX; graph.nodes.len()]);
    // The edges are in the order of the nodes that they lead to.
    graph.edges.iter().for_each(|&(from, to)| rows[to] = rows[to].max(rows[from] + 1));
    graph.edges.iter().for_each(|&(from, to)| readers[from] = readers[from].min(rows[to]));
    let lowered = |(row, reader): (usize, usize)| if row == 0 && reader < usize::MAX { reader - 1 } else { row };
    rows.into_iter().zip(readers).map(lowered).collect()
}

/// Moves a row's cells as near to the middles of their neighbours as they go without touching.
fn arrange(cells: &mut [Cell], row: &mut [usize], neighbours: impl Fn(&Cell) -> &Vec<usize>) {
    for &own in row.iter() {
        let near = neighbours(&cells[own]);
        if !near.is_empty() {
            cells[own].x = near.iter().map(|&other| cells[other].x).sum::<f64>() / near.len() as f64;
        }
    }
    row.sort_by(|&a, &b| cells[a].x.total_cmp(&cells[b].x));
    let (mut edge, mut pushed) = (f64::NEG_INFINITY, 0.0);
    for &own in row.iter() {
        let cell = &mut cells[own];
        let x = cell.x.max(edge + cell.width / 2.0);
        (pushed, edge, cell.x) = (pushed + x - cell.x, x + cell.width / 2.0 + GAP, x);
    }
    row.iter().for_each(|&own| cells[own].x -= pushed / row.len() as f64);
}
