//! Finds the links that lead nowhere. The system tests use this too, on the manual as it is packaged.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use std::fs;
use std::path::{Path, PathBuf};

fn pages_under(folder: &Path) -> Vec<PathBuf> {
    let is_skipped = |path: &Path| ["target", ".git"].iter().any(|name| path.ends_with(name));
    let paths =
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).filter(|path| !is_skipped(path));
    let found = paths.flat_map(|path| if path.is_dir() { pages_under(&path) } else { vec![path] });
    found.filter(|path| path.extension().is_some_and(|it| it == "md")).collect()
}

/// The anchor of each heading, as GitHub makes it.
fn anchors(text: &str) -> Vec<String> {
    let mut anchors = Vec::<String>::new();
    let mut is_in_heading = false;
    for event in Parser::new(text) {
        match (event, anchors.last_mut()) {
            (Event::Start(Tag::Heading { .. }), _) => {
                anchors.push(String::new());
                is_in_heading = true;
            }
            (Event::End(TagEnd::Heading(_)), _) => is_in_heading = false,
            (Event::Text(words) | Event::Code(words), Some(anchor)) if is_in_heading => {
                let words = words.to_lowercase().replace(' ', "-");
                anchor.extend(words.chars().filter(|&c| c.is_alphanumeric() || "-_".contains(c)));
            }
            _ => {}
        }
    }
    anchors
}

/// Each as `PAGE: LINK`.
pub fn broken_links(root: &Path) -> Vec<String> {
    let mut broken = Vec::new();
    for page in pages_under(root) {
        let text = fs::read_to_string(&page).unwrap();
        for event in Parser::new_ext(&text, Options::ENABLE_TABLES) {
            let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event else {
                continue;
            };
            let (file, anchor) = dest_url.split_once('#').unwrap_or((&dest_url, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_anchor =
                || fs::read_to_string(&target).is_ok_and(|it| anchors(&it).iter().any(|it| it == anchor));
            let is_sound = if anchor.is_empty() { target.exists() } else { has_anchor() };
            // rustdoc checks the links to items.
            if !is_sound && !dest_url.contains("::") {
                broken.push(format!("{}: {dest_url}", page.strip_prefix(root).unwrap().display()));
            }
        }
    }
    broken
}
