//! Draws a flame graph as one SVG file. It is whole without its script, which adds zoom and search.

mod tree;

use super::model::Origin;
use super::view::{Frame, View, percent};
use std::fmt::{self, Display, Write};
use symidx_symbolizer::printable;
use tree::{Node, Tree};

/// In pixels. The script fits the width to the window.
const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 10.0;
const TOP: usize = 78;
const BOTTOM: usize = 28;
const ROW: usize = 17;
const CHARACTER: f64 = 6.65;
/// A narrower box is shown only after a zoom.
const MIN_WIDTH: f64 = 1.5;
/// So are the rows whose boxes fill a smaller share of the width than this.
const MIN_FILL: f64 = 0.015;

/// No smaller share of the base gets the full colour, so that mere noise stays pale.
const MIN_FULL_CHANGE: f64 = 0.1;

type Color = [u8; 3];

const PROGRAM: Color = [104, 193, 128];
const KERNEL: Color = [238, 150, 72];
const JIT: Color = [110, 170, 232];
const UNNAMED: Color = [196, 196, 196];
const COMMAND: Color = [176, 184, 206];
const MORE: Color = [232, 84, 74];
const LESS: Color = [74, 134, 232];
const SAME: Color = [236, 236, 236];

fn mix(from: Color, to: Color, share: f64) -> Color {
    std::array::from_fn(|at| (f64::from(from[at]) + share * (f64::from(to[at]) - f64::from(from[at]))) as u8)
}

fn paler(color: Color) -> Color {
    mix(color, [255; 3], 0.55)
}

struct Fill(Color);

impl Display for Fill {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, r#"fill="rgb({},{},{})""#, self.0[0], self.0[1], self.0[2])
    }
}

/// Text that has no control characters, as XML holds it.
struct Escaped<'a>(&'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '<' => f.write_str("&lt;"),
            '>' => f.write_str("&gt;"),
            '&' => f.write_str("&amp;"),
            '\u{fffe}' | '\u{ffff}' => f.write_char('\u{fffd}'),
            _ => f.write_char(c),
        })
    }
}

/// As much of `name` as fits `width`. Its outer scopes go first. The script does the same.
fn fitted(mut name: &str, width: f64) -> String {
    let room = ((width - 6.0) / CHARACTER) as usize;
    let size = |text: &str| text.chars().count();
    if size(name) <= room {
        return name.into();
    }
    while let Some((_, rest)) =
        name.split_once("::").filter(|(scope, _)| size(name) > room && !scope.contains(['<', '(']))
    {
        name = rest;
    }
    match size(name) {
        _ if room < 3 => String::new(),
        size if size <= room => name.into(),
        _ => name.chars().take(room - 1).chain(['…']).collect(),
    }
}

struct Graph<'a> {
    view: &'a View,
    tree: Tree,
    total: u64,
    rows: usize,
    /// The change that gets the full colour.
    max_change: f64,
}

impl View {
    /// An SVG file. In a comparison, the widths are the later profile's, and the colours show the changes.
    pub fn flame_graph(&self, title: &str) -> String {
        let tree = Tree::of(self);
        let least = (MIN_FULL_CHANGE * self.total().base as f64).max(1.0);
        let max_change = tree.nodes.iter().map(|node| node.weights.change().abs()).fold(least, f64::max);
        let mut graph = Graph { view: self, total: self.total().now.max(1), tree, rows: 0, max_change };
        let mut fills = Vec::new();
        for node in graph.tree.nodes.iter().filter(|node| graph.width_of(node) >= MIN_WIDTH) {
            fills.resize(fills.len().max(node.depth + 1), 0.0);
            fills[node.depth] += graph.share_of(node.weights.now);
        }
        graph.rows = fills.iter().take_while(|&&fill| fill >= MIN_FILL).count().max(1);
        let mut svg = String::new();
        graph.write(&mut svg, &printable(title)).expect("a string grows");
        svg
    }
}

