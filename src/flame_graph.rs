//! Draws a profile as an SVG file. inferno is under the CDDL, so only the command links it.

use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap, StrokeColor};
use inferno::flamegraph::{Options, TextTruncateDirection, from_lines};
use std::io;
use symidx_symbolizer::printable;
use symidx_trace::profile::{Profile, Style};

const LEGEND: &str = "Programs are green, and the kernel is orange. Inlined calls are paler.";
/// By the letter in a frame's kind.
const COLORS: [(&str, [u8; 3]); 4] = [
    ("_[w]", [90, 190, 110]),
    ("_[i]", [180, 225, 195]),
    ("_[k]", [225, 135, 55]),
    ("_[j]", [228, 200, 150]),
];
const WHITE: Color = Color { r: 255, g: 255, b: 255 };
const COMMAND_COLOR: [u8; 3] = [170, 180, 200];

/// Neighbours of one kind differ a little, so that they can be told apart.
fn color_of(frame: &str) -> Color {
    let base =
        COLORS.iter().find(|(kind, _)| frame.ends_with(kind)).map_or(COMMAND_COLOR, |(_, color)| *color);
    let shade = frame.bytes().fold(0u32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into())) % 25;
    let [r, g, b] = base.map(|part| part + shade as u8);
    Color { r, g, b }
}

/// XML has no way to hold these two.
fn for_xml(text: &str) -> String {
    text.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

/// Such as `cycles: 90000 events in 12 samples over 1.50 s`.
fn summary(profile: &Profile) -> String {
    let measure = profile.measure();
    let event = if measure.event.is_empty() { String::new() } else { format!("{}: ", measure.event) };
    let sum =
        if measure.is_period { format!("{} {} in ", profile.total(), measure.unit()) } else { String::new() };
    let duration = measure.duration.map(|it| format!(" over {:.2} s", it.as_secs_f64())).unwrap_or_default();
    format!("{event}{sum}{} samples{duration}", profile.samples())
}

pub fn draw(profile: &Profile, mut style: Style, title: &str) -> io::Result<Vec<u8>> {
    // inferno hides the kinds. They also keep it from taking the end of a name for a count.
    style.kinds = true;
    let mut palette = PaletteMap::default();
    let line = |(stack, weight): (String, u64)| {
        // It would skip a line that starts as a comment does.
        let stack = for_xml(&if stack.starts_with(['#', ' ']) { format!("\u{200b}{stack}") } else { stack });
        for frame in stack.split(';').chain([""]) {
            if palette.get(frame).is_none() {
                palette.insert(frame, color_of(frame));
            }
        }
        format!("{stack} {weight}")
    };
    let lines: Vec<_> = profile.folded(style).map(line).collect();
    let mut options = Options::default();
    options.title = for_xml(&printable(title));
    options.subtitle = Some(for_xml(&printable(&format!("{}. {LEGEND}", summary(profile)))));
    options.count_name = profile.measure().unit().into();
    options.palette_map = Some(&mut palette);
    options.text_truncate_direction = TextTruncateDirection::Right;
    options.bgcolors = Some(BackgroundColor::Flat(WHITE));
    options.stroke_color = StrokeColor::Color(WHITE);
    let mut svg = Vec::new();
    from_lines(&mut options, lines.iter().map(String::as_str), &mut svg)?;
    Ok(svg)
}
