//! Reading a backlog's items from a Markdown checklist as people write one, and ticking them.
//!
//! It goes by lines and indentation. A strict Markdown parser would drop what people also write,
//! such as `-[ ] task`, or a code block that is not indented under its item.

use std::ops::Range;
use std::sync::LazyLock;

use fancy_regex::Regex;

/// In an item, this lets its agents change the tests.
const CHANGES_TESTS: &str = "[changes tests]";

/// Stands between an item's own text and its headings.
const UNDER: &str = "\n\nThis item is listed under: ";

pub struct Item {
    /// Its first line without the bullet, its details, and the headings above it.
    pub text: String,
    pub is_ticked: bool,
    /// Where the insides of its unticked boxes are in the file: its own, and those of its details.
    boxes: Vec<Range<usize>>,
}

/// A line that is neither code nor a comment.
#[derive(Default)]
struct Line<'a> {
    indent: usize,
    has_bullet: bool,
    /// Where the inside of its box is in the file, and whether that is ticked.
    tick: Option<(Range<usize>, bool)>,
    heading: Option<usize>,
    /// What follows the bullet, the box or the heading's marks.
    rest: &'a str,
}

/// If the file has boxes, the items are the lines that have one. Otherwise they are its bullets or,
/// with none of those, its lines.
pub fn items(file: &str) -> Vec<Item> {
    let lines = lines(file);
    let prose = || lines.iter().filter_map(|(_, line)| line.as_ref());
    let has_boxes = has_boxes(file);
    let has_bullets = has_boxes || prose().any(|line| line.has_bullet);
    let is_item = |line: &Line| match line.heading {
        _ if has_boxes => line.tick.is_some(),
        _ if has_bullets => line.has_bullet,
        heading => heading.is_none(),
    };

    let mut items = Vec::new();
    // Each with its rank: a heading's level, or more for a bullet that has items below it.
    let mut above: Vec<(usize, &str)> = Vec::new();
    let mut at = 0;
    while let Some((_, line)) = lines.get(at) {
        at += 1;
        let Some(line) = line.as_ref().filter(|line| !line.rest.is_empty()) else { continue };
        let rank = line.heading.unwrap_or(7 + line.indent);
        above.retain(|(outer, _)| *outer < rank);
        let is_ticked = line.tick.as_ref().is_some_and(|(_, is_ticked)| *is_ticked);
        if is_item(line) {
            let details = &lines[at..at + details_of(line, &lines[at..], has_bullets)];
            items.push(item(line, details, &above));
            // What is left to do below a ticked item is an item of its own.
            if !is_ticked {
                at += details.len();
                continue;
            }
        }
        if line.heading.is_some() || line.has_bullet {
            above.push((rank, line.rest));
        }
    }
    items
}

pub fn has_boxes(file: &str) -> bool {
    lines(file).iter().filter_map(|(_, line)| line.as_ref()).any(|line| line.tick.is_some())
}

/// How many of the following lines belong to an item.
fn details_of(item: &Line, following: &[(&str, Option<Line>)], can_wrap: bool) -> usize {
    let mut follows_blank = false;
    let belongs = |(raw, line): &&(&str, Option<Line>)| {
        let is_wrapped = can_wrap && !std::mem::replace(&mut follows_blank, raw.trim().is_empty());
        match line {
            None => true,
            Some(_) if raw.trim().is_empty() => true,
            Some(line) if line.indent > item.indent => true,
            Some(line) => {
                is_wrapped && !line.has_bullet && line.tick.is_none() && line.heading.is_none()
            }
        }
    };
    following.iter().take_while(belongs).count()
}

fn item(line: &Line, details: &[(&str, Option<Line>)], above: &[(usize, &str)]) -> Item {
    let below = Vec::from_iter(details.iter().map(|(raw, _)| *raw)).join("\n");
    let mut text = format!("{}\n{}", line.rest, textwrap::dedent(&below)).trim_end().to_owned();
    if !above.is_empty() {
        text += UNDER;
        text += &Vec::from_iter(above.iter().map(|(_, title)| *title)).join(" > ");
    }
    let own = [line].into_iter().chain(details.iter().filter_map(|(_, line)| line.as_ref()));
    let boxes = own.filter_map(|line| line.tick.clone()).filter(|(_, is_ticked)| !is_ticked);
    Item {
        text,
        is_ticked: line.tick.as_ref().is_some_and(|(_, is_ticked)| *is_ticked),
        boxes: boxes.map(|(inside, _)| inside).collect(),
    }
}

