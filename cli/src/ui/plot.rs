//! A scatter plot of a few points, each shown as a letter.

use super::Canvas;

const ROWS: usize = 12;
const MOST_COLUMNS: usize = 60;
/// A label, a space and the axis.
const MARGIN: usize = 12;

pub struct Mark {
    pub x: f64,
    pub y: f64,
    pub letter: char,
    /// Whether it is shown in brackets.
    pub is_chosen: bool,
}

/// Both axes start at zero. A mark whose place is taken moves aside.
pub fn scatter(
    canvas: Canvas,
    marks: &[Mark],
    show_x: fn(f64) -> String,
    show_y: fn(f64) -> String,
) -> String {
    let columns = MOST_COLUMNS.min(canvas.width - MARGIN);
    let most =
        |figure: fn(&Mark) -> f64| marks.iter().map(figure).fold(f64::MIN_POSITIVE, f64::max);
    let (right, top) = (most(|mark| mark.x), most(|mark| mark.y));
    let mut cells = vec![vec![' '; columns]; ROWS];
    let (chosen, others): (Vec<&Mark>, Vec<&Mark>) = marks.iter().partition(|mark| mark.is_chosen);
    for mark in chosen.into_iter().chain(others) {
        let shown = if mark.is_chosen { vec!['[', mark.letter, ']'] } else { vec![mark.letter] };
        let row = &mut cells[ROWS - 1 - (mark.y / top * (ROWS - 1) as f64).round() as usize];
        let wanted = (mark.x / right * (columns - 3) as f64).round() as usize;
        let is_free = |start: &usize| row[*start..][..shown.len()].iter().all(|cell| *cell == ' ');
        let free = (0..=columns - shown.len()).filter(is_free);
        if let Some(start) = free.min_by_key(|start| start.abs_diff(wanted)) {
            row[start..][..shown.len()].copy_from_slice(&shown);
        }
    }

    let [side, corner, base] = if canvas.blocks { ["│", "└", "─"] } else { ["|", "+", "-"] };
    let mut text = String::new();
    for (number, row) in cells.iter().enumerate() {
        let scale = if number == 0 { show_y(top) } else { String::new() };
        text += &format!("{scale:>10} {side}{}\n", String::from_iter(row).trim_end());
    }
    text += &format!("{:>10} {corner}{}\n", 0, base.repeat(columns));
    text + &format!("{:>width$}\n", show_x(right), width = MARGIN + columns)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_mark_shows_even_where_two_coincide() {
        let mark = |x, y, letter| Mark { x, y, letter, is_chosen: letter == 'c' };
        let marks = [mark(0.0, 0.0, 'a'), mark(4.0, 9.0, 'b'), mark(4.0, 9.0, 'c')];
        let text = scatter(
            Canvas { width: 40, blocks: false },
            &marks,
            |x| format!("{x} ms"),
            |y| format!("{y}/s"),
        );
        let lines = Vec::from_iter(text.lines());
        assert_eq!(lines[0], "       9/s |                        b[c]");
        assert_eq!(lines[ROWS - 1], "           |a");
        assert!(lines[ROWS + 1].ends_with("4 ms") && lines.iter().all(|line| line.len() <= 40));
    }
}