impl Graph<'_> {
    fn share_of(&self, weight: u64) -> f64 {
        weight as f64 / self.total as f64
    }

    fn width_of(&self, node: &Node) -> f64 {
        self.share_of(node.weights.now) * (WIDTH - 2.0 * MARGIN)
    }

    fn write(&self, svg: &mut String, title: &str) -> fmt::Result {
        let height = TOP + self.rows * ROW + BOTTOM;
        let (title, summary) = (Escaped(title), self.view.summary());
        let inner = WIDTH - 2.0 * MARGIN;
        writeln!(svg, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
        writeln!(svg, r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}">"#)?;
        writeln!(svg, "<title>{title}</title>\n<style>\n{}</style>", include_str!("graph.css"))?;
        writeln!(svg, r#"<rect width="100%" height="100%" fill="white"/>"#)?;
        writeln!(svg, r#"<text id="title" x="{MARGIN}" y="25">{title}</text>"#)?;
        writeln!(svg, r#"<text id="subtitle" x="{MARGIN}" y="44">{}</text>"#, Escaped(&summary))?;
        self.write_legend(svg)?;
        for (id, y, text) in [("search", 25, "Search"), ("matched", 44, ""), ("unzoom", 64, "Reset zoom")] {
            let class = if id == "unzoom" { "right hide" } else { "right" };
            writeln!(
                svg,
                r#"<text id="{id}" class="{class}" x="100%" dx="-{MARGIN}" y="{y}">{text}</text>"#
            )?;
        }
        writeln!(svg, r#"<text id="details" x="{MARGIN}" y="100%" dy="-9"></text>"#)?;
        writeln!(
            svg,
            r#"<svg id="frames" x="{MARGIN}" y="{TOP}" width="{inner}" data-rows="{}" data-row="{ROW}" data-bottom="{BOTTOM}" data-character="{CHARACTER}" data-narrowest="{MIN_WIDTH}" data-hangs="{}">"#,
            self.rows, self.view.style.reverse
        )?;
        self.tree.nodes.iter().try_for_each(|node| self.write_node(svg, node))?;
        writeln!(svg, "</svg>\n<script><![CDATA[\n{}]]></script>\n</svg>", include_str!("graph.js"))
    }

    fn write_legend(&self, svg: &mut String) -> fmt::Result {
        let frames = || self.tree.nodes.iter().filter_map(|node| Some(self.view.frame(node.frame?)));
        let has = |origin| frames().any(|frame| frame.origin == Some(origin) && frame.is_named);
        let gone = percent(self.tree.vanished as f64, self.view.total().base);
        let gone = format!("less; {gone:.1}% of the base is in stacks that are gone");
        let entries = match self.view.is_comparison {
            true => vec![("more", MORE, true), ("the same", SAME, true), (&*gone, LESS, true)],
            false => vec![
                ("program", PROGRAM, has(Origin::Process)),
                ("JIT", JIT, has(Origin::Jit)),
                ("kernel", KERNEL, has(Origin::Kernel)),
                ("paler: inlined", paler(PROGRAM), frames().any(|frame| frame.is_inlined)),
                ("no name", UNNAMED, frames().any(|frame| frame.origin.is_some() && !frame.is_named)),
            ],
        };
        let mut x = MARGIN;
        for (text, color, _) in entries.into_iter().filter(|entry| entry.2) {
            writeln!(svg, r#"<rect x="{x:.0}" y="55" width="11" height="11" rx="2" {}/>"#, Fill(color))?;
            writeln!(svg, r#"<text class="legend" x="{:.0}" y="64">{text}</text>"#, x + 16.0)?;
            x += 32.0 + CHARACTER * text.len() as f64;
        }
        Ok(())
    }

    fn color_of(&self, node: &Node, frame: Option<&Frame>) -> Color {
        if self.view.is_comparison {
            let change = node.weights.change() / self.max_change;
            return mix(SAME, if change > 0.0 { MORE } else { LESS }, change.abs().powf(0.6));
        }
        let Some((frame, origin)) = frame.and_then(|frame| Some((frame, frame.origin?))) else {
            return COMMAND;
        };
        let base = match origin {
            _ if !frame.is_named => UNNAMED,
            Origin::Process => PROGRAM,
            Origin::Kernel => KERNEL,
            Origin::Jit => JIT,
        };
        // Neighbours of one kind differ a little, so that they can be told apart.
        let hash = self
            .view
            .text(frame.name)
            .bytes()
            .fold(0u32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
        mix(if frame.is_inlined { paler(base) } else { base }, [255; 3], f64::from(hash % 16) / 100.0)
    }

    fn write_node(&self, svg: &mut String, node: &Node) -> fmt::Result {
        let view = self.view;
        let frame = node.frame.map(|frame| view.frame(frame));
        let name = frame.map_or("all", |frame| view.text(frame.label));
        let [x, width] = [node.start, node.weights.now].map(|weight| 100.0 * self.share_of(weight));
        let is_shown = node.depth < self.rows && self.width_of(node) >= MIN_WIDTH;
        let class = if is_shown { "" } else { r#" class="hide""# };
        write!(svg, r#"<g data-depth="{}"{class}><title>{} ("#, node.depth, Escaped(name))?;
        write!(svg, "{}, {width:.2}%", Escaped(&view.amount(node.weights.now)))?;
        if view.is_comparison {
            let change = percent(node.weights.change(), self.tree.nodes[0].weights.base);
            write!(svg, "; {change:+.2}% of the base, from {}", Escaped(&view.amount(node.weights.base)))?;
        }
        svg.push(')');
        if let Some(frame) = frame {
            let place = format!("{}:{}", view.text(frame.file), frame.line);
            let facts = [
                (view.text(frame.module), frame.module != 0),
                (&place, frame.file != 0),
                ("inlined", frame.is_inlined),
            ];
            facts.iter().filter(|fact| fact.1).try_for_each(|fact| write!(svg, "\n{}", Escaped(fact.0)))?;
        }
        let y = ROW * if view.style.reverse { node.depth } else { self.rows.saturating_sub(node.depth + 1) };
        let fill = Fill(self.color_of(node, frame));
        write!(
            svg,
            r#"</title><rect x="{x:.4}%" y="{y}" width="{width:.4}%" height="{}" {fill}/>"#,
            ROW - 1
        )?;
        let label = fitted(name, self.width_of(node));
        if is_shown && !label.is_empty() {
            write!(svg, r#"<text x="{x:.4}%" dx="3" y="{}">{}</text>"#, y + ROW - 5, Escaped(&label))?;
        }
        writeln!(svg, "</g>")
    }
}