/// Each line as it is written, and what it is unless it is code. Comments, rules and front matter
/// are left out.
fn lines(file: &str) -> Vec<(&str, Option<Line<'_>>)> {
    let mut lines: Vec<(&str, Option<Line>)> = Vec::new();
    // What ends the block that is open, and whether its lines are kept.
    let mut block: Option<(&str, bool)> = None;
    for raw in file.trim_start_matches('\u{feff}').split_inclusive('\n') {
        let start = raw.as_ptr() as usize - file.as_ptr() as usize;
        for (offset, raw) in split_at_lone_returns(raw) {
            let text = raw.trim();
            let fence = text.trim_start_matches(['`', '~']);
            let (fence, info) = text.split_at(text.len() - fence.len());
            let is_rule = text.len() >= 3 && text.chars().all(|c| "-=*_ ".contains(c));
            match block {
                Some((end, true)) => {
                    lines.push((raw, None));
                    if fence.starts_with(end) && info.is_empty() {
                        block = None;
                    }
                }
                Some((end, false)) => {
                    if text.ends_with(end) {
                        block = None;
                    }
                }
                None if fence.len() >= 3 && !info.contains('`') => {
                    lines.push((raw, None));
                    block = Some((fence, true));
                }
                None if text.starts_with("<!--") && text.contains("-->") => {}
                None if text.starts_with("<!--") => block = Some(("-->", false)),
                None if text == "---" && lines.is_empty() && file.matches("---").count() > 1 => {
                    block = Some(("---", false));
                }
                None if is_rule => {
                    // This line underlines a heading, or else it separates items like a blank line.
                    if let Some((_, Some(last))) = lines.last_mut()
                        && !last.has_bullet
                        && last.tick.is_none()
                        && last.indent == 0
                    {
                        last.heading = Some(if text.starts_with('=') { 1 } else { 2 });
                    }
                    lines.push(("", Some(Line::default())));
                }
                None => lines.push((raw, Some(line(raw, start + offset)))),
            }
        }
    }
    lines
}

fn split_at_lone_returns(line: &str) -> impl Iterator<Item = (usize, &str)> {
    let parts = line.trim_end_matches(['\r', '\n']).split('\r');
    parts.map(move |part| (part.as_ptr() as usize - line.as_ptr() as usize, part))
}

/// `start` is where the line is in the file.
fn line(raw: &str, start: usize) -> Line<'_> {
    static MARKS: LazyLock<Regex> = LazyLock::new(|| {
        let bullet = r"(?:[-*+•]|\d+[.)])(?=\s|\[)";
        let tick = r"\[(\s*|\s*[xX✓✔-]\s*)\](?![(\[:])";
        Regex::new(&format!(r"^(\s*)(?:(#{{1,6}})\s|({bullet})?\s*(?:{tick})?)"))
            .expect("the pattern is valid")
    });
    let Ok(Some(marks)) = MARKS.captures(raw) else { return Line::default() };
    let tick = marks.get(4).map(|inside| {
        (start + inside.start()..start + inside.end(), !inside.as_str().trim().is_empty())
    });
    Line {
        indent: marks[1].chars().map(|c| if c == '\t' { 4 } else { 1 }).sum(),
        has_bullet: marks.get(3).is_some(),
        tick,
        heading: marks.get(2).map(|level| level.as_str().len()),
        rest: raw[marks[0].len()..].trim(),
    }
}

/// The first line of an item's text, as a commit's title would have it.
pub fn title(text: &str) -> String {
    let first = text.lines().next().unwrap_or_default();
    let marker = first.to_ascii_lowercase().find(CHANGES_TESTS);
    let (before, after) =
        marker.map_or((first, ""), |at| (&first[..at], &first[at + CHANGES_TESTS.len()..]));
    format!("{} {}", before.trim(), after.trim()).trim().to_owned()
}

pub fn changes_tests(text: &str) -> bool {
    let own = text.split(UNDER).next().unwrap_or_default();
    own.to_ascii_lowercase().contains(CHANGES_TESTS)
}

/// An item's text without its marker and its headings.
pub fn own_words(text: &str) -> String {
    let own = text.split(UNDER).next().unwrap_or_default();
    let details = own.split_once('\n').map_or("", |(_, details)| details);
    format!("{}\n{details}", title(own)).trim_end().to_owned()
}

/// The item that was read with this text. Its details may have changed since.
pub fn find<'a>(items: &'a [Item], text: &str) -> Option<&'a Item> {
    fn heading(text: &str) -> Option<&str> {
        text.split_once(UNDER).map(|(_, above)| above)
    }
    let wanted = title(text);
    let alike = items
        .iter()
        .filter(|item| heading(&item.text) == heading(text) && title(&item.text) == wanted);
    alike.min_by_key(|item| {
        let is_same = item.text.replace("[x]", "[ ]") == text.replace("[x]", "[ ]");
        (!is_same, item.is_ticked)
    })
}

/// The file with that item ticked wherever it is repeated, if it has such a box to tick.
pub fn ticked(file: &str, text: &str) -> Option<String> {
    let items = items(file);
    let found = find(&items, text).filter(|item| !item.is_ticked && !item.boxes.is_empty())?;
    let twins = items.iter().filter(|item| !item.is_ticked && item.text == found.text);
    let mut file = file.to_owned();
    for inside in twins.flat_map(|item| item.boxes.clone()).rev() {
        file.replace_range(inside, "x");
    }
    Some(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = "---\ntitle: x\n---\n# Plan\nSome prose.\n\nParser\n------\n\
        - [x] Done\n  - [ ] Left over\n\
        * [ ] Accept [comments](url),\nwrapped [changes tests]\n\n  Details.\n  - [ ] a step\n\
        ```\n- [ ] code\n# not a heading\n```\n\
        <!--\n- [ ] hidden\n-->\n\nA remark.\n\n## Other\n\
        1. [ ] Numbered\n-[] Sloppy\n- Group\n\t- [ ] Nested\n- [link](url)\n";

    fn left(file: &str) -> Vec<String> {
        let left = items(file).into_iter().filter(|item| !item.is_ticked);
        left.map(|item| item.text.replace(UNDER, " @ ")).collect()
    }

    #[test]
    fn a_checklist_is_read_as_people_write_and_save_it() {
        let expected = [
            "Left over @ Plan > Parser > Done",
            "Accept [comments](url),\nwrapped [changes tests]\n\n  Details.\n  - [ ] a step\n\
             ```\n- [ ] code\n# not a heading\n``` @ Plan > Parser",
            "Numbered @ Plan > Other",
            "Sloppy @ Plan > Other",
            "Nested @ Plan > Other > Group",
        ];
        for file in
            [FILE.into(), format!("\u{feff}{FILE}").replace('\n', "\r\n"), FILE.replace('\n', "\r")]
        {
            assert_eq!(left(&file), expected);
        }
    }

    #[test]
    fn a_list_without_boxes_has_its_bullets_or_else_its_lines() {
        assert_eq!(left("Intro\n\n- a\n  - more\n2) b\n"), ["a\n- more", "b"]);
        assert_eq!(left("# H\na\n  more\n\nb\nc"), ["a\nmore @ H", "b @ H", "c @ H"]);
        assert_eq!(ticked("- a\n", "a"), None);
    }

    #[test]
    fn ticking_changes_only_the_boxes_of_that_item() {
        let mut file = format!("\u{feff}{FILE}").replace('\n', "\r\n");
        let before = file.clone();
        for (done, item) in items(&before).iter().filter(|item| !item.is_ticked).enumerate() {
            file = ticked(&file, &item.text).unwrap();
            assert_eq!(left(&file).len(), 4 - done);
            assert_eq!(ticked(&file, &item.text), None);
        }
        assert_eq!(file.replace("[x]", "[ ]"), before.replace("[x]", "[ ]").replace("[]", "[ ]"));
        let twins = "# A\n- [ ] Test\n# B\n- [ ] Test\n";
        assert_eq!(
            ticked(twins, &items(twins)[1].text).unwrap(),
            "# A\n- [ ] Test\n# B\n- [x] Test\n"
        );
    }

    #[test]
    fn the_marker_is_for_its_own_item_and_no_part_of_the_title() {
        let all = items("# [changes tests]\n- [ ] Rename [Changes Tests] it\n- [ ] Other");
        let read = |item: &Item| (title(&item.text), changes_tests(&item.text));
        assert_eq!(
            [read(&all[0]), read(&all[1])],
            [("Rename it".into(), true), ("Other".into(), false)]
        );
    }
}
